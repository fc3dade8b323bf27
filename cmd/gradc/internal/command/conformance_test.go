package command

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// shared returns the path of something in the folder of other people's data.
func shared(t *testing.T, name string) string {
	dir := os.Getenv("GRADC_SHARED")
	if dir == "" {
		t.Skip("GRADC_SHARED is not set")
	}
	return filepath.Join(dir, name)
}

// gradcDoes runs a command line in this process.
func gradcDoes(args ...string) error {
	return commands[slices.IndexFunc(commands, func(c *command) bool { return c.name == args[0] })].run(args, Packages{})
}

func mustRead(t *testing.T, path string) *ir.Array {
	t.Helper()
	a, err := readTensor(path, 0)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// differs compares as the ONNX project does.
func differs(got, want *ir.Array, rtol, atol float64) error {
	if !got.Equal(want.Type) {
		return fmt.Errorf("got %v, want %v", got.Type, want.Type)
	}
	if !want.DType.IsFloat() {
		rtol, atol = 0, 0
	}
	for i := range want.Elements() {
		g, w := got.At(i), want.At(i)
		if g != w && !(math.IsNaN(g) && math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(g-w) <= atol+rtol*math.Abs(w))) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, want.Type, g, w)
		}
	}
	return nil
}

// conforming is how many of the ONNX project's cases pass. The rest are refused.
const conforming = 1305

func TestConformance(t *testing.T) {
	archive, dir := shared(t, "onnx/node.tar.xz"), t.TempDir()
	if out, err := exec.Command("tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
	cases, _ := filepath.Glob(filepath.Join(dir, "node", "*"))
	var ran, passed atomic.Int32
	t.Run("node", func(t *testing.T) {
		for _, folder := range cases {
			t.Run(filepath.Base(folder), func(t *testing.T) {
				t.Parallel()
				if ran.Add(1); conforms(t, folder) {
					passed.Add(1)
				}
			})
		}
	})
	t.Logf("%d of %d cases pass", passed.Load(), ran.Load())
	if int(ran.Load()) == len(cases) && passed.Load() < conforming {
		t.Errorf("want at least %d", conforming)
	}
}

func conforms(t *testing.T, folder string) bool {
	path := filepath.Join(folder, "model.onnx")
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	m, err := onnxpb.Decode(&memory.Block{Bytes: data}, "", false)
	if err != nil {
		t.Fatal(err)
	}
	file := func(kind string, i int) string {
		return filepath.Join(folder, "test_data_set_0", fmt.Sprintf("%s_%d.pb", kind, i))
	}
	args := []string{"run", "-out", folder, path}
	for i, in := range m.Graph.Inputs {
		args = append(args, "-in", in.Name+"="+file("input", i))
	}
	if err := gradcDoes(args...); err != nil {
		if t.Log("refused: ", err); !strings.Contains(err.Error(), "supported") {
			t.Error("the refusal does not say what is not supported")
		}
		return false
	}
	for i, out := range m.Graph.Outputs {
		if err := differs(mustRead(t, filepath.Join(folder, out.Name+".npy")), mustRead(t, file("output", i)), 1e-3, 1e-5); err != nil {
			t.Errorf("%s: %v", out.Name, err)
		}
	}
	return !t.Failed()
}
