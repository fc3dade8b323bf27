package postmortem

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/view"
)

// A cause is where a non-finite value first appeared, and when.
type cause struct {
	interp.Cause
	time  int // of the task; 0 for a constant or a cached value, and -1 for an input or a variable
	order int // within that time
}

// A finding is the cause of one element, and the way to it through one kernel.
type finding struct {
	cause *cause // nil only if there is a doubt
	doubt doubt

	// The element that it came from, if that is an operand's.
	param *ir.Value
	from  int
	guess doubt // raised if that element has no witness of its own
	// On the way from there, whether some of the operand's elements are dropped, and
	// whether that depends on the data.
	filtered, selected bool
}

// compare puts the more telling finding first: accidents before masks, then the earliest,
// and then the surest.
func compare(f, g finding) int {
	rank := func(f finding) [4]int {
		switch {
		case f.cause == nil:
			return [4]int{1}
		case f.cause.Deliberate():
			return [4]int{2}
		case f.guess.raised || f.doubt.raised:
			return [4]int{0, f.cause.time, f.cause.order, 1}
		}
		return [4]int{0, f.cause.time, f.cause.order, 0}
	}
	a, b := rank(f), rank(g)
	return slices.Compare(a[:], b[:])
}

// An element is one place in a value.
type element struct {
	value *ir.Value
	index int
}

// A tracer follows non-finite elements back through one task.
type tracer struct {
	*sampler
	replay   *replay
	task     *task
	time     int
	findings map[element]finding
}

func (p *replay) newTracer(t *task, args []ir.Array) *tracer {
	return &tracer{sampler: newSampler(p.ctx, p.host, t.region, args), replay: p, task: t, time: p.time}
}

func (t *tracer) at(e element) float64 { return t.sample(e.value, e.index).At(0) }

// explain returns the cause of v's i'th element, which the compiled code found to be value.
func (t *tracer) explain(v *ir.Value, i int, value float64) finding {
	if e := (element{v, i}); isSum(v.Op()) || classOf(t.at(e)) != finite {
		return settle(t.blame(e, value))
	}
	// The kernel overflowed where the interpreter, which rounds less often, does not.
	n := v.Def
	if sum := slices.IndexFunc(t.region.Nodes, func(n *ir.Node) bool { return isSum(n.Op) }); sum >= 0 {
		n = t.region.Nodes[sum]
	}
	if n == nil || classOf(value) == finite {
		return finding{}
	}
	return t.charge(n, value)
}

func isSum(op ir.Op) bool { return op == ir.Dot || op == ir.Sum || op == ir.CumSum }

// settle decides whether the guess in f, if there is one, is in doubt.
func settle(f finding) finding {
	if f.guess.raised && f.filtered {
		f.doubt = f.guess
	}
	return f
}

// blame returns the cause of an element whose value is not finite.
func (t *tracer) blame(e element, value float64) finding {
	if f, ok := t.findings[e]; ok {
		return f
	}
	var f finding
	switch n := e.value.Def; {
	case n == nil:
		f = t.replay.inherit(t.task, e, value)
	case n.Op.Is(ir.View):
		layout, _ := view.Of(e.value)
		f = t.blame(element{view.Base(e.value), place(layout, e.index)}, value)
		for v := e.value; v.Op().Is(ir.View); v = v.Def.Args[0] {
			f.filtered = f.filtered || v.Op() == ir.Slice && v.Elements() < v.Def.Args[0].Elements()
		}
	default:
		f = t.blameNode(n, e.index, value)
	}
	if t.findings == nil {
		t.findings = map[element]finding{}
	}
	t.findings[e] = f
	return f
}

// blameNode returns the most telling cause among the non-finite elements that n's
// i'th is made from, or n itself if there are none.
func (t *tracer) blameNode(n *ir.Node, i int, value float64) finding {
	var inherited []finding
	for _, source := range t.sources(n, i) {
		if !source.value.DType.IsFloat() || classOf(t.at(source)) == finite {
			continue
		}
		f := t.blame(source, t.at(source))
		// Whatever turns a mask into a NaN is itself at fault.
		if f.cause == nil || !f.cause.Deliberate() || !math.IsNaN(value) {
			inherited = append(inherited, f)
		}
	}
	if inherited == nil {
		f := t.charge(n, value)
		if n.Op.Is(ir.Elementwise) {
			for _, arg := range n.Args {
				f.cause.Operands = append(f.cause.Operands, interp.Element(t.sample(arg, i), 0))
			}
		}
		return f
	}
	f := slices.MinFunc(inherited, compare)
	if n.Op == ir.Select || n.Op == ir.Gather || n.Op == ir.ScatterSet {
		f.filtered = true
	}
	f.selected = f.selected || n.Op == ir.Select || n.Op == ir.Gather || n.Op.IsScatter()
	return f
}

