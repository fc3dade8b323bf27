package importer

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

var update = flag.Bool("update", false, "write the table of ops to the docs")

func TestDocsListTheOps(t *testing.T) {
	const path, heading = "../../../docs/onnx.md", "| Topic | Ops |\n|---|---|\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, got, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), heading)
	var want string
	for _, topic := range Topics {
		name := topic.Name
		if topic.Domain != "" {
			name += " (`" + topic.Domain + "`)"
		}
		want += fmt.Sprintf("| %s | %s |\n", name, strings.Join(topic.Ops(), ", "))
	}
	if *update {
		err = os.WriteFile(path, []byte(before+heading+want), 0o666)
	} else if got != want {
		err = fmt.Errorf("%s does not list the ops of the table; run go test -update", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPanicIsCalledABugInGradc(t *testing.T) {
	defer delete(activationOps, "Faulty")
	faulty := &onnxpb.Node{Op: "Faulty", Inputs: []string{"x"}, Outputs: []string{"y"}}
	outputs := []onnxpb.Port{{Name: "y"}}
	branch := &onnxpb.Graph{Nodes: []*onnxpb.Node{faulty}, Outputs: outputs}
	inBranch := &onnxpb.Node{Op: "If", Inputs: []string{"x"}, Outputs: []string{"y"},
		Attributes: []*onnxpb.Attribute{{Name: "then_branch", Value: branch}, {Name: "else_branch", Value: branch}}}
	for cause, build := range map[string]func(*call) tensor{
		"index out of range": func(c *call) tensor { return c.from(0)[1] },
		"a broken invariant": func(*call) tensor { panic("a broken invariant") },
	} {
		activationOps["Faulty"] = one(build)
		for _, n := range []*onnxpb.Node{faulty, inBranch} {
			g := &onnxpb.Graph{Inputs: []onnxpb.Port{{Name: "x", Elem: onnxpb.ElemTypeOf(ir.Bool)}}, Nodes: []*onnxpb.Node{n}, Outputs: outputs}
			p, err := Link(&onnxpb.Model{Graph: g, Opsets: onnxpb.Opsets{"": 18}}, []string{"y"}, nil)
			if err != nil {
				t.Fatal(err)
			}
			builder.Build(func(g *builder.Graph) {
				g.Func("F", func(f *builder.Func) { _, err = p.Run(g, nil, []tensor{f.Input("x", ir.Bool)}) })
			})
			text := fmt.Sprint(err)
			if !strings.HasPrefix(text, `node "y": Faulty: this is a bug in gradc`) || !strings.Contains(text, cause) || !strings.Contains(text, "importer_test.go") {
				t.Errorf("a panic under %s gives: %s", n.Op, text)
			}
		}
	}
}
