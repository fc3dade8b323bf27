// Package postmortem explains a check that failed in compiled code: which element
// is bad and, for a NaN or an infinity, which op made it. It takes little more
// memory than the call did, and about as much time again.
//
// Kernels keep no intermediate values, and the arena reuses its buffers, so the
// evidence is gone when a check fails. The compiled steps are therefore replayed,
// up to the failed kernel. After each kernel its results are scanned, and a few of
// their non-finite elements become witnesses. The kernel's IR is interpreted for
// those elements alone, back to the op that made each from finite values, or to
// an element of an operand, whose witness already has a cause:
//
//	kernel 1   a = log(x)             a[2] is NaN   made here, by log(-1)
//	kernel 2   b = select(x > 0, a, 0)              b is finite: no witness
//	kernel 3   c = dot(b, w) / z      c[7] is +Inf  made here, by div(3, 0)
//	kernel 4   check_finite(sum(c))   fails         from c[7], so div is the cause
//
// Only a value that reaches the check is blamed, so a mask's -Inf and a branch
// that is not chosen are harmless.
//
// The first bad element of a result usually comes from the first of an operand,
// which is a witness. If it comes from another, the nearest witness stands in for
// that one. This is a guess, and it is in doubt if the kernel drops some of the
// operand's elements, or if the operand's witnesses disagree. A doubt on the way to
// the check is settled by one more replay, with witnesses at the place in question.
//
// This package is gradc's own, and may change in any release.
package postmortem

import (
	"context"
	"errors"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/runtime/device"
)

// maxReplays bounds the time that is spent on settling doubts. Most failures take one replay.
const maxReplays = 4

// A Host lends what is needed to look through a large kernel at the speed of compiled code.
type Host interface {
	// Threads returns how many threads a call may use.
	Threads() int
	// Run compiles and runs a region of primitives, which has one result.
	Run(ctx context.Context, r *ir.Region, args []*ir.Array) (*ir.Array, error)
}

// Explain returns the details of a failed check as an [*interp.CheckError], or the
// context's error. It returns nil if it has nothing to add.
func (r *Record) Explain(ctx context.Context, failure *device.Failure, host Host) error {
	failed := find(r.tasks, failure.Step)
	if failed == nil {
		return nil
	}
	q := &inquest{ctx: ctx, record: r, failure: failure, host: host, failed: failed, bad: -1, foreseen: map[int][]spot{}}
	q.check = failed.region.Nodes[failed.checks[failure.Step][failure.Status-1]]

	// The arena still holds the operands of the failed kernel, unless that or a later one overwrote them.
	var best *interp.CheckError
	for replays := 0; replays <= maxReplays; replays++ {
		if replays == 0 && (failure.Overran || failed.overwrites()) {
			continue
		}
		p := q.newReplay()
		if replays > 0 && !errors.Is(p.run(r.tasks), errArrived) {
			break
		}
		found, doubt := p.examine()
		if found == nil { // the host calls that a replay skips made a difference
			break
		}
		best = found
		if !doubt.raised {
			break
		}
		if replays > 0 && !slices.Contains(q.focus, doubt.focus) {
			q.focus = append(q.focus, doubt.focus)
		}
	}
	if ctx.Err() != nil || best == nil {
		return ctx.Err()
	}
	return best
}

// An inquest is what the replays of one failure have in common.
type inquest struct {
	ctx     context.Context
	record  *Record
	failure *device.Failure
	host    Host

	failed *task
	check  *ir.Node // in that task's region
	bad    int      // the first element that it refuses, or -1 until that is known

	// focus lists the places that have been in doubt, each as a fraction of its buffer.
	// Every buffer gets a witness there: the buffers before it mostly have the same
	// rows in the same order, so one replay settles a whole chain of kernels.
	focus []float64
	// foreseen holds, by their time, the witnesses of kernels that overwrite an operand
	// too large to save. The next replay traces them before it runs the kernel.
	foreseen map[int][]spot
	saved    []byte // holds the operands that a kernel is about to overwrite
}

// examine explains the failed check, from its kernel's operands as they are now.
// It returns nil if the check holds.
func (p *replay) examine() (*interp.CheckError, doubt) {
	p.enter(p.failed, p.failure.Iterations)
	t := p.newTracer(p.failed, p.operands(nil, p.failed))
	// The kernel stopped at the first bad element of any check. As in the interpreter,
	// the one to report is the first check that has any.
	for _, n := range p.failed.region.Nodes {
		if p.bad >= 0 {
			break
		}
		if n.Op == ir.Check || n.Op == ir.CheckFinite {
			p.check = n
			p.bad = t.firstRefused(n)
		}
	}
	if p.bad < 0 {
		return nil, doubt{}
	}
	check, x, i := p.check, p.check.Args[0], p.bad
	err := &interp.CheckError{
		Node:  p.record.restore(p.failed, check),
		Index: interp.Unflatten(i, x.Shape),
		Value: interp.Element(t.sample(x, i), 0),
		Loops: p.loops(),
	}
	if check.Op != ir.CheckFinite {
		return err, doubt{}
	}
	f := t.explain(x, i, t.sample(x, i).At(0))
	if f.cause != nil {
		err.Cause = &f.cause.Cause
	}
	return err, f.doubt
}
