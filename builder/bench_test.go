package builder_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gradc/gradc"
	. "github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

func randomFloats(n int) []float32 {
	rng := rand.New(rand.NewPCG(1, 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = rng.Float32() - 0.5
	}
	return x
}

// benchmark times the function "F" of a model.
func benchmark(b *testing.B, model func(*Graph), args ...any) {
	prog, err := gradc.Compile(model)
	if err != nil {
		b.Fatal(err)
	}
	call := func() {
		if err := prog.Func("F").Call(args...); err != nil {
			b.Fatal(err)
		}
	}
	call() // which maps the arena
	for b.Loop() {
		call()
	}
}

// Each op runs with its gradient, on a graph in which half of the edges end at one node.
func BenchmarkSegments(b *testing.B) {
	const edges, nodes, columns = 200_000, 20_000, 64
	rng := rand.New(rand.NewPCG(2, 0))
	index := make([]int64, edges)
	for i := range index {
		index[i] = rng.Int64N(2) * rng.Int64N(nodes)
	}
	reduce := func(how Reduction) func(x, index Tensor) Tensor {
		return func(x, index Tensor) Tensor {
			return x.Graph().Const(0.0, nodes, columns).IndexReduce(0, index, x, how, ExcludeSelf())
		}
	}
	for name, op := range map[string]func(x, index Tensor) Tensor{
		"mean":    reduce(ReduceMean),
		"max":     reduce(ReduceMax),
		"softmax": func(x, index Tensor) Tensor { return x.SegmentSoftmax(0, index, nodes) },
	} {
		b.Run(name, func(b *testing.B) {
			benchmark(b, func(g *Graph) {
				g.Func("F", func(f *Func) {
					x := f.Input("x", ir.F32, edges, columns)
					f.Output("slope", Grad(op(x, f.Input("index", ir.I64, edges)).Square().Sum(), x)[0])
				})
			}, randomFloats(edges*columns), index, nil)
		})
	}
}

// A gradient through 20 iterations, under each bound. With a bound of 0 the loop is an Iterate.
func BenchmarkWhileAtMost(b *testing.B) {
	const iterations, rows, width = 20, 64, 64
	for _, most := range []int{0, iterations, 1000, 1_000_000} {
		b.Run(fmt.Sprint(most), func(b *testing.B) {
			benchmark(b, func(g *Graph) {
				net := nn.Sequential{nn.NewLinear(g.Scope("0"), width, 2*width), nn.Func(Tensor.Tanh), nn.NewLinear(g.Scope("2"), 2*width, width)}
				body := func(c []Tensor) []Tensor { return []Tensor{c[0].Sub(1), c[1].Add(net.Apply(c[1]).Div(10))} }
				g.Func("F", func(f *Func) {
					c := []Tensor{f.Input("left", ir.I32), f.Input("x", ir.F32, rows, width)}
					if most == 0 {
						c = Iterate(iterations, c, body)
					} else {
						c = WhileAtMost(most, c, func(c []Tensor) Tensor { return c[0].Gt(0) }, body)
					}
					for i, slope := range Grad(c[1].Square().Sum(), g.Params()...) {
						f.Output(fmt.Sprint("slope", i), slope)
					}
				})
			}, iterations, randomFloats(rows*width), nil, nil, nil, nil)
		})
	}
}
