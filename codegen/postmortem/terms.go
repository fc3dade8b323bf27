package postmortem

import (
	"iter"
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/view"
)

// This file says which elements of its operands one element of a node depends on.

// A block has at most blockSize elements. The first of a sequence is smaller: where
// a NaN has spread, it is among the first few terms.
const (
	firstBlockSize = 16
	blockSize      = 2048
)

// A factor is some elements of a value.
type factor struct {
	value *ir.Value
	at    *block
}

func (f factor) elements() *ir.Array { return f.at.of(f.value) }

// terms yields, a block at a time, the terms that n combines into its i'th element.
// A matmul's terms have two factors, and all others have one.
func (s *sampler) terms(n *ir.Node, i int) iter.Seq[[]factor] {
	return func(yield func([]factor) bool) {
		some := func(v *ir.Value, index ...int) bool {
			return len(index) == 0 || s.ctx.Err() == nil && yield([]factor{{v, s.newBlock(index)}})
		}
		switch n.Op {
		case ir.Pad:
			some(padSource(n, i))
		case ir.Concat:
			some(concatSource(n, i))
		case ir.Unwindow:
			some(n.Args[0], windowSources(n, i)...)
		case ir.ScatterAdd, ir.ScatterMax, ir.ScatterMin, ir.ScatterDrop:
			_ = some(n.Args[0], i) && some(n.Args[2], s.updates(n, i)...)
		case ir.ScatterSet:
			if updates := s.updates(n, i); len(updates) > 0 {
				some(n.Args[2], updates[len(updates)-1])
			} else {
				some(n.Args[0], i)
			}
		default:
			layouts, count := termsOf(n, i)
			for ordinals := range blocks(view.Dense(count), count) {
				factors := make([]factor, len(layouts))
				for arg, l := range layouts {
					index := make([]int, len(ordinals))
					for j, k := range ordinals {
						index[j] = place(l, k)
					}
					factors[arg] = factor{n.Args[arg], s.newBlock(index)}
				}
				if s.ctx.Err() != nil || !yield(factors) {
					return
				}
			}
		}
	}
}

// termsOf returns how many terms the i'th element of a reduction, a running sum or a
// matmul has, and where they lie in each operand.
func termsOf(n *ir.Node, i int) (layouts []view.Layout, count int) {
	a, shape := n.Attrs, n.Args[0].Shape
	at, strides := interp.Unflatten(i, n.Results[0].Shape), view.RowMajor(shape)
	switch n.Op {
	case ir.CumSum:
		step := strides[a.Axis]
		count = at[a.Axis] + 1
		if a.Reverse {
			step, count = -step, shape[a.Axis]-at[a.Axis]
		}
		return []view.Layout{view.Strided(i-(count-1)*step, []int{count}, []int{step})}, count
	case ir.Dot:
		f := a.Formula
		for arg, letters := range []string{f.X, f.Y} {
			var l view.Layout
			strides = view.RowMajor(n.Args[arg].Shape)
			for axis, letter := range letters {
				if out := strings.IndexRune(f.Out, letter); out >= 0 {
					l.Offset += at[out] * strides[axis]
				}
			}
			count = 1
			for axis, letter := range f.X {
				if !strings.ContainsRune(f.Out, letter) {
					l.Runs = append(l.Runs, view.Run{Size: shape[axis], Stride: strides[strings.IndexRune(letters, letter)]})
					count *= shape[axis]
				}
			}
			layouts = append(layouts, view.Join(l.Offset, l.Runs))
		}
		return layouts, count
	}
	var l view.Layout
	count = 1
	for axis, size := range shape {
		if slices.Contains(a.Axes, axis) {
			l.Runs = append(l.Runs, view.Run{Size: size, Stride: strides[axis]})
			count *= size
		} else {
			l.Offset += at[0] * strides[axis]
			at = at[1:]
		}
	}
	return []view.Layout{view.Join(l.Offset, l.Runs)}, count
}

// gathered returns the elements of its table that a gather's elements at index are.
func (s *sampler) gathered(n *ir.Node, index []int) []int {
	g := indexingOf(n)
	entries := make([]int, len(index))
	for j, i := range index {
		entries[j] = i/(g.inner*g.each*g.between)*g.each + i/g.inner%g.each
	}
	sources := make([]int, len(index))
	for j, entry := range ir.Elems[int32](s.newBlock(entries).of(n.Args[1])) {
		i := index[j]
		sources[j] = (i/(g.inner*g.each)*g.size+g.clamp(entry))*g.inner + i%g.inner
	}
	return sources
}

