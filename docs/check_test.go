package docs_test

import (
	"encoding/xml"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gradc/gradc/ir"
)

// ownTests lists the blocks that another test runs, or compares with what they show.
var ownTests = map[string][]string{
	"CONTRIBUTING.md":      {"diff"},
	"docs/builder.md":      {"text"},
	"docs/debugging.md":    {"text"},
	"docs/design.md":       {"text built", "text prune", "text hoist", "text schedule", "text plan", "text loops", "asm"},
	"docs/diagnostics.md":  {"diff", "text"},
	"docs/tutorial.md":     {"go", "diff", "console"},
	"examples/*/README.md": {"text"},
}

func (p page) hasOwnTest(block snippet) bool {
	for pattern, languages := range ownTests {
		if matches, _ := path.Match(pattern, p.path); matches {
			return slices.Contains(languages, block.language)
		}
	}
	return false
}

// check returns all that is wrong with a page.
func (p page) check(t *testing.T) error {
	var errs []error
	report := func(line int, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", p.path, line, err))
		}
	}
	declared := newScope(t, p)
	for _, block := range p.blocks() {
		if p.hasOwnTest(block) {
			continue
		}
		switch block.language {
		case "go":
			errs = append(errs, declared.check(p.path, block.line, block.text)...)
			for _, m := range goGenerate.FindAllStringSubmatch(block.text, -1) {
				report(block.line, p.checkScript(m[1]))
			}
		case "diff":
			errs = append(errs, declared.check(p.path, block.line, without(block.text, '-'))...)
		case "sh":
			report(block.line, p.checkScript(block.text))
		case "text":
			report(block.line, checkOutput(block.text))
		case "ir":
			report(block.line, checkIR(block.text))
		case "xml":
			report(block.line, xml.Unmarshal([]byte(block.text), new(struct{})))
		case "sketch": // a picture or pseudo-code, which nothing can check
		default:
			report(block.line, fmt.Errorf("nothing checks a block marked %q", block.language))
		}
	}
	for _, span := range p.spans() {
		code := strings.Trim(span.text, "` ")
		report(span.line, p.checkCommandOrPath(code))
		if span.text[0] == '`' {
			report(span.line, p.checkNames(code, declared))
		}
	}
	return errors.Join(append(errs, p.checkLinks())...)
}

var goGenerate = regexp.MustCompile(`(?m)^//go:generate (.*)`)

// checkIR parses a module, or functions without the module's first line.
func checkIR(text string) error {
	if !strings.HasPrefix(text, "gradc ir") {
		text = "gradc ir 1\n" + text
	}
	_, err := ir.Parse(text)
	return err
}

// realOutputs holds the texts that a test compares with what a program prints: the
// output of each Example, and the message in each example's README.
var realOutputs = sync.OnceValue(func() (outputs []string) {
	output := regexp.MustCompile(`(?m)^\t// Output:\n((?:\t//.*\n)+)`)
	comment := regexp.MustCompile(`(?m)^\t// ?`)
	for name, text := range sources() {
		if isExample, _ := path.Match("examples/*/README.md", name); isExample {
			for _, block := range (page{name, text}).blocks() {
				outputs = append(outputs, block.text)
			}
		}
		if strings.HasSuffix(name, "_test.go") {
			for _, m := range output.FindAllStringSubmatch(text, -1) {
				outputs = append(outputs, comment.ReplaceAllString(m[1], ""))
			}
		}
	}
	return outputs
})

// checkOutput fails unless the text is whole lines of a real output.
func checkOutput(text string) error {
	for _, output := range realOutputs() {
		if strings.Contains("\n"+output, "\n"+text) {
			return nil
		}
	}
	return errors.New("no Example prints this text")
}

func TestPages(t *testing.T) {
	t.Parallel()
	for _, p := range pages() {
		if err := p.check(t); err != nil {
			t.Error(err)
		}
	}
	if t.Failed() {
		t.Log(`"Writing the manual", in CONTRIBUTING.md, says what each block must be`)
	}
}

func TestBrokenPagesFail(t *testing.T) {
	t.Parallel()
	block := func(language, text string) string { return "```" + language + "\n" + text + "\n```\n" }
	first := block("go", "prog, err := gradc.Compile(nil)\n\nfunc Model(g *builder.Graph) { ... }")
	for _, c := range []struct{ text, want string }{
		{block("go", "gradc.Compile(Model, gradc.Seed(1))"), "<nil>"},
		{block("go", "gradc.Build(Model)"), "page.md:7: undefined: gradc.Build"},
		{block("go", "prog.Run()"), "page.md:7: prog.Run undefined"},
		{block("go", "func F(g *builder.Graph) {\n\tg.Scope()\n}"), "page.md:8: not enough arguments"},
		{block("go", "//go:generate go tool gradc gen -out digits"), "not defined: -out"},
		{block("diff", "-prog.Run()\n+prog.Start()"), "prog.Start undefined"},
		{block("", "anything"), `page.md:7: nothing checks a block marked ""`},
		{block("text", "Step: no code was generated for batch=5"), "no Example prints"},
		{block("ir", "func F {\n%x: f32[2] = input x\n%y: f32[3] = neg %x\n}"), "f32[3]"},
		{block("xml", "<dict><true></dict>"), "XML syntax error"},
		{block("sh", "go run ./examples/mnist \\\n  -epochs 1 # -passes"), "<nil>"},
		{block("sh", "cd x && go run ./examples/mnist -passes 1"), "no flag -passes"},
		{block("sh", "go run ./examples/missing"), "there is no ./examples/missing"},
		{block("sh", "go test ./passes -rewrite"), "no flag -rewrite"},
		{block("sh", "go test ./fft -bench Missing"), "no Benchmark that matches Missing"},
		{block("sh", "gradc compile"), "no command"},
		{block("sh", "gradc ir -after nothing"), `invalid value "nothing"`},
		{block("sh", "python3 bench/compare.py --rounds 3"), "no flag --rounds"},
		{block("sh", "mpirun -n 2 ./distributed -resume x"), "no flag -resume"},
		{block("sh", "gradcc check"), "unknown program gradcc"},
		{"Run `gradc view -out x.html`.", "page.md:6: gradc view: flag provided but not defined: -out"},
		{"    go run ./examples/mnist -passes 1", "no flag -passes"},
		{"See `internal/missing`.", "there is no internal/missing"},
		{"Call `gradc.Build`.", "there is no gradc.Build"},
		{"Call `x.Squashed(2)`.", "the code has no Squashed"},
		{"Set `GRADC_" + "MISSING=1`.", "the code has no GRADC_"},
		{"[A page](missing.md)", "there is no docs/missing.md"},
		{"[A section](ir.md#missing)", "has no heading #missing"},
	} {
		if got := fmt.Sprint(page{"docs/page.md", first + c.text}.check(t)); !strings.Contains(got, c.want) {
			t.Errorf("for\n%s\ngot %s, want %s", c.text, got, c.want)
		}
	}
}
