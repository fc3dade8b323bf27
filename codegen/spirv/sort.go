package spirv

import (
	"math"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// A sort is a merge sort in which each key has a thread, which works out where that key belongs.
// The first stage ranks the keys within short blocks, by counting those that come before. Each later
// stage merges a few sorted runs: a key's new rank is its old one, plus the number of keys before it
// in each of the other runs, which a binary search finds. Equal keys keep their order.

// A sorting is lines of keys, which are integers without a sign.
type sorting struct {
	lines, length int
	keyType       ir.DType // I32 or I64
	key           func(w *writer, line, i index) asm.Value
}

// A destination takes a key, and its place in the line, once its rank is known.
type destination func(w *writer, line, rank index, key, place asm.Value)

// sorted is lines of keys in the workspace, and the place that each had at first.
type sorted struct {
	length       int
	keys, places array
}

func (l *lowering) reserveSorted(s sorting) sorted {
	return sorted{s.length, l.reserve(s.keyType, s.lines*s.length), l.reserve(l.indexType, s.lines*s.length)}
}

func (s sorted) at(w *writer, line, rank index) index { return w.add(w.scale(line, s.length), rank) }

func (s sorted) put(w *writer, line, rank index, key, place asm.Value) {
	at := s.at(w, line, rank)
	w.storeOne(s.keys, at, key)
	w.storeOne(s.places, at, place)
}

// sort adds the stages of a sort, the last of which calls put for each key.
func (l *lowering) sort(s sorting, put destination) {
	run := l.limits.sortBlock
	if s.length <= run {
		l.rankBlocks(s, put)
		return
	}
	// Merging more runs at once takes fewer stages, but more searches.
	ways := 4
	if s.lines*s.length <= l.limits.fill {
		ways = 8
	}
	from := l.reserveSorted(s)
	l.rankBlocks(s, from.put)
	var to sorted
	for ; run*ways < s.length; run *= ways {
		if to.length == 0 {
			to = l.reserveSorted(s)
		}
		l.merge(s.lines, from, run, ways, to.put)
		from, to = to, from
	}
	l.merge(s.lines, from, run, ceilDiv(s.length, run), put)
}

// precedes returns whether a comes before b, given whether it lay before it.
func (w *writer) precedes(a, b, layBefore asm.Value) asm.Value {
	return w.Do(asm.Select, layBefore, w.Do(asm.ULessThanEqual, a, b), w.Do(asm.ULessThan, a, b))
}

func (l *lowering) rankBlocks(s sorting, put destination) {
	block := l.limits.sortBlock
	l.eachThread(s.lines*s.length, func(w *writer, thread index) {
		line, i := w.divide(thread, s.length)
		key, place := s.key(w, line, i), w.valueOf(i)
		blocks, _ := w.divide(i, block)
		first := w.valueOf(w.scale(blocks, block))
		end := w.Do(asm.UMin, w.Do(asm.IAdd, first, w.number(block)), w.number(s.length))
		rank := w.Var(first)
		w.For(asm.MayUnroll, first, end, func(j asm.Value) {
			isBefore := w.precedes(s.key(w, line, w.bounded(j, s.length)), key, w.Do(asm.ULessThan, j, place))
			w.Store(rank, w.Do(asm.IAdd, w.Load(rank), w.convert(isBefore, w.indexType)))
		})
		put(w, line, w.bounded(w.Load(rank), s.length), key, place)
	})
}

// merge joins the sorted runs of a length, so many at a time.
func (l *lowering) merge(lines int, from sorted, run, ways int, put destination) {
	l.eachThread(lines*from.length, func(w *writer, thread index) {
		key, place := w.loadOne(from.keys, thread), w.loadOne(from.places, thread)
		line, i := w.divide(thread, from.length)
		runs, inRun := w.divide(i, run)
		merged, own := w.divide(runs, ways)
		first := w.scale(merged, ways*run)

		searches := make([]search, ways-1)
		for j := range searches {
			_, other := w.divide(own.plus(1+j), ways)
			layBefore := w.Do(asm.ULessThan, w.valueOf(other), w.valueOf(own))
			searches[j] = search{
				first: w.add(first, w.scale(other, run)),
				holds: func(k asm.Value) asm.Value { return w.precedes(k, key, layBefore) },
			}
		}
		rank := w.valueOf(w.add(first, inRun))
		for _, count := range w.count(from, line, run, searches...) {
			rank = w.Do(asm.IAdd, rank, count)
		}
		put(w, line, w.bounded(rank, from.length), key, place)
	})
}

// A search asks for how many keys in a row, from some rank on, a condition holds. It holds for none after those.
type search struct {
	first index
	holds func(key asm.Value) asm.Value
}

// count answers searches that each look at no more than so many keys of a line.
// They run side by side, so that their loads overlap.
func (w *writer) count(s sorted, line index, most int, searches ...search) vector {
	counts := w.newVariables(len(searches), vector{w.number(0)})
	bit := w.Var(w.number(floorPow2(most)))
	w.While(asm.DoNotUnroll, func() asm.Value { return w.Do(asm.INotEqual, w.Load(bit), w.number(0)) }, func() {
		for i, known := range w.get(counts) {
			guess := w.Do(asm.IAdd, known, w.Load(bit))
			last := w.bounded(guess, 2*most+1).plus(-1)
			rank := w.add(searches[i].first, last)
			key := w.loadOne(s.keys, s.at(w, line, w.atMost(rank, s.length-1)))
			isRight := w.both(w.both(w.below(last, most), w.below(rank, s.length)), searches[i].holds(key))
			w.Store(counts[i], w.Do(asm.Select, isRight, guess, known))
		}
		w.Store(bit, w.shift(asm.ShiftRightLogical, w.Load(bit), 1))
	})
	return w.get(counts)
}

func (l *lowering) argSort(n *ir.Node) {
	x, axis := n.Args[0], n.Attrs.Axis
	length, inner := x.Shape[axis], product(x.Shape[axis+1:])
	place := func(w *writer, line, i index) index {
		outer, within := w.divide(line, inner)
		return w.add(w.scale(w.add(w.scale(outer, length), i), inner), within)
	}
	s := sorting{lines: x.Elements() / length, length: length, keyType: ir.I32}
	if x.DType.Size() == ir.I64.Size() {
		s.keyType = ir.I64
	}
	s.key = func(w *writer, line, i index) asm.Value {
		key := w.sortKey(w.widen(w.loadOne(l.source(x), place(w, line, i)), x.DType))
		if n.Attrs.Reverse {
			return w.Do(asm.Not, key)
		}
		return key
	}
	l.sort(s, func(w *writer, line, rank index, _, from asm.Value) {
		w.storeOne(l.result(0), place(w, line, rank), w.resize(asm.UConvert, from, asm.I32))
	})
}

// sortKey returns an integer without a sign that is ordered as x is. The two zeros are equal, and so are all NaNs, which are the greatest.
func (w *writer) sortKey(x asm.Value) asm.Value {
	bits := w.bitsOf(x)
	t := bits.Type
	signBit := uint64(1) << (t.Bits - 1)
	if x.Type.IsFloat() {
		size := w.Do(asm.BitwiseAnd, bits, w.Const(t, signBit-1))
		signed := w.Do(asm.Select, w.Do(asm.SLessThan, bits, w.Const(t, 0)), w.Do(asm.SNegate, size), size)
		isNaN := w.Do(asm.ULessThan, w.bitsOf(w.float(x.Type, math.Inf(1))), size)
		bits = w.Do(asm.Select, isNaN, w.Const(t, signBit-1), signed)
	}
	return w.Do(asm.BitwiseXor, bits, w.Const(t, signBit))
}
