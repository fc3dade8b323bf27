package lower

import (
	"math/bits"

	"github.com/gradc/gradc/codegen/internal/loop"
	"github.com/gradc/gradc/internal/kernel"
	"github.com/gradc/gradc/internal/view"
	"github.com/gradc/gradc/ir"
)

// argSort sorts each line by a bottom-up merge sort of its indices, which is
// stable and needs no loop whose length depends on the data.
func argSort(k *kernel.Kernel, t loop.Target) Stage {
	n := k.Solitary
	x := n.Args[0]
	length, stride := x.Shape[n.Attrs.Axis], view.RowMajor(x.Shape)[n.Attrs.Axis]
	g := newGraph(k, kernel.Domain{{Size: x.Elements() / length / stride}, {Size: stride}})
	w := newWriter(g, t, g.unvectorized(), len(g.domain))
	lines := []*span{{axis: 0, size: g.domain[0].Size, step: 1, perTile: 1}, {axis: 1, size: stride, step: 1, perTile: 1}}
	line := func(operand int) access { return access{operand: operand, strides: []int{length * stride, 1}} }
	tiles, rounds := w.assignTiles(lines), bits.Len(uint(length-1))

	w.nest(lines, func() {}, func(int) {
		s := sorter{writer: w, length: length, descending: n.Attrs.Reverse, indices: w.Reserve(2 * length * ir.I32.Size())}
		s.key = func(i loop.Reg) loop.Reg {
			if len(k.Params) == 0 {
				return w.Int(0) // a constant of one element
			}
			at := w.address(line(1), x.DType.Size()).Indexed(i, stride*x.DType.Size())
			if x.DType.IsFloat() {
				return w.Broadcast(w.kind(x.DType, false), x.DType, at)
			}
			return w.Load(loop.Int, x.DType, at, 1)
		}
		w.For(length, func(i loop.Reg) { w.Store(ir.I32, s.slot(loop.Reg{}, i), s.counter(i), 1) })
		run := w.Var(w.Int(1))
		w.For(rounds, func(round loop.Reg) {
			s.merge(w.Do(loop.And, s.counter(round), w.Int(1)), run)
			w.Update(run, loop.Add, run, run)
		})
		w.For(length, func(i loop.Reg) {
			sorted := w.Load(loop.Int, ir.I32, s.slot(w.Int(rounds%2), i), 1)
			w.Store(ir.I32, w.address(line(1+len(k.Params)), ir.I32.Size()).Indexed(i, stride*ir.I32.Size()), sorted, 1)
		})
	})
	const nanosPerStep = 8
	return Stage{Kernel: w.Kernel(), Tiles: tiles, Nanos: x.Elements() * rounds * nanosPerStep}
}

type sorter struct {
	*writer
	length     int
	descending bool
	indices    loop.Addr // two arrays, which take turns as the source
	key        func(index loop.Reg) loop.Reg
}

func (s sorter) slot(array, i loop.Reg) loop.Addr {
	return s.indices.Indexed(array, s.length*ir.I32.Size()).Indexed(i, ir.I32.Size())
}

// counter returns a loop's counter as a number, even if the loop had one turn and so none.
func (s sorter) counter(i loop.Reg) loop.Reg {
	return s.number(index{terms: []loop.Term{{Reg: i, Scale: 1}}})
}

// merge joins each two runs of the source array into one of the other array.
func (s sorter) merge(source, run loop.Reg) {
	zero, end := s.Int(0), s.Int(s.length)
	left, leftEnd, right, rightEnd := s.Var(zero), s.Var(zero), s.Var(zero), s.Var(zero)
	other := s.not(source)
	s.For(s.length, func(i loop.Reg) {
		s.If(s.Do(loop.Eq, i, rightEnd), func() {
			s.Update(left, loop.Move, i)
			s.Update(leftEnd, loop.Min, s.Do(loop.Add, i, run), end)
			s.Update(right, loop.Move, leftEnd)
			s.Update(rightEnd, loop.Min, s.Do(loop.Add, leftEnd, run), end)
		})
		head := func(at loop.Reg) loop.Reg {
			return s.Load(loop.Int, ir.I32, s.slot(source, s.Do(loop.Min, at, s.Int(s.length-1))), 1)
		}
		a, b := head(left), head(right)
		rightFirst := s.Do(loop.Or, s.Do(loop.Eq, left, leftEnd), s.precedes(s.key(b), s.key(a)))
		takeRight := s.Do(loop.And, s.Do(loop.Lt, right, rightEnd), rightFirst)
		s.Store(ir.I32, s.slot(other, i), s.Do(loop.Select, takeRight, b, a), 1)
		s.Update(right, loop.Add, right, takeRight)
		s.Update(left, loop.Add, left, s.not(takeRight))
	})
}

// precedes reports whether a must come before b, NaN being the greatest.
func (s sorter) precedes(a, b loop.Reg) loop.Reg {
	if s.descending {
		a, b = b, a
	}
	return s.Do(loop.AndNot, s.compare(loop.Eq, a, a, false), s.compare(loop.Le, b, a, false))
}
