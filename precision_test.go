package gradc_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// inexact is 1 as a BF16.
const inexact = 1 + 0x1p-10

func ExampleNewBFloat16() {
	p, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Halve", func(f *builder.Func) { f.Output("y", f.Input("x", ir.BF16, 2).Div(2)) })
	})
	if err != nil {
		panic(err)
	}
	var y []gradc.BFloat16
	if err := p.Func("Halve").Call([]gradc.BFloat16{gradc.NewBFloat16(3), gradc.NewBFloat16(math.Pi)}, &y); err != nil {
		panic(err)
	}
	fmt.Println(y, y[0].Float32()+1)
	// Output: [1.5 1.5703125] 2.5
}

// compileQuietly compiles a model that must draw no warning.
func compileQuietly(t *testing.T, model func(*builder.Graph), opts ...gradc.Option) *gradc.Program {
	t.Helper()
	p, err := gradc.Compile(model, append(opts, gradc.WarningsTo(nil))...)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := p.Warnings(); len(warnings) > 0 {
		t.Fatal(warnings)
	}
	return p
}

func TestAutocastFollowsScopes(t *testing.T) {
	model := func(g *builder.Graph) {
		body, head := g.Scope("body"), g.Scope("head")
		outputs := func(f *builder.Func) {
			x := f.Input("x", ir.F32, 1, 1)
			product := func() builder.Tensor { return x.MatMul(x.FullLike(1)) }
			var exact builder.Tensor
			g.WithoutAutocast(func() { exact = body.Op("Layer", product) })
			f.Output("y", builder.Cat(0, product(), body.Op("Layer", product), head.Scope("fc").Op("Layer", product), exact))
		}
		g.Func("Mixed", outputs)
		g.Func("Reversed", func(f *builder.Func) {
			f.Autocast(ir.F32)
			f.Autocast(ir.BF16, head)
			outputs(f)
		})
		g.Autocast(ir.BF16) // it reaches the functions above, too
		head.Autocast(ir.F32)
	}
	for _, backend := range []string{"", "interpreter"} {
		p := compileQuietly(t, model, gradc.Backend(backend))
		for name, want := range map[string][]float32{"Mixed": {1, 1, inexact, inexact}, "Reversed": {inexact, inexact, 1, inexact}} {
			var got []float32
			if err := p.Func(name).Call(inexact, &got); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s on %s gives %v, %v; want %v", name, p.Backend(), got, err, want)
			}
		}
	}
}

func TestAutocastReachesEveryMatmul(t *testing.T) {
	type tensor = builder.Tensor
	for name, forward := range map[string]func(g *builder.Graph, x tensor) tensor{
		"long attention":  func(_ *builder.Graph, x tensor) tensor { return attend(x.Reshape(1, 1, 1024, 16)) },
		"short attention": func(_ *builder.Graph, x tensor) tensor { return attend(x.Reshape(1, 1, 256, 64)) },
		"convolution": func(g *builder.Graph, x tensor) tensor {
			return nn.NewConv2d(g, 16, 16, 3).Apply(x.Reshape(1, 16, 32, 32))
		},
		"recurrence": func(g *builder.Graph, x tensor) tensor {
			return nn.NewGRU(g, 32, 32).Apply(x.Reshape(16, 32, 32))
		},
		"chunked logits": func(g *builder.Graph, x tensor) tensor {
			return nn.NewLinear(g, 16, 1<<15).Apply(x.Reshape(1024, 16)).LogSumExp(1)
		},
	} {
		loops := map[ir.DType]int{}
		for _, precision := range []ir.DType{ir.F32, ir.BF16} {
			built, _ := builder.Build(func(g *builder.Graph) {
				g.Autocast(precision)
				g.Func("F", func(f *builder.Func) {
					x := f.Input("x", ir.F32, 1<<14)
					f.Output("dx", forward(g, x).Sum().Backward().Of(x))
				})
			})
			reread, err := ir.Parse(built.Module.String())
			if err != nil {
				t.Fatal(name, err)
			}
			products := 0
			for n := range irtest.After(t, "autocast", reread).Body.All() {
				if n.Op.Autocasts() {
					products++
					if want := precision == ir.BF16; isRounded(n.Args[0]) != want || isRounded(n.Args[1]) != want {
						t.Errorf("%s in %v: the wrong factors of a %s are rounded", name, precision, n.Op)
					}
				}
			}
			loops[precision] = irtest.Count(irtest.After(t, "chunk", reread).Body, ir.Scan)
			if products == 0 {
				t.Errorf("%s has no matmul", name)
			}
		}
		if loops[ir.BF16] != loops[ir.F32] {
			t.Errorf("%s has these loops in each precision: %v", name, loops)
		}
	}
}

