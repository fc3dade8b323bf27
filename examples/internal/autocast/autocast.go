// Package autocast is the -precision flag of the examples that train in mixed precision.
package autocast

import (
	"errors"
	"flag"

	"github.com/gradc/gradc/ir"
)

// Flag declares the flag, whose value is for builder.Graph.Autocast. It does not offer
// F16, in which small gradients vanish unless the loss is scaled.
func Flag() *ir.DType {
	precision := new(ir.F32)
	flag.Func("precision", "the `type` to which matmuls round their factors: f32 or bf16 (default f32)", func(name string) error {
		for _, t := range []ir.DType{ir.F32, ir.BF16} {
			if name == t.String() {
				*precision = t
				return nil
			}
		}
		return errors.New("it must be f32 or bf16")
	})
	return precision
}
