package lower

import (
	"maps"
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
)

// A kernel with few results and long sums would be a few long tiles: threads could
// not share it, and a call could not be cancelled within it. So its sums are split
// in parts. One stage leaves each part's results in the workspace, and the next
// combines them. The softmax of one long row, for example, becomes
//
//	partial[p] = max of x over part p        a tile for each part
//	peak       = max of partial
//	partial[p] = sum of exp(x - peak) over part p
//	total      = sum of partial
//	y          = exp(x - peak) / total       a plain map
//
// The parts need not be equal, so any length can be split. They depend on shapes and
// on the instruction set, never on the number of threads, and so neither does the result.

const (
	// A map-reduce kernel of more than the target's SharedPoints should offer threads at
	// least minShares tiles. One that does not has its rows cut in sharedParts, which is
	// fixed so that the result does not depend on the number of threads.
	minShares   = 8
	sharedParts = 32

	// maxPartials is about the most elements that a matmul's parts' results may take: a
	// megabyte of f32. A larger result has tiles enough for the threads without being split.
	maxPartials = 1 << 18

	// longPartFactor times the target's PartK is the length of the parts of a larger result.
	// With AVX2, 2 to 8 were equally good, and a fifth faster than no parts, for [256,49152]·[49152,576].
	longPartFactor = 8
)

// mapReduceStages writes a fused map-reduce kernel.
func mapReduceStages(g *graph, t loop.Target) []Stage {
	if w, ok := newTransposer(g, t); ok {
		return []Stage{w.lower()}
	}
	whole := newMapReducer(g, t)
	parts := whole.partsWanted()
	if parts == 1 {
		if v, ok := whole.asMatvec(); ok {
			return v.stages(t)
		}
		return []Stage{whole.lower()}
	}

	s := splitter{whole: g, known: map[*expr]access{}}
	passes, perRow := g.passes()
	kept := g.keptBetween(passes)
	var stages []Stage
	for phase, p := range passes {
		partial := s.partialGraph(p)
		w := newMapReducer(partial.graph, t)
		count := w.cutRows(parts)
		partial.reserve(count)
		stages = append(stages, w.lower())

		combining := s.combiningGraph(partial, count)
		if phase < len(passes)-1 {
			combining.keep(kept[phase])
		} else {
			combining.copyPass(perRow)
		}
		if len(combining.stores)+len(combining.checks) > 0 {
			stages = append(stages, newMapReducer(combining.graph, t).lower())
		}
	}
	return stages
}

// A keptValue has one element for each row, which passes from stage to stage through the workspace.
type keptValue struct {
	*expr
	at access
}

// keptBetween returns what is to be kept after each pass: its reductions, and what the points
// need that is made of them, such as a norm's inverse deviation. A later stage may have
// its rows innermost, and would then compute that again at each point.
func (g *graph) keptBetween(passes []pass) [][]keptValue {
	kept := make([][]keptValue, len(passes)+1)
	usedAtPoints := map[*expr]bool{}
	for _, x := range g.exprs {
		for _, arg := range x.args {
			usedAtPoints[arg] = usedAtPoints[arg] || !g.isPerRow(x)
		}
	}
	for _, x := range g.exprs {
		isDerived := usedAtPoints[x] && x.node != nil && x.dtype.IsFloat() && x.axes == g.keptAxes()
		if x.op.Is(ir.Reduction) || isDerived {
			after := max(x.phase-1, 0)
			kept[after] = append(kept[after], keptValue{x, g.perRow(x.dtype)})
		}
	}
	return kept
}

// partsWanted returns among about how many tiles each row should be shared.
func (m *mapReducer) partsWanted() int {
	if len(m.chunks) == 0 {
		return 1
	}
	d := m.graph.domain
	forThreads := 1
	if d.Points() > m.Target.Limits.SharedPoints && stepsOf(m.kept) < minShares {
		forThreads = sharedParts
	}
	// With very many rows, the partial results would outgrow the operands. They get more
	// room than a matmul's, since these parts are what keeps a tile short.
	most := max(4*maxPartials/d.Rows(), minShares)
	return max(forThreads, min(max(m.tilesPerRow(), m.bandsWanted()), most))
}

// matmulStages writes a matmul and its epilogue.
func matmulStages(g *graph, t loop.Target) []Stage {
	depth := formatOf(g.matmul.result.node, t).depth
	g.matmul.chooseWordAxis(depth)
	parts := matmulParts(g.matmul.k()/depth, g.domain.Points(), t)
	if parts == 1 {
		return []Stage{newMatmulWriter(g, t, 1).lower()}
	}

	s := splitter{whole: g}
	partial := s.partialMatmul()
	m := newMatmulWriter(partial.graph, t, parts)
	count := partsOf(m.plan.kBlocks)
	partial.reserve(count)

	combining := s.combiningGraph(partial, count)
	combining.copyPass(pass{checks: g.checks, stores: g.stores})
	return []Stage{m.lower(), newMapReducer(combining.graph, t).lower()}
}

// matmulParts returns in about how many parts to split a sum of length k, for so many results.
func matmulParts(k, points int, t loop.Target) int {
	if k <= 2*t.Limits.PartK {
		return 1
	}
	forThreads := min(k/t.Limits.PartK, maxPartials/points)

	// A tile's time is bounded, so a very long sum leaves it few rows and columns, and it then
	// spends a quarter of that time on fetching them. Parts let it stay large. Their results may
	// take an eighth of what one operand would, if the result were square.
	side := int(math.Sqrt(float64(points)))
	forReuse := min(k/(longPartFactor*t.Limits.PartK), k/(8*max(side, 1)))
	return max(forThreads, forReuse, 1)
}

