package crop

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// links give, for each axis of a node's operands and results, the axis of its first
// result that it runs with: to compute some places along that one takes the same
// places along this one. An axis that is needed whole, or made whole, is unlinked.
type links struct{ args, results [][]int }

const unlinked = -1

// linksOf describes the ops that can compute part of their result.
func linksOf(n *ir.Node) (links, bool) {
	if len(n.Args) == 0 || n.Op.Is(ir.Marker|ir.Effect) {
		return links{}, false
	}
	x, y, a := n.Args[0], n.Results[0], n.Attrs
	all := rewrite.OtherAxes(y.Rank(), nil)
	one := func(args ...[]int) (links, bool) { return links{args, [][]int{all}}, true }
	switch {
	case n.Op.Is(ir.Elementwise):
		return one(slices.Repeat([][]int{all}, len(n.Args))...)
	case n.Op.Is(ir.Reduction):
		return one(placesAmong(rewrite.OtherAxes(x.Rank(), a.Axes), x.Rank()))
	}
	switch n.Op {
	case ir.Broadcast:
		return one(a.Axes)
	case ir.Random:
		l, _ := one(make([][]int, len(n.Args))...) // the key and the counters are needed whole
		return l, a.Start == nil
	case ir.Transpose:
		return one(rewrite.Inverse(a.Axes))
	case ir.Dot:
		return one(letterPlaces(a.Formula.X, a.Formula.Out), letterPlaces(a.Formula.Y, a.Formula.Out))
	case ir.Softmax, ir.LogSoftmax:
		all[a.Axis] = unlinked
		return one(all)
	case ir.Standardize:
		for _, axis := range a.Axes {
			all[axis] = unlinked
		}
		kept := rewrite.OtherAxes(y.Rank(), a.Axes)
		return links{[][]int{all}, [][]int{all, kept, kept}}, true
	case ir.Reshape:
		kept := keptAxes(x.Shape, y.Shape)
		for axis := range all {
			if !slices.Contains(kept, axis) {
				all[axis] = unlinked
			}
		}
		return one(kept)
	}
	return links{}, false
}

// placesAmong returns where each of so many axes stands in a list.
func placesAmong(list []int, rank int) []int {
	return rewrite.Places(list, rewrite.OtherAxes(rank, nil))
}

func letterPlaces(letters, among string) []int {
	var places []int
	for _, letter := range letters {
		places = append(places, strings.IndexRune(among, letter))
	}
	return places
}

// keptAxes returns the axis that a reshape makes of each one that it neither splits nor merges.
func keptAxes(from, to []int) []int {
	kept := slices.Repeat([]int{unlinked}, len(from))
	before := func(shape []int, axis int) int { return ir.Type{Shape: shape[:axis]}.Elements() }
	for i, size := range from {
		for j := range to {
			if size > 1 && to[j] == size && before(to, j) == before(from, i) {
				kept[i] = j
			}
		}
	}
	return kept
}
