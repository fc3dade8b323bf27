package vulkan

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
)

// A queue follows the nodes of a function. It holds the latest batch back, since what the host needs
// next can then be downloaded in the same submission. While the host needs nothing, two submissions
// are under way, so that the device is never idle and yet a call can be cancelled.
type queue struct {
	device    *Device
	submitter *submitter
	staging   *Buffer
	inputs    *Buffer // in device memory

	call       *device.Call
	code       *code
	binding    *binding
	addresses  []uint64 // of the call's buffers
	outputs    []output
	iterations []int // how many each enclosing loop that the host drives has finished
	failed     bool  // set once a check has, after which steps are run only to explain that
	pending    []pendingCall
	operands   []unsafe.Pointer

	upload, download moves
	held             []*commandBuffer
	transfers        transfers
}

// An output is a part of the arena that is downloaded at the end of the compute phase.
type output struct {
	offset, bytes int
	staged        int
}

// NewQueue implements [device.Device].
func (d *Device) NewQueue() device.Queue { return &queue{device: d, submitter: d.newSubmitter()} }

func (q *queue) Begin(call *device.Call) error {
	q.call = call
	q.code = call.Code.(*code)
	err := q.begin()
	if err != nil {
		err = fmt.Errorf("%s: %w", q.code.Name, err)
		q.End()
	}
	return err
}

func (q *queue) begin() error {
	c, d := q.code, q.device
	profiled := q.call.Profile != nil
	if profiled && d.timestampBits == 0 {
		return fmt.Errorf("%s has no timestamps: leave out the option Profiling", d.Name)
	}
	if err := cmp.Or(d.err(), ensure(&q.staging, d.staging, q.placeOutputs()), ensure(&q.inputs, d.local, c.layout.uploaded)); err != nil {
		return err
	}
	staged := q.staging.bytes(c.layout.uploaded)
	binary.LittleEndian.PutUint32(staged[statusOffset:], spirv.Passed)
	copy(staged[keyOffset:], bytesOf(q.call.Key[:]))
	for i, data := range q.call.Inputs {
		copy(staged[c.layout.inputs[i]:], data)
	}
	q.upload.add(q.inputs.place, q.staging.place, len(staged))

	q.binding = c.bind(q.listAddresses(), profiled)
	for _, n := range c.phases[device.Commit] { // which must not fail half way
		if _, err := q.recording(n.batch); err != nil {
			return err
		}
	}
	return nil
}

// placeOutputs lists those that the call wants, and returns the staging memory that it needs.
func (q *queue) placeOutputs() (bytes int) {
	l := q.code.layout
	q.outputs = q.outputs[:0]
	for i := range q.code.Outputs {
		p := &q.code.Outputs[i]
		if q.call.Wanted[i] {
			q.outputs = append(q.outputs, output{p.Offset, sizeOf(p), l.add(sizeOf(p))})
		}
		if p.Bound != nil {
			const lengthBytes = 4
			q.outputs = append(q.outputs, output{p.Bound.Offset, lengthBytes, l.add(lengthBytes)})
		}
	}
	return l.end
}

// listAddresses returns all that a recording depends on, apart from the code.
func (q *queue) listAddresses() []uint64 {
	list := append(q.addresses[:0], q.inputs.address(), q.call.Arena.(*Buffer).address())
	for _, b := range q.call.Entries {
		list = append(list, b.(*Buffer).address())
	}
	for _, variables := range [...][]int{q.code.Reads, q.code.Writes} {
		for _, v := range variables {
			list = append(list, q.call.Variable(v).(*Buffer).address())
		}
	}
	q.addresses = list
	return list
}

// place returns where an operand is, in the given iterations.
func (q *queue) place(o *program.Operand, iterations []int) place {
	var base place
	switch o.Space {
	case program.InArena:
		base = q.call.Arena.(*Buffer).place
	case program.InInput:
		base = q.inputs.plus(q.code.layout.inputs[o.Index])
	case program.InVariable:
		base = q.call.Variable(o.Index).(*Buffer).place
	case program.InConstant:
		base = q.code.constants[o.Index].place
	case program.InCache:
		base = q.call.Entries[o.Index].(*Buffer).place
	case program.InKey:
		base = q.inputs.plus(keyOffset)
	}
	return base.plus(o.At(iterations))
}

