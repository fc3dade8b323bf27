package docs_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the messages in diagnostics.md, and the IR in design.md")

var (
	helpers = regexp.MustCompile("(?s)```go\n(.*?)```")
	section = regexp.MustCompile("(?s)### (\\S+)\n.*?```diff\n(.*?)```\n\n```text\n(.*?)```")
	code    = regexp.MustCompile(`Code = "(\S+)"`)
)

// driver prints, for each model, all that compiling it, checking it and calling its Run has to say.
const driver = `package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/passes/check/numeric"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

func outcome(model func(*builder.Graph)) string {
	p, err := gradc.Compile(model)
	if err != nil {
		return fmt.Sprintln(err.(diag.List))
	}
	if len(p.Warnings()) > 0 {
		return fmt.Sprintln(p.Warnings())
	}
	built, _ := builder.Build(model)
	if findings, _ := numeric.Check(built.Module); len(findings) > 0 {
		return fmt.Sprintln(findings)
	}
	if in, out := p.Func("Run").Signature(); len(in) == 0 {
		var args []any
		for range out {
			args = append(args, new([]float32))
		}
		if failure, ok := p.Func("Run").Call(args...).(*gradc.Error); ok {
			return fmt.Sprintln(failure)
		}
	}
	return ""
}

func main() {
	var outcomes []string
	for _, model := range models {
		outcomes = append(outcomes, outcome(model))
	}
	json.NewEncoder(os.Stdout).Encode(outcomes)
}
`

// without returns the program that a diff shows, less the lines with the given mark.
func without(diff string, mark byte) string {
	var program strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] != mark {
			program.WriteString(line[1:])
		}
	}
	return program.String()
}

// outcomes runs the programs, each as if it were the whole of a file model.go.
func outcomes(t *testing.T, helpers string, programs []string) []string {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		return path
	}
	source := fmt.Sprintf("%s//line %s:1\n%s\nvar models = []func(*builder.Graph){\n", driver, write("shared/helpers.go", helpers), helpers)
	for i, program := range programs {
		source += fmt.Sprintf("func(g *builder.Graph) {\n//line %s:1\n%s},\n", write(fmt.Sprint(i, "/model.go"), program), program)
	}
	// The overlay puts the driver in this module, where it may import what is internal.
	overlay := fmt.Sprintf(`{"Replace": {"driver/main.go": %q}}`, write("main.go", source+"}\n"))
	cmd := exec.Command("go", "run", "-overlay", write("overlay.json", overlay), "./driver")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	var texts []string
	if err == nil {
		err = json.Unmarshal(out, &texts)
	}
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func TestDiagnosticsPage(t *testing.T) {
	page := read(t, "diagnostics.md")
	sections := section.FindAllStringSubmatch(page, -1)
	if len(sections) != strings.Count(page, "```diff") || len(sections) != strings.Count(page, "```text") {
		t.Error("each diff must be the first under its heading, and be followed by its message")
	}
	var programs []string
	for _, s := range sections {
		programs = append(programs, without(s[2], '+'), without(s[2], '-'))
	}
	got := outcomes(t, helpers.FindStringSubmatch(page)[1], programs)
	for i, s := range sections {
		name, shown, faulty, fixed := s[1], s[3], got[2*i], got[2*i+1]
		if !strings.Contains(faulty, "["+name+"]") || fixed != "" {
			t.Errorf("%s: the faulty program gives\n%s\nand the fixed one\n%s", name, faulty, fixed)
		}
		if faulty != shown && !*update {
			t.Errorf("%s: the page shows\n%s\nbut the message is\n%s\nRun go test ./docs -update to accept it.", name, shown, faulty)
		}
		page = strings.Replace(page, s[0], strings.TrimSuffix(s[0], shown+"```")+faulty+"```", 1)
	}
	for _, m := range code.FindAllStringSubmatch(read(t, "../diag/code.go"), -1) {
		if !strings.Contains(page, "\n### "+m[1]+"\n") {
			t.Errorf("the page lacks the code %s", m[1])
		}
	}
	if *update {
		if err := os.WriteFile("diagnostics.md", []byte(page), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}
