package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A running sum gives each thread a short chunk of a line. With chunks of three:
//
//	x              1 2 3 | 4 5 6 | 7 8
//	totals           6      15      15     a stage
//	their sums       6      21      36     the same problem again, in place
//	result         1 3 6 |10 15 21|28 36   a stage, in which a chunk starts from the sum before it

func (l *lowering) cumSum(n *ir.Node) {
	x, axis := n.Args[0], n.Attrs.Axis
	layout := layoutOf(x)
	strides, _ := layout.Strides(x.Shape)
	from := &access{l.source(x), layout.Offset, strides}
	to := l.result(0).strided(view.RowMajor(x.Shape)...)
	if n.Attrs.Reverse {
		for _, a := range []*access{from, to} {
			a.offset += (x.Shape[axis] - 1) * a.strides[axis]
			a.strides[axis] *= -1
		}
	}
	l.scan(x.Shape, axis, to, from)
	l.stages[0].FLOPs = x.Elements()
}

func (l *lowering) scan(shape []int, axis int, to, from *access) {
	length := shape[axis]
	chunk := min(length, l.limits.scanChunk)
	chunks := slices.Clone(shape)
	chunks[axis] = ceilDiv(length, chunk)
	sum := reduction{ir.Sum, to.dtype}

	// eachChunk adds a stage that runs body with the terms of each chunk, which are zero past the line's end.
	eachChunk := func(body func(w *writer, p *point, terms []vector)) {
		l.eachPoint(kernel.Shaped(chunks), 1, []*access{to}, func(w *writer, p *point) {
			first := w.scale(p.at[axis], chunk)
			terms := make([]vector, chunk)
			for i := range terms {
				term := w.read(p.with(axis, w.atMost(first.plus(i), length-1)), from)
				terms[i] = w.masked(w.below(first.plus(i), length), term, vector{w.identity(sum)})
			}
			body(w, p, terms)
		})
	}

	var totals *access
	if chunks[axis] > 1 {
		totals = l.reserve(sum.dtype, product(chunks)).strided(view.RowMajor(chunks)...)
		eachChunk(func(w *writer, p *point, terms []vector) { w.write(p, totals, w.combine(sum, terms...)) })
		l.scan(chunks, axis, totals, totals)
	}
	eachChunk(func(w *writer, p *point, terms []vector) {
		running := w.newAccumulator(sum, 1, chunk)
		if totals != nil {
			previous := p.at[axis].plus(-1)
			before := w.read(p.with(axis, w.atMost(previous, chunks[axis]-1)), totals)
			w.set(running.total, w.masked(w.below(previous, chunks[axis]), before, vector{w.identity(sum)}))
		}
		first := w.scale(p.at[axis], chunk)
		for i, term := range terms {
			w.accumulate(running, term)
			w.when(w.below(first.plus(i), length), func() { w.write(p.with(axis, first.plus(i)), to, w.get(running.total)) })
		}
	})
}
