package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gradc/gradc/internal/limits"
)

// A class is a set of element types that an op accepts.
type class struct {
	name string
	has  func(DType) bool
}

var (
	floats   = class{"floats", DType.IsFloat}
	numbers  = class{"numbers", func(t DType) bool { return t != Bool }}
	bits     = class{"bools or integers", func(t DType) bool { return !t.IsFloat() }}
	words    = class{"i32 or i64", func(t DType) bool { return t == I32 || t == I64 }}
	factors  = class{"floats or i32", func(t DType) bool { return t.IsFloat() || t == I32 }}
	anything = class{"any type", DType.IsValid}
)

// require checks that the values have one element type, which is in c.
func (c class) require(values ...*Value) error {
	for _, v := range values {
		if !c.has(v.DType) {
			return fmt.Errorf("takes %s, not %v", c.name, v.Type)
		}
		if v.DType != values[0].DType {
			return fmt.Errorf("the element types of %v and %v differ", values[0].Type, v.Type)
		}
	}
	return nil
}

func one(t DType, shape []int) ([]Type, error) { return []Type{{DType: t, Shape: shape}}, nil }

// typeOf returns the values' types, without their bounds.
func typeOf(values ...*Value) []Type {
	types := make([]Type, len(values))
	for i, v := range values {
		types[i] = Type{DType: v.DType, Shape: v.Shape}
	}
	return types
}

func operandTypes(n *Node) ([]Type, error) { return typeOf(n.Args...), nil }

func requireOneShape(values []*Value) error {
	for _, v := range values {
		if !slices.Equal(v.Shape, values[0].Shape) {
			return fmt.Errorf("the shapes of %v and %v differ", values[0].Type, v.Type)
		}
	}
	return nil
}

func requireType(v *Value, t DType, what string) error {
	if v.DType != t {
		return fmt.Errorf("the %s must be %v, not %v", what, t, v.Type)
	}
	return nil
}

func requireFlag(v *Value, what string) error {
	if v.DType != Bool || v.Rank() != 0 {
		return fmt.Errorf("the %s must be bool[], not %v", what, v.Type)
	}
	return nil
}

// requireAxes checks that axes are ascending axes of t.
func requireAxes(t Type, axes ...int) error {
	for i, axis := range axes {
		if axis < 0 || axis >= t.Rank() {
			return fmt.Errorf("%v has no axis %d", t, axis)
		}
		if i > 0 && axis <= axes[i-1] {
			return fmt.Errorf("the axes %v are repeated or out of order", axes)
		}
	}
	return nil
}

// requireList checks that an attribute has n entries, each a size of at least low.
func requireList(name string, list []int, n, low int) error {
	if len(list) != n {
		return fmt.Errorf("the %s %v should have %d entries", name, list, n)
	}
	if slices.ContainsFunc(list, func(v int) bool { return v < low || v > limits.Size }) {
		return fmt.Errorf("each entry of the %s %v must be between %d and %d", name, list, low, limits.Size)
	}
	return nil
}

// first returns the first error, so that one cause gives one message.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// without returns shape less the given axes.
func without(shape []int, axes ...int) []int {
	var rest []int
	for axis, size := range shape {
		if !slices.Contains(axes, axis) {
			rest = append(rest, size)
		}
	}
	return rest
}

// same is the rule of an op whose operands and result have one type.
func same(c class) func(*Node) ([]Type, error) {
	return func(n *Node) ([]Type, error) {
		return typeOf(n.Args[0]), first(c.require(n.Args...), requireOneShape(n.Args))
	}
}

// along is the rule of an op that works along Axis and keeps its operand's type.
func along(c class) func(*Node) ([]Type, error) {
	return func(n *Node) ([]Type, error) {
		x := n.Args[0]
		return typeOf(x), first(c.require(x), requireAxes(x.Type, n.Attrs.Axis))
	}
}

