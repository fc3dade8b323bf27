package nn_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// compile compiles a model in which nothing is to be found.
func compile(t *testing.T, model func(*builder.Graph)) *gradc.Program {
	t.Helper()
	prog, err := gradc.Compile(model)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	return prog
}

// call calls a function that has no input and one output.
func call(t *testing.T, prog *gradc.Program, name string) (y []float32) {
	t.Helper()
	if err := prog.Func(name).Call(&y); err != nil {
		t.Fatal(err)
	}
	return y
}

func variable(t *testing.T, prog *gradc.Program, name string) (elems []float32) {
	t.Helper()
	if err := prog.Get(name, &elems); err != nil {
		t.Fatal(err)
	}
	return elems
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }

func TestLayersTrainWithNoFinding(t *testing.T) {
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			prog := compile(t, func(g *builder.Graph) {
				model := m.declare(g)
				x := g.Rand(m.input.Shape...).Mul(7).To(m.input.DType)
				opt := optim.NewAdamW(g.Scope("opt"), g.Params(), optim.LR(0.01))
				g.TrainFunc("Step", func(f *builder.Func) {
					l := model.Apply(x).Sub(1).Square().Mean()
					opt.Step(l.Backward())
					f.Output("loss", l)
				})
			})
			var losses []float32
			for range 40 {
				losses = append(losses, call(t, prog, "Step")[0])
			}
			if !(losses[39] < losses[0]/3) {
				t.Errorf("the losses are %v", losses)
			}
			if name == "reader" {
				if keyBias := variable(t, prog, "attn.in_proj_bias")[6:12]; slices.Max(keyBias) != 0 || slices.Min(keyBias) != 0 {
					t.Errorf("the keys' bias has drifted to %v", keyBias)
				}
			}
		})
	}
}

// The roots and the unused second results inside the library are not the user's mistakes.
func TestUsualFormsRaiseNoFinding(t *testing.T) {
	type T = builder.Tensor
	plain := func(f nn.Func) func(*builder.Graph) nn.Layer { return func(*builder.Graph) nn.Layer { return f } }
	first := func(a, _ T) T { return a }
	for name, declare := range map[string]func(*builder.Graph) nn.Layer{
		"normalize": plain(func(x T) T { return nn.Normalize(x, -1, nn.P(3)) }),
		"cosine":    plain(func(x T) T { return nn.CosineSimilarity(x, x.Flip(), 2).Neg() }),
		"pdist":     plain(func(x T) T { return nn.Pdist(x) }),
		"std":       plain(func(x T) T { return x.Std(-1) }),
		"acos":      plain(func(x T) T { return x.Clamp(-0.99, 0.99).Acos() }),
		"log":       plain(func(x T) T { return x.ClampMin(1e-6).Log().LogAddExp(x) }),
		"max":       plain(func(x T) T { return first(x.Max(2)) }),
		"topk":      plain(func(x T) T { return first(x.TopK(2, 2)) }),
		"chunk":     plain(func(x T) T { return x.Chunk(2, 2)[0].Mul(x.Chunk(2, 2)[1]) }),
		"rms":       func(g *builder.Graph) nn.Layer { return nn.NewRMSNorm(g, 4) },
		"group":     func(g *builder.Graph) nn.Layer { return nn.NewGroupNorm(g, 1, 2) },
		"batch":     func(g *builder.Graph) nn.Layer { return nn.NewBatchNorm(g, 2) },
		"block": func(g *builder.Graph) nn.Layer {
			return nn.NewTransformerEncoderLayer(g, 4, 2, 3, nn.RotaryBase(9), nn.Causal())
		},
		"gru": func(g *builder.Graph) nn.Layer {
			gru := nn.NewGRU(g, 4, 3, nn.Layers(2), nn.DropRate(0.5))
			return nn.Func(func(x T) T { return first(gru.From(x, g.Const(0.0, 2, 2, 3))) })
		},
		"last state": func(g *builder.Graph) nn.Layer {
			lstm := nn.NewLSTM(g, 4, 3, nn.Bidirectional())
			return nn.Func(func(x T) T {
				_, h, _ := lstm.From(x, g.Const(0.0, 2, 2, 3), g.Const(0.0, 2, 2, 3))
				return h
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			prog := compile(t, func(g *builder.Graph) {
				model := nn.Sequential{nn.NewLinear(g.Scope("fc"), 1, 4), nn.Func(T.ReLU), declare(g.Scope("layer"))}
				groups := []*optim.Optimizer{optim.NewSGD(g.Scope("sgd"), g.Params()[:1]), optim.NewAdam(g.Scope("adam"), g.Params()[1:])}
				g.TrainFunc("Step", func(f *builder.Func) {
					grads := model.Apply(f.Input("x", ir.F32, 3, 2, 1).Vary(0, "time")).Mean().Backward()
					for _, opt := range groups {
						opt.Step(grads)
					}
				})
			})
			if err := prog.Func("Step").Call([]float32{0, -9}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestDropout(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		drop, ones := nn.NewDropout(g, 0.25), g.Const(1.0, 4000)
		g.Func("Eval", func(f *builder.Func) { f.Output("y", drop.Apply(ones)) })
		g.TrainFunc("Train", func(f *builder.Func) {
			w := ones.Mul(1)
			y := drop.Apply(w)
			f.Output("y", builder.Cat(0, y, builder.Grad(y.Sum(), w)[0]))
		})
	})
	if y := call(t, prog, "Eval"); slices.Min(y) != 1 || slices.Max(y) != 1 {
		t.Error("dropout changes its input in evaluation")
	}
	both := call(t, prog, "Train")
	y, grad := both[:4000], both[4000:]
	kept := slices.DeleteFunc(slices.Clone(y), func(v float32) bool { return v == 0 })
	if len(kept) < 2900 || len(kept) > 3100 || !near(slices.Min(kept), 4.0/3) || !near(slices.Max(kept), 4.0/3) {
		t.Errorf("%d elements are kept, from %v to %v", len(kept), slices.Min(kept), slices.Max(kept))
	}
	if !slices.Equal(y, grad) {
		t.Error("the gradient has another mask")
	}
	if slices.Equal(both, call(t, prog, "Train")) {
		t.Error("two calls have one mask")
	}
}

func TestAttentionInAFrozenScopeDropsNothing(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		ones := g.Const(1.0, 1, 1, 4, 2)
		g.Scope("Frozen").Freeze()
		for _, scope := range []string{"Frozen", "Trained"} {
			dropAll := nn.DropWith(nn.NewDropout(g.Scope(scope), 1))
			g.TrainFunc(scope, func(f *builder.Func) {
				f.SetMode(builder.Train, g.Scope("Trained"))
				f.Output("y", nn.Attention(ones, ones, ones, dropAll))
			})
		}
	})
	for name, want := range map[string]float32{"Frozen": 1, "Trained": 0} {
		if y := call(t, prog, name); !near(slices.Min(y), want) || !near(slices.Max(y), want) {
			t.Errorf("%s: got %v, want all %v", name, y, want)
		}
	}
}

func TestRotary(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x, at := g.Const([]float32{1, 2, 3, 4}, 1, 4), g.Const([]int{5})
			f.Output("y", builder.Cat(0, nn.Rotary(x, at, nn.RotaryBase(100)), nn.Rotary(x, at, nn.RotaryBase(100), nn.Interleaved())))
		})
	})
	turn := func(a, b, angle float64) (float32, float32) {
		sin, cos := math.Sincos(angle)
		return float32(a*cos - b*sin), float32(a*sin + b*cos)
	}
	want := make([]float32, 8)
	want[0], want[2] = turn(1, 3, 5)
	want[1], want[3] = turn(2, 4, 0.5)
	want[4], want[5] = turn(1, 2, 5)
	want[6], want[7] = turn(3, 4, 0.5)
	if got := call(t, prog, "F"); !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// With rotary positions, hidden keys in front of a sequence shift it without changing it.