// A splitter makes the graphs of a kernel's stages from the graph of the whole.
type splitter struct {
	whole *graph
	known map[*expr]access // where the values lie that earlier stages have kept
}

// A copier builds the graph of one stage. The axes of its domain begin with those of the whole.
type copier struct {
	*graph
	known  map[*expr]access
	copies map[*expr]*expr
	origin []int // the point of the whole at which the copies start
}

func (s splitter) newCopier(d kernel.Domain) copier {
	g := newGraph(s.whole.kernel, d)
	g.workspace = s.whole.workspace
	return copier{g, s.known, map[*expr]*expr{}, make([]int, len(d))}
}

// moveTo makes the next copies start at a place along an axis. What does not change along it stays shared.
func (c copier) moveTo(axis, place int) {
	c.origin[axis] = place
	maps.DeleteFunc(c.copies, func(x, _ *expr) bool { return x.axes.has(axis) })
}

// copy returns x in the stage's graph. A reduction comes from an earlier stage, if there is one.
func (c copier) copy(x *expr) *expr {
	if c.copies[x] != nil {
		return c.copies[x]
	}
	var y *expr
	at, isKnown := c.known[x]
	switch {
	case isKnown:
		y = c.load(x.dtype, c.copyAccess(at))
	case x.op == opLoad:
		y = c.load(x.dtype, c.copyAccess(x.mem))
	case x.node != nil:
		y = c.compute(x.node, c.copyAll(x.args)...)
	default:
		y = c.add(&expr{op: x.op, dtype: x.dtype, args: c.copyAll(x.args), mem: c.copyAccess(x.mem), bits: x.bits})
	}
	c.copies[x] = y
	return y
}

func (c copier) copyAll(xs []*expr) []*expr {
	copies := make([]*expr, len(xs))
	for i, x := range xs {
		copies[i] = c.copy(x)
	}
	return copies
}

func (c copier) copyAccess(a access) access {
	if a.index != nil {
		a.index = c.copy(a.index)
	}
	strides := make([]int, len(c.domain))
	for axis, stride := range a.strides {
		strides[axis] = stride
		a.offset += c.origin[axis] * stride
	}
	a.strides = strides
	return a
}

// A partialStage stores each part's results of some reductions. Those are its first stores.
type partialStage struct {
	copier
	reductions []*expr // of the whole
}

// partialGraph returns the stage that makes one pass over a part of each row.
func (s splitter) partialGraph(p pass) partialStage {
	d := slices.Clone(s.whole.domain)
	if len(p.reductions) == 0 { // a plain map, which may be cut anywhere
		for axis := range d {
			d[axis].Reduced = false
		}
	}
	stage := partialStage{s.newCopier(d), p.reductions}
	for _, r := range p.reductions {
		value := stage.compute(r.node, stage.copy(r.args[0]))
		stage.store(store{access: stage.perRow(r.dtype), value: value, perRow: true})
	}
	stage.copyAll(p.checks)
	for _, st := range p.stores {
		stage.store(store{access: stage.copyAccess(st.access), value: stage.copy(st.value)})
	}
	return stage
}

// partialMatmul returns the stage that sums a part of K, with no epilogue.
func (s splitter) partialMatmul() partialStage {
	mm := *s.whole.matmul
	sum := mm.result
	stage := partialStage{s.newCopier(s.whole.domain), []*expr{sum}}
	mm.result = stage.add(&expr{op: ir.Dot, dtype: sum.dtype, node: sum.node, axes: sum.axes})
	stage.matmul = &mm
	stage.store(store{access: stage.perRow(sum.dtype), value: mm.result})
	return stage
}

// reserve repeats the room for the first part's results, for all the parts.
func (p partialStage) reserve(parts int) {
	if len(p.reductions) == 0 {
		return
	}
	first := p.stores[0]
	partBytes := p.workspace - first.offset*first.value.dtype.Size()
	for i, r := range p.reductions {
		p.stores[i].partStride = partBytes / r.dtype.Size()
	}
	p.workspace += (parts - 1) * partBytes
}

// A combiningStage has a row for each row of the whole, and one reduced axis: the parts.
type combiningStage struct{ copier }

func (s splitter) combiningGraph(partial partialStage, parts int) combiningStage {
	d := slices.Clone(s.whole.domain)
	for axis := range d {
		if d[axis].Reduced {
			d[axis] = kernel.Axis{Size: 1}
		}
	}
	c := s.newCopier(append(d, kernel.Axis{Size: parts, Reduced: true}))
	c.workspace = partial.workspace
	for i, r := range partial.reductions {
		from := c.copyAccess(partial.stores[i].access)
		from.strides[len(d)] = from.partStride // the parts are an axis here
		from.partStride = 0
		op := r.op
		if op == ir.Dot {
			op = ir.Sum
		}
		c.copies[r] = c.apply(op, r.node, c.load(r.dtype, from))
	}
	return combiningStage{c}
}

// keep stores values for the stages that follow.
func (c combiningStage) keep(values []keptValue) {
	for _, v := range values {
		c.store(store{access: c.copyAccess(v.at), value: c.copy(v.expr), perRow: true})
		c.known[v.expr] = v.at
	}
}

// copyPass adds what the whole does once for each row.
func (c copier) copyPass(p pass) {
	c.copyAll(p.checks)
	for _, st := range p.stores {
		c.store(store{access: c.copyAccess(st.access), value: c.copy(st.value), perRow: true})
	}
}