// reduce is the rule of a [Reduction].
func reduce(c class) func(*Node) ([]Type, error) {
	return func(n *Node) ([]Type, error) {
		x := n.Args[0]
		if err := first(c.require(x), requireAxes(x.Type, n.Attrs.Axes...)); err != nil {
			return nil, err
		}
		return one(x.DType, without(x.Shape, n.Attrs.Axes...))
	}
}

func inferConst(n *Node) ([]Type, error) {
	a := n.Attrs.Data
	if a == nil || a.Validate() != nil || len(a.Data) != a.Bytes() {
		return nil, errors.New("the data is missing, or does not fit its type")
	}
	return one(a.DType, a.Shape)
}

func inferIota(n *Node) ([]Type, error) {
	t := Type{DType: I32, Shape: n.Attrs.To.Shape}
	return []Type{t}, requireAxes(t, n.Attrs.Axis)
}

func inferShift(n *Node) ([]Type, error) {
	x := n.Args[0]
	if n.Attrs.Count < 0 || n.Attrs.Count >= 8*x.DType.Size() {
		return nil, fmt.Errorf("cannot shift %v by %d bits", x.Type, n.Attrs.Count)
	}
	return same(words)(n)
}

// maxPolygamma is the last order whose factorial an F32 can hold.
const maxPolygamma = 34

func inferPolygamma(n *Node) ([]Type, error) {
	if n.Attrs.Count < 0 || n.Attrs.Count > maxPolygamma {
		return nil, fmt.Errorf("the order must be from 0 to %d, not %d", maxPolygamma, n.Attrs.Count)
	}
	return same(floats)(n)
}

func inferCompare(n *Node) ([]Type, error) {
	if _, err := same(anything)(n); err != nil {
		return nil, err
	}
	return one(Bool, n.Args[0].Shape)
}

func inferSelect(n *Node) ([]Type, error) {
	return typeOf(n.Args[1]),
		first(requireType(n.Args[0], Bool, "condition"), anything.require(n.Args[1:]...), requireOneShape(n.Args))
}

func inferConvert(n *Node) ([]Type, error) { return one(n.Attrs.To.DType, n.Args[0].Shape) }

func inferCheck(n *Node) ([]Type, error) {
	return typeOf(n.Args[0]), first(requireType(n.Args[1], Bool, "condition"), requireOneShape(n.Args))
}

func inferArgSort(n *Node) ([]Type, error) {
	if _, err := along(numbers)(n); err != nil {
		return nil, err
	}
	return one(I32, n.Args[0].Shape)
}

func inferArgMax(n *Node) ([]Type, error) {
	x := n.Args[0]
	if _, err := along(numbers)(n); err != nil {
		return nil, err
	}
	if x.Shape[n.Attrs.Axis] == 0 {
		return nil, fmt.Errorf("axis %d of %v is empty", n.Attrs.Axis, x.Type)
	}
	return one(I32, without(x.Shape, n.Attrs.Axis))
}

func inferStandardize(n *Node) ([]Type, error) {
	moment, err := reduce(floats)(n)
	return slices.Concat(typeOf(n.Args[0]), moment, moment), err
}

func inferRandom(n *Node) ([]Type, error) {
	if key := (Type{DType: I64, Shape: []int{2}}); !n.Args[0].Equal(key) {
		return nil, fmt.Errorf("the key must be %v, not %v", key, n.Args[0].Type)
	}
	for _, counter := range n.Args[1:] {
		if !counter.Equal(Type{DType: I32}) {
			return nil, fmt.Errorf("a loop counter must be i32[], not %v", counter.Type)
		}
	}
	if !n.Attrs.To.DType.IsFloat() {
		return nil, fmt.Errorf("draws floats, not %v", n.Attrs.To)
	}
	if a := n.Attrs; len(a.Start)+len(a.Size) > 0 {
		if err := first(requireList("start", a.Start, a.To.Rank(), 0), requireList("size", a.Size, a.To.Rank(), 1)); err != nil {
			return nil, err
		}
	}
	return one(n.Attrs.To.DType, n.Attrs.To.Shape)
}

func inferHost(n *Node) ([]Type, error) { return typeOf(n.Args...), requireFlag(n.Args[0], "token") }
