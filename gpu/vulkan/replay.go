package vulkan

import (
	"context"

	"github.com/gradc/gradc/runtime/program"
)

// A stepper is a queue whose call has failed, as a device.Stepper.
type stepper struct {
	*queue
	commands *commandBuffer
	err      error // of a Read, for the next Run to return
}

func (s *stepper) Run(ctx context.Context, steps []program.Step, iterations []int) error {
	again := &scheduler{kernels: s.code.kernels, iterations: append([]int(nil), iterations...), driven: make([]bool, len(iterations))}
	for _, n := range again.schedule(steps) {
		if s.err == nil {
			s.err = ctx.Err()
		}
		if s.err != nil {
			break
		}
		r := recording{commands: s.commands}
		s.err = s.record(&r, n.batch, false)
		if s.err == nil {
			s.commands = r.commands
			s.err = s.submitter.run(r.commands)
		}
		if r.table != nil {
			r.table.Free()
		}
	}
	return s.err
}

func (s *stepper) Read(o *program.Operand, iterations []int, bytes int) []byte {
	data, err := s.device.copier.read(s.place(o, iterations), bytes)
	if err != nil {
		s.err = err
		return make([]byte, bytes)
	}
	return data
}
