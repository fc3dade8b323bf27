// Package hlo writes a function of the IR as StableHLO text. Package stablehlo describes the result.
//
// This package is gradc's own, and may change in any release.
package hlo

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/simplify"
	"github.com/gradc/gradc/runtime"
)

// Options adjust the text.
type Options struct {
	Weights   *runtime.Module // if not nil, the variables that the function does not assign become these constants
	Unchecked bool            // leave out the run-time checks and the status
}

// Marshal returns the text of f, which has been checked. It refuses a function
// that calls the host, to print, to average over ranks or to factor a matrix, and names that call.
func Marshal(f *ir.Func, o Options) ([]byte, error) {
	for n := range f.Body.All() {
		if n.Op == ir.HostStart || n.Op.Is(ir.Routine) || n.Op == ir.Solve {
			return nil, refusal(f, n)
		}
	}
	// XLA has its own ways with attention.
	m, err := passes.Lower(passes.Checked{Module: &ir.Module{Funcs: []*ir.Func{f}}}, passes.Without("attention", "bypass", "flash"))
	if err != nil {
		return nil, err
	}
	f = m.Funcs[0]
	simplify.Run(f)
	body := rewrite.Apply(f.Body, func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		switch n.Op {
		case ir.LastOccurrence:
			return []*ir.Value{decompose.LastOccurrence(b, n.Args[0], n.Attrs.Count)}
		case ir.ScatterDrop:
			return []*ir.Value{decompose.ScatterDrop(b, n.Args[0], n.Args[1], n.Args[2], *n.Attrs)}
		}
		return withoutWindows(b, n)
	})
	if err := rewrite.Oversized(body); err != nil {
		return nil, err
	}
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
	if n.Op != ir.HostStart {
		what = "the op " + string(n.Op)
	}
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