// iterationsOf returns how many each loop around a command has finished.
func (q *queue) iterationsOf(c *command) []int {
	iterations := slices.Clone(c.iterations)
	for depth := range min(len(iterations), len(q.iterations)) {
		iterations[depth] += q.iterations[depth]
	}
	return iterations
}

func (q *queue) Run(ctx context.Context, phase device.Phase) error {
	err := q.runPhase(ctx, phase)
	if err == nil {
		return nil
	}
	if phase == device.Commit {
		err = q.device.lose(err) // part of it may have run
	}
	// Nothing may go on using the call's memory.
	q.dropUnsubmitted()
	for _, p := range q.pending {
		_ = p.Wait()
	}
	q.pending = slices.Delete(q.pending, 0, len(q.pending))
	if lost := q.submitter.finish(); lost != nil {
		return fmt.Errorf("%s: %w", q.code.Name, lost)
	}
	return err
}

func (q *queue) runPhase(ctx context.Context, phase device.Phase) error {
	first := phase
	if phase == device.ComputeAndCommit {
		first = device.Compute
	}
	if len(q.code.phases[first]) == 0 && phase == device.Commit {
		return nil
	}
	if err := q.run(ctx, q.code.phases[first]); err != nil {
		return err
	}
	if phase == device.ComputeAndCommit {
		for _, n := range q.code.phases[device.Commit] {
			if err := q.hold(n.batch); err != nil {
				return err
			}
		}
	}
	if first == device.Compute {
		for _, o := range q.outputs {
			q.download.add(q.staging.plus(o.staged), q.call.Arena.(*Buffer).plus(o.offset), o.bytes)
		}
	}
	return q.synchronize()
}

func (q *queue) run(ctx context.Context, nodes []node) (err error) {
	for i := 0; i < len(nodes) && err == nil; i++ {
		if q.call.Peers != nil {
			q.call.Peers.Poll()
		}
		if n := &nodes[i]; n.batch != nil {
			err = q.launch(ctx, n.batch)
		} else {
			err = q.step(ctx, n)
		}
	}
	return err
}

// step takes a step on the host.
func (q *queue) step(ctx context.Context, n *node) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	switch s := n.step; s.Kind {
	case program.Repeat, program.While:
		return q.loop(ctx, n)
	case program.Branch:
		holds, err := q.holds(s)
		if err != nil {
			return err
		}
		if holds {
			return q.run(ctx, n.body)
		}
		return q.run(ctx, n.orElse)
	case program.Start:
		return q.start(s)
	case program.Wait:
		return q.wait(s)
	case program.Routine:
		return q.routine(ctx, s)
	}
	panic("gradc: internal error: a step of an unknown kind")
}

// loop runs a Repeat or a While. It synchronizes after each pass through the body, which lets it use
// the body's command buffers again, and tells it the iteration in which a check has failed.
func (q *queue) loop(ctx context.Context, n *node) (err error) {
	depth := len(q.iterations)
	q.iterations = append(q.iterations, 0)
	defer func() { q.iterations = q.iterations[:depth] }()

	isWhile := n.step.Kind == program.While
	goesOn := true
	if isWhile {
		goesOn, err = q.holds(n.step)
	}
	for pass := 1; goesOn && err == nil; pass++ {
		if err := cmp.Or(q.run(ctx, n.body), ctx.Err()); err != nil {
			return err
		}
		if isWhile {
			goesOn, err = q.holds(n.step)
		} else {
			goesOn, err = pass < n.passes, q.synchronize()
		}
		q.iterations[depth] += n.by
	}
	return err
}

// holds returns the condition of a Branch or a While.
func (q *queue) holds(s *program.Step) (bool, error) {
	staged := q.staging.plus(q.code.layout.condition)
	q.download.add(staged, q.place(&s.Operands[0], q.iterations), 1)
	err := q.synchronize()
	return staged.bytes(1)[0] != 0, err
}

