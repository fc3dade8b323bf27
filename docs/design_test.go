package docs_test

import (
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen/cpu/amd64"
	"github.com/gradc/gradc/codegen/cpu/lower"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

func small(g *builder.Graph) {
	w := g.Param("w", builder.Fill(0.5), 16, 8)
	g.TrainFunc("Step", func(f *builder.Func) {
		x := f.Input("x", ir.F32, 4, 16)
		l := x.MatMul(w).ReLU().Sum()
		slope := l.Backward().Of(w)
		w.Assign(w.Sub(slope.Mul(0.1)))
	})
}

// stagesOfSmall returns the model's text at each stage, and the machine code of its last kernel.
func stagesOfSmall(t *testing.T) (texts map[string]string, code []byte) {
	model, findings := builder.Build(small)
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	texts = map[string]string{"built": model.Module.Funcs[0].String()}
	keep := passes.Observe(func(pass string, m *ir.Module) { texts[pass] = m.Funcs[0].String() })
	planned, err := passes.Compile(passes.Checked{Module: model.Module}, target.CPU(), keep)
	if err != nil {
		t.Fatal(err)
	}
	plan := planned.Plans[0]
	texts["plan"] = plan.String()
	update := lower.Kernel(plan.Commit[0].Kernel, loop.AVX2, false)[0].Kernel
	texts["loops"] = update.String()
	code, _ = amd64.Emit(update, loop.AVX2)
	return texts, code
}

func TestDesignPageShowsRealStages(t *testing.T) {
	texts, code := stagesOfSmall(t)
	page := read(t, "design.md")

	model := regexp.MustCompile(`(?ms)^func small.*?^}\n`).FindString(read(t, "design_test.go"))
	if !strings.Contains(page, model) {
		t.Errorf("the page does not show\n%s", model)
	}

	position := regexp.MustCompile(`(?m) +(// )?design_test\.go:\d+.*$`)
	block := regexp.MustCompile("(?ms)^```text (\\w+)\n.*?^```\n")
	updated := block.ReplaceAllStringFunc(page, func(shown string) string {
		stage := block.FindStringSubmatch(shown)[1]
		real := "```text " + stage + "\n" + strings.TrimSpace(position.ReplaceAllString(texts[stage], "")) + "\n```\n"
		if shown != real && !*update {
			t.Errorf("run go test ./docs -update, and see that the prose still fits: the stage is now\n%s", real)
		}
		return real
	})
	if *update {
		if err := os.WriteFile("design.md", []byte(updated), 0o666); err != nil {
			t.Fatal(err)
		}
	}

	var shown string
	for _, line := range regexp.MustCompile(`(?m)^((?:[0-9a-f]{2} )+) `).FindAllStringSubmatch(page, -1) {
		shown += strings.ReplaceAll(line[1], " ", "")
	}
	if real := hex.EncodeToString(code); shown == "" || !strings.Contains(real, shown) {
		t.Errorf("the page's machine code is no part of %s", real)
	}
}
