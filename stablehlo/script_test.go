package stablehlo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/optim"
)

func noisyFit(g *builder.Graph) {
	w := g.Param("w", builder.Normal(1), 3)
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.1))
	g.TrainFunc("Step", func(f *builder.Func) {
		l := w.Add(w.RandLike()).Sub(f.Input("x", ir.U8, 2, 3).To(ir.F32)).Square().Mean()
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

// Three steps on XLA and one in gradc must be four in gradc, random draws included.
func TestScriptWritesACheckpointToGoOnFrom(t *testing.T) {
	dir, x := t.TempDir(), []uint8{1, 2, 3, 4, 5, 6}
	path := func(name string) string { return filepath.Join(dir, name) }
	cmd := exec.Command(python(t), "-B", "../examples/xla/train.py", path("step.mlir"),
		"--load", path("start"), "--save", path("end"), "--input", "x="+path("x.idx"), "--epochs", "3")
	want, got := must(gradc.Compile(noisyFit, gradc.Seed(7)))(t), must(gradc.Compile(noisyFit))(t)
	must(0, want.Save(path("start")))(t)
	must(0, os.WriteFile(path("step.mlir"), must(Export(want, "Step", nil))(t), 0o666))(t)
	must(0, os.WriteFile(path("x.idx"), append([]byte{0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 3}, x...), 0o666))(t)
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "epoch 3/3 loss") {
		t.Fatalf("%v\n%s", err, out)
	}
	must(0, got.Load(path("end")))(t)
	var gotLoss, wantLoss float32
	must(0, got.Func("Step").Call(x, &gotLoss))(t)
	for range 4 {
		must(0, want.Func("Step").Call(x, &wantLoss))(t)
	}
	must(0, differ(ir.ArrayOf([]float32{gotLoss}), ir.ArrayOf([]float32{wantLoss}), 1e-5, 0))(t)
}