// charge makes n the cause of a value.
func (t *tracer) charge(n *ir.Node, value float64) finding {
	c := &cause{time: t.time, order: slices.Index(t.region.Nodes, n)}
	c.Node = t.replay.record.restore(t.task, n)
	c.Value = value
	if t.time > 0 {
		c.Loops = t.replay.loops()
	}
	return finding{cause: c}
}

// sources returns the elements from which a NaN or an infinity may have reached n's i'th.
func (t *tracer) sources(n *ir.Node, i int) (sources []element) {
	switch {
	case n.Op == ir.Const:
		return nil
	case n.Op == ir.Select && t.at(element{n.Args[0], i}) != 0:
		return []element{{n.Args[1], i}}
	case n.Op == ir.Select:
		return []element{{n.Args[2], i}}
	case n.Op == ir.Gather:
		return []element{{n.Args[0], t.gathered(n, []int{i})[0]}}
	case n.Op.Is(ir.Elementwise):
		for _, arg := range n.Args {
			sources = append(sources, element{arg, i})
		}
	case isOpaque(n):
		for _, arg := range n.Args {
			if arg.DType.IsFloat() && arg.Elements() > 0 {
				sources = append(sources, element{arg, max(firstNotFinite(t.all(arg), 0), 0)})
			}
		}
	default:
		sources = t.badTerms(n, i)
	}
	return sources
}

// badTerms returns a few of the non-finite terms of n's i'th element: the first of each
// class, and those at which an earlier value of the kernel is first not finite.
func (t *tracer) badTerms(n *ir.Node, i int) (sources []element) {
	var seen [minusInfinity + 1]bool
	search := t.isLong(n)
	for factors := range t.terms(n, i) {
		for _, f := range factors {
			x := f.elements()
			first := firstNotFinite(x, 0)
			if first < 0 {
				continue
			}
			var chosen []int
			for _, j := range firstOfEachClass(nil, x, first) {
				if !seen[classOf(x.At(j))] || len(factors) > 1 && math.IsNaN(x.At(j)) {
					chosen = append(chosen, j)
				}
				seen[classOf(x.At(j))] = true
			}
			if chosen == nil {
				continue
			}
			for _, earlier := range f.at.values {
				if earlier.DType.IsFloat() {
					chosen = append(chosen, max(firstNotFinite(earlier, 0), first))
				}
			}
			slices.Sort(chosen)
			for _, j := range slices.Compact(chosen) {
				sources = append(sources, element{f.value, f.at.index[j]})
			}
		}
		if seen[notANumber] {
			break
		}
		if !search {
			continue
		}
		term, ok := t.firstBadTerm(n, i)
		if ok && term >= 0 {
			sources = append(sources, element{n.Args[0], term})
		}
		if ok {
			break
		}
		search = false
	}
	return sources
}

// inherit returns the cause of an operand's element.
func (p *replay) inherit(t *task, e element, value float64) finding {
	arg := slices.Index(t.region.Params, e.value)
	b, size := t.buffers[arg], e.value.DType.Size()
	offset := p.offset(t, arg) + e.index*size
	i := (offset - b.offset) / size
	switch {
	case b.port != nil:
		c := &cause{time: -1, order: b.portIndex}
		c.Port = b.port
		c.Index = interp.Unflatten(i, b.shape)
		c.Value = value
		return finding{cause: c}
	case b.recipe != nil:
		maker := p.newTracer(b.recipe, p.operands(nil, b.recipe))
		maker.time = 0
		return finding{cause: maker.explain(b.recipe.region.Results[0], i, value).cause}
	}
	here := doubt{raised: true, focus: (float64(i) + 0.5) / float64(b.bytes/size)}
	w, mixed := p.witnesses.nearest(b, offset, classOf(value))
	if w == nil {
		return finding{doubt: here}
	}
	f := finding{cause: w.cause, doubt: w.doubt, param: e.value, from: e.index}
	if w.offset != offset {
		f.guess, f.filtered = here, mixed
	}
	return f
}
