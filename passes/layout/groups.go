package layout

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// With the channels last, a group norm works on [n, pixels, groups, few], and sums along pixels
// and few. Loops in that shape would take each group alone, a few lanes at a time, through the whole
// image. So the work for each pixel is done on whole rows of channels, and the groups only
// come in before and after it:
//
//	before:  %s = sum %x axes=[1,3]                  %y = sub %x, (broadcast %mean axes=[0,2])
//	after:   %c = sum %x axes=[1]                    %m = copy (broadcast %mean axes=[0,1])
//	         %s = sum %c axes=[2]                    %y = sub %x, (broadcast %m axes=[0,2,3])

const (
	// shortRowVectors is the length, in vectors, from which a group's own channels fill a kernel's steps.
	shortRowVectors = 4

	// minGroupPixels is the fewest pixels beside which the work on one more row is slight.
	minGroupPixels = 16
)

// widenGroups returns r with such sums and broadcasts rewritten. It follows the other rules, which would undo it.
func widenGroups(r *ir.Region, lanes int) *ir.Region {
	// isGrouped reports whether the axes along which n sums or repeats end in few, and have many pixels before the groups.
	isGrouped := func(n *ir.Node) bool {
		shape, spread := spreadAxes(n)
		last := len(shape) - 1
		return len(spread) > 1 && slices.Contains(spread, last) && !slices.Contains(spread, last-1) && shape[last-1] > 1 &&
			1 < shape[last] && shape[last] < shortRowVectors*lanes && rewrite.Count(shape, spread[:len(spread)-1]) >= minGroupPixels
	}
	found := false
	for n := range r.All() {
		found = found || n.Op == ir.Sum && isGrouped(n) && view.IsAlias(n.Args[0])
	}
	if !found {
		return r
	}
	return rewrite.Match(r, func(_ *ir.Region, b *rewrite.Builder, m rewrite.Mapping) rewrite.Pattern {
		return func(n *ir.Node) *ir.Value {
			if !isGrouped(n) {
				return nil
			}
			shape, spread := spreadAxes(n)
			x, pixels := m[n.Args[0]], spread[:len(spread)-1]
			channels := rewrite.OtherAxes(len(shape), pixels)
			if n.Op == ir.Sum {
				return b.Sum(b.Sum(x, pixels...), len(channels)-1)
			}
			row := b.Unreduce(x, rewrite.Pick(shape, channels), len(channels)-1)
			return b.Unreduce(b.Op(ir.Copy, row), shape, pixels...)
		}
	})
}

// spreadAxes returns the larger shape of a sum or a broadcast, and the axes that only that one has.
func spreadAxes(n *ir.Node) (shape, axes []int) {
	switch n.Op {
	case ir.Sum:
		return n.Args[0].Shape, n.Attrs.Axes
	case ir.Broadcast:
		return n.Results[0].Shape, rewrite.OtherAxes(n.Results[0].Rank(), n.Attrs.Axes)
	}
	return nil, nil
}
