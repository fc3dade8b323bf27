package interp

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir"
)

// A CheckError is a Check or CheckFinite that failed.
type CheckError struct {
	Node  *ir.Node
	Index []int  // of the first bad element of the value checked
	Value string // that element
	Cause *Cause // of a failed CheckFinite, in a [Trace]
}

// Detail says which element is bad: "found 12 at [3]".
func (e *CheckError) Detail() string { return "found " + e.Value + place(e.Index) }

func (e *CheckError) Error() string {
	text := e.Detail()
	if e.Cause != nil {
		text = e.Cause.String()
	}
	if message := e.Node.Attrs.Message; message != "" {
		text = message + ": " + text
	}
	if pos := e.Node.Pos.String(); pos != "" {
		text = pos + ": " + text
	}
	return text
}

func (m *machine) check(n *ir.Node, args []value) error {
	x := args[0]
	bad := firstNotFinite(x.Array)
	if n.Op == ir.Check {
		bad = slices.Index(ir.Elems[bool](args[1].Array), false)
	}
	if bad < 0 {
		return nil
	}
	err := &CheckError{Node: n, Index: unflatten(bad, x.Shape), Value: element(x.Array, bad)}
	if n.Op == ir.CheckFinite && x.blame != nil {
		err.Cause = m.tracer.first(x.blame)
	}
	return err
}

// firstNotFinite returns the flat index of x's first NaN or infinity, or -1.
func firstNotFinite(x *ir.Array) int {
	switch x.DType {
	case ir.F32:
		return slices.IndexFunc(ir.Elems[float32](x), notFinite)
	case ir.F64:
		return slices.IndexFunc(ir.Elems[float64](x), notFinite)
	}
	return -1
}

// element returns the element at the flat index i, as text that loses no digit.
func element(x *ir.Array, i int) string {
	switch x.DType {
	case ir.F32:
		return fmt.Sprint(float32(x.At(i)))
	case ir.F64:
		return fmt.Sprint(x.At(i))
	case ir.I64:
		return fmt.Sprint(ir.Elems[int64](x)[i])
	case ir.Bool:
		return fmt.Sprint(x.At(i) != 0)
	}
	return fmt.Sprint(int(x.At(i)))
}

func unflatten(i int, shape []int) []int {
	index := make([]int, len(shape))
	for axis, size := range slices.Backward(shape) {
		index[axis], i = i%size, i/size
	}
	return index
}

// place returns " at [1 2]", or nothing for a scalar.
func place(index []int) string {
	if len(index) == 0 {
		return ""
	}
	return fmt.Sprint(" at ", index)
}
