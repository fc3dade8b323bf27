package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

func (l *lowering) copy(d kernel.Domain, to, from *access) {
	l.eachPoint(d, maxLanes, []*access{to, from}, func(w *writer, p *point) { w.write(p, to, w.read(p, from)) })
}

// put adds a stage that writes all of v to an array, where a layout says.
func (l *lowering) put(v *ir.Value, to array, at view.Layout) {
	from := layoutOf(v)
	d, _ := kernel.Over(kernel.Shaped(v.Shape), from, at)
	l.copy(d, to.over(d, at), l.source(v).over(d, from))
}

// concat copies each part. Its offset stays outside the shader, so that like parts share their code.
func (l *lowering) concat(n *ir.Node) {
	strides := view.RowMajor(n.Results[0].Shape)
	offset := 0
	for i, part := range n.Args {
		to := l.result(0)
		to.arg.Offset = offset * to.dtype.Size()
		to.align = gcd(to.align, to.arg.Offset)
		l.put(part, to, view.Strided(0, part.Shape, strides))
		l.stages[i].Concurrent = i > 0
		offset += part.Shape[n.Attrs.Axis] * strides[n.Attrs.Axis]
	}
}

// A tensor is an operand that is read at coordinates which a thread works out. An axis may have several runs.
type tensor struct {
	array
	offset int
	axes   [][]view.Run
}

// tensorOf returns v, reshaped. Each end of an axis of the shape must be that of one of v's.
func (l *lowering) tensorOf(v *ir.Value, shape ...int) tensor {
	layout := layoutOf(v)
	axes, _ := layout.Split(shape)
	return tensor{l.source(v), layout.Offset, axes}
}

// innermost returns the fastest run of an axis, within which lanes can lie.
func (t tensor) innermost(axis int) view.Run {
	if axis < 0 || len(t.axes[axis]) == 0 {
		return view.Run{Size: 1}
	}
	return t.axes[axis][len(t.axes[axis])-1]
}

// element reads t at the given coordinates, with the lanes of p along t's axis of the same number.
func (w *writer) element(t tensor, p *point, at ...index) vector {
	place := fixed(t.offset)
	for axis, runs := range t.axes {
		sizes := make([]int, len(runs))
		for i, r := range runs {
			sizes[i] = r.Size
		}
		for i, count := range w.digits(at[axis], sizes...) {
			place = w.add(place, w.scale(count, runs[i].Stride))
		}
	}
	return w.load(t.array, place, t.innermost(p.axis).Stride, p.lanes)
}

// lastLong returns the last axis that has more than one element, along which the lanes of a dense tensor lie, or -1.
func lastLong(shape []int) int {
	for axis, size := range slices.Backward(shape) {
		if size > 1 {
			return axis
		}
	}
	return -1
}

// fillResult adds a stage in which each thread works out elements of the result.
func (l *lowering) fillResult(mostLanes int, value func(w *writer, p *point) vector) {
	shape := l.kernel.Results[0].Shape
	to := l.result(0).strided(view.RowMajor(shape)...)
	l.eachPoint(kernel.Shaped(shape), mostLanes, []*access{to}, func(w *writer, p *point) { w.write(p, to, value(w, p)) })
}

// unstep returns i/step if that is a whole number from 0 up to size, and whether it is. If not, it returns some number in that range.
func (w *writer) unstep(i index, step, size int) (index, asm.Value) {
	span := (size-1)*step + 1
	quotient, remainder := w.divide(w.atMost(i, span-1), step)
	return quotient, w.both(w.below(i, span), w.below(remainder, 1))
}

// pad writes each element of the result once: from the operand, if one lands there.
func (l *lowering) pad(n *ir.Node) {
	a, shape := n.Attrs, n.Args[0].Shape
	x := l.tensorOf(n.Args[0], shape...)
	fill := l.tensorOf(n.Args[1])
	lanes := 1
	last := lastLong(n.Results[0].Shape)
	if last >= 0 && a.Step[last] == 1 {
		lanes = gcd(x.innermost(last).Size, a.Low[last]) // so that all of them are inside, or none
	}
	l.fillResult(lanes, func(w *writer, p *point) vector {
		at := make([]index, len(shape))
		inside := always
		for axis, size := range shape {
			i := p.at[axis].plus(-a.Low[axis])
			var lands asm.Value
			if axis == p.axis && p.lanes > 1 {
				at[axis], lands = w.atMost(i, size-p.lanes), w.below(i, size)
			} else {
				at[axis], lands = w.unstep(i, a.Step[axis], size)
			}
			inside = w.both(inside, lands)
		}
		return w.masked(inside, w.element(x, p, at...), vector{w.loadOne(fill.array, fixed(fill.offset))})
	})
}

// unwindow gives each element of the result the sum of the elements of windows that lie on it.
func (l *lowering) unwindow(n *ir.Node) {
	a, shape, rank := n.Attrs, n.Args[0].Shape, n.Results[0].Rank()
	x := l.tensorOf(n.Args[0], shape...)
	lanes := 1
	if last := lastLong(n.Results[0].Shape); !slices.Contains(a.Axes, last) {
		lanes = x.innermost(last).Size
	}
	slides := make([]slide, len(a.Axes))
	tries := make([]int, len(a.Axes))
	for i, axis := range a.Axes {
		slides[i] = slide{[2]int{shape[axis], a.Size[i]}, [2]int{a.Step[i], a.Dilate[i]}}
		_, tries[i] = slides[i].search()
	}
	l.fillResult(lanes, func(w *writer, p *point) vector {
		sum := reduction{ir.Sum, x.dtype}
		total := w.newAccumulator(sum, p.lanes, product(tries))
		w.loop(asm.MayUnroll, product(tries), func(try index) {
			at := slices.Concat(p.at, make([]index, len(slides)))
			found := always
			for i, j := range w.digits(try, tries...) {
				counts, ok := w.try(slides[i], p.at[a.Axes[i]], j)
				at[a.Axes[i]], at[rank+i] = counts[0], counts[1]
				found = w.both(found, ok)
			}
			w.accumulate(total, w.masked(found, w.element(x, p, at...), vector{w.identity(sum)}))
		})
		return w.get(total.total)
	})
}

// A slide is the windows along one axis. Two counts, of the window and of the element
// within it, each lie below their size. Times their steps, they sum to the element's place.
type slide struct{ sizes, steps [2]int }

// search returns the count to search for, and how many values of it to try: the fewer.
func (s slide) search() (count, tries int) {
	var options [2]int
	for i, size := range s.sizes {
		options[i] = ceilDiv(size, s.period(i))
	}
	if options[0] < options[1] {
		return 0, options[0]
	}
	return 1, options[1]
}

// period returns the distance between the values of a count that are worth trying. If its step is 1,
// only those can fit that leave the same remainder as the place does, by the other's step.
func (s slide) period(count int) int {
	if s.steps[count] == 1 {
		return s.steps[1-count]
	}
	return 1
}

// try returns the j'th pair of counts that may sum to a place, and whether it does. They are in range in any case.
func (w *writer) try(s slide, place, j index) (counts [2]index, ok asm.Value) {
	searched, _ := s.search()
	other := 1 - searched
	_, first := w.divide(place, s.period(searched))
	guess := w.add(first, w.scale(j, s.period(searched)))
	counts[searched] = w.atMost(guess, s.sizes[searched]-1)
	counts[other], ok = w.unstep(w.add(place, w.scale(counts[searched], -s.steps[searched])), s.steps[other], s.sizes[other])
	return counts, w.both(ok, w.below(guess, s.sizes[searched]))
}
