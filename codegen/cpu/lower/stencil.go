package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A depthwise convolution is no matmul, since each channel has a sum of its own:
//
//	y[p, c] = Σₖ x[p+k, c] · w[k, c]
//
// As a plain map-reduce kernel it loads twice for each FMA. But neighbouring p share w, and share x
// between their k. So a stencil takes a few p and a few k at once, and loads each vector once:
//
//	        x0  x1  x2  x3  x4  x5
//	y0  +=  w0  w1  w2
//	y1  +=      w0  w1  w2                9 loads for 12 FMAs
//	y2  +=          w0  w1  w2
//	y3  +=              w0  w1  w2
//
// The filter's gradient has the same form, with the taps for p and the pixels for k.

// A stencil is the part of a map-reduce kernel's plan that is particular to this form.
type stencil struct {
	sum          *expr
	image, taps  *expr // its factors, x and w above: each a load, or the conversion of one
	rows, summed *span // p and k
}

const (
	stencilRows    = 4
	stencilVectors = 2 // in each row, or a cache line if that is more: enough sums to hide an FMA's latency
	stencilTerms   = 5 // each takes a register for its tap
)

// chooseStencil recognises a stencil, and widens the steps of the kernel's spans for it.
func (m *mapReducer) chooseStencil() {
	passes, _ := m.graph.passes()
	if m.vec.lanes == 1 || m.alongRows() || len(m.reduced) == 0 || len(passes) != 1 {
		return
	}
	p := passes[0]
	if len(p.reductions) != 1 || len(p.checks)+len(p.stores) > 0 || p.reductions[0].op != ir.Sum || !p.reductions[0].args[0].isLoneMul() {
		return
	}
	sum, summed := p.reductions[0], m.reduced[len(m.reduced)-1]
	factors := sum.args[0].args
	for _, x := range factors {
		if load := loadOf(x); load.op != opLoad || load.mem.index != nil || load.mem.strides[m.vec.axis] != 1 || !x.axes.has(summed.axis) {
			return
		}
	}
	channels := m.kept[len(m.kept)-1]
	for _, rows := range slices.Backward(m.kept[:len(m.kept)-1]) {
		for i, image := range factors {
			if taps := factors[1-i]; image.axes.has(rows.axis) && !taps.axes.has(rows.axis) {
				m.stencil = &stencil{sum, image, taps, rows, summed}
				rows.step = evenly(rows.size, stencilRows)
				summed.step = evenly(summed.size, stencilTerms)
				channels.step = max(stencilVectors, lineBytes/m.Target.VectorBytes) * m.vec.lanes
				return
			}
		}
	}
}

// loadOf looks through a conversion.
func loadOf(x *expr) *expr {
	if x.op == ir.Convert {
		return x.args[0]
	}
	return x
}

// writeStencil writes the loops over the rows of the kernel, whose last pass is perRow.
func (m *mapReducer) writeStencil(perRow pass) {
	outer := slices.Index(m.kept, m.stencil.rows) + 1
	m.nest(m.kept[:outer], func(rows int) {
		m.nest(m.kept[outer:], func(width int) { m.stencilTile(perRow, rows, width) })
	})
}

// stencilTile sums and finishes some rows of so many channels.
func (m *mapReducer) stencilTile(perRow pass, rows, width int) {
	s, slots := m.stencil, slotsOf(width, m.vec.lanes)
	sums := make([][]accumulator, len(slots)) // by slot, and then by row
	for i := range slots {
		for range rows {
			sums[i] = append(sums[i], m.newAccumulator(s.sum, slots[i]))
		}
	}
	step := func(terms int) {
		for i, slot := range slots {
			m.addProducts(sums[i], terms, slot)
		}
	}
	endChunk := func() {
		for _, a := range slices.Concat(sums...) {
			m.settle(a)
		}
	}
	m.eachStep(func() {}, step, endChunk)

	for row := range rows {
		m.moved(s.rows.axis, row, nil, func() {
			for i, slot := range slots {
				m.remember(m.keyOf(s.sum, slot), m.total(sums[i][row]))
			}
			m.prefetchLaterRows(width)
			m.finish(perRow.checks, perRow.stores, slots)
		})
	}
}

// prefetchLaterRows prefetches what a later tile reads and writes for each row. Tiles cross
// those tensors in short strips, which a hardware prefetcher does not follow.
func (m *mapReducer) prefetchLaterRows(width int) {
	g, rows := m.graph, m.stencil.rows
	prefetch := func(a access, size int) {
		tileBytes := rows.step * a.strides[rows.axis] * size
		if a.index == nil && tileBytes > 0 && g.domain.Rows()*size > m.Target.L2 {
			m.prefetch(m.address(a, size).Plus(roundUp(streamAhead, tileBytes)), width*size)
		}
	}
	for _, x := range g.exprs {
		if x.op == opLoad && x.axes == g.keptAxes() {
			prefetch(x.mem, x.dtype.Size())
		}
	}
	for _, st := range g.stores {
		prefetch(st.access, st.value.dtype.Size())
	}
}

// addProducts adds so many terms to each row's sum, for one vector of channels.
func (m *mapReducer) addProducts(sums []accumulator, terms int, at slot) {
	s := m.stencil
	value := func(x *expr, row, term int) (r loop.Reg) {
		m.moved(s.rows.axis, row, nil, func() {
			m.moved(s.summed.axis, term, nil, func() { r = m.value(x, at) })
		})
		return r
	}
	taps := make([]loop.Reg, terms)
	for term := range taps {
		taps[term] = value(s.taps, 0, term)
	}

	// In the order of the image's elements, each is used up before the next is loaded.
	type product struct{ place, row, term int }
	var products []product
	strides := loadOf(s.image).mem.strides
	for row := range sums {
		for term := range terms {
			products = append(products, product{row*strides[s.rows.axis] + term*strides[s.summed.axis], row, term})
		}
	}
	slices.SortStableFunc(products, func(a, b product) int { return a.place - b.place })
	var pixel loop.Reg
	for i, p := range products {
		if i == 0 || p.place != products[i-1].place {
			pixel = value(s.image, p.row, p.term)
		}
		sum := sums[p.row].recent
		m.Update(sum, loop.FMA, pixel, taps[p.term], sum)
	}
}
