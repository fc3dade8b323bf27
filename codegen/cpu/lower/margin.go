package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A convolution's A is the windows of a padded image. On a 4×4 image, 3×3 windows have
// three tenths of their elements in the padding, and the micro-kernel skips those:
//
//	for each tap (i, j) of the K block {
//		if 0 <= y+i-1 < 4 && 0 <= x+j-1 < 4 {
//			for each channel { ... }
//		}
//	}
//
// All rows of a register tile must agree, so they lie along the batch if they can, or along the
// channels for a weight's gradient, whose K axes are the pixels. The window says how wide the
// zeros are, and the strides tell which of the matmul's axes move across them.

// A margin is the zeros at the two ends of an axis of A's image.
type margin struct {
	steps  []int   // how far along the image each of the matmul's axes moves
	first  int     // where the matmul's first point is, counted from the end of the zeros
	inside int     // the pixels between the zeros
	useful float64 // the part of all points that is inside
}

const (
	// minSkipped is the least part of the work for which a test and a branch pay.
	minSkipped = 0.02

	// maxCountedPlaces bounds the work of finding that part. An axis with more has next to no padding.
	maxCountedPlaces = 1 << 12
)

// marginsOf returns the margins that are worth skipping, given the matmul's first operand and the sizes of its axes.
func marginsOf(operand *ir.Value, a access, sizes []int) (margins []margin) {
	if operand.Op() == ir.Convert {
		operand = operand.Def.Args[0]
	}
	for operand.Op().Is(ir.View) && operand.Op() != ir.Window {
		operand = operand.Def.Args[0]
	}
	if operand.Op() != ir.Window || len(operand.Def.Attrs.Low) == 0 || !view.IsAlias(operand.Def.Args[0]) {
		return nil
	}
	window, shape := operand.Def.Attrs, operand.Def.Args[0].Shape
	for i, axis := range window.Axes {
		m, ok := marginAlong(a, sizes, view.RowMajor(shape)[axis], shape[axis])
		m.first -= window.Low[i]
		m.inside = shape[axis] - window.Low[i] - window.High[i]
		if ok && m.count(sizes) && m.useful <= 1-minSkipped {
			margins = append(margins, m)
		}
	}
	return margins
}

// marginAlong finds how an access moves along the axis of a dense image that has the given stride and length.
// It fails if one of the matmul's axes runs on from that axis into another.
func marginAlong(a access, sizes []int, stride, length int) (m margin, ok bool) {
	m.steps = make([]int, len(sizes))
	m.first = a.offset / stride % length
	within := make([]int, len(sizes)) // the steps along the image's inner axes
	for axis, s := range a.strides {
		switch {
		case abs(s) < stride:
			within[axis] = s
		case s%(stride*length) == 0: // an outer axis
		case s%stride == 0:
			m.steps[axis] = s / stride
		default:
			return m, false
		}
	}
	least, most := reach(a.offset%stride, within, sizes)
	first, last := reach(m.first, m.steps, sizes)
	return m, least >= 0 && most < stride && first >= 0 && last < length
}

// reach returns the least and the greatest place that steps lead to from start.
func reach(start int, steps, sizes []int) (least, most int) {
	least, most = start, start
	for axis, step := range steps {
		least += min(step*(sizes[axis]-1), 0)
		most += max(step*(sizes[axis]-1), 0)
	}
	return least, most
}

// count finds the useful part, unless there are too many places.
func (m *margin) count(sizes []int) bool {
	places := []int{m.first}
	for axis, step := range m.steps {
		if step == 0 {
			continue
		}
		if len(places)*sizes[axis] > maxCountedPlaces {
			return false
		}
		var next []int
		for _, place := range places {
			for i := range sizes[axis] {
				next = append(next, place+i*step)
			}
		}
		places = next
	}
	inside := slices.DeleteFunc(slices.Clone(places), func(place int) bool { return place < 0 || place >= m.inside })
	m.useful = float64(len(inside)) / float64(len(places))
	return true
}

