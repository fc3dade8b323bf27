package docs_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gradc/gradc/runtime/program"
)

func TestREADMEShowsARealDiagnostic(t *testing.T) {
	t.Parallel()
	m := regexp.MustCompile("`go (run [^`]* -broken)`[^`]*```\\w*\n((?s).*?)```").FindStringSubmatch(read(t, "../README.md"))
	if m == nil {
		t.Fatal("the README has no go run ... -broken with its output")
	}
	cmd := exec.Command("go", strings.Fields(m[1])...)
	cmd.Dir = ".."
	out, _ := cmd.CombinedOutput() // it may well fail
	if got := strings.TrimSuffix(string(out), "exit status 1\n"); got != m[2] {
		t.Errorf("go %s prints\n%s\nbut the README shows\n%s", m[1], got, m[2])
	}
}

func TestGeneratePageShowsRealSignatures(t *testing.T) {
	generated := read(t, "../examples/generate/digits/gradc.go")
	var signatures []string
	for _, block := range goBlock.FindAllString(read(t, "generate.md"), -1) {
		signatures = append(signatures, regexp.MustCompile(`(?m)^func [^{\n]*$`).FindAllString(block, -1)...)
	}
	for _, signature := range signatures {
		if !strings.Contains(generated, signature+" {") {
			t.Errorf("the example's package has no %s", signature)
		}
	}
	if len(signatures) == 0 {
		t.Error("the page shows no signature")
	}
}

func TestFormatsPageGivesTheVersionOfGeneratedPackages(t *testing.T) {
	if want := fmt.Sprintf("| %d, in `gradc.bin` |", program.Version); !strings.Contains(read(t, "formats.md"), want) {
		t.Errorf("the page lacks %s", want)
	}
}
