package gpt2_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/pretrained/gpt2"
)

// This finds the likeliest token after each position of a text.
func ExampleNewCausalLM() {
	// For a published model: hub.Open(ctx, "openai-community/gpt2")
	files := os.DirFS("../../internal/testing/tinylm/testdata/gpt2")
	config, err := gpt2.ReadConfig(files)
	if err != nil {
		log.Fatal(err)
	}
	weights, err := gpt2.Weights(files)
	if err != nil {
		log.Fatal(err)
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		net := gpt2.NewCausalLM(g, config)
		g.Func("Next", func(f *builder.Func) {
			text := f.Input("text", ir.I32, 1, 8).Vary(1, "time")
			f.Output("next", net.Apply(text).ArgMax(-1))
		})
	}, weights)
	if err != nil {
		log.Fatal(err)
	}

	var next []int64
	if err := prog.Func("Next").Call([]int32{3, 1, 4}, &next); err != nil {
		log.Fatal(err)
	}
	fmt.Println(next)
	// Output: [4 22 4]
}
