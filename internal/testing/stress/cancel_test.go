package stress

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/testing/modtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

// endless returns a model whose function F does some work on n random numbers, and
// would assign the outcome, but for a loop that never ends.
func endless(n int, work func(x tensor) tensor) func(*builder.Graph) {
	return func(g *builder.Graph) {
		state := g.State("state", builder.Fill(1))
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.F32, n)
			y := builder.While(work(x).Square().Amax().Add(g.Rand()), func(y tensor) tensor { return y.Ge(0) }, tensor.Sqrt)
			state.Assign(y)
			f.Output("y", y)
		})
	}
}

func TestCancellingChangesNothing(t *testing.T) {
	side := sized(1024, 8192)
	x, random := make([]float32, side*side), rand.New(rand.NewPCG(1, 2))
	for i := range x {
		x[i] = random.Float32()
	}
	for _, c := range []struct {
		name string
		work func(x tensor) tensor
	}{
		{"While", func(x tensor) tensor { return x.Index(0, 0) }},
		{"Scan", func(x tensor) tensor {
			last, _ := builder.Scan(x.Narrow(0, 0, 64), []tensor(nil), func(c tensor, _ []tensor) (tensor, []tensor) {
				return c.Cos(), nil
			}, builder.Turns(1<<30))
			return last
		}},
		{"MatMul", func(x tensor) tensor { return x.Reshape(side, side).MatMul(x.Reshape(side, side)) }},
		{"Sort", func(x tensor) tensor { sorted, _ := x.Sort(0); return sorted }},
		{"CumSum", func(x tensor) tensor { return x.CumSum(0) }},
		{"IndexAdd", func(x tensor) tensor { return x.IndexAdd(0, x.Mul(side*side/2).To(ir.I32), x) }},
	} {
		for _, backend := range twoBackends() {
			t.Run(c.name+"/"+backend, func(t *testing.T) {
				p := compile(t, endless(len(x), c.work), gradc.Backend(backend))
				before, y := checkpoint(t, p.Module), float32(-1)
				ctx, cancel := context.WithTimeout(t.Context(), sized[time.Duration](10, 500)*time.Millisecond)
				defer cancel()
				err := p.Func("F").CallContext(ctx, x, &y)
				deadline, _ := ctx.Deadline()
				t.Logf("it returned %v after its deadline", time.Since(deadline))
				if err != context.DeadlineExceeded || y != -1 || !bytes.Equal(before, checkpoint(t, p.Module)) {
					t.Errorf("it returned %v, or changed something", err)
				}
			})
		}
	}
}

// The program in testdata/generated checks what it is given.
func TestCancellingAGeneratedModel(t *testing.T) {
	model, findings := builder.Build(endless(4, tensor.Neg))
	succeed(t, findings.Err())
	fused, err := passes.Compile(passes.Checked{Module: model.Module}, target.CPU())
	succeed(t, err)
	files, err := codegen.Source(fused, "model")
	succeed(t, err)
	dir, module := t.TempDir(), modtest.Files(t)
	module["main.go"], err = os.ReadFile("testdata/generated/main.go")
	succeed(t, errors.Join(err, modtest.Write(dir, module), modtest.Write(filepath.Join(dir, "model"), files)))
	cmd := exec.CommandContext(t.Context(), "go", "run", ".")
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
