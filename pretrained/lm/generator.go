package lm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained/tokenizer"
)

// ErrTooLong is the cause of the error for a text that outgrows the model's context, or the
// generator's cache. Nothing is ever cut to fit.
var ErrTooLong = errors.New("the text is too long")

const (
	cacheScope = "cache"

	// defaultRoom bounds the cache, which for a context of 131,072 positions would outweigh the model.
	defaultRoom = 8192
)

// chunkSizes are the only lengths at which the model is compiled. A step of 16 tokens costs
// little more than one of a single token, as both wait for the weights to come from memory.
// At 64 the arithmetic dominates, so a longer chunk would gain little.
var chunkSizes = []int{1, 16, 64}

// A Generator is a compiled language model, with a cache for one text.
//
// It keeps the last text in its cache, and skips as much of a new one as is the same. So each
// turn of a chat costs only its new tokens.
//
// Its methods are safe for concurrent use, but take turns: a loop over [Generator.Text] has the
// generator to itself until it ends. Use [Generator.Fork] for texts that run side by side.
type Generator struct {
	module    *gradc.Module
	tokenizer *tokenizer.Tokenizer
	context   int
	room      int

	turn   chan struct{} // a lock that a context can stop waiting for; it guards the rest
	cached []int32       // the tokens whose keys and values are in the cache
	chunk  []int32
	logits []float32
}

// NewGenerator compiles the model and loads its weights. opts are those of [gradc.Compile].
func (m *Model) NewGenerator(opts ...gradc.Option) (*Generator, error) {
	room := cmp.Or(m.Room, min(m.MaxLength, defaultRoom))
	if room < 1 || room > m.MaxLength {
		return nil, fmt.Errorf("the cache's room must be from 1 to the model's context of %d tokens, not %d", m.MaxLength, room)
	}
	weights, err := m.Weights(gradc.AllowMissing(cacheScope))
	if err != nil {
		return nil, err
	}
	sources := []gradc.Option{weights}
	if m.Adapter != nil {
		sources = append(sources, m.Adapter.Weights())
	}
	prog, err := gradc.Compile(func(g *builder.Graph) { m.declareNext(g, room) }, append(sources, opts...)...)
	if err != nil {
		return nil, err
	}
	return &Generator{module: prog.Module, tokenizer: m.Tokenizer, context: m.MaxLength, room: room, turn: make(chan struct{}, 1)}, nil
}

// declareNext declares the model, and the function that feeds it a chunk of tokens.
func (m *Model) declareNext(g *builder.Graph, room int) {
	var body Decoder
	var head nn.Layer
	declare := func(g *builder.Graph) { body, head = m.Declare(g) }
	if m.Adapter != nil {
		m.Adapter.Merge(g, declare)
	} else {
		declare(g)
	}
	cache := body.NewCache(g.Scope(cacheScope), 1, room)
	g.Func("Next", func(f *builder.Func) {
		tokens := f.Input("tokens", ir.I32, 1, 1).Vary(1, "time", builder.Max(room))
		hidden := body.Continue(tokens, f.Input("start", ir.I32), cache)
		last := f.Input("last", ir.I32, 1) // padding follows it
		f.Output("logits", head.Apply(hidden.IndexSelect(1, last)).Flatten(0))
	})
}

// Fork returns a generator that shares g's weights and code, and has a cache of its own.
func (g *Generator) Fork() (*Generator, error) {
	module, err := g.module.Fork(cacheScope)
	if err != nil {
		return nil, err
	}
	return &Generator{module: module, tokenizer: g.tokenizer, context: g.context, room: g.room, turn: make(chan struct{}, 1)}, nil
}

