package release

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit"
)

var freeze = flag.String("freeze", "", "write a new release's fixtures to this `folder`")

func TestFreeze(t *testing.T) {
	dir := *freeze
	if dir == "" {
		t.Skip("-freeze names no folder")
	}
	rng := rand.New(rand.NewPCG(1, 1))
	write(t, dir, rng, Model, everyOp(t, rng), "Step", "Predict", "Flow")
	built, findings := builder.Build(Narrow)
	must(0, findings.Err())(t)
	write(t, filepath.Join(dir, narrowFolder), rng, Narrow, built.Module, "Update", "Gather", "Attend")
}

// write freezes a model, whose functions are names. text is its IR, and may have more functions.
func write(t *testing.T, dir string, rng *rand.Rand, model func(*builder.Graph), text *ir.Module, names ...string) {
	must(0, os.Mkdir(dir, 0o777))(t) // fails for a release that is frozen already

	// The values are the interpreter's, so that they owe nothing to the kernels that they check.
	m := must(jit.CompileIR(text, gradc.Seed(7), gradc.Backend("interpreter")))(t)
	training := slices.Repeat(names, 3)
	var v values
	v.Fresh = record(t, m, rng, training...)
	prog := must(gradc.Compile(model, gradc.Seed(7), gradc.Backend("interpreter")))(t)
	repeats(t, prog.Module, v.Fresh)
	must(0, prog.Save(filepath.Join(dir, checkpointFile)))(t)
	v.Resumed = record(t, prog.Module, rng, training...)
	for _, f := range text.Funcs {
		if !slices.Contains(training, f.Name) {
			v.Ops = append(v.Ops, record(t, m, rng, f.Name)...)
		}
	}
	must(0, os.WriteFile(filepath.Join(dir, textFile), []byte(text.String()), 0o666))(t)
	must(0, os.WriteFile(filepath.Join(dir, valuesFile), must(json.Marshal(v))(t), 0o666))(t)
}

// record calls functions on random inputs.
func record(t *testing.T, m *gradc.Module, rng *rand.Rand, names ...string) (calls []call) {
	for _, name := range names {
		c := call{Func: name}
		in, _ := m.Func(name).Signature()
		for _, spec := range in {
			elements := make([]float64, spec.Len())
			for i := range elements {
				if elements[i] = float64(rng.IntN(2000)-1000) / 1024; !spec.DType.IsFloat() {
					elements[i] = float64(rng.IntN(3))
				}
			}
			c.In = append(c.In, elements)
		}
		c.Out = must(outputs(m, name, c.In))(t)
		calls = append(calls, c)
	}
	return calls
}

// everyOp returns Model as it is built, with more functions for the ops that it lacks.
func everyOp(t *testing.T, rng *rand.Rand) *ir.Module {
	built, findings := builder.Build(func(g *builder.Graph) {
		Model(g)
		g.Func("two words", withoutRecipes)
	})
	must(0, findings.Err())(t)
	m := built.Module
	m.Funcs = append(m.Funcs, irtest.Parse(t, byHand).Funcs...)
	for _, op := range randgraph.Ops() {
		r := randgraph.Smooth(rng, op) // it goes on to mix all its values, at great length
		at := slices.IndexFunc(r.Nodes, func(n *ir.Node) bool { return n.Op == op })
		f := irtest.Module(&ir.Region{Params: r.Params, Nodes: r.Nodes[:at+1], Results: r.Nodes[at].Results}).Funcs[0]
		f.Name = string(op)
		m.Funcs = append(m.Funcs, f)
	}
	for _, op := range ir.Ops() {
		used := slices.ContainsFunc(m.Funcs, func(f *ir.Func) bool { return irtest.Count(f.Body, op) > 0 })
		if !used && op != ir.Once && op != ir.Kernel { // only the last passes make these
			t.Errorf("no function has the op %s", op)
		}
	}
	return m
}

// withoutRecipes has ops that no smooth random graph has.
func withoutRecipes(f *builder.Func) {
	x, n := f.Input("x", ir.F32, 6), f.Input("n/0", ir.I32, 6)
	a, b := x.Gt(0), n.Eq(1)
	f.Output("logic", builder.Cat(0, a.And(b), a.Or(b), a.Xor(b), a.Not(), n.Ne(2)))
	f.Output("padded", x.Select(a).Exp().Padded(-1))
	f.Output("allowed", x.Square().Add(1).Log().Allow(diag.SingularPoint))
	f.Output("printed", x.Sum().Print("sum"))
}

// byHand has what the builder does not write, or not for so small a model.
var byHand = `func ByHand {
	%x: f64[3] = input x
	%n: i32[2] = const [-8, 1024]
	%shifted: i32[2] = shr %n count=3
	%same: f64[3] = alias %x
	gradient fc:
	%sums: f64[3] = cumsum %same reverse
	%long: u8[66] = const "` + strings.Repeat("AQID", 22) + `"
	%q: f64[3,1] = reshape %x
	%sum: f64[3,1], %total: f64[3], %peak: f64[3] = attention %q, %q, %q, %q (%s: f64[]) {
		return %s
	}
	%dq: f64[3,1], %dk: f64[3,1], %dv: f64[3,1], %dkeep: f64[3,1] = attention_grad %sum, %total, %peak, %q, %q, %q, %q (%s: f64[]) {
		return %s
	} (%dlogit: f64[], %s: f64[]) {
		return %dlogit
	}
	output dq = %dq
	output shifted = %shifted
	output sums = %sums
	output long = %long
}`
