package llama_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained/llama"
)

// This trains all of a model's weights on a text of six tokens.
func ExampleNewCausalLM() {
	// For a published model: hub.Open(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct")
	files := os.DirFS("../../internal/testing/tinylm/testdata/llama")
	config, err := llama.ReadConfig(files)
	if err != nil {
		log.Fatal(err)
	}
	weights, err := llama.Weights(files)
	if err != nil {
		log.Fatal(err)
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		net := llama.NewCausalLM(g, config)
		opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(1e-3))
		g.TrainFunc("Step", func(f *builder.Func) {
			text := f.Input("text", ir.I32, 1, 6)
			logits := net.Apply(text.Slice(1, 0, -1))
			l := loss.CrossEntropy(logits, text.Slice(1, 1, builder.End), loss.ClassAxis(-1))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}, weights)
	if err != nil {
		log.Fatal(err)
	}

	for range 3 {
		var l float32
		if err := prog.Func("Step").Call([]int32{3, 1, 4, 1, 5, 9}, &l); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("loss %.1f\n", l)
	}
	// Output:
	// loss 3.4
	// loss 3.1
	// loss 2.8
}
