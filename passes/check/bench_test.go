package check_test

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/passes/check"
)

// BenchmarkManyVariables shows how the time of the checks grows with the variables.
// Each style gives some check a question about every one of them.
func BenchmarkManyVariables(b *testing.B) {
	type style struct {
		name  string
		steps int
		term  func(g graph, w *builder.Variable, h tensor) tensor
	}
	plain := func(_ graph, w *builder.Variable, h tensor) tensor { return h.Mul(w).Sum() }
	for _, s := range []style{
		{"plain", 1, plain},
		{"two steps", 2, plain},
		{"detached", 1, func(_ graph, w *builder.Variable, h tensor) tensor { return h.Mul(w.Detach()).Sum() }},
		{"unused", 1, func(_ graph, _ *builder.Variable, h tensor) tensor { return h.Sum() }},
		{"states", 1, func(g graph, w *builder.Variable, h tensor) tensor {
			state := g.State(w.Name()+"_state", builder.Fill(0), 4)
			state.Carry(h.Mul(w).Add(state).Mean(0))
			return state.Sum()
		}},
		{"moving targets", 1, func(_ graph, w *builder.Variable, h tensor) tensor { return loss.MSE(h, h.Mul(w)) }},
		{"swappable targets", 1, func(g graph, w *builder.Variable, h tensor) tensor {
			return loss.KLDiv(h.Detach().LogSoftmax(1), h.Mul(w).Softmax(1))
		}},
	} {
		for _, variables := range []int{500, 2000} {
			b.Run(fmt.Sprint(s.name, "/", variables), func(b *testing.B) {
				built, _ := builder.Build(func(g graph) {
					for i := range variables {
						g.Param(fmt.Sprint("w", i), builder.Fill(1), 4)
					}
					ws, fc, opt := g.Params(), linear(g, "fc", 4, 4), adam(g, "")
					step(g, func(in batch) {
						for range s.steps {
							h := fc.Apply(in.x)
							l := mse(h, in.y)
							for _, w := range ws {
								h = h.Tanh()
								l = l.Add(s.term(g, w, h))
							}
							opt.Step(clip(g, l.Backward()))
						}
					})
				})
				for b.Loop() {
					check.Run(built.Module)
				}
			})
		}
	}
}

// BenchmarkManyLayers shows how the time of the checks grows with the depth. Every layer has an
// inverted mask and a reversed update, and Predict joins it to the next otherwise than Step does.
func BenchmarkManyLayers(b *testing.B) {
	for _, depth := range []int{100, 400} {
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			built, _ := builder.Build(func(g graph) {
				encoder := func(name string) func(ids tensor, activate join) tensor {
					embed := nn.NewEmbedding(g.Scope(name).Scope("embed"), 10, 4)
					var layers []*nn.Linear
					for i := range 2 * depth {
						layers = append(layers, linear(g.Scope(name), fmt.Sprint(i), 4, 4))
					}
					return func(ids tensor, activate join) tensor {
						h, mask := embed.Apply(ids), nn.KeyPadding(ids.Ne(0))
						for i := range depth {
							h = h.Add(nn.Attention(h, h, h, mask))
							h = layers[2*i+1].Apply(activate(layers[2*i].Apply(h)))
						}
						return h
					}
				}
				online, target, opt := encoder("online"), encoder("target"), adam(g, "online")
				g.TrainFunc("Step", func(f fn) {
					ids := f.Input("ids", ir.I64, 2, 5)
					opt.Step(loss.MSE(online(ids, tensor.Tanh), target(ids, tensor.Tanh).Detach()).Backward())
					targets := g.Scope("target").Variables()
					for i, w := range g.Scope("online").Variables() {
						w.Assign(w.Lerp(targets[i], 0.01))
					}
				})
				g.Func("Predict", func(f fn) { f.Output("h", online(f.Input("ids", ir.I64, 2, 5), tensor.ReLU)) })
			})
			for b.Loop() {
				check.Run(built.Module)
			}
		})
	}
}
