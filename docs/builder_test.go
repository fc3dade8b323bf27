package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const builderHeader = `package main

import (
	"fmt"
	"log"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)
`

func TestBuilderPage(t *testing.T)   { runPage(t, "builder.md") }
func TestDebuggingPage(t *testing.T) { runPage(t, "debugging.md") }

// runPage joins a page's Go blocks into one program, which must print the page's
// text blocks and nothing else. A warning goes to the log, and so fails the test too.
func runPage(t *testing.T, name string) {
	t.Parallel()
	page := read(t, name)
	source := builderHeader
	var calls string
	for i, at := range goBlock.FindAllStringSubmatchIndex(page, -1) {
		file := asFile(name, lineAt(page, at[2]), page[at[2]:at[3]])
		source += strings.NewReplacer("package page\n", "", "func _()", fmt.Sprintf("func block%d()", i)).Replace(file)
		calls += fmt.Sprintf("block%d()\n", i)
	}
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(source+"func main() {\n"+calls+"}\n"), 0o666); err != nil {
		t.Fatal(err)
	}

	var want string
	for _, block := range regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(page, -1) {
		want += block[1]
	}
	got, err := exec.Command("go", "run", path).CombinedOutput()
	if err != nil || string(got) != want {
		t.Errorf("the page shows\n%s\nbut its programs print (%v)\n%s", want, err, got)
	}
}