// updates returns the elements of a scatter's update that go to its i'th element, in order.
func (s *sampler) updates(n *ir.Node, i int) (sources []int) {
	g := indexingOf(n)
	outer, row := i/(g.inner*g.size), i/g.inner%g.size
	first := outer / g.between * g.each
	for entries := range blocks(view.Strided(first, []int{g.each}, []int{1}), g.each) {
		for j, entry := range ir.Elems[int32](s.newBlock(entries).of(n.Args[1])) {
			if int(entry) == row || g.clamp(entry) == row && n.Op != ir.ScatterDrop {
				sources = append(sources, (outer*g.each+entries[j]-first)*g.inner+i%g.inner)
			}
		}
	}
	return sources
}

// An indexing sees a table as [batch, between, size, inner], an index as [batch, each],
// and a gather's result or a scatter's update as [batch, between, each, inner].
type indexing struct{ between, size, each, inner int }

func indexingOf(n *ir.Node) indexing {
	a, table := n.Attrs, n.Args[0].Shape
	return indexing{
		between: elements(table[a.Batch:a.Axis]),
		size:    table[a.Axis],
		each:    elements(n.Args[1].Shape[a.Batch:]),
		inner:   elements(table[a.Axis+1:]),
	}
}

func (g indexing) clamp(entry int32) int { return min(max(int(entry), 0), g.size-1) }

func padSource(n *ir.Node, i int) (*ir.Value, int) {
	a, x, source := n.Attrs, n.Args[0], 0
	for axis, at := range interp.Unflatten(i, n.Results[0].Shape) {
		at -= a.Low[axis]
		if at < 0 || at%a.Step[axis] != 0 || at/a.Step[axis] >= x.Shape[axis] {
			return n.Args[1], 0
		}
		source = source*x.Shape[axis] + at/a.Step[axis]
	}
	return x, source
}

func concatSource(n *ir.Node, i int) (*ir.Value, int) {
	axis, parts := n.Attrs.Axis, n.Args
	width := elements(n.Results[0].Shape[axis:])
	outer, within := i/width, i%width
	for within >= elements(parts[0].Shape[axis:]) {
		within -= elements(parts[0].Shape[axis:])
		parts = parts[1:]
	}
	return parts[0], outer*elements(parts[0].Shape[axis:]) + within
}

// windowSources returns the elements of the windows that cover an unwindow's i'th element.
func windowSources(n *ir.Node, i int) (sources []int) {
	a, shape := n.Attrs, n.Args[0].Shape
	at := interp.Unflatten(i, n.Results[0].Shape)
next:
	for k := range elements(a.Size) {
		index := slices.Concat(at, interp.Unflatten(k, a.Size))
		for j, axis := range a.Axes {
			start := at[axis] - index[len(at)+j]*a.Dilate[j]
			if start < 0 || start%a.Step[j] != 0 || start/a.Step[j] >= shape[axis] {
				continue next
			}
			index[axis] = start / a.Step[j]
		}
		source := 0
		for axis, size := range shape {
			source = source*size + index[axis]
		}
		sources = append(sources, source)
	}
	slices.Sort(sources)
	return sources
}

// blocks yields the places of a layout's count elements, a block at a time.
func blocks(l view.Layout, count int) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		size := firstBlockSize
		for first := 0; first < count; {
			index := make([]int, min(size, count-first))
			for j := range index {
				index[j] = place(l, first+j)
			}
			if !yield(index) {
				return
			}
			first += size
			size = blockSize
		}
	}
}

// place returns where a layout has its i'th element.
func place(l view.Layout, i int) int {
	at := l.Offset
	for r := len(l.Runs) - 1; r > 0; r-- {
		at += i % l.Runs[r].Size * l.Runs[r].Stride
		i /= l.Runs[r].Size
	}
	if len(l.Runs) > 0 {
		at += i * l.Runs[0].Stride
	}
	return at
}

func elements(shape []int) int { return ir.Type{Shape: shape}.Elements() }
