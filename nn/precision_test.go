package nn_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/diagtest"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// narrow has each precision, with the relative error that it gives a matrix of normal numbers.
var narrow = map[builder.Precision]float64{
	builder.BFloat16: 0.003, builder.Float16: 0.0004, builder.Int8: 0.01, builder.Int8Dynamic: 0.02, builder.Int4: 0.1,
}

func wave(g *builder.Graph, dims ...int) builder.Tensor {
	return g.Arange(ir.F32, ir.Type{Shape: dims}.Elements()).Mul(1.7).Cos().Reshape(dims...)
}

// distance returns how far got is from want, as a part of want's length.
func distance(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	var differences, squares float64
	for i, w := range want {
		differences += math.Pow(float64(got[i]-w), 2)
		squares += math.Pow(float64(w), 2)
	}
	return math.Sqrt(differences / squares)
}

// Each layer computes from a weight's parts what plain ops compute from the floats that it reads as.
func TestNarrowLayersAgreeWithTheirWeights(t *testing.T) {
	const in, out = 75, 237 // which fill no vector, group or band
	for p := range narrow {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			limits := map[string]float64{}
			prog := compile(t, func(g *builder.Graph) {
				g = g.WithPrecision(p)
				agree := func(name string, limit float64, both func() (got, want builder.Tensor)) {
					limits[name] = limit
					g.Func(name, func(f *builder.Func) {
						got, want := both()
						f.Output("both", builder.Stack(0, got, want))
					})
				}
				table := nn.NewEmbedding(g.Scope("table"), out, in)
				head := nn.NewLinear(g.Scope("head"), in, out, nn.Tied(table.Weight), nn.NoBias())
				flipped := nn.NewLinear(g.Scope("flipped"), in, out, nn.Transposed(), nn.NoBias())

				const exact, roundedRows = 1e-6, 0.006
				for _, rows := range []int{1, 7} {
					limit := exact
					if p == builder.Int8Dynamic || p == builder.Int4 && rows == 1 {
						limit = roundedRows
					}
					agree(fmt.Sprint("Tied", rows), limit, func() (got, want builder.Tensor) {
						x := wave(g, 1, rows, in)
						return head.Apply(x), x.Linear(table.Weight)
					})
					agree(fmt.Sprint("Transposed", rows), limit, func() (got, want builder.Tensor) {
						x := wave(g, rows, in)
						return flipped.Apply(x), x.MatMul(flipped.Weight)
					})
					agree(fmt.Sprint("Gradient", rows), exact, func() (got, want builder.Tensor) {
						x, dy := wave(g, rows, in), wave(g, rows, out)
						return builder.Grad(flipped.Apply(x).Mul(dy).Sum(), x)[0], dy.Linear(flipped.Weight)
					})
				}
				agree("Rows", exact, func() (got, want builder.Tensor) {
					ids := g.Const([]int{0, out - 1, 33, 33}, 2, 2)
					return table.Apply(ids), ids.OneHot(out).To(ir.F32).MatMul(table.Weight)
				})
			})
			for name, limit := range limits {
				both := call(t, prog, name)
				if d := distance(both[:len(both)/2], both[len(both)/2:]); !(d <= limit) {
					t.Errorf("%s is off by %.2g", name, d)
				}
			}
		})
	}
}

