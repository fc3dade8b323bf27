package spirv

import (
	"math"

	"github.com/gradc/gradc/ir"
)

// Each row of a kernel with reductions belongs to a team of threads in one workgroup. The team
// takes the row through as many passes as the reductions need. In a pass each thread takes some
// steps along the row, and then the team combines its totals, so that all its threads know them.
//
// A workgroup of eight threads, in teams of four, is laid over memory in one of two ways:
//
//	along rows:   row 0   0 1 2 3 0 1 2 3 ...       across rows:   row 0  row 1
//	              row 1   4 5 6 7 4 5 6 7 ...                        0      1
//	                                                                 2      3
//	                                                                 4      5 ...
//
// If there are too few rows to fill the device and they are long, each is split in parts, with a
// team for each. Every pass is then a stage, which leaves its parts' totals in the workspace, and
// the stages after it begin by combining those. The softmax of one long row is
//
//	peaks[p]  = max of x over part p
//	totals[p] = sum of exp(x - max of peaks) over part p
//	y         = exp(x - max of peaks) / sum of totals

// heldSteps is the most steps whose values a thread keeps in registers from one pass to the
// next, and how many steps of a longer row are written out together, so that their loads overlap.
const heldSteps = 4

// costlyStep is the cycles from which a step has work enough to hide its loads, and would make much code if it were repeated.
const costlyStep = 256

// A division says how the rows of a kernel are shared among threads.
type division struct {
	arrangement
	alongRows bool
	rowLanes  int // how many rows a team has at once

	threads, team int // in a workgroup, and in a team: powers of two
	parts         int // of each row
	steps         int // that each thread takes along its part
}

// divideRows shares the rows of f among threads.
func (l *lowering) divideRows(f *fused) division {
	d := division{arrangement: l.arrange(f.domain, maxLanes, f.traffic()), rowLanes: 1, team: 1, parts: 1}
	d.alongRows = f.domain[d.axis].Reduced
	rows, length := d.kept.length(), d.reduced.length()

	// Neighbouring threads should take a whole line of the cache. A small kernel settles for
	// a sector, which gives it more workgroups, with fewer steps.
	const line, sector = 32, 8 // F32s
	mostTeam := l.limits.threads
	if !d.alongRows {
		d.rowLanes = d.lanes
		across := line
		if rows*length < heldSteps*l.limits.fill {
			across = sector
		}
		mostTeam /= min(ceilPow2(rows), across/d.lanes, mostTeam)
	}
	for d.team < min(mostTeam, length) {
		leavesIdle := rows*d.team < l.limits.fill && length > 2*d.team
		couldHold := d.alongRows && length > heldSteps*d.team
		scatters := d.alongRows && d.team*d.lanes < line
		if !leavesIdle && !couldHold && !scatters {
			break
		}
		d.team *= 2
	}
	d.threads = l.threadsFor(rows * d.team)

	d.steps = ceilDiv(length, d.team)
	if d.steps > l.limits.splitSteps && f.dot == nil {
		// Each part of a later pass reads the totals of all, so there are no more parts than each is long.
		parts := min(ceilDiv(l.limits.fill, rows*d.team), ceilDiv(d.steps, heldSteps), int(math.Sqrt(float64(length))))
		d.steps = ceilDiv(d.steps, parts)
		d.parts = ceilDiv(length, d.steps*d.team)
	}
	return d
}

// distance returns how far apart, among the threads of a workgroup, the members of a team are.
func (d division) distance() int {
	if d.alongRows {
		return 1
	}
	return d.threads / d.team
}

// A pass is one walk along each row.
type pass struct {
	phase      int
	reductions []*member
	outputs    // those of the points, which all wait for the last pass, since they may overwrite what a pass reads
}

// passes gives each member its phase, and returns the passes that they need.
func (f *fused) passes() []pass {
	var passes []pass
	reach := func(phase int) *pass {
		for len(passes) <= phase {
			passes = append(passes, pass{phase: len(passes)})
		}
		return &passes[phase]
	}
	for _, m := range f.members {
		for _, in := range m.inputs {
			if in.member != nil {
				m.phase = max(m.phase, in.member.phase)
			}
		}
		if m.reduces {
			p := reach(m.phase)
			p.reductions = append(p.reductions, m)
			m.phase++
		} else if !m.perRow {
			reach(m.phase)
		}
	}
	passes[len(passes)-1].outputs = f.perPoint
	return passes
}

func (m *member) reduction() reduction {
	if m.Op == ir.Dot { // whose parts are summed
		return reduction{ir.Sum, m.Results[0].DType}
	}
	return reduction{m.Op, m.Results[0].DType}
}

// reduce adds the stages of a kernel that has reduced axes.
func (l *lowering) reduce(f *fused) {
	d, passes := l.divideRows(f), f.passes()
	if d.parts == 1 {
		l.eachTeam(f, d, 1, func(t *team) {
			for _, p := range passes {
				t.learn(p, t.walk(p))
			}
			t.finishRow()
		})
		return
	}
	partials := map[*member]array{}
	for i, p := range passes {
		for _, m := range p.reductions {
			partials[m] = l.reserve(m.Results[0].DType, d.parts*f.domain.Rows())
		}
		l.eachTeam(f, d, d.parts, func(t *team) {
			t.recall(passes[:i], partials)
			t.leave(p, t.walk(p), partials)
		})
	}
	if !f.perRow.isEmpty() {
		l.eachTeam(f, d, 1, func(t *team) {
			t.recall(passes, partials)
			t.finishRow()
		})
	}
}
