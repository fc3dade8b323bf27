package lm_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/pretrained/internal/published"
	"github.com/gradc/gradc/pretrained/lm"
	"github.com/gradc/gradc/pretrained/peft"
)

const story = "In 1843, Ada Lovelace’s notes on the Analytical Engine — “Note G” above all — described\n" +
	"the first program. Café owners in 東京 🙂 still tell the story of how she"

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

// compareWithPython continues the story by so many tokens, with the adapter in a folder unless that is "".
func compareWithPython(t *testing.T, name string, tokens int, adapter string) {
	files := published.Model(t, name)
	var want struct {
		Logits []float32
		Greedy []int32
		Text   string
	}
	model, err := lm.Load(files)
	must(t, err)
	args := []string{name, story, strconv.Itoa(tokens)}
	if adapter != "" {
		args = append(args, adapter)
		model.Adapter, err = peft.Load(os.DirFS(adapter))
		must(t, err)
	}
	published.Python(t, &want, "testdata/peer.py", args...)

	g := compile(t, model)
	prompt, err := model.Tokenizer.Encode(story)
	must(t, err)
	logits, err := g.Logits(t.Context(), prompt)
	must(t, err)
	t.Logf("the logits are off by %.1g of the largest", published.Close(t, "logits", logits, want.Logits, 3e-5))

	settings, err := lm.ReadSettings(files)
	must(t, err)
	settings.MaxTokens = tokens
	greedy, err := collect(g.Tokens(t.Context(), prompt, settings))
	if err != nil || !slices.Equal(greedy, want.Greedy) || len(greedy) != tokens {
		t.Errorf("got the tokens %v, want %v: %v", greedy, want.Greedy, err)
	}
	pieces, err := collect(g.Text(t.Context(), prompt, settings))
	if text := strings.Join(pieces, ""); err != nil || text != want.Text {
		t.Errorf("got %q, want %q: %v", text, want.Text, err)
	}
}

func TestPublishedModelsWriteAsInTransformers(t *testing.T) {
	for _, name := range []string{"openai-community/gpt2", smolLM} {
		t.Run(name, func(t *testing.T) { compareWithPython(t, name, 64, "") })
	}
}

func TestPublishedModelTakesOurAdapterInPEFT(t *testing.T) {
	for _, name := range []string{"openai-community/gpt2", smolLM} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name == smolLM {
				t.Skip("one family is enough")
			}
			model, err := lm.Load(published.Model(t, name))
			must(t, err)
			adapter, err := peft.New(peft.Config{Rank: 4, Alpha: 12, BaseModel: name, TaskType: "CAUSAL_LM"})
			must(t, err)
			weights, err := model.Weights()
			must(t, err)
			prog, err := gradc.Compile(func(g *builder.Graph) {
				adapter.Attach(g, func(g *builder.Graph) { model.Declare(g) })
				for _, p := range g.Params() {
					p.SetInit(builder.Normal(0.02)) // as if it had been trained
				}
			}, weights)
			must(t, err)
			folder := t.TempDir()
			must(t, adapter.Save(prog.Module, folder))
			compareWithPython(t, name, 8, folder)
		})
	}
}