// Text continues a prompt, and yields the new text in pieces of whole characters. It leaves
// out special tokens. An error, such as that of ctx, comes last.
func (g *Generator) Text(ctx context.Context, prompt []int32, s Settings) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if g.tokenizer == nil {
			yield("", errors.New("the model has no Tokenizer, so it can give only Tokens"))
			return
		}
		stream := g.tokenizer.NewStream(prompt)
		var failure error
		for token, err := range g.Tokens(ctx, prompt, s) {
			if err != nil {
				failure = err
			} else if piece := stream.Next(token); piece != "" && !yield(piece, nil) {
				return
			}
		}
		if rest := stream.Flush(); rest != "" && !yield(rest, nil) {
			return
		}
		if failure != nil {
			yield("", failure)
		}
	}
}

// Tokens is like [Generator.Text], but yields tokens. It does not yield the one that ends the text.
func (g *Generator) Tokens(ctx context.Context, prompt []int32, s Settings) iter.Seq2[int32, error] {
	return func(yield func(int32, error) bool) {
		if err := g.generate(ctx, prompt, s, func(token int32) bool { return yield(token, nil) }); err != nil {
			yield(0, err)
		}
	}
}

func (g *Generator) generate(ctx context.Context, prompt []int32, s Settings, yield func(int32) bool) error {
	sampler, err := newSampler(s)
	if err != nil {
		return err
	}
	if err := g.lock(ctx); err != nil {
		return err
	}
	defer g.unlock()

	text := slices.Clone(prompt)
	for s.MaxTokens == 0 || len(text)-len(prompt) < s.MaxTokens {
		if err := g.predict(ctx, text); err != nil {
			return err
		}
		token, err := sampler.choose(g.logits, text)
		if err != nil {
			return err
		}
		if slices.Contains(s.EndTokens, token) || !yield(token) {
			break
		}
		text = append(text, token)
	}
	return nil
}

// Logits returns the model's score for each token that might follow text.
func (g *Generator) Logits(ctx context.Context, text []int32) ([]float32, error) {
	if err := g.lock(ctx); err != nil {
		return nil, err
	}
	defer g.unlock()
	if err := g.predict(ctx, text); err != nil {
		return nil, err
	}
	return slices.Clone(g.logits), nil
}

func (g *Generator) lock(ctx context.Context) error {
	select {
	case g.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Generator) unlock() { <-g.turn }

// predict brings the cache up to text, and leaves the logits of the next token in g.logits.
func (g *Generator) predict(ctx context.Context, text []int32) error {
	switch {
	case len(text) == 0:
		return errors.New("the prompt is empty: a model needs at least one token to continue")
	case len(text) > g.context:
		return fmt.Errorf("%w: it has %d tokens, and the model's context is %d", ErrTooLong, len(text), g.context)
	case len(text) > g.room:
		return fmt.Errorf("%w: it has %d tokens, and the cache has room for %d, which Room can raise to %d", ErrTooLong, len(text), g.room, g.context)
	}
	// The last token runs even if it is cached, for its logits.
	start := 0
	for start < min(len(g.cached), len(text)-1) && g.cached[start] == text[start] {
		start++
	}
	g.cached = g.cached[:start]

	next := g.module.Func("Next")
	for start < len(text) {
		// Padding is exact, since no token sees a later one, and the next chunk is written over it.
		size := chunkSize(len(text)-start, g.room-start)
		count := min(size, len(text)-start)
		g.chunk = append(g.chunk[:0], text[start:start+count]...)
		for len(g.chunk) < size {
			g.chunk = append(g.chunk, text[start])
		}
		if err := next.CallContext(ctx, g.chunk, int32(start), int32(count-1), &g.logits); err != nil {
			return err
		}
		g.cached = append(g.cached, g.chunk[:count]...)
		start += count
	}
	return nil
}

// chunkSize returns the length of the next chunk, if so many tokens remain and so many fit in the
// cache. A larger size is worth its padding if the next smaller one would take more than two steps.
func chunkSize(remaining, free int) int {
	best := chunkSizes[0]
	for _, size := range chunkSizes[1:] {
		if size <= free && remaining > 2*best {
			best = size
		}
	}
	return best
}
