package onnx

import (
	"errors"
	"fmt"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/arrays"
	"github.com/gradc/gradc/internal/backstage"
	"github.com/gradc/gradc/internal/onnxpb"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/internal/exporter"
)

var funcOf = backstage.FuncOf.(func(*gradc.Program, string, map[string]int) (*ir.Func, error))

// Export returns the ONNX file of a program's function called name, with the weights
// as they are now. Its sizes are fixed: sizes may give varying axes others than
// the declared ones.
//
// ONNX keeps nothing between calls. So a variable that the function assigns is also
// an input, which may be left out, and its new value is the output "new.NAME". The
// same goes for the key of random draws, an input only. ONNX cannot fail a call
// either, so run-time checks are dropped.
func Export(prog *gradc.Program, name string, sizes map[string]int) ([]byte, error) {
	if prog == nil || prog.Module == nil {
		return nil, errors.New("onnx.Export needs a program from gradc.Compile")
	}
	f, err := funcOf(prog, name, sizes)
	if err != nil {
		return nil, err
	}
	return Marshal(f, prog)
}

// Weights gives the values of variables. A *[gradc.Program] does, and a generated model.
type Weights interface {
	Get(name string, dst any) error
}

// Marshal is like [Export], for a function of the IR, which must be well formed.
func Marshal(f *ir.Func, weights Weights) ([]byte, error) {
	size := 0
	m, err := exporter.Export(f, func(v *ir.Variable) (*ir.Array, error) {
		if size += v.Type.Bytes(); size > onnxpb.MaxFile {
			return nil, fmt.Errorf("the weights of %s are past the limit of 2 GiB on an ONNX file", f.Name)
		}
		var t gradc.Tensor
		if err := weights.Get(v.Name, &t); err != nil {
			return nil, err
		}
		a := arrays.FromTensor(&t)
		if a == nil || !a.Equal(v.Type) {
			return nil, fmt.Errorf("%s is %v, but the weights have %v", v.Name, v.Type, &t)
		}
		return a, nil
	})
	if err != nil {
		return nil, err
	}
	return onnxpb.Encode(m), nil
}
