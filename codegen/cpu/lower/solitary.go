package lower

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A solitary op writes its result in parts, or more than once, and so has a kernel to
// itself. It becomes a few copies, each a stage. Where the order of a copy matters, as
// a scatter's does, its axes are marked as reduced, so that one thread takes them in order.

func solitaryStages(k *kernel.Kernel, t loop.Target, inPlace bool) []Stage {
	var graphs []*graph
	switch k.Solitary.Op {
	case ir.ArgSort:
		return argSort(k, t)
	case ir.Pad:
		graphs = padGraphs(k, t)
	case ir.Concat:
		graphs = concatGraphs(k)
	case ir.Unwindow:
		graphs = unwindowGraphs(k, t)
	case ir.LastOccurrence:
		graphs = occurrenceGraphs(k)
	case ir.CumSum:
		graphs = []*graph{cumSumGraph(k)}
	default:
		graphs = scatterGraphs(k, inPlace)
	}
	var stages []Stage
	for _, g := range graphs {
		stages = append(stages, orderedStage(g, t))
	}
	return stages
}

// combinedBy says how the ops that may write one place twice combine the two values.
var combinedBy = map[ir.Op]ir.Op{
	ir.Unwindow: ir.Add, ir.ScatterAdd: ir.Add, ir.ScatterDrop: ir.Add, ir.ScatterMax: ir.Max, ir.ScatterMin: ir.Min,
}

// copyGraph reads v at from, and writes the result at to.
func copyGraph(k *kernel.Kernel, v *ir.Value, from, to view.Layout, axes []kernel.Axis) *graph {
	d, _ := kernel.Over(axes, from, to)
	g := newGraph(k, d)
	g.store(store{access: g.result(0, to), value: g.read(view.Base(v), from)})
	return g
}

// placeGraph writes all of v to the result at to, and goes in order along the axes listed.
func placeGraph(k *kernel.Kernel, v *ir.Value, to view.Layout, ordered ...int) *graph {
	return copyGraph(k, v, layoutOf(v), to, kernel.Shaped(v.Shape, ordered...))
}

// padGraphs fills the borders, and then copies the operand between them.
func padGraphs(k *kernel.Kernel, t loop.Target) []*graph {
	n := k.Solitary
	return append(fillGraphs(k, n, t), placeGraph(k, n.Args[0], kernel.Places(n)))
}

// fillGraphs readies the result of n, a pad or an unwindow, for the elements of its operand.
func fillGraphs(k *kernel.Kernel, n *ir.Node, t loop.Target) []*graph {
	result := n.Results[0]
	boxes := []box{{0, result.Shape}}
	if n.Op == ir.Pad {
		boxes = borders(n, t)
	}
	var graphs []*graph
	for _, b := range boxes {
		to := view.Strided(b.offset, b.shape, view.RowMajor(result.Shape))
		d, _ := kernel.Over(kernel.Shaped(b.shape), to)
		g := newGraph(k, d)
		var value *expr
		if n.Op == ir.Pad {
			fill := n.Args[1]
			value = g.read(view.Base(fill), view.Strided(layoutOf(fill).Offset, []int{d.Points()}, []int{0}))
		} else {
			value = g.integer(result.DType, 0)
		}
		g.store(store{access: g.result(slices.Index(k.Results, result), to), value: value})
		graphs = append(graphs, g)
	}
	return graphs
}

// A box is part of a dense tensor.
type box struct {
	offset int
	shape  []int
}

// borders returns boxes that cover all that a pad fills. That is its whole result
// if that is small, or has gaps inside.
func borders(pad *ir.Node, t loop.Target) []box {
	result, a := pad.Results[0], pad.Attrs
	if result.Elements() <= t.Limits.SmallPad || slices.Max(a.Step) > 1 {
		return []box{{0, result.Shape}}
	}
	var boxes []box
	for axis, stride := range view.RowMajor(result.Shape) {
		add := func(start, size int) {
			if size > 0 {
				shape := slices.Clone(result.Shape)
				shape[axis] = size
				boxes = append(boxes, box{start * stride, shape})
			}
		}
		add(0, a.Low[axis])
		add(result.Shape[axis]-a.High[axis], a.High[axis])
	}
	return boxes
}

