package ir

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir/attr"
)

// A Formula names the axes of a [Dot]'s operands and result with one ASCII
// letter each, as einsum does: "mk,nk->mn". A letter appears in two or all three
// of them, once in each. Those that the result lacks are summed over.
type Formula struct{ X, Y, Out string }

// String returns the formula as in "mk,nk->mn".
func (f Formula) String() string { return f.X + "," + f.Y + "->" + f.Out }

// Autocasts reports whether mixed precision rounds op's factors: op is a matmul, a
// convolution, or attention, which holds matmuls.
//
// It is for gradc's own packages, and may change in any release.
func (op Op) Autocasts() bool {
	return op == Dot || op == Conv || op == ConvInput || op == ConvWeight || op.IsAttention()
}

func inferDot(n *Node) ([]Type, error) {
	x, y, f := n.Args[0], n.Args[1], n.Attrs.Formula
	if err := factors.require(x, y); err != nil {
		return nil, err
	}
	if len(f.X) != x.Rank() || len(f.Y) != y.Rank() {
		return nil, fmt.Errorf("%q does not name the axes of %v and %v", f, x.Type, y.Type)
	}
	all := f.X + f.Y + f.Out
	for _, r := range all {
		count := func(s string) int { return strings.Count(s, string(r)) }
		if count(attr.Letters) == 0 || count(all) < 2 || max(count(f.X), count(f.Y), count(f.Out)) > 1 {
			return nil, fmt.Errorf("in %q, %q must be a letter that appears in two or three terms, once in each", f, r)
		}
	}
	sizes := slices.Concat(x.Shape, y.Shape)
	for i, r := range f.Y {
		if j := strings.IndexRune(f.X, r); j >= 0 && x.Shape[j] != y.Shape[i] {
			return nil, fmt.Errorf("axis %d of %v has size %d, but axis %d of %v has size %d",
				j, x.Type, x.Shape[j], i, y.Type, y.Shape[i])
		}
	}
	shape := make([]int, len(f.Out))
	for i, r := range f.Out {
		shape[i] = sizes[strings.IndexRune(all, r)]
	}
	return one(x.DType, shape)
}

// convolved returns the type of the convolution of x with w.
func convolved(x, w Type, a *Attrs) (Type, error) {
	spatial := x.Rank() - 2
	if spatial < 1 || w.Rank() != x.Rank() {
		return Type{}, fmt.Errorf("the input %v and the weight %v need the same number of axes, at least 3", x, w)
	}
	if err := first(
		x.Validate(),
		w.Validate(),
		requireList("kernel", w.Shape[2:], spatial, 1),
		requireList("stride", a.Step, spatial, 1),
		requireList("dilation", a.Dilate, spatial, 1),
		requireList("low padding", a.Low, spatial, 0),
		requireList("high padding", a.High, spatial, 0),
	); err != nil {
		return Type{}, err
	}
	if a.Groups < 1 || a.Groups > limits.Size || w.Shape[0]%a.Groups != 0 {
		return Type{}, fmt.Errorf("the %d filters of %v do not divide into %d groups", w.Shape[0], w, a.Groups)
	}
	if want := w.Shape[1] * a.Groups; x.Shape[1] != want {
		return Type{}, fmt.Errorf("the input %v has %d channels, but the weight %v takes %d", x, x.Shape[1], w, want)
	}
	shape := []int{x.Shape[0], w.Shape[0]}
	for i := range spatial {
		size, err := positions(a.Low[i]+x.Shape[2+i]+a.High[i], w.Shape[2+i], a.Step[i], a.Dilate[i])
		if err != nil {
			return Type{}, err
		}
		shape = append(shape, size)
	}
	return Type{DType: x.DType, Shape: shape}, nil
}

func inferConv(n *Node) ([]Type, error) {
	y, err := convolved(n.Args[0].Type, n.Args[1].Type, n.Attrs)
	return []Type{y}, first(factors.require(n.Args...), err)
}

func inferConvInput(n *Node) ([]Type, error) {
	dy, w := n.Args[0].Type, n.Args[1].Type
	x := Type{DType: dy.DType, Shape: n.Attrs.To.Shape}
	return []Type{x}, requireConv(n, x, w, dy)
}

func inferConvWeight(n *Node) ([]Type, error) {
	x, dy := n.Args[0].Type, n.Args[1].Type
	w := Type{DType: dy.DType, Shape: n.Attrs.To.Shape}
	return []Type{w}, requireConv(n, x, w, dy)
}

// requireConv checks that y is the type of the convolution of x with w.
func requireConv(n *Node, x, w, y Type) error {
	want, err := convolved(x, w, n.Attrs)
	if err == nil && !want.Equal(y) {
		err = fmt.Errorf("the convolution of %v with %v is %v, not %v", x, w, want, y)
	}
	return first(factors.require(n.Args...), err)
}
