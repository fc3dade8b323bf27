// Package stablehlo writes a model's function as StableHLO text, which XLA
// compiles for CPUs, GPUs and TPUs. The function may be a whole training step.
//
// The text has one function, @main, which keeps nothing between calls. It takes
// the inputs, the variables that it reads, and a key if it draws random numbers.
// It returns the outputs, the lengths of those that are selections, the new values
// of the variables that it assigns, and a status if it has run-time checks.
// The first line is a comment that names all of these in JSON.
//
// XLA cannot fail a call, so the status stands in for the error: it is 0, or the
// number of the first check that failed, and then the other results mean nothing.
package stablehlo

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/passes/check"
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
)

// Options adjust an export.
type Options struct {
	// Weights, if not nil, gives the variables that the function does not assign.
	// They become constants, and not arguments. A *gradc.Program will do.
	Weights interface {
		Get(name string, dst any) error
	}
	// Unchecked leaves out the run-time checks and the status. An index out of
	// range is then clamped.
	Unchecked bool
}

// Export builds a model, and returns the text of its function called name. sizes
// may give varying axes other sizes than the declared ones.
func Export(model func(*builder.Graph), name string, sizes map[string]int, o Options) ([]byte, error) {
	built, findings := builder.Build(model)
	if err := append(findings, check.Run(built.Module)...).Err(); err != nil {
		return nil, err
	}
	f, err := built.Resize(name, sizes)
	if err != nil {
		return nil, err
	}
	return Marshal(f, o)
}

// Marshal returns the text of f, which must be well formed. It refuses a function
// that calls the host, to print or to average over ranks, and names that call.
func Marshal(f *ir.Func, o Options) ([]byte, error) {
	for n := range f.Body.All() {
		if n.Op == ir.HostStart {
			return nil, refusal(f, n)
		}
	}
	m, err := passes.Run(&ir.Module{Funcs: []*ir.Func{f}}, passes.Options{Skip: []string{"check", "band"}, Until: passes.Optimizing})
	if err != nil {
		return nil, err
	}
	f = m.Funcs[0]
	body := rewrite.Apply(f.Body, withoutWindows)
	w, about := &writer{depth: 2}, manifest{Func: f.Name, Params: []port{}, Results: []port{}}

	var args, params []value
	for i, p := range f.Params {
		t := body.Params[i].Type
		assigned := slices.ContainsFunc(f.Results, func(r ir.Port) bool { return r.Var == p.Var })
		if p.Role == ir.RoleVariable && o.Weights != nil && !assigned {
			a := ir.NewArray(t)
			if err := o.Weights.Get(p.Name, dtype.Slice(a.DType, a.Data)); err != nil {
				return nil, err
			}
			args = append(args, w.constant(a))
			continue
		}
		args = append(args, w.fresh(t))
		params, about.Params = append(params, args[i]), append(about.Params, describe(p, t, "input"))
	}
	if !o.Unchecked && (&ir.Node{Regions: []*ir.Region{body}}).HasEffect() {
		w.status = []value{w.scalar(ir.I32, 0)}
	}
	results := append(w.region(body, args), w.status...)
	for i, p := range f.Results {
		about.Results = append(about.Results, describe(p, results[i].Type, "output"))
	}
	if w.status != nil {
		about.Results = append(about.Results, port{Role: "status", Name: "status", DType: ir.I32.String(), Shape: []int{}})
	}
	about.Checks = w.checks
	w.statement("func.return", results)

	header, err := json.Marshal(about)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "// gradc: %s\nmodule {\n  func.func @main(%s) -> (%s) {\n%s  }\n}\n",
		header, declarations(params), types(results), w.text.Bytes()), nil
}

func refusal(f *ir.Func, n *ir.Node) error {
	what := fmt.Sprintf("the host call %q", n.Attrs.Name)
	if n.Call != "" {
		what = n.Call + ", " + what + ","
	}
	if pos := n.Pos.String(); pos != "" {
		what += " at " + pos
	}
	return fmt.Errorf("%s cannot be exported: StableHLO has no form for %s", f.Name, what)
}

// A manifest tells whoever runs the text what the parameters and results are.
type manifest struct {
	Func    string   `json:"func"`
	Params  []port   `json:"params"`
	Results []port   `json:"results"`
	Checks  []string `json:"checks,omitempty"` // the status s stands for Checks[s-1]
}

type port struct {
	Role  string `json:"role"`
	Name  string `json:"name"`
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
	Axis  *int   `json:"axis,omitempty"` // of a length
}

func describe(p ir.Port, t ir.Type, argument string) port {
	roles := [...]string{ir.RoleArgument: argument, ir.RoleVariable: "variable", ir.RoleKey: "key", ir.RoleLength: "length"}
	described := port{Role: roles[p.Role], Name: p.Name, DType: t.DType.String(), Shape: append([]int{}, t.Shape...)}
	if p.Role == ir.RoleLength {
		described.Axis = &p.Axis
	}
	return described
}
