package stablehlo

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/stablehlo/hlo"
)

var (
	graphs    = flag.Uint64("graphs", 10, "how many random graphs to try")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random graph")
)

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func compile(t *testing.T, model func(*builder.Graph)) *gradc.Program {
	t.Helper()
	return must(gradc.Compile(model, gradc.Backend("interpreter")))(t)
}

func bytesOf(slice any) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, slice)
	return data
}

// agree checks that XLA and the interpreter give the same results for m's function.
func agree(t *testing.T, m *ir.Module, values map[string][]byte, tolerance float64) {
	t.Helper()
	got := must(runOnXLA(t, must(hlo.Marshal(m.Funcs[0], hlo.Options{}))(t), values))(t)
	f := must(passes.Lower(passes.Checked{Module: m}))(t).Funcs[0]
	var args []*ir.Array
	for i, p := range f.Params {
		args = append(args, &ir.Array{Type: f.Body.Params[i].Type, Data: values[p.Name]})
	}
	for i, want := range must(interp.Run(context.Background(), f.Body, args, nil))(t) {
		if err := differ(got[i], want, tolerance, 1); err != nil {
			t.Errorf("%s: %v", f.Results[i].Name, err)
		}
	}
}

func TestRandomGraphsMatchTheInterpreter(t *testing.T) {
	python(t)
	for seed := *firstSeed; seed < *firstSeed+*graphs; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c, values := randgraph.WithoutRoutines(seed, []ir.DType{ir.F32, ir.F64}[seed%2]), map[string][]byte{}
			for i, p := range c.Module.Funcs[0].Params {
				values[p.Name] = c.Args[i].Data
			}
			agree(t, c.Module, values, []float64{1e-4, 1e-11}[seed%2])
		})
	}
}

// These are the cases that well-conditioned random graphs avoid.
func TestEdgesMatchTheInterpreter(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	m, findings := builder.Build(func(g *builder.Graph) {
		g.Func("Edges", func(f *builder.Func) {
			x, n := f.Input("x", ir.F32, 8), f.Input("n", ir.I64, 8)
			_, up := x.Sort(0)
			_, down := x.SortDescending(0)
			for i, y := range []builder.Tensor{
				up, down, x.ArgMax(0), x.Amax(), x.Maximum(0), x.Round(), x.To(ir.Bool), x.Minimum(math.Inf(1)), x.Erf(),
				n.TruncDiv(-2), n.Neg().Fmod(2), n.Amin(), n.Add(int64(1)<<53 + 1), n.Neg().To(ir.U8),
				x.Scatter(0, n, x), x.Select(n.Gt(1)), x.RandLike(), x.Windows([]int{5}, []int{2}, []int{1}),
			} {
				f.Output(fmt.Sprint("y", i), y)
			}
		})
	})
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	agree(t, m.Module, map[string][]byte{
		"x":   bytesOf([]float32{2.5, nan, 0, -inf, float32(math.Copysign(0, -1)), nan, inf, 2.5}),
		"n":   bytesOf([]int64{3, 0, 3, 7, 0, 1, 3, 1}),
		"key": bytesOf([]int64{-5, 9}),
	}, 1e-6)
}

func TestWorkloadsReproduceTheirLosses(t *testing.T) {
	python(t)
	var references map[string]struct{ Loss1, Loss5, RTol float64 }
	if err := json.Unmarshal(must(os.ReadFile("../bench/reference.json"))(t), &references); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"mlp", "cnn", "gpt", "lstm"} {
		t.Run(name, func(t *testing.T) {
			w, _ := workload.New(name, workload.Defined)
			first := must(w.Compile(gradc.Backend("interpreter")))(t)
			text := must(Export(first.Program, "Step", nil))(t)
			about, values := manifestOf(t, text), map[string][]byte{}
			for i, p := range about.Params {
				if a := arrayFor(p); p.Role == "input" {
					values[p.Name] = bytesOf(w.Batch[i])
				} else if err := first.Get(p.Name, dtype.Slice(a.DType, a.Data)); err != nil {
					t.Fatal(err)
				} else {
					values[p.Name] = a.Data
				}
			}
			steps := must(request(t, text, values, 5, slices.Repeat(about.Results[:1], 5)))(t)
			loss1, loss5, r := steps[0].At(0), steps[4].At(0), references[name]
			if !(math.Abs(loss1-r.Loss1) <= r.RTol*r.Loss1 && math.Abs(loss5-r.Loss5) <= r.RTol*r.Loss5) {
				t.Errorf("the losses are %v and %v, want %+v", loss1, loss5, r)
			}
		})
	}
}

func lookup(g *builder.Graph) {
	table := g.Param("table", builder.Data([]float32{10, 20, 30}), 3)
	g.Func("Lookup", func(f *builder.Func) {
		f.Output("y", table.IndexSelect(0, f.Input("at", ir.I64, 1).Vary(0, "n")))
	})
}

func TestChecksBecomeAStatus(t *testing.T) {
	text := must(Export(compile(t, func(g *builder.Graph) {
		g.Func("Halve", func(f *builder.Func) {
			x := f.Input("x", ir.F32)
			f.Check(x.Ne(7), "not seven")
			f.Output("y", builder.While(x, func(x builder.Tensor) builder.Tensor { return x.Ne(1) }, func(x builder.Tensor) builder.Tensor {
				f.Check(x.Gt(1), "not a\npower of two") // without it the loop would not end
				return x.Div(2)
			}))
		})
	}), "Halve", nil))(t)
	for x, want := range map[float32]string{8: "<nil>", 7: "not seven", 6: "not a\npower of two"} {
		if _, err := runOnXLA(t, text, map[string][]byte{"x": bytesOf(x)}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("for %v got %v, want %q", x, err, want)
		}
	}
}

func TestWeightsAsConstants(t *testing.T) {
	prog := compile(t, lookup)
	must(0, prog.Set(map[string]any{"table": []float32{1, 2, 3}}))(t)
	text := must(Export(prog, "Lookup", map[string]int{"n": 2}, ConstantWeights(), Unchecked()))(t)
	if about := manifestOf(t, text); len(about.Params) != 1 || len(about.Results) != 1 {
		t.Errorf("got %+v, want only the input and the output", about)
	}
	got := ir.Elems[float32](must(runOnXLA(t, text, map[string][]byte{"at": bytesOf([]int64{1, 9})}))(t)[0])
	if !slices.Equal(got, []float32{2, 3}) {
		t.Errorf("got %v", got)
	}
}

func TestRefusals(t *testing.T) {
	printing := func(g *builder.Graph) {
		g.Func("Lookup", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32).Print("x")) })
	}
	for want, export := range map[string]func() ([]byte, error){
		`Print, the host call "print", at stablehlo_test.go:`: func() ([]byte, error) { return Export(compile(t, printing), "Lookup", nil) },
		`no function "Step"`:      func() ([]byte, error) { return Export(compile(t, lookup), "Step", nil) },
		`needs a program`:         func() ([]byte, error) { return Export(nil, "Step", nil) },
		`no varying axis "batch"`: func() ([]byte, error) { return Export(compile(t, lookup), "Lookup", map[string]int{"batch": 2}) },
	} {
		if _, err := export(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
