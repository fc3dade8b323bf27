package vulkan

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/gradc/gradc/internal/sys/clock"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A hostCall, which may be a routine, works on copies of its operands in staging memory.
type hostCall struct {
	start    host.Start
	routine  host.Routine
	staged   []int        // the offset of each operand
	profiled program.Step // as a profile shows it
}

// A pendingCall is a host call between its Start and its Wait.
type pendingCall struct {
	host.Pending
	step *program.Step
}

// finished is a call that was over as soon as it began.
type finished struct{}

func (finished) Wait() error { return nil }

func (c *code) resolveHosts() (err error) {
	c.hosts = map[*program.Host]*hostCall{}
	for s := range c.AllSteps() {
		h := &hostCall{profiled: *s}
		switch s.Kind {
		case program.Start:
			h.start, err = host.Resolve(s.Host)
		case program.Routine:
			h.routine, err = host.ResolveRoutine(s.Host)
		default:
			continue
		}
		if err != nil {
			return err
		}
		h.profiled.Name = cmp.Or(s.Name, s.Host.Name) + " on the host"
		for i := range s.Host.Types {
			h.staged = append(h.staged, c.layout.add(sizeOf(&s.Host.Types[i])))
		}
		c.hosts[s.Host] = h
	}
	return nil
}

// start begins a host call, once the device has computed its operands and every check before it has held.
func (q *queue) start(s *program.Step) error {
	isSum := s.Host.Name == host.AllReduce
	if isSum && q.call.Peers == nil {
		return nil
	}
	defer q.timeHost(s, clock.Now())
	if err := q.fetch(s, len(s.Operands)); err != nil {
		return err
	}
	var p host.Pending
	if isSum {
		p = q.call.Peers.Sum(q.stagedOperands(s)[0])
	} else {
		p = q.code.hosts[s.Host].start(q.stagedOperands(s))
	}
	if p == nil {
		p = finished{}
	}
	q.pending = append(q.pending, pendingCall{p, s})
	return nil
}

// wait waits for a host call, and has its operands sent back.
func (q *queue) wait(s *program.Step) error {
	i := slices.IndexFunc(q.pending, func(p pendingCall) bool { return p.step.Host == s.Host })
	if i < 0 {
		return nil
	}
	if err := q.submit(); err != nil { // the device works meanwhile
		return err
	}
	p := q.pending[i]
	q.pending = slices.Delete(q.pending, i, i+1)
	defer q.timeHost(p.step, clock.Now())
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%s: %w", q.code.Name, err)
	}
	for i, o := range p.step.Operands {
		if o.Space == program.InArena { // or the call has only read it
			q.send(p.step, i)
		}
	}
	return nil
}

// routine computes an op that has no shader, on all of the host's cores.
func (q *queue) routine(ctx context.Context, s *program.Step) error {
	defer q.timeHost(s, clock.Now())
	if err := q.fetch(s, s.Count); err != nil {
		return err
	}
	r, operands := q.code.hosts[s.Host].routine, q.stagedOperands(s)
	threads := min(r.Tiles, runtime.GOMAXPROCS(0))
	var running sync.WaitGroup
	for i := range threads {
		running.Go(func() { r.Run(operands, i*r.Tiles/threads, (i+1)*r.Tiles/threads, ctx.Done()) })
	}
	running.Wait()
	for i := s.Count; i < len(s.Operands); i++ {
		q.send(s, i)
	}
	return ctx.Err()
}

// fetch downloads the first operands of a host step.
func (q *queue) fetch(s *program.Step, operands int) error {
	for i, offset := range q.code.hosts[s.Host].staged[:operands] {
		q.download.add(q.staging.plus(offset), q.place(&s.Operands[i], q.iterations), sizeOf(&s.Host.Types[i]))
	}
	return q.synchronize()
}

// send has an operand of a host step uploaded with the next submission.
func (q *queue) send(s *program.Step, i int) {
	q.upload.add(q.place(&s.Operands[i], q.iterations), q.staging.plus(q.code.hosts[s.Host].staged[i]), sizeOf(&s.Host.Types[i]))
}

// stagedOperands returns the copies of a host step's operands. The list is valid until the next call.
func (q *queue) stagedOperands(s *program.Step) []unsafe.Pointer {
	q.operands = q.operands[:0]
	for i, offset := range q.code.hosts[s.Host].staged {
		q.operands = append(q.operands, memory.Address(q.staging.plus(offset).bytes(sizeOf(&s.Host.Types[i]))))
	}
	return q.operands
}

// timeHost adds to the profile the time since start. In a profiled call, no batch was running then.
func (q *queue) timeHost(s *program.Step, start clock.Instant) {
	if q.call.Profile != nil && !q.failed {
		q.call.Profile(q.code.Name, &q.code.hosts[s.Host].profiled, clock.Since(start))
	}
}