// deepest returns the last of the matmul's axes that moves across the margin.
func (m margin) deepest() int {
	axis := len(m.steps) - 1
	for axis > 0 && m.steps[axis] == 0 {
		axis--
	}
	return axis
}

// skippable returns the margins that register tiles along an axis can skip.
func (b *blocking) skippable(rowAxis int) []margin {
	if b.takesDots || b.flipsA { // a flipped zero is no zero
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.mm.margins), func(m margin) bool {
		inWords := b.depth > 1 && m.deepest() == len(m.steps)-1
		return m.steps[rowAxis] != 0 || m.steps[b.columns.axis] != 0 || inWords
	})
}

// usefulPart returns the part of the work that is left if register tiles lie along the i-th axis of rows.
func (b *blocking) usefulPart(i int) float64 {
	part := 1.0
	if len(b.rows) > 0 {
		for _, m := range b.skippable(b.rows[i].axis) {
			part *= m.useful
		}
	}
	return part
}

// eachWordInside is [matmulWriter.eachWord], less the K indices at which A is in a margin.
func (m *matmulWriter) eachWordInside(margins []margin, unroll int, body func()) {
	// Each margin is tested as soon as the loops that move across it are open.
	within := func(axis int, body func()) {
		m.ifInside(margins, func(zeros margin) bool { return max(zeros.deepest(), m.plan.cutK().axis) == axis }, body)
	}
	var open func(spans []*span)
	open = func(spans []*span) {
		if s := *spans[0]; len(spans) > 1 {
			m.each(s, func(int) { within(s.axis, func() { open(spans[1:]) }) })
		} else {
			m.eachInnermostInside(margins, s, body)
		}
	}
	open(m.kSpans(unroll * m.plan.depth))
}

// eachInnermostInside writes the innermost K loop. If that crosses a margin, only its ends are tested, index by index.
func (m *matmulWriter) eachInnermostInside(margins []margin, s span, body func()) {
	plain := func(start, end int) {
		m.moved(s.axis, start, nil, func() {
			m.each(span{axis: s.axis, size: end - start, step: s.step}, func(count int) { m.unrolled(count, body) })
		})
	}
	crosses := func(zeros margin) bool { return zeros.steps[s.axis] != 0 }
	if s.axis == m.plan.cutK().axis { // where its ends are is not known until it runs
		m.ifInside(margins, func(zeros margin) bool { return !crosses(zeros) }, func() { plain(0, s.size) })
		return
	}
	mayBeOutside := func(k int) bool {
		sizes := m.mm.sizes(m.graph.domain)
		sizes[s.axis] = 1
		return slices.ContainsFunc(margins, func(zeros margin) bool {
			least, most := reach(zeros.first+k*zeros.steps[s.axis], zeros.steps, sizes)
			return crosses(zeros) && (least < 0 || most >= zeros.inside)
		})
	}
	tested := func(start, end int) {
		for k := start; k < end; k++ {
			m.moved(s.axis, k, nil, func() { m.ifInside(margins, crosses, body) })
		}
	}
	start, end := 0, s.size
	for start < min(end, maxTestedIndices) && mayBeOutside(start) {
		start++
	}
	for end > max(start, s.size-maxTestedIndices) && mayBeOutside(end-1) {
		end--
	}
	tested(0, start)
	plain(start, end)
	tested(end, s.size)
}

// maxTestedIndices bounds the copies of the micro-kernel's body at each end. It is the padding of a 7×7 filter.
const maxTestedIndices = 3

// ifInside runs body unless the current point is in one of the margins that are chosen.
func (m *matmulWriter) ifInside(margins []margin, chosen func(margin) bool, body func()) {
	i := slices.IndexFunc(margins, chosen)
	if i < 0 {
		body()
		return
	}
	zeros := margins[i]
	at := m.address(access{offset: zeros.first, strides: zeros.steps}, 1)
	place := m.number(index{at.Terms, at.Offset})
	inside := m.Do(loop.And, m.Do(loop.Le, m.Int(0), place), m.Do(loop.Lt, place, m.Int(zeros.inside)))
	m.If(inside, func() { m.ifInside(margins[i+1:], chosen, body) })
}
