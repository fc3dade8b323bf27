package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A scatter's indices may repeat, and atomic additions of floats would come in any order. So the
// indices are sorted, which puts those of one place in a segment, in their first order. The thread
// at the head of a segment adds its updates, or the one at the tail writes its own.
//
// One index may have most of the updates, as a padding token does. So aligned blocks that lie within
// one segment are summed ahead, and so are blocks of such blocks. A head takes the largest that fit:
//
//	sorted index   3 5 | 5 5 | 5 5 | 5 8       with blocks of two
//	the sum for 5    u + block + block + u

// A scatterer holds what the stages of a scatter share. Their points have the axes of the update's
// domain, at zero along those of the index, and then one more: a rank among the sorted indices.
type scatterer struct {
	*lowering
	segments
	domain    kernel.Domain
	rankAxis  int
	lines     walk // the axes along which the indices change, apart from those that are sorted
	places    walk // the axes that are sorted
	size      int  // of the indexed axis
	update    input
	result    *access // with a key in place of the rank
	levels    []level
	reduction reduction // a maximum or a minimum is found as a sum is
}

var scatterReductions = map[ir.Op]ir.Op{ir.ScatterAdd: ir.Sum, ir.ScatterDrop: ir.Sum, ir.ScatterMax: ir.Amax, ir.ScatterMin: ir.Amin}

// A level is the sums of the blocks that have so many updates. The first is the updates themselves.
type level struct {
	block int
	sums  *access
}

func (l *lowering) scatter(n *ir.Node) {
	s := l.newScatterer(n)
	if x := n.Args[0]; !l.site.InPlace {
		l.put(x, l.result(0), view.Dense(x.Elements()))
		l.stages[len(l.stages)-1].Concurrent = len(l.stages) > 1 // the sort touches neither
	}
	if n.Op == ir.ScatterSet {
		s.eachSegment(+1, func(w *writer, p, target *point, _ asm.Value) {
			w.write(target, s.result, s.term(w, p, s.levels[0], p.at[s.rankAxis]))
		})
		return
	}

	// A level is worth its stage if it could save a head several blocks' steps.
	const leastBlocks = 8
	for s.length/s.levels[len(s.levels)-1].block > leastBlocks*l.limits.segmentBlock {
		s.addLevel()
	}
	s.eachSegment(-1, func(w *writer, p, target *point, key asm.Value) {
		w.write(target, s.result, s.addSegment(w, p, key, w.read(target, s.result)))
	})
	l.stages[len(l.stages)-1].FLOPs = s.domain.Points()
}

// newScatterer adds the stages that sort the indices.
func (l *lowering) newScatterer(n *ir.Node) *scatterer {
	d, _ := kernel.ScatterDomain(n, l.kernel.Members)
	at, _ := kernel.IndexingOf(n, view.Dense(n.Results[0].Elements()))
	s := &scatterer{lowering: l, domain: d, rankAxis: len(d), size: n.Args[0].Shape[n.Attrs.Axis], levels: []level{{block: 1}}}
	s.reduction = reduction{scatterReductions[n.Op], n.Results[0].DType}
	s.update = l.link(l.fuse(d), view.Base(n.Args[2]), layoutOf(n.Args[2]))
	s.result = l.result(0).over(d, at.Table)
	s.result.strides = append(s.result.strides, at.Stride)

	indices := l.source(n.Args[1]).over(d, at.Index)
	for axis, a := range d {
		if a.Reduced {
			s.places = append(s.places, digit{axis, a.Size, 1})
		} else if indices.strides[axis] != 0 {
			s.lines = append(s.lines, digit{axis, a.Size, 1})
		}
	}
	s.segments = l.sortIndices(s.lines.length(), s.places.length(), func(w *writer, line, i index) asm.Value {
		asked := w.read(newPoint(w.move(w.move(make([]index, len(d)), s.lines, line), s.places, i), -1, 1), indices)[0]
		if n.Op == ir.ScatterDrop { // all that are out of range become the size
			return w.Do(asm.UMin, asked, w.word(uint32(s.size)))
		}
		return w.clamp(asked, s.size)
	})
	return s
}

func (s *scatterer) line(w *writer, p *point) (line index) {
	for _, d := range s.lines {
		line = w.add(w.scale(line, d.size), p.at[d.axis])
	}
	return line
}

