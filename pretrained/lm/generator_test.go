package lm_test

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gradc/gradc/internal/testing/tinylm"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func open(t *testing.T, c *tinylm.Case) *lm.Model {
	t.Helper()
	model, err := lm.Load(c.Files)
	must(t, err)
	return model
}

func compile(t *testing.T, model *lm.Model) *lm.Generator {
	t.Helper()
	g, err := model.NewGenerator()
	must(t, err)
	return g
}

func collect[T any](seq iter.Seq2[T, error]) (all []T, last error) {
	for x, err := range seq {
		if last = err; err == nil {
			all = append(all, x)
		}
	}
	return all, last
}

// checkLogits asks for the texts from the shortest up, and then down, so that the cache is both extended and cut.
func checkLogits(t *testing.T, g *lm.Generator, c *tinylm.Case) {
	t.Helper()
	lengths := slices.Sorted(maps.Keys(c.Logits))
	down := slices.Clone(lengths)
	slices.Reverse(down)
	for _, n := range append(lengths, down...) {
		got, err := g.Logits(t.Context(), c.Text[:n])
		must(t, err)
		if err := tinylm.Compare(got, c.Logits[n]); err != nil {
			t.Errorf("after %d tokens: %v", n, err)
		}
	}
}

func TestGenerationIsThatOfTransformers(t *testing.T) {
	for _, name := range []string{"llama", "qwen2", "gpt2"} {
		t.Run(name, func(t *testing.T) {
			c := tinylm.Open(t, name)
			g := compile(t, open(t, c))
			checkLogits(t, g, c)
			for penalty, want := range map[float64][]int32{0: c.Greedy, 1.8: c.Penalized} {
				got, err := collect(g.Tokens(t.Context(), c.Text[:5], lm.Settings{MaxTokens: len(want), RepetitionPenalty: penalty}))
				if err != nil || !slices.Equal(got, want) {
					t.Errorf("with the penalty %v: got %v, want %v: %v", penalty, got, want, err)
				}
			}

			// Each amount of new text is cut into chunks in its own way, and follows another text's leavings.
			for cached := range tinylm.Context {
				_, err := g.Logits(t.Context(), append(slices.Clone(c.Text[:cached]), (c.Text[cached]+1)%tinylm.Vocabulary))
				must(t, err)
				got, err := g.Logits(t.Context(), c.Text)
				must(t, err)
				if err := tinylm.Compare(got, c.Logits[tinylm.Context]); err != nil {
					t.Fatalf("with %d tokens in the cache: %v", cached, err)
				}
			}
		})
	}
}

func TestAnAdapterIsMerged(t *testing.T) {
	c := tinylm.Open(t, "lora-head")
	model := open(t, tinylm.Open(t, "qwen2"))
	var err error
	model.Adapter, err = peft.Load(c.Files)
	must(t, err)
	checkLogits(t, compile(t, model), c)
}

func TestEnds(t *testing.T) {
	c := tinylm.Open(t, "llama")
	model := open(t, c)
	model.Room = 12
	g, prompt := compile(t, model), c.Text[:5]

	t.Run("an end token", func(t *testing.T) {
		end := c.Greedy[1]
		got, err := collect(g.Text(t.Context(), prompt, lm.Settings{EndTokens: []int32{23, end}}))
		if want := tinylm.Words(c.Greedy[:1]); err != nil || strings.Join(got, "") != want {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	})
	t.Run("a full cache", func(t *testing.T) {
		got, err := collect(g.Text(t.Context(), prompt, lm.Settings{}))
		if want := tinylm.Words(c.Greedy[:8]); !errors.Is(err, lm.ErrTooLong) || strings.Join(got, "") != want {
			t.Errorf("got %q and %v, want %q and an error", got, err, want)
		}
		wantError(t, err, "has room for 12")
	})
	t.Run("a bad prompt", func(t *testing.T) {
		for want, prompt := range map[string][]int32{
			"101 tokens, and the model's context is 100": make([]int32, 101),
			"empty": nil,
			"24":    {1, 24},
		} {
			_, err := collect(g.Tokens(t.Context(), prompt, lm.Settings{}))
			wantError(t, err, want)
		}
	})
	t.Run("cancelling", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range g.Text(ctx, prompt, lm.Settings{}) {
			errs = append(errs, err)
			cancel()
		}
		if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
			t.Errorf("got %v, want a piece and then the context's error", errs)
		}
	})
	t.Run("waiting for a turn", func(t *testing.T) {
		for range g.Text(t.Context(), prompt, lm.Settings{}) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, err := g.Logits(ctx, prompt)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v while a text is being written, want the context's error", err)
			}
			break
		}
	})
	t.Run("after all of those, side by side", func(t *testing.T) {
		fork, err := g.Fork()
		must(t, err)
		var all sync.WaitGroup
		for _, g := range []*lm.Generator{g, fork, g, fork} {
			all.Go(func() {
				got, err := collect(g.Tokens(t.Context(), prompt, lm.Settings{MaxTokens: 8}))
				if err != nil || !slices.Equal(got, c.Greedy[:8]) {
					t.Errorf("got %v, want %v: %v", got, c.Greedy[:8], err)
				}
			})
		}
		all.Wait()
	})
}

func TestWhatCannotBeOpened(t *testing.T) {
	_, err := lm.Load(tinylm.Open(t, "llama").Edit(t, "config.json", `{"model_type": "bert"}`).Files)
	wantError(t, err, `"bert" is not implemented as a language model`)

	model := open(t, tinylm.Open(t, "gpt2"))
	model.Room = tinylm.Context + 1
	_, err = model.NewGenerator()
	wantError(t, err, "context of 100")
}
