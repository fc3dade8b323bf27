// Finetune puts a new head on an ONNX classifier of 28x28 images, trains the head,
// and exports the result as ONNX.
//
//	go run ./examples/finetune -model mnist-8.onnx -data fashion-mnist -o fashion.onnx
//
// The classifier takes f32[batch,1,28,28], from 0 to 1, as the MNIST model of the ONNX
// Model Zoo does. -data is a folder of the four IDX files; without it, the data is MNIST.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/digits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/optim"
)

const batch = 128

// finetuned is the model. imported has two outputs: its own scores, and the features.
func finetuned(imported *onnx.Model) func(*builder.Graph) {
	return func(g *builder.Graph) {
		backbone := onnx.NewLayer(g.Scope("backbone"), imported)
		g.Scope("backbone").Freeze()
		apply := func(f *builder.Func) (scores, features builder.Tensor) {
			images := f.Input("images", ir.U8, batch, digits.Pixels).Vary(0, "batch")
			outputs := backbone.ApplyAll(images.To(ir.F32).Div(255).Reshape(-1, 1, digits.Side, digits.Side))
			return outputs[0], outputs[1].Flatten(1)
		}

		// The file decides the width of the features, which shows once it is applied.
		var width int
		g.Func("Original", func(f *builder.Func) {
			scores, features := apply(f)
			width = features.Dim(1)
			f.Output("classes", scores.ArgMax(-1))
		})
		head := nn.Sequential{
			nn.NewLayerNorm(g.Scope("norm"), width),
			nn.NewLinear(g.Scope("hidden"), width, 256),
			nn.Func(builder.Tensor.ReLU),
			nn.NewLinear(g.Scope("head"), 256, digits.Classes),
		}
		opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(2e-3))

		g.TrainFunc("Step", func(f *builder.Func) {
			_, features := apply(f)
			l := loss.CrossEntropy(head.Apply(features), f.Input("labels", ir.I64, batch).Vary(0, "batch"))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
		g.Func("Predict", func(f *builder.Func) {
			_, features := apply(f)
			f.Output("classes", head.Apply(features).ArgMax(-1))
		})
	}
}

var (
	model  = flag.String("model", "", "the ONNX `file` of the classifier")
	tap    = flag.String("tap", "Pooling160_Output_0", "the inner `value` on which the new head goes")
	data   = flag.String("data", "", "a `folder` of the four IDX files, gzipped or not (default MNIST)")
	epochs = flag.Int("epochs", 3, "passes over the training set")
	output = flag.String("o", "finetuned.onnx", "the ONNX `file` to write, for one image at a time")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *model == "" || *epochs < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout); err != nil {
		log.Fatal("finetune: ", err)
	}
}

func run(out io.Writer) error {
	whole, err := onnx.Load(*model)
	if err != nil {
		return err
	}
	if *tap == whole.Outputs()[0] {
		return errors.New("-tap must name a value before the output")
	}
	imported, err := whole.Tap(whole.Outputs()[0], *tap)
	if err != nil {
		return fmt.Errorf("-tap: %w; it has %s", err, strings.Join(whole.Values(), ", "))
	}
	training, test, err := digits.Load(*data, batch)
	if err != nil {
		return err
	}
	prog, err := gradc.Compile(finetuned(imported), gradc.Seed(1))
	if err != nil {
		return err
	}
	fmt.Fprint(out, "as imported, ")
	if err := digits.Evaluate(out, prog.Func("Original"), test); err != nil {
		return err
	}
	for epoch := range *epochs {
		for images, labels := range training.Shuffled(1, epoch) {
			if err := prog.Func("Step").Call(images, labels, nil); err != nil {
				return err
			}
		}
		fmt.Fprintf(out, "after epoch %d, ", epoch+1)
		if err := digits.Evaluate(out, prog.Func("Predict"), test); err != nil {
			return err
		}
	}
	file, err := onnx.Export(prog, "Predict", map[string]int{"batch": 1})
	if err != nil {
		return err
	}
	return os.WriteFile(*output, file, 0o666)
}
