// Patch learns a small picture which, wherever it is pasted, erases the edges that a
// depth network sees. With -broken the network is not frozen, though the depth of the
// clean images is computed only once.
package main

import (
	"math/rand/v2"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/internal/tutorial"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

const (
	batch, channels, height, width = 3, 3, 10, 12
	side                           = 3 // of the patch
)

func main() { tutorial.Main(Model, Broken, train) }

// Model is the correct form, and Broken the faulty one.
func Model(g *builder.Graph)  { model(g, false) }
func Broken(g *builder.Graph) { model(g, true) }

func model(g *builder.Graph, broken bool) {
	enc, dec := g.Scope("enc"), g.Scope("dec")
	depth := newNetwork(enc, dec)
	if !broken {
		enc.Freeze()
		dec.Freeze()
	}
	images := g.State("images", builder.Uniform(0.4, 0.6), batch, channels, height, width) // a grainy wall
	noise := g.Param("noise", builder.Normal(3), channels, side, side)
	opt := optim.NewSGD(g.Scope("sgd"), []*builder.Variable{noise}, optim.LR(2))

	// Outside any function, this is computed once, and again if the images are set.
	cleanAcross, cleanDown := edges(depth.Apply(images))

	g.TrainFunc("Step", func(f *builder.Func) {
		// A row and a column for each image. They are data, so nothing is compiled again when they change.
		offsets := f.Input("offsets", ir.I64, batch, 2)
		across, down := edges(depth.Apply(images.SliceAssign(noise.Sigmoid(), offsets)))
		l := across.Mul(cleanAcross).Log1p().Sum().Add(down.Mul(cleanDown).Log1p().Sum()).Mul(10)
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

// newNetwork stands in for a trained one, whose weights prog.Load would read.
func newNetwork(enc, dec *builder.Graph) nn.Layer {
	weights := nn.WeightInit(builder.Normal(0.35))
	encode := nn.NewConv2d(enc, channels, 5, 3, nn.Stride(2), nn.Padding(1), weights)
	decode := nn.NewConv2d(dec, 5, 1, 3, nn.Padding(1), weights)
	return nn.Func(func(x builder.Tensor) builder.Tensor {
		x = encode.Apply(x.Sub(0.5)).ELU(1)
		return decode.Apply(nn.Interpolate(x, nn.Bilinear, nn.ScaleFactor(2))).Sigmoid()
	})
}

// edges returns by how much the depth differs between neighbours in a row, and in a column.
func edges(depth builder.Tensor) (across, down builder.Tensor) {
	along := func(axis int) builder.Tensor {
		return depth.Slice(axis, 1, builder.End).Sub(depth.Slice(axis, 0, -1)).Abs()
	}
	return along(-1), along(-2)
}

func train(prog *gradc.Program, random *rand.Rand) error {
	const rows, columns = height - side + 1, width - side + 1
	// Each line of the report covers every place once, so that the lines compare.
	places, offsets := random.Perm(rows*columns), make([]int64, 2*batch)
	return tutorial.Loop(10*len(places), func(step int, l *float32) error {
		for i := range batch {
			place := int64(places[(step+i)%len(places)])
			offsets[2*i], offsets[2*i+1] = place/columns, place%columns
		}
		return prog.Func("Step").Call(offsets, l)
	})
}