// launch submits the batch that is held back, and holds b in its place.
func (q *queue) launch(ctx context.Context, b *batch) error {
	if len(q.held) > 0 {
		previous := q.submitter.last
		if err := q.submit(); err != nil {
			return err
		}
		if err := q.submitter.wait(previous); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return q.hold(b)
}

// hold adds a batch to the next submission.
func (q *queue) hold(b *batch) error {
	r, err := q.recording(b)
	if err != nil {
		return err
	}
	q.held = append(q.held, r.commands)
	if q.binding.profiled {
		return q.profile(b, r)
	}
	return nil
}

// recording returns that of b, for the call's buffers and the current iterations.
func (q *queue) recording(b *batch) (*recording, error) {
	r := &q.binding.recordings[b.index]
	if r.valid && (!b.moves || slices.Equal(r.iterations, q.iterations)) {
		return r, nil
	}
	return r, q.record(r, b, q.binding.profiled)
}

// profile runs the batch that is held, and reports the time of each of its commands.
func (q *queue) profile(b *batch, r *recording) error {
	if err := q.synchronize(); err != nil {
		return err
	}
	if err := r.watch.read(); err != nil {
		return err
	}
	for i, c := range b.commands {
		s := c.step
		if c.grid.first != [3]int{} { // the first piece has counted the work
			s = new(*s)
			s.FLOPs, s.Bytes = 0, 0
		}
		q.call.Profile(q.code.Name, s, r.watch.lap(i))
	}
	return nil
}

// submit starts the uploads, the batches and the downloads that have been gathered.
func (q *queue) submit() error {
	defer q.dropUnsubmitted()
	upload, err := q.transfers.find(q.upload, q.submitter)
	if err != nil {
		return err
	}
	download, err := q.transfers.find(q.download, q.submitter)
	if err != nil {
		return err
	}
	if upload != nil {
		q.held = slices.Insert(q.held, 0, upload.commands)
	}
	if download != nil {
		q.held = append(q.held, download.commands)
	}
	if len(q.held) == 0 {
		return nil
	}
	err = q.submitter.submit(q.held...)
	for _, t := range [...]*transfer{upload, download} {
		if t != nil {
			t.submission = q.submitter.last
		}
	}
	return err
}

func (q *queue) dropUnsubmitted() {
	q.upload = q.upload[:0]
	q.download = q.download[:0]
	q.held = slices.Delete(q.held, 0, len(q.held))
}

// synchronize submits all that has been gathered, and waits for it. The error is a failure if a check has not held.
func (q *queue) synchronize() error {
	status := q.staging.plus(q.code.layout.status)
	checks := len(q.code.checks) > 0 && !q.failed
	if checks {
		q.download.add(status, q.inputs.plus(statusOffset), statusBytes)
	}
	if err := q.submit(); err != nil {
		return err
	}
	if err := q.submitter.finish(); err != nil || !checks {
		return err
	}
	if check := binary.LittleEndian.Uint32(status.bytes(statusBytes)); check != spirv.Passed {
		return q.failure(int(check))
	}
	return nil
}

// failure returns that of the check with the given number.
func (q *queue) failure(check int) error {
	i, found := slices.BinarySearchFunc(q.code.checks, check, func(c command, check int) int { return cmp.Compare(c.firstCheck, check) })
	if !found {
		i--
	}
	c := &q.code.checks[i]
	q.failed = true
	return &device.Failure{Step: c.step, Status: check - c.firstCheck + 1, Iterations: q.iterationsOf(c), Overran: true, Steps: &stepper{queue: q}}
}

func (q *queue) Output(offset, bytes int) ([]byte, error) {
	for _, o := range q.outputs {
		if o.offset == offset && o.bytes == bytes {
			return q.staging.plus(o.staged).bytes(bytes), nil
		}
	}
	panic("gradc: internal error: the call did not want this output")
}

func (q *queue) End() {
	q.dropUnsubmitted()
	if q.binding != nil {
		q.code.unbind(q.binding)
	}
	q.iterations = q.iterations[:0]
	q.failed = false
	q.call = nil
	q.code = nil
	q.binding = nil
}