// concatGraphs copies each part. Its offset stays outside the loops, so that like parts share their code.
func concatGraphs(k *kernel.Kernel) []*graph {
	n := k.Solitary
	result, axis := n.Results[0], n.Attrs.Axis
	strides := view.RowMajor(result.Shape)
	var graphs []*graph
	offset := 0
	for _, part := range n.Args {
		g := placeGraph(k, part, view.Strided(0, part.Shape, strides))
		g.resultOffset = offset * result.DType.Size()
		graphs = append(graphs, g)
		offset += part.Shape[axis] * strides[axis]
	}
	return graphs
}

// unwindowGraphs clears the result, and adds each window to it. Windows overlap, so they go in order.
func unwindowGraphs(k *kernel.Kernel, t loop.Target) []*graph {
	n := k.Solitary
	add := copyGraph(k, n.Args[0], layoutOf(n.Args[0]), kernel.Places(n), kernel.WindowAxes(n))
	add.stores[0].combine = combinedBy[n.Op]
	return append(fillGraphs(k, n, t), add)
}

// cumSumGraph is a copy that stores the sum so far.
func cumSumGraph(k *kernel.Kernel) *graph {
	n := k.Solitary
	x, axis := n.Args[0], n.Attrs.Axis
	from, to := layoutOf(x), view.Dense(x.Elements())
	if n.Attrs.Reverse {
		from, to = reversed(from, x.Shape, axis), reversed(to, x.Shape, axis)
	}
	g := copyGraph(k, x, from, to, kernel.Shaped(x.Shape, axis))
	g.stores[0].value = g.compute(n, g.stores[0].value)
	return g
}

// scatterGraphs copies the first operand, unless the result lies there already, and then applies the updates.
func scatterGraphs(k *kernel.Kernel, inPlace bool) []*graph {
	dense := view.Dense(k.Solitary.Results[0].Elements())
	if inPlace {
		return []*graph{scatterGraph(k, dense)}
	}
	return []*graph{placeGraph(k, k.Solitary.Args[0], dense), scatterGraph(k, dense)}
}

// scatterGraph takes the index's axes in order, since its entries may repeat.
func scatterGraph(k *kernel.Kernel, result view.Layout) *graph {
	n := k.Solitary
	index, update := n.Args[1], n.Args[2]
	at, _ := kernel.IndexingOf(n, result)
	d, _ := kernel.ScatterDomain(n, k.Members)
	g := newGraph(k, d)
	asked := g.read(view.Base(index), at.Index)
	to := g.indexed(g.result(0, at.Table), n, at, asked)
	value := g.members()[view.Base(update)]
	if value == nil {
		value = g.read(view.Base(update), layoutOf(update))
	}
	g.store(store{access: to, value: value, combine: combinedBy[n.Op]})
	if n.Op == ir.ScatterDrop {
		g.guard = g.add(&expr{op: ir.Eq, dtype: ir.Bool, args: []*expr{asked, to.index}}) // clamping changed nothing
	}
	return g
}

// occurrenceGraphs writes each index's place into a table, so that the last one
// stays, and then reads the places back. No other entry is read, so the table needs
// no clearing, and the time does not grow with its size.
func occurrenceGraphs(k *kernel.Kernel) []*graph {
	index, count := k.Solitary.Args[0], k.Solitary.Attrs.Count
	length := index.Shape[index.Rank()-1]
	shape := []int{index.Elements() / length, length}
	places := view.Strided(0, shape, []int{0, 1})
	tables := view.Strided(0, shape, []int{count, 0})
	start := func(axes []kernel.Axis) (g *graph, entry access) {
		d, _ := kernel.Over(axes, layoutOf(index), places, tables)
		g = newGraph(k, d)
		table := g.inWorkspace(ir.I32, shape[0]*count)
		table.strides = d.Strides(tables)
		return g, g.clamped(table, g.read(view.Base(index), layoutOf(index)), 1, count)
	}

	write, entry := start(kernel.Shaped(shape, 1))
	place := write.add(&expr{op: opIota, dtype: ir.I32, mem: access{strides: write.domain.Strides(places)}})
	write.store(store{access: entry, value: place})

	read, entry := start(kernel.Shaped(shape))
	read.store(store{access: read.result(0, view.Dense(index.Elements())), value: read.load(ir.I32, entry)})
	return []*graph{write, read}
}

// layoutOf returns the layout of an operand, which the fuse pass has made sure of.
func layoutOf(v *ir.Value) view.Layout {
	l, _ := view.Of(v)
	return l
}

func reversed(l view.Layout, shape []int, axis int) view.Layout {
	strides, _ := l.Strides(shape)
	last := l.Offset + (shape[axis]-1)*strides[axis]
	strides[axis] = -strides[axis]
	return view.Strided(last, shape, strides)
}
