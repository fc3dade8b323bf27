package ir

import (
	"errors"
	"fmt"
	"slices"
)

// The ops that begin and end a bounded axis. None is left after the pad pass.
const (
	// Limit (x, length) returns x with its Axis bounded by the i32 scalar length, which must
	// be from 0 to the axis's size.
	Limit Op = "limit"
	// Padded (x, fill) returns x at its full size, with the scalar fill in its padding.
	Padded Op = "padded"
)

var bounding = map[Op]row{
	Limit:  {2, inferLimit, 0},
	Padded: {2, inferPadded, 0},
}

// ErrPadding is the error of an op that has no rule for the padding of a bounded operand.
var ErrPadding = errors.New("no rule for its padding")

func inferLimit(n *Node) ([]Type, error) {
	x, length := n.Args[0], n.Args[1]
	if !length.Equal(Type{DType: I32}) {
		return nil, fmt.Errorf("the length must be i32[], not %v", length.Type)
	}
	t := Type{DType: x.DType, Shape: x.Shape, Bound: &Bound{n.Attrs.Axis, length}}
	return []Type{t}, requireAxes(x.Type, n.Attrs.Axis)
}

func inferPadded(n *Node) ([]Type, error) {
	if fill := n.Args[1]; fill.Rank() != 0 {
		return nil, fmt.Errorf("the fill must be a scalar, not %v", fill.Type)
	}
	return typeOf(n.Args[0]), anything.require(n.Args...)
}

// inferBounds gives n's results the bound of its operands, if their bounded axis lives on.
func inferBounds(n *Node, results []Type) error {
	var bound *Bound
	met := false
	for i, x := range n.Args {
		if x.Bound == nil || n.Op == Padded {
			continue
		}
		to := n.ResultAxis(i, x.Bound.Axis)
		if !handlesPadding(n, i, to) {
			return fmt.Errorf("%v is a selection, and this op has %w", x.Type, ErrPadding)
		}
		switch {
		case !met && to >= 0:
			bound = &Bound{to, x.Bound.Len}
		case met && (bound == nil) != (to < 0), bound != nil && bound.Axis != to:
			return fmt.Errorf("%v is a selection that does not line up with the other, so there is %w", x.Type, ErrPadding)
		}
		met = true
	}
	if bound == nil {
		return nil
	}
	results[0].Bound = bound
	if n.Op == Standardize {
		moments := &Bound{remainingAxis(bound.Axis, n.Attrs.Axes...), bound.Len}
		results[1].Bound = moments
		results[2].Bound = moments
	}
	return nil
}

// handlesPadding reports whether the pad pass can keep the padding of the
// operand arg, whose bounded axis becomes the result's axis to, out of n's results.
func handlesPadding(n *Node, arg, to int) bool {
	a, x := n.Attrs, n.Args[arg]
	axis := x.Bound.Axis
	switch n.Op {
	case Limit:
		return false
	case Backward, Dot, ArgMax, ArgMin:
		return true
	case Slice:
		return a.Start[axis] == 0 && a.Step[axis] == 1 && a.Size[axis] == x.Shape[axis]
	case Pad:
		return a.Low[axis] == 0 && a.High[axis] == 0 && a.Step[axis] == 1
	case Window, Standardize:
		return !slices.Contains(a.Axes, axis)
	case Concat, ArgSort:
		return axis != a.Axis
	case Conv, ConvInput:
		return arg == 0 && axis == 0
	case ScatterAdd, ScatterSet, ScatterMax, ScatterMin, ScatterDrop:
		return to < 0 && n.Op == ScatterAdd || to >= 0 && to != a.Axis
	}
	return to >= 0 || n.Op.Is(Reduction)
}