func attend(x builder.Tensor) builder.Tensor { return nn.Attention(x, x, x, nn.Causal()) }

func isRounded(v *ir.Value) bool { return v.Op() == ir.Convert && v.Def.Args[0].DType == ir.BF16 }

func TestMistakesWithNarrowTypes(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Autocast(ir.I8) // ERROR misuse "takes ir.BF16 or ir.F16"
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2)
			x.Add(g.Const([]float64{1, 2})) // ERROR shape "call To(ir.F32) on the f64[2]"
			x.To(ir.BF16).Add(x)            // ERROR shape "call To(ir.F32) on the bf16[2]"
			x.To(ir.BF16).Add(x.To(ir.F16)) // ERROR shape "call To(ir.F32) on both"
			x.To(ir.I8).Add(x.To(ir.U8))    // ERROR shape "call To(ir.I32) on both"
			x.To(ir.F16).Add(-1e9)          // ERROR shape "f16 cannot hold -1e+09"
			x.To(ir.I8).Add(128)            // ERROR shape "i8 cannot hold 128"
		})
	})
}

// Each step is far below half the spacing of the weight's type, and Adam's epsilon is 0 in an F16.
func TestSmallUpdatesOfNarrowWeightsAddUp(t *testing.T) {
	for _, half := range []ir.DType{ir.BF16, ir.F16} {
		p := compileQuietly(t, func(g *builder.Graph) {
			g = g.WithType(half)
			w := g.Param("w", builder.Fill(8), 2)
			adam := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(1e-3))
			g.TrainFunc("Step", func(f *builder.Func) {
				adam.Step(w.Mul(f.Input("x", ir.F32, 2).To(half)).Sum().Backward())
				f.Output("w", w.To(ir.F32))
			})
		})
		var w []float32
		for range 500 {
			if err := p.Func("Step").Call([]float32{1e-3, 0}, &w); err != nil {
				t.Fatal(err)
			}
		}
		if want := []float32{7.5, 8}; !slices.Equal(w, want) {
			t.Errorf("%v weights reach %v, want %v", half, w, want)
		}
	}
}

func TestLongAttentionInF16DoesNotOverflow(t *testing.T) {
	p := compileQuietly(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			v := f.Input("v", ir.F16).Expand(1, 1, 1024, 8)
			zero := v.FullLike(0)
			f.Output("y", nn.Attention(zero, zero, v, nn.Causal()).Amax())
		})
	})
	var y gradc.Float16
	if err := p.Func("F").Call(1000, &y); err != nil || y.Float32() != 1000 {
		t.Errorf("the mean of 1000s is %v, %v", y, err)
	}
}

func TestNarrowClassifierTrainsAndNamesItsOverflow(t *testing.T) {
	for _, backend := range []string{"", "interpreter"} {
		p := compileQuietly(t, func(g *builder.Graph) {
			g = g.WithType(ir.F16)
			fc1, norm, fc2 := nn.NewLinear(g.Scope("fc1"), 2, 16), nn.NewRMSNorm(g.Scope("norm"), 16), nn.NewLinear(g.Scope("fc2"), 16, 2)
			adam := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(0.02))
			g.TrainFunc("Step", func(f *builder.Func) {
				x := f.Input("x", ir.F32, 4, 2).To(ir.F16).Mul(2)
				l := loss.CrossEntropy(fc2.Apply(norm.Apply(fc1.Apply(x)).GELU()), f.Input("y", ir.I8, 4))
				grads, _ := optim.ClipGradNorm(l.Backward(), g.Params(), 1)
				adam.Step(grads)
				f.Output("loss", l.To(ir.F32))
			})
		}, gradc.Backend(backend))
		var l float32
		xor := []int8{0, 1, 1, 0}
		for range 100 {
			if err := p.Func("Step").Call([]float32{0, 0, 0, 1, 1, 0, 1, 1}, xor, &l); err != nil {
				t.Fatal(err)
			}
		}
		if l > 0.05 {
			t.Errorf("the loss on %s is still %v", p.Backend(), l)
		}
		err := p.Func("Step").Call([]float32{0, 0, 0, 1, 1, 0, 1, 40000}, xor, &l)
		if err == nil || !strings.Contains(err.Error(), "Mul at precision_test.go") || !strings.Contains(err.Error(), "+Inf") {
			t.Errorf("an overflow on %s gives: %v", p.Backend(), err)
		}
	}
}

