package importer

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
)

// The sizes of these ops' results depend on values, which must therefore be known.
var sizedOps = map[string]op{
	"NonZero":           one(nonZero).fixing(0),
	"Compress":          one(compress).fixing(1),
	"Unique":            many(unique).fixing(0),
	"NonMaxSuppression": one(nonMaxSuppression).fixing(0, 1, 2, 3, 4),
}

// nonZeros returns the flat places of a's elements that are not 0.
func nonZeros(a *ir.Array) []int {
	return slices.DeleteFunc(span(0, a.Elements()), func(i int) bool { return a.At(i) == 0 })
}

func nonZero(c *call) tensor {
	a := c.array(0)
	places, shape := nonZeros(a), a.Shape
	if a.Rank() == 0 {
		shape = []int{1}
	}
	return c.table(ir.I64, []int{len(shape), len(places)}, func(i int) float64 {
		axis := i / len(places)
		return float64(places[i%len(places)] / ir.Type{Shape: shape[axis+1:]}.Elements() % shape[axis])
	})
}

func compress(c *call) tensor {
	x := c.in(0)
	if !c.given("axis") {
		x = x.Flatten()
	}
	return x.IndexSelect(c.axis(x, 0), c.g.Const(nonZeros(c.array(1))))
}

func unique(c *call) []tensor {
	x := c.in(0)
	if !c.given("axis") {
		x = x.Flatten()
	}
	axis := c.axis(x, 0)
	rows, n := c.need(x.MoveAxis(axis, 0), "its input"), x.Dim(axis)
	width := rows.Elements() / max(n, 1)
	compare := func(i, j int) (order int) {
		for k := 0; k < width && order == 0; k++ {
			if order = cmp.Compare(rows.At(i*width+k), rows.At(j*width+k)); rows.DType == ir.I64 {
				order = cmp.Compare(ir.Elems[int64](rows)[i*width+k], ir.Elems[int64](rows)[j*width+k])
			}
		}
		return order
	}
	var groups [][]int // of equal rows
	for _, i := range slices.SortedStableFunc(slices.Values(span(0, n)), compare) {
		if len(groups) == 0 || compare(groups[len(groups)-1][0], i) != 0 {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], i)
	}
	if !c.unless("sorted") {
		slices.SortFunc(groups, slices.Compare)
	}
	firsts, inverse, counts := make([]int, len(groups)), make([]int, n), make([]int, len(groups))
	for g, members := range groups {
		firsts[g], counts[g] = members[0], len(members)
		for _, i := range members {
			inverse[i] = g
		}
	}
	return []tensor{x.IndexSelect(axis, c.g.Const(firsts)), c.g.Const(firsts), c.g.Const(inverse), c.g.Const(counts)}
}

// A box is an interval along each of two axes. The overlaps of boxes are compared
// with a threshold, so they are computed as the model's own runtime would, in F32.
type box [2]struct{ low, high float32 }

func (b box) area() float32 { return max(b[0].high-b[0].low, 0) * max(b[1].high-b[1].low, 0) }

// overlap returns the area of the intersection over that of the union.
func (b box) overlap(other box) float32 {
	both := b
	for i := range both {
		both[i].low, both[i].high = max(b[i].low, other[i].low), min(b[i].high, other[i].high)
	}
	return both.area() / (b.area() + other.area() - both.area())
}

func nonMaxSuppression(c *call) tensor {
	corners, scores, centred := c.array(0), c.array(1), c.flag("center_point_box")
	most, overlap, lowest := c.intOr(2, 0), float32(c.floatOr(3, 0)), c.floatOr(4, math.Inf(-1))
	if scores.Rank() != 3 || !slices.Equal(corners.Shape, []int{scores.Shape[0], scores.Shape[2], 4}) {
		refuse("the boxes %v do not fit the scores %v", corners.Type, scores.Type)
	}
	classes, n := scores.Shape[1], scores.Shape[2]
	boxes := generate(corners.Elements()/4, func(i int) (b box) {
		for axis := range b {
			p, q := float32(corners.At(4*i+axis)), float32(corners.At(4*i+2+axis))
			if centred {
				p, q = p-q/2, p+q/2
			}
			b[axis].low, b[axis].high = min(p, q), max(p, q)
		}
		return b
	})
	var chosen []int
	for row := range scores.Shape[0] * classes {
		image, score := boxes[row/classes*n:], func(i int) float64 { return scores.At(row*n + i) }
		var kept []box
		for _, i := range slices.SortedStableFunc(slices.Values(span(0, n)), func(i, j int) int { return cmp.Compare(score(j), score(i)) }) {
			if len(kept) < most && score(i) > lowest && !slices.ContainsFunc(kept, func(b box) bool { return b.overlap(image[i]) > overlap }) {
				kept, chosen = append(kept, image[i]), append(chosen, row/classes, row%classes, i)
			}
		}
	}
	return c.g.Const(chosen, len(chosen)/3, 3)
}
