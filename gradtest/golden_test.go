package gradtest_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
)

// This package has a flag of its own, as a user's may. Package passes has none.
var update = flag.Bool("update", false, "write golden files")

type check = func(testing.TB, func(*builder.Graph), string, ...gradtest.Option)

// record returns the path of a new golden file, and leaves -update off until the test ends.
func record(t *testing.T, c check, model func(*builder.Graph)) string {
	was := *update
	t.Cleanup(func() { *update = was })
	path := filepath.Join(t.TempDir(), "new folder", "golden")
	*update = false
	fails(t, func(t testing.TB) { c(t, model, path) }, "does not exist; go test -update writes it")
	*update = true
	c(t, model, path)
	*update = false
	return path
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestGolden(t *testing.T) {
	for name, c := range map[string]check{"IR": gradtest.IR, "Plan": gradtest.Plan} {
		t.Run(name, func(t *testing.T) {
			path := record(t, c, stack(tensor.Sin))
			text := read(t, path)
			if strings.Contains(text, ".go") {
				t.Errorf("the text has a position:\n%s", text)
			}
			saved := "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n") + "\r\n"
			if err := os.WriteFile(path, []byte(saved), 0o666); err != nil {
				t.Fatal(err)
			}
			c(t, stack(tensor.Sin), path)

			diff := fails(t, func(t testing.TB) { c(t, stack(tensor.Exp), path) }, "-update", "@@", "sin", "exp")
			changed := regexp.MustCompile(`(?m)^[-+] .*`).FindAllString(diff, -1)
			if elsewhere := regexp.MustCompile(`[%@](d\.)?a\.[^ ]* ?f32\S* =`); len(changed) == 0 || elsewhere.MatchString(strings.Join(changed, "\n")) {
				t.Errorf("a change after the second layer shows as:\n%s", diff)
			}
			if read(t, path) != saved {
				t.Error("the file was written without -update")
			}
		})
	}
}

func TestLargeDataIsADigest(t *testing.T) {
	model := func(first float32) func(*builder.Graph) {
		return func(g *builder.Graph) {
			g.State("table", builder.Data(append([]float32{first}, make([]float32, 999)...)), 1000)
		}
	}
	path := record(t, gradtest.IR, model(1))
	if text := read(t, path); len(text) > 100 {
		t.Errorf("the text is %s", text)
	}
	fails(t, func(t testing.TB) { gradtest.IR(t, model(2), path) }, "+state table: f32[1000] = data(<sha256 ")
}

func TestUpdateIsShared(t *testing.T) {
	if *update {
		t.Log("the package's own flag is set")
		return
	}
	if runtime.GOARCH == "wasm" {
		t.Skip("WebAssembly cannot start a process")
	}
	out, err := exec.Command(os.Args[0], "-update", "-test.v", "-test.run=^TestUpdateIsShared$").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "own flag is set") {
		t.Errorf("%v:\n%s", err, out)
	}
}
