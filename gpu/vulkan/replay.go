package vulkan

import (
	"cmp"
	"context"
	"slices"

	"github.com/gradc/gradc/runtime/program"
)

// A stepper is a queue whose call has failed, as a device.Stepper.
type stepper struct {
	*queue
	commands *commandBuffer
	err      error // of a Read, for the next Run to return
}

func (s *stepper) Run(ctx context.Context, steps []program.Step, iterations []int) error {
	s.iterations = append(s.iterations[:0], iterations...)
	again := &scheduler{kernels: s.code.kernels, iterations: make([]int, len(iterations)), driven: slices.Repeat([]bool{true}, len(iterations))}
	for _, n := range again.schedule(steps) {
		if err := cmp.Or(s.err, ctx.Err()); err != nil {
			return err
		}
		if n.batch != nil {
			s.err = s.runOnce(n.batch)
		} else {
			s.err = cmp.Or(s.routine(ctx, n.step), s.synchronize())
		}
	}
	return s.err
}

func (s *stepper) runOnce(b *batch) error {
	r := recording{commands: s.commands}
	if err := s.record(&r, b, false); err != nil {
		return err
	}
	s.commands = r.commands
	if r.table != nil {
		defer r.table.Free()
	}
	return s.submitter.run(r.commands)
}

func (s *stepper) Read(o *program.Operand, iterations []int, bytes int) []byte {
	data, err := s.device.copier.read(s.place(o, iterations), bytes)
	if err != nil {
		s.err = err
		return make([]byte, bytes)
	}
	return data
}
