// Package onnxout writes a function of the IR as an ONNX model.
//
// The function is first lowered, within the IR, to the ops that ONNX has. Nodes are
// then written on demand, from the results back, so a rule may pass over an operand:
// a broadcast that ONNX makes by itself, or the windows of a pool.
//
// This package is gradc's own, and may change in any release.
package onnxout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/onnx/onnxpb"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/runtime"
)

// Weights gives the values of variables, as a runtime.Module does.
type Weights interface {
	Get(name string, dst any) error
}

// Options say what a file has besides its function.
type Options struct {
	Metadata map[string]string
}

// Marshal returns the file of f, which has been checked.
func Marshal(f *ir.Func, weights Weights, o Options) ([]byte, error) {
	size := 0
	m, err := model(f, func(v *ir.Variable) (*ir.Array, error) {
		if size += v.Type.Bytes(); size > limits.ONNXFile {
			return nil, fmt.Errorf("the weights of %s are past the limit of 2 GiB on an ONNX file", f.Name)
		}
		var t runtime.Tensor
		if err := weights.Get(v.Name, &t); err != nil {
			return nil, err
		}
		a := arrays.Of(&t)
		if a == nil || !a.Equal(v.Type) {
			return nil, fmt.Errorf("%s is %v, but the weights have %v", v.Name, v.Type, &t)
		}
		return a, nil
	})
	if err != nil {
		return nil, err
	}
	m.Metadata = o.Metadata
	return onnxpb.Encode(m), nil
}

// opset is the version of the ops that are written.
const opset = 18

// model returns the model of f. weight gives the value of a variable.
func model(f *ir.Func, weight func(*ir.Variable) (*ir.Array, error)) (*onnxpb.Model, error) {
	m := &ir.Module{Funcs: []*ir.Func{f}}
	for _, port := range f.Params {
		if port.Var != nil {
			m.Variables = append(m.Variables, port.Var)
		}
	}
	derived, err := passes.Differentiate(passes.Checked{Module: m}, passes.Without("attention")) // other runtimes match whole attention
	if err != nil {
		return nil, err
	}
	f = derived.Funcs[0]
	for n := range f.Body.All() {
		if n.Op == ir.HostStart && n.Attrs.Name != "print" {
			return nil, fmt.Errorf("%s makes the host call %q, which ONNX cannot express", f.Name, n.Attrs.Name)
		}
		if n.Op.Is(ir.Routine) || n.Op == ir.Solve {
			what := cmp.Or(n.Call, string(n.Op))
			if pos := n.Pos.String(); pos != "" {
				what += " at " + pos
			}
			return nil, fmt.Errorf("%s cannot be exported: ONNX has no op for %s", f.Name, what)
		}
	}
	body := rewrite.Apply(f.Body, lower)
	if err := rewrite.Oversized(body); err != nil {
		return nil, err
	}

	g := &graph{Graph: &onnxpb.Graph{Name: f.Name}, names: &names{taken: map[string]bool{}}, values: map[*ir.Value]string{}}
	outputs := g.claimPorts(f, body)
	for i, port := range f.Params {
		var first *ir.Array
		switch port.Role {
		case ir.RoleKey:
			first = ir.NewArray(body.Params[i].Type)
		case ir.RoleVariable:
			if first, err = weight(port.Var); err != nil {
				return nil, err
			}
		}
		name := g.values[body.Params[i]]
		if first != nil {
			g.Initializers = append(g.Initializers, &onnxpb.Tensor{Name: name, Array: first})
		}
		if port.Var == nil || slices.ContainsFunc(f.Results, func(p ir.Port) bool { return p.Var == port.Var }) {
			g.Inputs = append(g.Inputs, portOf(name, body.Params[i].Type))
		}
	}
	for i, port := range f.Results {
		if port.Role != ir.RoleLength {
			g.output(f, body, i, outputs[i])
		}
	}
	return &onnxpb.Model{Producer: "gradc", Graph: g.Graph, Opsets: onnxpb.Opsets{"": opset}}, nil
}
