package vulkan

import (
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A hostCall works on copies of its operands, in staging memory.
type hostCall struct {
	start    host.Start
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
		if s.Kind != program.Start {
			continue
		}
		h := &hostCall{profiled: program.Step{Name: s.Host.Name + " on the host", Pos: s.Pos, Task: s.Task, Scope: s.Scope, Gradient: s.Gradient}}
		h.start, err = host.Resolve(s.Host)
		if err != nil {
			return err
		}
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
	defer q.timeHost(s, time.Now())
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
	defer q.timeHost(p.step, time.Now())
	if err := p.Wait(); err != nil {
		return fmt.Errorf("%s: %w", q.code.Name, err)
	}
	q.send(p.step, 0)
	return nil
}

// fetch downloads the first operands of a host step.
func (q *queue) fetch(s *program.Step, operands int) error {
	for i, offset := range q.code.hosts[s.Host].staged[:operands] {
		q.download.add(q.staging.plus(offset), q.place(&s.Operands[i], q.iterations), sizeOf(&s.Host.Types[i]))
	}
	return q.synchronize()
}

// send has the operands of a host step uploaded, from the given one on, unless they lie where nothing may write.
func (q *queue) send(s *program.Step, first int) {
	for i := first; i < len(s.Operands); i++ {
		if o := &s.Operands[i]; o.Space == program.InArena {
			q.upload.add(q.place(o, q.iterations), q.staging.plus(q.code.hosts[s.Host].staged[i]), sizeOf(&s.Host.Types[i]))
		}
	}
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
func (q *queue) timeHost(s *program.Step, start time.Time) {
	if q.call.Profile != nil {
		q.call.Profile(q.code.Name, &q.code.hosts[s.Host].profiled, time.Since(start))
	}
}
