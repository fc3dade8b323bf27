package layout

import (
	"slices"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/rewrite"
	"github.com/gradc/gradc/ir"
)

const (
	// A reduction of more than largeReduction elements should offer threads at
	// least minShares independent parts. One that does not is cut into up to maxParts.
	largeReduction = 1 << 15
	minShares      = 8
	maxParts       = 32
	// columnBlock is about how many neighbouring columns one thread reduces together.
	columnBlock = 64
)

// splitReduction reduces a large tensor with a small result in two stages.
func splitReduction(b *rewrite.Builder, n *ir.Node) *ir.Value {
	if !n.Op.Is(ir.Reduction) {
		return nil
	}
	x, axes := n.Args[0], n.Attrs.Axes
	shares, results := n.Results[0].Elements(), n.Results[0].Elements()
	if !slices.Contains(axes, x.Rank()-1) {
		shares /= min(x.Shape[x.Rank()-1], columnBlock)
	}
	if x.Elements() <= largeReduction || shares >= minShares || x.Rank() == limits.Rank {
		return nil
	}
	for i, axis := range axes {
		parts := largestDivisor(x.Shape[axis], maxParts)
		if parts == 1 || parts*results == x.Elements() {
			continue
		}
		inner := slices.Clone(axes)
		for j := i; j < len(inner); j++ {
			inner[j]++
		}
		return b.Reduce(n.Op, b.Reduce(n.Op, splitAxis(b, x, axis, parts), inner...), axis-i)
	}
	return nil
}
