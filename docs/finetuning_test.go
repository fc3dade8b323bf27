package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/modtest"
)

const (
	tunerHeader = `package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/hub"
	"github.com/gradc/gradc/pretrained/tokenizer"
	"github.com/gradc/gradc/train"
	"github.com/gradc/gradc/train/tabular"
)
`
	shippedHeader = `package main

import (
	"bufio"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log"
	"os"
	"slices"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/tokenizer"
)
`
	checkFunc = "\nfunc check(err error) {\n\tif err != nil {\n\t\tlog.Fatal(err)\n\t}\n}\n"
)

// TestFineTuningPage runs the two programs of the page's first sections: one fine-tunes a
// classifier, and the other has it inside. A tiny model stands in the published one's place.
func TestFineTuningPage(t *testing.T) {
	t.Parallel()
	text, _, _ := strings.Cut(read(t, "finetuning.md"), "\n## Freezing")
	text = strings.NewReplacer("Truncate(128)", "Truncate(24)", "LR(5e-4)", "LR(1e-2)", `"*.embeddings", "*.layer.[0-3]"`, `"*.layer.0"`).Replace(text) // it is short, and knows nothing
	var blocks []string
	for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block[1])
	}
	last := len(blocks) - 1

	dir := t.TempDir()
	files := modtest.Files(t)
	files["main.go"] = []byte(tunerHeader + "func main() {\n" + strings.Join(blocks[:last], "") + "}\n" + checkFunc)
	files["tickets.csv"] = []byte("\ufeffText,Category\r\n" + strings.Repeat("a ", 50) + ",early\r\n" +
		strings.Repeat("a a a,early\r\n\"g\r\ng g\",\"late, très\"\r\n", 150))
	for _, err := range []error{
		modtest.Write(dir, files),
		modtest.Write(filepath.Join(dir, "classify"), map[string][]byte{"main.go": []byte(shippedHeader + blocks[last] + checkFunc)}),
		os.CopyFS(filepath.Join(dir, "sentence-transformers/all-MiniLM-L6-v2"), os.DirFS("../pretrained/bert/testdata/bert-sequence")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}

	run := func(pkg, input string) string {
		cmd := exec.Command("go", "run", pkg)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOWORK=off")
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("go run %s: %v\n%s", pkg, err, out)
		}
		return string(out)
	}
	if out := run(".", ""); strings.Contains(out, "warning") || !strings.Contains(out, "100.0% right") {
		t.Errorf("the training prints\n%s", out)
	}
	if got, want := run("./classify", "g g g\r\na a a\n"+strings.Repeat("a ", 50_000)), "late, très\nearly\nearly\n"; got != want {
		t.Errorf("the classifier prints %q, want %q", got, want)
	}
}
