package interp

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// A CheckError is a Check or CheckFinite that failed.
type CheckError struct {
	Node  *ir.Node
	Index []int  // of the first bad element of the value checked
	Value string // that element
	Loops Loops  // around the check
	Cause *Cause // of a failed CheckFinite, if it has been traced
}

// An Iteration is one run of a loop's body.
type Iteration struct {
	Loop  diag.Pos
	Index int // from 0. In a scan it is the row, whichever way the scan runs.
}

// Loops holds the current iteration of each loop around a node, the outermost first.
type Loops []Iteration

// String returns a clause such as ", in iteration 3 of the loop at model.go:12" for
// each loop, the innermost first.
func (loops Loops) String() (text string) {
	for _, it := range slices.Backward(loops) {
		text += fmt.Sprint(", in iteration ", it.Index)
		if pos := it.Loop.String(); pos != "" {
			text += " of the loop at " + pos
		}
	}
	return text
}

// Detail says which element is bad: "found 12 at [3]".
func (e *CheckError) Detail() string { return "found " + e.Value + place(e.Index) + e.Loops.String() }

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
	err := &CheckError{Node: n, Index: Unflatten(bad, x.Shape), Value: Element(x.Array, bad), Loops: slices.Clone(m.loops)}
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
	case ir.BF16, ir.F16:
		for i := range x.Elements() {
			if notFinite(x.At(i)) {
				return i
			}
		}
	}
	return -1
}

// Element returns the element at the flat index i, as text that loses no digit.
func Element(x *ir.Array, i int) string {
	switch x.DType {
	case ir.F32, ir.BF16, ir.F16:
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

// Unflatten returns the place on each axis of the element at the flat index i.
func Unflatten(i int, shape []int) []int {
	index := make([]int, len(shape))
	for axis, size := range slices.Backward(shape) {
		index[axis] = i % size
		i /= size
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