// mixed has each kind of layer that follows the precision.
func mixed(g *builder.Graph) {
	table := nn.NewEmbedding(g.Scope("table"), 50, 40, nn.PaddingIndex(3))
	attention := nn.NewMultiheadAttention(g.Scope("attention"), 40, 2, nn.BatchFirst())
	fc := nn.NewLinear(g.Scope("fc"), 40, 33, nn.Transposed())
	g.Func("F", func(f *builder.Func) {
		x := table.Apply(g.Const([]int{1, 3, 49, 7, 20, 21}, 1, 6))
		f.Output("y", fc.Apply(attention.Attend(x.Narrow(1, 0, 2), x, x)))
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func saved(prog *gradc.Program, opts ...gradc.Option) []byte {
	var file bytes.Buffer
	must(0, prog.SaveTo(&file, append(opts, gradc.WeightsOnly())...))
	return file.Bytes()
}

func from(file []byte) gradc.Option {
	return gradc.FromFS(fstest.MapFS{"f": {Data: file}}, "f", gradc.WeightsOnly())
}

func TestNarrowWeightsLoadAndSave(t *testing.T) {
	full := must(gradc.Compile(mixed, gradc.Seed(1)))
	for p, limit := range narrow {
		drawn := must(gradc.Compile(mixed, gradc.Seed(1), gradc.Precision(p)))
		if d := distance(call(t, drawn, "F"), call(t, full, "F")); !(0 < d && d <= 2*limit) {
			t.Errorf("%v is off by %.2g", p, d)
		}
		file := saved(drawn)
		if len(file) > len(saved(full))*6/10 {
			t.Errorf("%v saves %d bytes, and f32 %d", p, len(file), len(saved(full)))
		}
		loaded := must(gradc.Compile(mixed, gradc.Precision(p), from(saved(full))))
		if !bytes.Equal(saved(loaded), file) {
			t.Errorf("%v: floats that are loaded give other weights than floats that are drawn", p)
		}
		other := must(gradc.Compile(mixed, gradc.Seed(2), gradc.Precision(p)))
		call(t, other, "F")
		must(0, other.LoadFrom(bytes.NewReader(file), gradc.WeightsOnly()))
		if !slices.Equal(call(t, other, "F"), call(t, drawn, "F")) {
			t.Errorf("%v: its own checkpoint gives other results", p)
		}
	}
}

func TestAQuantizedCheckpointSaysItsPrecision(t *testing.T) {
	for _, p := range []builder.Precision{builder.Int8, builder.Int8Dynamic, builder.Int4} {
		prog := must(gradc.Compile(mixed, gradc.Precision(p)))
		hint := "quantized to " + p.String() + ", so give the model that Precision"
		if _, err := gradc.Compile(mixed, from(saved(prog))); err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("got %v, want an error with %q", err, hint)
		}
		if err := prog.LoadFrom(bytes.NewReader(saved(prog, gradc.Except("fc")))); err == nil || strings.Contains(err.Error(), hint) {
			t.Errorf("at the right precision, a missing layer gives %v", err)
		}
	}
}

func TestBadCheckpointsChangeNoQuantizedWeight(t *testing.T) {
	prog := must(gradc.Compile(mixed, gradc.Precision(builder.Int4)))
	before := saved(prog)
	full := must(gradc.Compile(mixed, gradc.Seed(1)))
	must(0, full.Set(map[string]any{"fc.weight": slices.Repeat([]float32{float32(math.NaN())}, 40*33)}))
	for want, file := range map[string][]byte{
		"fc.weight: it holds a NaN":                     saved(full),
		"f32[40,33] quantized to int4":                  saved(must(gradc.Compile(mixed, gradc.Precision(builder.Int8)))),
		"the parts of a quantized weight load together": saved(prog, gradc.Except("fc.weight.scale")),
	} {
		err := prog.LoadFrom(bytes.NewReader(file), gradc.WeightsOnly(), gradc.AllowMissing("fc"))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if !bytes.Equal(saved(prog), before) {
		t.Error("the weights have changed")
	}
}

func TestACopyOfATiedWeightIsKnownThoughItIsQuantized(t *testing.T) {
	model := func(names ...string) func(*builder.Graph) {
		return func(g *builder.Graph) {
			for _, name := range names {
				nn.NewEmbedding(g.Scope(name), 2, 2, nn.WeightInit(builder.Data([]float32{1, 2, 3, float32(len(name))})))
			}
			g.Func("F", func(f *builder.Func) { f.Output("y", g.Variables()[0]) })
		}
	}
	for second, isCopy := range map[string]bool{"b": true, "other": false} {
		// A file that gradc wrote is known to hold no copies.
		file := bytes.Replace(saved(must(gradc.Compile(model("a", second)))), []byte("gradc.version"), []byte("other.version"), 1)
		if _, err := gradc.Compile(model("a"), gradc.Precision(builder.Int8), from(file)); (err == nil) != isCopy {
			t.Errorf("with %s: %v", second, err)
		}
	}
}

func TestNarrowLayersTakeSelectionsVmapAndScan(t *testing.T) {
	for _, p := range []builder.Precision{builder.Int8Dynamic, builder.Int4} {
		prog := compile(t, func(g *builder.Graph) {
			fc := nn.NewLinear(g.WithPrecision(p), 20, 20)
			g.Func("F", func(f *builder.Func) {
				x := wave(g, 4, 20)
				kept := g.Const([]bool{true, false, true, true})
				mapped := builder.Vmap(func(row builder.Tensor) builder.Tensor { return fc.Apply(row) }, x)
				_, scanned := builder.Scan(g.Const(0.0), x, func(carry, row builder.Tensor) (_, _ builder.Tensor) { return carry, fc.Apply(row) })
				sum := func(y builder.Tensor) builder.Tensor { return y.Select(kept).Sum(0) }
				f.Output("y", builder.Stack(0, sum(fc.Apply(x)), fc.Apply(x.Select(kept)).Sum(0), sum(mapped), sum(scanned)))
			})
		})
		y := call(t, prog, "F")
		for i, limit := range []float64{1e-6, 0.01, 0.01} { // int4 rounds a row that is alone
			if d := distance(y[20*(i+1):][:20], y[:20]); !(d < limit) {
				t.Errorf("%v: way %d is off by %.2g", p, i, d)
			}
		}
	}
}

func TestARoundedRowKeepsItsZerosAndItsNaN(t *testing.T) {
	for _, p := range []builder.Precision{builder.Int8Dynamic, builder.Int4} {
		prog := compile(t, func(g *builder.Graph) {
			fc := nn.NewLinear(g.WithPrecision(p), 3, 1, nn.NoBias())
			g.Func("F", func(f *builder.Func) { f.Output("y", fc.Apply(f.Input("x", ir.F32, 3))) })
		})
		for _, x := range []float64{0, math.NaN(), math.Inf(1), math.Inf(-1)} {
			var y []float32
			must(0, prog.Func("F").Call([]float32{0, float32(x), 0}, &y))
			if isFinite := math.Abs(float64(y[0])) <= math.MaxFloat32; x == 0 && y[0] != 0 || x != 0 && isFinite {
				t.Errorf("%v: %v gives %v", p, x, y)
			}
		}
	}
}

func TestAPaddedRowIsOutOfRange(t *testing.T) {
	prog := compile(t, func(g *builder.Graph) {
		table := nn.NewEmbedding(g.WithPrecision(builder.Int4), 5, 8)
		g.Func("F", func(f *builder.Func) { f.Output("y", table.Apply(f.Input("id", ir.I32))) })
	})
	if err := prog.Func("F").Call(int32(5), new([]float32)); err == nil || !strings.Contains(err.Error(), "from 0 to 4") {
		t.Errorf("got %v", err)
	}
}

func TestNarrowWeightsAreNeverExpanded(t *testing.T) {
	const width = 512
	for p := range narrow {
		for _, rows := range []int{1, 3} {
			plan := irtest.Planned(t, func(g *builder.Graph) {
				g = nn.WithLoRA(g.WithPrecision(p), always(nn.LoRA{Rank: 2, Scale: 1, Merged: true}))
				table := nn.NewEmbedding(g.Scope("table"), width, width)
				head := nn.NewLinear(g.Scope("head"), width, width, nn.Tied(table.Weight))
				g.Func("F", func(f *builder.Func) {
					x := table.Apply(f.Input("ids", ir.I32, rows))
					f.Output("slope", builder.Grad(head.Apply(x).Sin().Sum(), x)[0])
				})
			}).Plans[0]
			const int4Bytes = width * width / 2
			if plan.Arena > int4Bytes/2 || plan.Cache > int4Bytes/2 {
				t.Errorf("%v, %d rows: the arena has %d bytes, and the cache %d", p, rows, plan.Arena, plan.Cache)
			}
		}
	}
}

func TestLoRATrainsOnNarrowWeights(t *testing.T) {
	for _, p := range []builder.Precision{builder.Int8Dynamic, builder.Int4} {
		prog := compile(t, func(g *builder.Graph) {
			adapted := nn.WithLoRA(g.WithPrecision(p), func(l *nn.Linear) nn.LoRA {
				return map[string]nn.LoRA{"first": {Rank: 4, Scale: 1}}[l.Name()]
			})
			net := nn.Sequential{nn.NewLinear(adapted.Scope("first"), 20, 40), nn.NewLinear(adapted.Scope("second"), 40, 9)}
			g.FreezeExcept("*.lora_?")
			opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.02))
			g.TrainFunc("Step", func(f *builder.Func) {
				l := net.Apply(wave(g, 3, 20)).Sub(wave(g, 3, 9)).Square().Mean()
				opt.Step(l.Backward())
				f.Output("loss", l)
			})
		})
		var losses []float32
		for range 100 {
			losses = append(losses, call(t, prog, "Step")...)
		}
		if !(losses[99] < losses[0]/10) {
			t.Errorf("%v: the loss goes from %v to %v", p, losses[0], losses[99])
		}
	}
}

func TestAPrecisionFuncHasTheLastWord(t *testing.T) {
	prog := must(gradc.Compile(func(g *builder.Graph) {
		mixed(g.WithPrecisionFunc(func(name string, p builder.Precision) builder.Precision {
			if name == "fc.weight" {
				return builder.Float32
			}
			return p
		}))
	}, gradc.Precision(builder.Int8)))
	types := map[string]ir.DType{}
	for _, v := range prog.Variables() {
		types[v.Name] = v.DType
	}
	if types["fc.weight"] != ir.F32 || types["table.weight"] != ir.I8 || types["attention.in_proj_weight"] != ir.I8 {
		t.Errorf("the variables are %v", types)
	}
}

func TestAQuantizedModelSurvivesItsText(t *testing.T) {
	built, _ := builder.Build(func(g *builder.Graph) { mixed(g.WithPrecision(builder.Int4)) })
	text := built.Module.String()
	if m, err := ir.Parse(text); err != nil || m.String() != text || !strings.Contains(text, "quantized(4, 33, 40, transposed)") {
		t.Errorf("the text does not come back: %v", err)
	}
	m, err := ir.Parse(strings.Replace(text, "quantized(4, 33", "quantized(4, 99", 1))
	if err == nil {
		err = ir.Verify(m)
	}
	if err == nil {
		t.Error("a matrix that its parts do not hold is accepted")
	}
}

func TestMistakesWithNarrowWeights(t *testing.T) {
	for _, model := range []func(*builder.Graph){
		func(g *builder.Graph) {
			fc := nn.NewLinear(g.WithPrecision(builder.Int8), 4, 4)
			opt := optim.NewAdam(g.Scope("adam"), g.Params()) // ERROR narrow-weight "weight is stored as int8"
			g.TrainFunc("Step", func(*builder.Func) { opt.Step(fc.Apply(wave(g, 2, 4)).Square().Sum().Backward()) })
		},
		func(g *builder.Graph) {
			fc := nn.NewLinear(g.WithPrecision(builder.Int4), 4, 4)
			nn.NewLinear(g.Scope("a").WithPrecision(builder.Int4).WithType(ir.F64), 4, 4, nn.NoBias()) // ERROR misuse "only an F32"
			nn.NewLinear(g.Scope("b").WithPrecision(99), 4, 4, nn.NoBias())                            // ERROR misuse "not a precision"
			g.Func("F", func(f *builder.Func) {
				fc.Apply(wave(g, 2, 4)).Sum().Backward().Of(fc.Weight) // ERROR narrow-weight "nn.WithLoRA"
				fc.Weight.Assign(wave(g, 4, 4))                        // ERROR narrow-weight "nor assigned"
				f.Output("y", fc.Apply(wave(g, 2, 5)))                 // ERROR shape "has 5 features"
			})
		},
	} {
		if err := diagtest.Check(model); err != nil {
			t.Error(err)
		}
	}
}
