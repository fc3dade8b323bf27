package spirv

import (
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// segments is the sorted indices of each line, in which equal ones make a segment.
type segments struct {
	sorted
	only func(w *writer, line index) asm.Value // if each line has one index, which then needs no sorting
}

// sortIndices sorts lines of keys, which are I32s that are not negative.
func (l *lowering) sortIndices(lines, length int, key func(w *writer, line, i index) asm.Value) segments {
	if length == 1 {
		return segments{sorted{length: 1}, func(w *writer, line index) asm.Value { return key(w, line, index{}) }}
	}
	s := sorting{lines, length, ir.I32, key}
	to := l.reserveSorted(s)
	l.sort(s, to.put)
	return segments{sorted: to}
}

func (s segments) key(w *writer, line, rank index) asm.Value {
	if s.only != nil {
		return s.only(w, line)
	}
	return w.loadOne(s.keys, s.at(w, line, rank))
}

func (s segments) place(w *writer, line, rank index) index {
	if s.only != nil {
		return index{}
	}
	return w.bounded(w.loadOne(s.places, s.at(w, line, rank)), s.length)
}

// lacks returns the condition that a rank, which may be outside the line, does not have the key.
func (s segments) lacks(w *writer, line, rank index, key asm.Value) asm.Value {
	if s.only != nil {
		return always
	}
	has := w.Do(asm.IEqual, s.key(w, line, w.atMost(rank, s.length-1)), key)
	return w.Do(asm.LogicalNot, w.both(w.below(rank, s.length), has))
}

// tail returns the last rank that has the key of the rank given.
func (s segments) tail(w *writer, line, rank index, key asm.Value) index {
	if s.only != nil {
		return rank
	}
	last := w.Var(w.valueOf(rank))
	w.If(w.Do(asm.LogicalNot, s.lacks(w, line, rank.plus(1), key)), func() {
		isKey := func(k asm.Value) asm.Value { return w.Do(asm.IEqual, k, key) }
		more := w.count(s.sorted, line, s.length-1, search{rank.plus(1), isKey})[0]
		w.Store(last, w.Do(asm.IAdd, w.Load(last), more))
	})
	return w.bounded(w.Load(last), s.length)
}

func (l *lowering) lastOccurrence(n *ir.Node) {
	x := n.Args[0]
	length := x.Shape[x.Rank()-1]
	indices := l.tensorOf(x, x.Elements()/length, length)
	s := l.sortIndices(x.Elements()/length, length, func(w *writer, line, i index) asm.Value {
		return w.clamp(w.element(indices, newPoint(nil, -1, 1), line, i)[0], n.Attrs.Count)
	})
	l.eachThread(x.Elements(), func(w *writer, thread index) {
		line, rank := w.divide(thread, s.length)
		last := s.place(w, line, s.tail(w, line, rank, s.key(w, line, rank)))
		w.storeOne(l.result(0), s.at(w, line, s.place(w, line, rank)), w.resize(asm.UConvert, w.valueOf(last), asm.I32))
	})
}