func TestCheckpointsConvertAmongFloats(t *testing.T) {
	holding := func(typ ir.DType, values ...float64) *gradc.Program {
		return compileQuietly(t, func(g *builder.Graph) {
			w := g.WithType(typ).State("w", builder.Data(values), 2)
			g.Func("Read", func(f *builder.Func) { f.Output("w", w.To(ir.F64)) })
		})
	}
	path := filepath.Join(t.TempDir(), "w.safetensors")
	load := func(from, to *gradc.Program) (w []float64, err error) {
		if err := from.Save(path); err != nil {
			t.Fatal(err)
		}
		err = to.Load(path)
		if err := to.Func("Read").Call(&w); err != nil {
			t.Fatal(err)
		}
		return w, err
	}
	floats := []ir.DType{ir.F64, ir.F32, ir.F16, ir.BF16}
	for _, from := range floats {
		for _, to := range floats {
			want := []float64{inexact, -3}
			if from == ir.BF16 || to == ir.BF16 {
				want[0] = 1
			}
			if got, err := load(holding(from, inexact, -3), holding(to, 0, 0)); err != nil || !slices.Equal(got, want) {
				t.Errorf("%v into %v gives %v, %v; want %v", from, to, got, err, want)
			}
		}
	}
	if got, err := load(holding(ir.I8, -128, 127), holding(ir.I8, 0, 0)); err != nil || !slices.Equal(got, []float64{-128, 127}) {
		t.Errorf("i8 gives %v, %v", got, err)
	}
	got, err := load(holding(ir.BF16, 1, 65536), holding(ir.F16, 5, 6))
	if err == nil || !strings.Contains(err.Error(), "65536, which is too large for the model's f16") || !slices.Equal(got, []float64{5, 6}) {
		t.Errorf("an overflow gives %v, %v", got, err)
	}
}

func TestSelectionsOfNarrowTypes(t *testing.T) {
	const n = 1 << 17 // more than an F16 can count
	p := compileQuietly(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, n)
			negative := x.Lt(0)
			f.Output("mean", x.To(ir.F16).Select(negative).Mean())
			f.Output("greatest", x.To(ir.I8).Select(negative).Amax())
		})
	})
	x := slices.Repeat([]float32{-3}, n)
	x[0] = 5
	var mean gradc.Float16
	var greatest int8
	if err := p.Func("F").Call(x, &mean, &greatest); err != nil || mean.Float32() != -3 || greatest != -3 {
		t.Errorf("the mean is %v and the greatest %v, %v; want -3", mean, greatest, err)
	}
}

func TestTransformsOfNarrowFloats(t *testing.T) {
	p := compileQuietly(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2).To(ir.BF16)
			slopes := builder.Vmap(func(rows []builder.Tensor) []builder.Tensor {
				return []builder.Tensor{rows[0].Square().Mul(rows[0]).Backward(builder.Retain).Of(rows[0])}
			}, []builder.Tensor{x})[0]
			curvatures := slopes.Sum().Backward().Of(x)
			f.Output("y", builder.Cat(0, slopes, curvatures).MeanOverRanks(1))
		})
	})
	var y gradc.Tensor
	if err := p.Func("F").Call([]float32{1, 3}, &y); err != nil || y.String() != "bf16[4] [3 27 6 18]" {
		t.Errorf("got %v, %v", &y, err)
	}
}

// A BF16 has no 257, so the angle must not be computed in one.
func TestRotaryAnglesKeepTheirPositions(t *testing.T) {
	p := compileQuietly(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x := g.Const([]float32{1, 0}, 1, 2).To(ir.BF16)
			f.Output("y", nn.Rotary(x, f.Input("position", ir.I64, 1)))
		})
	})
	var y []gradc.BFloat16
	sin, cos := math.Sincos(257)
	want := []gradc.BFloat16{gradc.NewBFloat16(float32(cos)), gradc.NewBFloat16(float32(sin))}
	if err := p.Func("F").Call(257, &y); err != nil || !slices.Equal(y, want) {
		t.Errorf("got %v, %v; want %v", y, err, want)
	}
}