// dense returns the domain of the points with so many ranks, and the strides of an array that has the update's order.
func (s *scatterer) dense(ranks int) (kernel.Domain, []int) {
	shape := make([]int, len(s.domain))
	for axis, a := range s.domain {
		shape[axis] = a.Size
	}
	for _, d := range s.places {
		shape[d.axis] = 1
	}
	last := s.places.innermost().axis
	if last < 0 {
		return kernel.Shaped(append(shape, 1)), append(view.RowMajor(shape), 0)
	}
	shape[last] = ranks
	strides := view.RowMajor(shape)
	shape[last] = 1
	return kernel.Shaped(append(shape, ranks)), append(strides, strides[last])
}

// eachRank adds a stage with a thread for so many ranks of each line, and for each element of an update.
func (s *scatterer) eachRank(ranks int, body func(w *writer, p *point)) {
	lanes := maxLanes
	if last := len(s.domain) - 1; last == s.places.innermost().axis || last == s.lines.innermost().axis {
		lanes = 1 // they must have one index
	}
	d, strides := s.dense(ranks)
	s.eachPoint(d, lanes, []*access{s.result.strided(strides...)}, body)
}

// eachSegment adds a stage that runs body at each rank whose neighbour on one side has another key. The target is that key's place.
func (s *scatterer) eachSegment(side int, body func(w *writer, p, target *point, key asm.Value)) {
	s.eachRank(s.length, func(w *writer, p *point) {
		line, rank := s.line(w, p), p.at[s.rankAxis]
		key := s.key(w, line, rank)
		w.If(w.both(s.lacks(w, line, rank.plus(side), key), s.isKept(w, key)), func() {
			body(w, p, p.with(s.rankAxis, w.bounded(key, s.size)), key)
		})
	})
}

func (s *scatterer) isKept(w *writer, key asm.Value) asm.Value {
	return w.Do(asm.ULessThan, key, w.word(uint32(s.size)))
}

// term returns the sum of a level's i'th block.
func (s *scatterer) term(w *writer, p *point, of level, i index) vector {
	if of.sums != nil {
		return w.read(p.with(s.rankAxis, i), of.sums)
	}
	return w.input(newPoint(w.move(p.at, s.places, s.place(w, s.line(w, p), i)), p.axis, p.lanes), s.update)
}

// addLevel adds the stage that sums blocks of the last level's blocks.
func (s *scatterer) addLevel() {
	ways := s.limits.segmentBlock
	lower := s.levels[len(s.levels)-1]
	block := lower.block * ways
	d, strides := s.dense(s.length / block)
	sums := s.reserve(s.result.dtype, d.Points()).strided(strides...)
	s.eachRank(s.length/block, func(w *writer, p *point) {
		line, i := s.line(w, p), p.at[s.rankAxis]
		first := w.scale(i, block)
		key := s.key(w, line, first)
		w.If(w.both(w.Do(asm.IEqual, key, s.key(w, line, first.plus(block-1))), s.isKept(w, key)), func() {
			total := w.newAccumulator(s.reduction, p.lanes, ways)
			w.loop(asm.MayUnroll, ways, func(j index) { w.accumulate(total, s.term(w, p, lower, w.add(w.scale(i, ways), j))) })
			w.write(p, sums, w.get(total.total))
		})
	})
	s.levels = append(s.levels, level{block, sums})
}

// addSegment returns x plus the updates of the segment whose head is at p.
func (s *scatterer) addSegment(w *writer, p *point, key asm.Value, x vector) vector {
	total := accumulator{reduction: s.reduction, total: w.newVariables(p.lanes, x)}
	head := p.at[s.rankAxis]
	end := w.valueOf(s.tail(w, s.line(w, p), head, key).plus(1))
	next := w.Var(w.valueOf(head))

	// take adds the blocks of a level that end by stop.
	take := func(of level, stop asm.Value) {
		block := w.number(of.block)
		first := w.Load(next)
		count := w.Do(asm.UDiv, w.Do(asm.ISub, stop, first), block)
		from := w.Do(asm.UDiv, first, block)
		w.For(asm.MayUnroll, from, w.Do(asm.IAdd, from, count), func(i asm.Value) {
			w.accumulate(total, s.term(w, p, of, w.bounded(i, s.length/of.block)))
		})
		w.Store(next, w.Do(asm.IAdd, first, w.Do(asm.IMul, count, block)))
	}
	for i, larger := range s.levels[1:] {
		blocks, _ := w.divide(w.bounded(w.Load(next), s.length+1).plus(larger.block-1), larger.block)
		take(s.levels[i], w.Do(asm.UMin, w.valueOf(w.scale(blocks, larger.block)), end))
	}
	for _, of := range slices.Backward(s.levels) {
		take(of, end)
	}
	return w.get(total.total)
}
