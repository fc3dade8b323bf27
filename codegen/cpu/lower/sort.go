package lower

import (
	"math/bits"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A long line is sorted in blocks, which then pass through a bitonic network. Each of its
// comparators merges two blocks, and gives the lesser half to the first. That needs no second
// buffer, and keeps every tile short. Block i meets block i^pairing, so four blocks take
//
//	pairing 0    each block is sorted
//	pairing 1    0 with 1, and 2 with 3    two sorted runs
//	pairing 3    0 with 3, and 1 with 2    the lesser half is now in 0 and 1
//	pairing 1    0 with 1, and 2 with 3    one sorted run

// argSort returns the stages that sort the indices of each line.
func argSort(k *kernel.Kernel, t loop.Target) []Stage {
	n := k.Solitary
	stages := []Stage{sortStage(k, t, 0)}
	for sorted := 1; sorted*t.Limits.SortBlock < n.Args[0].Shape[n.Attrs.Axis]; sorted *= 2 {
		// Two sorted runs of so many blocks are compared mirrorwise, and then each half is cleaned.
		stages = append(stages, sortStage(k, t, 2*sorted-1))
		for distance := sorted / 2; distance > 0; distance /= 2 {
			stages = append(stages, sortStage(k, t, distance))
		}
	}
	return stages
}

// sortStage merges each block i with the block i^pairing or, if pairing is 0, sorts it.
func sortStage(k *kernel.Kernel, t loop.Target, pairing int) Stage {
	n := k.Solitary
	x := n.Args[0]
	length, stride := x.Shape[n.Attrs.Axis], view.RowMajor(x.Shape)[n.Attrs.Axis]
	block := min(length, t.Limits.SortBlock)
	// The axes are those before the sorted one, those after it, and the blocks.
	g := newGraph(k, kernel.Domain{{Size: x.Elements() / length / stride}, {Size: stride}, {Size: ceilDiv(length, block)}})
	s := sorter{
		writer: newWriter(g, t, g.unvectorized(), len(g.domain)),
		keys:   x.DType, length: length, stride: stride, block: block, descending: n.Attrs.Reverse,
		params: len(k.Params), interleaved: pairing != 0,
	}
	var spans []*span
	for axis, a := range g.domain {
		spans = append(spans, &span{axis: axis, size: a.Size, step: 1, perTile: 1})
	}
	tiles := s.assignTiles(spans)
	rounds := 1
	s.nest(spans, func(int) {
		i := s.number(s.at[2])
		if pairing == 0 {
			rounds = bits.Len(uint(block - 1))
			s.sortBlock(i, rounds)
		} else {
			s.mergeBlocks(i, s.Do(loop.Xor, i, s.Int(pairing)))
		}
	})
	const cyclesPerStep = 24 // roughly, for a step of a merge: its loads depend on the step before
	return s.stage(tiles, float64(x.Elements()*rounds*cyclesPerStep), 0)
}

// A sorter writes a bottom-up merge sort, which is stable and needs no loop whose length depends on the data.
type sorter struct {
	*writer
	keys                  ir.DType
	length, stride, block int
	params                int
	descending            bool
	interleaved           bool // whether a later run may hold earlier indices

	room    int
	indices loop.Addr // two arrays of that room, which take turns as the source
}

func (s *sorter) sortBlock(block loop.Reg, rounds int) {
	s.reserve(s.block)
	first, size := s.extent(block)
	s.ForReg(size, func(i loop.Reg) { s.Store(ir.I32, s.slot(loop.Reg{}, i), s.Do(loop.Add, first, i), 1) })
	run := s.Var(s.Int(1))
	s.ForReg(s.Int(rounds), func(round loop.Reg) {
		s.merge(s.Do(loop.And, round, s.Int(1)), run, size)
		s.Update(run, loop.Add, run, run)
	})
	s.ForReg(size, func(i loop.Reg) { s.copyIndex(s.result(s.Do(loop.Add, first, i)), s.slot(s.Int(rounds%2), i)) })
}

func (s *sorter) mergeBlocks(low, high loop.Reg) {
	s.reserve(2 * s.block)
	first, _ := s.extent(low)
	second, rest := s.extent(high)
	run := s.Int(s.block)
	size := s.Do(loop.Add, s.Int(s.block), rest)
	place := func(i loop.Reg) loop.Addr {
		start := s.Do(loop.Select, s.Do(loop.Lt, i, run), first, s.Do(loop.Sub, second, run))
		return s.result(s.Do(loop.Add, i, start))
	}
	s.If(s.Do(loop.And, s.Do(loop.Lt, low, high), s.Do(loop.Lt, s.Int(0), rest)), func() {
		s.ForReg(size, func(i loop.Reg) { s.copyIndex(s.slot(loop.Reg{}, i), place(i)) })
		s.merge(s.Int(0), run, size)
		s.ForReg(size, func(i loop.Reg) { s.copyIndex(place(i), s.slot(s.Int(1), i)) })
	})
}

// extent returns where a block starts in its line, and its size, which is not positive past the line's end.
func (s *sorter) extent(block loop.Reg) (first, size loop.Reg) {
	first = s.Do(loop.Mul, block, s.Int(s.block))
	return first, s.Do(loop.Min, s.Int(s.block), s.Do(loop.Sub, s.Int(s.length), first))
}

func (s *sorter) reserve(room int) {
	s.room = room
	s.indices = s.Reserve(2 * room * ir.I32.Size())
}

func (s *sorter) slot(array, i loop.Reg) loop.Addr {
	return s.indices.Indexed(array, s.room*ir.I32.Size()).Indexed(i, ir.I32.Size())
}

// inLine returns where an operand has element i of the current line.
func (s *sorter) inLine(operand int, elem ir.DType, i loop.Reg) loop.Addr {
	line := access{operand: operand, strides: []int{s.length * s.stride, 1}}
	return s.address(line, elem.Size()).Indexed(i, s.stride*elem.Size())
}

func (s *sorter) result(i loop.Reg) loop.Addr { return s.inLine(1+s.params, ir.I32, i) }

func (s *sorter) copyIndex(to, from loop.Addr) {
	s.Store(ir.I32, to, s.Load(loop.Int, ir.I32, from, 1), 1)
}

func (s *sorter) key(i loop.Reg) loop.Reg {
	switch {
	case s.params == 0:
		return s.Int(0) // a constant of one element
	case s.keys.IsFloat():
		return s.Broadcast(s.kind(s.keys, false), s.keys, s.inLine(1, s.keys, i))
	}
	return s.Load(loop.Int, s.keys, s.inLine(1, s.keys, i), 1)
}

// merge joins each two runs of the source array, up to end, into one of the other array.
func (s *sorter) merge(source, run, end loop.Reg) {
	zero := s.Int(0)
	last := s.Do(loop.Sub, end, s.Int(1))
	left, leftEnd, right, rightEnd := s.Var(zero), s.Var(zero), s.Var(zero), s.Var(zero)
	other := s.not(source)
	s.ForReg(end, func(i loop.Reg) {
		s.If(s.Do(loop.Eq, i, rightEnd), func() { // the next two runs start
			s.Update(left, loop.Move, i)
			s.Update(leftEnd, loop.Min, s.Do(loop.Add, i, run), end)
			s.Update(right, loop.Move, leftEnd)
			s.Update(rightEnd, loop.Min, s.Do(loop.Add, leftEnd, run), end)
		})
		head := func(at loop.Reg) loop.Reg {
			return s.Load(loop.Int, ir.I32, s.slot(source, s.Do(loop.Min, at, last)), 1)
		}
		a, b := head(left), head(right)
		rightFirst := s.Do(loop.Or, s.Do(loop.Eq, left, leftEnd), s.overtakes(b, a))
		takeRight := s.Do(loop.And, s.Do(loop.Lt, right, rightEnd), rightFirst)
		s.Store(ir.I32, s.slot(other, i), s.Do(loop.Select, takeRight, b, a), 1)
		s.Update(right, loop.Add, right, takeRight)
		s.Update(left, loop.Add, left, s.not(takeRight))
	})
}

// overtakes reports whether the index i, of a later run, comes before j.
func (s *sorter) overtakes(i, j loop.Reg) loop.Reg {
	a, b := s.key(i), s.key(j)
	if !s.interleaved {
		return s.precedes(a, b)
	}
	return s.Do(loop.Select, s.Do(loop.Lt, i, j), s.not(s.precedes(b, a)), s.precedes(a, b))
}

// precedes reports whether the key a must come before b, NaN being the greatest.
func (s *sorter) precedes(a, b loop.Reg) loop.Reg {
	if s.descending {
		a, b = b, a
	}
	return s.Do(loop.AndNot, s.compare(loop.Eq, a, a, false), s.compare(loop.Le, b, a, false))
}