func TestRotaryAttentionSeesOnlyDistances(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		attn := nn.NewMultiheadAttention(g.Scope("attn"), 8, 2, nn.RotaryBase(10), nn.Causal())
		g.Func("F", func(f *builder.Func) {
			long := g.Randn(5, 1, 8)
			short, padding := long.Slice(0, 2, builder.End), g.Arange(ir.I32, 5).Lt(2).Unsqueeze(0)
			want := builder.Cat(0, g.Const(0.0, 2, 1, 8), attn.Apply(short))
			swapped := attn.Apply(short.IndexSelect(0, g.Const([]int{1, 0, 2}))).Index(0, 2)
			f.Output("differences", builder.Stack(0,
				attn.Attend(long, long, long, nn.KeyPadding(padding)).Sub(want).Abs().Amax(),
				swapped.Sub(want.Index(0, 4)).Abs().Amax()))
		})
	})
	if got := call(t, prog, "F"); !near(got[0], 0) || !(got[1] > 1e-3) {
		t.Errorf("a shift changes the result by %v, and a swap by %v", got[0], got[1])
	}
}

func TestFirstValues(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		nn.NewEmbedding(g.Scope("table"), 3, 2, nn.PaddingIndex(-2))
		nn.NewConv2d(g.Scope("default"), 8, 64, 5, nn.Groups(2))
		for name, init := range map[string]builder.Init{
			"xu": nn.XavierUniform(30, 70), "xn": nn.XavierNormal(30, 70),
			"ku": nn.KaimingUniform(50), "kn": nn.KaimingNormal(50), "ln": nn.LeCunNormal(50),
		} {
			nn.NewLinear(g.Scope(name), 80, 80, nn.WeightInit(init))
		}
	})
	if w := variable(t, prog, "table.weight"); w[1] == 0 || w[2] != 0 || w[3] != 0 || w[4] == 0 {
		t.Errorf("only the padding row of %v should be zeros", w)
	}
	for name, want := range map[string]float32{"default": 1.0 / 300, "xu": 0.02, "xn": 0.02, "ku": 0.04, "kn": 0.04, "ln": 0.02} {
		var variance float32
		w := variable(t, prog, name+".weight")
		for _, v := range w {
			variance += v * v / float32(len(w))
		}
		if ratio := variance / want; ratio < 0.93 || ratio > 1.07 {
			t.Errorf("the variance of %s is %v, want %v", name, variance, want)
		}
	}
}

