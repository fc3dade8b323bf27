// Embedding trains a table so that the rows of alike items point the same way.
// With -broken it takes the loss of plain inputs, in place of the table's rows.
package main

import (
	"math/rand/v2"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/tutorial"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/optim"
)

const rows, width, pairs = 11, 7, 17

func main() { tutorial.Main(Model, Broken, train) }

// Model is the correct form, and Broken the faulty one.
func Model(g *builder.Graph)  { model(g, false) }
func Broken(g *builder.Graph) { model(g, true) }

func model(g *builder.Graph, broken bool) {
	table := g.Param("table", builder.Normal(1), rows, width)
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.05))

	g.TrainFunc("Step", func(f *builder.Func) {
		vectors := func(name string) builder.Tensor {
			if broken {
				return f.Input(name, ir.F32, pairs, width) // rows that the caller has looked up
			}
			// A row that is looked up twice gets the sum of its gradients.
			return table.IndexSelect(0, f.Input(name, ir.I64, pairs))
		}
		left, right := vectors("left"), vectors("right")
		target := f.Input("target", ir.F32, pairs) // one for each pair: +1 if alike, or -1
		l := loss.CosineEmbedding(left, right, target, loss.Margin(0.1))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

// train teaches that even items are alike, and that odd ones are.
func train(prog *gradc.Program, random *rand.Rand) error {
	left, right, target := make([]int64, pairs), make([]int64, pairs), make([]float32, pairs)
	return tutorial.Loop(100, func(_ int, l *float32) error {
		for i := range pairs {
			left[i], right[i], target[i] = random.Int64N(rows), random.Int64N(rows), 1
			if left[i]%2 != right[i]%2 {
				target[i] = -1
			}
		}
		return prog.Func("Step").Call(left, right, target, l)
	})
}
