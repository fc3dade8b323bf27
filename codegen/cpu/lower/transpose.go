package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A map transposes if an operand lies side by side along one axis, and the results along
// another. Vectors must run along the results' axis, so each load would be a gather, which
// takes a few bytes from each of many cache lines. Such a map goes by blocks instead:
//
//	for each block of the two axes {
//		for each square of the block {
//			load vectors along the operand's axis
//			transpose them in registers
//			store them in the scratch
//		}
//		for each row of the block {
//			the map, with the operand read from the scratch
//		}
//	}
//
// Memory is then read and written in runs of several cache lines.

// A transposer writes such a map.
type transposer struct {
	*writer
	turned  []*expr // the loads that go through the scratch
	rows    *span   // blocks of the axis along which those lie side by side
	columns *span   // blocks of the vector axis

	blocks                map[*expr]loop.Addr // in the scratch, row by row
	rowStart, columnStart index               // of the current block
}

// minTransposedRows is the fewest rows for which a square's shuffles cost less than a gather for each.
const minTransposedRows = 3

// newTransposer returns the writer of g, if that is a map which transposes.
func newTransposer(g *graph, t loop.Target) (*transposer, bool) {
	if len(g.domain) < 2 || g.keptAxes() != g.allAxes() || g.guard != nil || slices.ContainsFunc(g.exprs, accumulates) {
		return nil, false
	}
	last := len(g.domain) - 1
	v, ok := g.vectorizeAlong(last, t)
	if !ok || v.lanes == 1 || g.domain[last].Size < v.lanes/2 {
		return nil, false
	}
	for axis := range last {
		isTurned := func(x *expr) bool {
			return x.op == opLoad && x.mem.index == nil && kernel.TypeLaneBytes(x.dtype) == v.integers.Size() &&
				x.mem.strides[axis] == 1 && abs(x.mem.strides[last]) > 1
		}
		turned := slices.DeleteFunc(slices.Clone(g.exprs), func(x *expr) bool { return !isTurned(x) })
		if len(turned) > 0 && g.domain[axis].Size >= minTransposedRows {
			w := &transposer{writer: newWriter(g, t, v, len(g.domain)), turned: turned}
			w.chooseBlock(axis)
			return w, true
		}
	}
	return nil, false
}

// accumulates reports whether x is a reduction or a running sum, which may have no axis left if that had one element.
func accumulates(x *expr) bool { return x.op.Is(ir.Reduction) || x.op == ir.CumSum }

// blockRunBytes is how much of a turned operand a block reads in one run. With AVX2, and
// a matrix far larger than L2, 1 KiB took a quarter less time than 256 bytes, and 2 KiB no less.
const blockRunBytes = 1 << 10

// chooseBlock sizes the blocks, so that their copies take half of L1.
func (w *transposer) chooseBlock(rowAxis int) {
	d, lanes, size := w.graph.domain, w.vec.lanes, w.vec.integers.Size()
	rows := roundUp(evenly(d[rowAxis].Size, blockRunBytes/size), lanes)
	room := w.Target.L1 / 2 / (len(w.turned) * rows * size)
	columns := roundUp(evenly(d[w.vec.axis].Size, room), lanes)
	w.rows = &span{axis: rowAxis, size: d[rowAxis].Size, step: rows}
	w.columns = &span{axis: w.vec.axis, size: d[w.vec.axis].Size, step: columns}

	w.blocks = map[*expr]loop.Addr{}
	for _, x := range w.turned {
		w.blocks[x] = w.Reserve(rows * columns * size)
	}
}

func (w *transposer) lower() Stage {
	var spans []*span
	for axis, a := range w.graph.domain {
		if axis != w.rows.axis && axis != w.columns.axis {
			spans = append(spans, &span{axis: axis, size: a.Size, step: 1})
		}
	}
	outer := len(spans)
	spans = append(spans, w.rows, w.columns)

	// The estimate of the vectorization is for gathers, which cost about twice as much.
	cycles := w.vec.cycles / 2
	portion(spans, int(float64(w.Target.Limits.TileCycles*stepsOf(spans))/cycles))
	tiles := w.assignTiles(spans)
	w.nest(spans[:outer], func(int) {
		w.each(*w.rows, func(rows int) {
			w.each(*w.columns, func(columns int) { w.block(rows, columns) })
		})
	})
	return w.stage(tiles, cycles, w.graph.flops())
}

// block writes the map of one block.
func (w *transposer) block(rows, columns int) {
	lanes := w.vec.lanes
	w.rowStart = w.at[w.rows.axis]
	w.columnStart = w.at[w.columns.axis]
	for _, x := range w.turned {
		w.each(span{axis: w.columns.axis, size: columns, step: lanes}, func(width int) {
			w.each(span{axis: w.rows.axis, size: rows, step: lanes}, func(height int) { w.square(x, height, width) })
		})
	}
	step := chooseUnroll(w.graph, w.Target) * lanes
	w.each(span{axis: w.rows.axis, size: rows, step: 1}, func(int) {
		w.each(span{axis: w.columns.axis, size: columns, step: step}, func(width int) {
			for _, st := range w.graph.stores {
				w.prefetch(w.inNextBlock(st.access, st.value.dtype.Size()), width*st.value.dtype.Size())
			}
			for _, s := range slotsOf(width, lanes) {
				for _, x := range w.turned {
					from := w.inBlock(x).Plus(s.offset * w.vec.integers.Size())
					w.remember(w.keyOf(x, s), w.Load(w.kind(x.dtype, true), inLanes(x.dtype), from, lanes))
				}
				w.finish(w.graph.checks, w.graph.stores, []slot{s})
			}
		})
	})
}

// square copies at most a square of x to its block.
func (w *transposer) square(x *expr, height, width int) {
	k, size := w.kind(x.dtype, true), x.dtype.Size()
	columnBytes := x.mem.strides[w.columns.axis] * size
	from := w.address(x.mem, size)
	square := make([]loop.Reg, w.vec.lanes)
	for column := range square {
		if column < width {
			square[column] = w.Load(k, x.dtype, from.Plus(column*columnBytes), height)
			w.Prefetch(w.inNextBlock(x.mem, size).Plus(column * columnBytes))
		} else {
			square[column] = w.Const(k, 0)
		}
	}
	for row, v := range transpose(w.Builder, square)[:height] {
		w.Store(inLanes(x.dtype), w.inBlock(x).Plus(row*w.columns.step*k.Size()), v, w.vec.lanes)
	}
}

// inLanes returns the type as which a vector's lanes hold elements of the type t, and so does a block.
func inLanes(t ir.DType) ir.DType {
	if t == ir.U8 || t == ir.I8 {
		return ir.I32
	}
	return t.Widened()
}

// inNextBlock returns what a finds at the same place in the next block. The runs are too many for a hardware prefetcher.
func (w *transposer) inNextBlock(a access, size int) loop.Addr {
	return w.address(a, size).Plus(w.columns.step * a.strides[w.columns.axis] * size)
}

// inBlock returns where the scratch has x for the current point.
func (w *transposer) inBlock(x *expr) loop.Addr {
	size := w.vec.integers.Size()
	row := w.at[w.rows.axis].since(w.rowStart).from(w.blocks[x], w.columns.step*size)
	return w.at[w.columns.axis].since(w.columnStart).from(row, size)
}