func TestLengthsAreCheckedAndMayBeZero(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		gru := nn.NewGRU(g, 1, 1)
		g.Func("F", func(f *builder.Func) {
			n := f.Input("n", ir.I64, 1).Vary(0, "batch")
			y, h := gru.From(g.Const(1.0, 2, n.Dim(0), 1), g.Const(0.5, 1, n.Dim(0), 1), nn.Lengths(n))
			f.Output("y", builder.Cat(0, y, h))
		})
	})
	var y []float32
	if err := prog.Func("F").Call([]int64{0}, &y); err != nil || !slices.Equal(y, []float32{0, 0, 0.5}) {
		t.Errorf("an empty sequence gives %v, %v", y, err)
	}
	for _, bad := range []int64{-1, 3, 1 << 32} {
		if err := prog.Func("F").Call([]int64{bad}, &y); err == nil || !strings.Contains(err.Error(), "from 0 to 2") {
			t.Errorf("a length of %d gives %v", bad, err)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	err := diagtest.Check(func(g *builder.Graph) {
		fc := nn.NewLinear(g.Scope("fc"), 4, 2)
		bn := nn.NewBatchNorm(g.Scope("bn"), 3)
		lstm := nn.NewLSTM(g.Scope("lstm"), 3, 2)
		nn.NewLinear(g.Scope("a"), 4, 2, nn.Stride(2))             // ERROR shape "no option Stride" "NoBias"
		nn.NewLinear(g.Scope("b"), 2, 4, nn.Tied(fc.Weight))       // ERROR shape "f32[2,4]" "[4 2]"
		nn.NewConv2d(g.Scope("c"), 3, 4, 3, nn.Groups(2))          // ERROR shape "2 groups"
		nn.NewMultiheadAttention(g.Scope("d"), 8, 3)               // ERROR shape "3 heads"
		nn.NewDropout(g, 1.5)                                      // ERROR shape "1.5"
		cell := nn.NewGRUCell(g.Scope("cell"), 3, 2, nn.Layers(2)) // ERROR shape "NewGRUCell has no option Layers"
		decoder := nn.NewTransformerDecoderLayer(g.Scope("decoder"), 3, 1, 2)
		g.TrainFunc("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 1, 2, 3)
			bn.Apply(fc.Apply(x))                                    // ERROR shape "Linear" "3 features" "takes 4"
			bn.Apply(x)                                              // ERROR shape "[batch, 3, ...]"
			bn.Apply(x.Index(1, 0))                                  // ERROR shape "more than one value"
			lstm.From(x, x, x)                                       // ERROR shape "[1 2 2]"
			lstm.From(x, nil, nil, nn.Lengths(x))                    // ERROR shape "2 integers"
			lstm.From(x, nil, nil, nn.Lengths(g.Const([]int{1, 2}))) // ERROR label-domain "from 0 to 1" "one is 2"
			cell.Apply(x, nil)                                       // ERROR shape "GRUCell takes [batch, 3]"
			cell.Apply(x.Index(0, 0), x)                             // ERROR shape "[batch, hidden], here [2 2]"
			decoder.Apply(x, x.T())                                  // ERROR shape "width 3"
			decoder.Apply(x, x.Transpose(0, 1))                      // ERROR shape "batches" "no BatchFirst"
			decoder.Apply(x, x, nn.KeyPadding(x.Any(2)))             // ERROR shape "here [2 1]" "no BatchFirst"
			nn.MaxPool2d(x, 3)                                       // ERROR shape "MaxPool2d" "does not fit"
			nn.MaxPool2d(x, []int{1, 1, 1})                          // ERROR shape "[1 1 1]"
			nn.Interpolate(x, nn.Nearest)                            // ERROR shape "Size or ScaleFactor"
			nn.Attention(x, x, x, nn.Mask(x.T()))                    // ERROR shape "does not broadcast"
		})
	})
	if err != nil {
		t.Error(err)
	}
}

func TestConv3dSumsItsWindows(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		conv := nn.NewConv3d(g.Scope("conv"), 1, 1, []int{2, 1, 2}, nn.WeightInit(builder.Data([]float32{1, 10, 100, 1000})), nn.BiasInit(builder.Fill(0.5)))
		g.Func("F", func(f *builder.Func) { f.Output("y", conv.Apply(g.Arange(ir.F32, 8).Reshape(1, 1, 2, 2, 2))) })
	})
	if got, want := call(t, prog, "F"), []float32{5410.5, 7632.5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
