// Package cpu is the device that runs kernels on this process's own threads.
//
// Its buffers are host memory, so nothing is copied to or from it: kernels read a
// call's inputs where the caller has them, and a variable's first value where the
// program has it. A queue walks a list of steps, turns each one's operands into
// addresses, and has package pool spread the tiles of a kernel over threads.
//
// This package is gradc's own, and may change in any release.
package cpu

import (
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/device/cpu/pool"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// New returns the CPU, on which one call uses at most the given number of threads.
func New(threads int) device.Device { return processor{threads} }

type processor struct{ threads int }

func (p processor) Allocate(bytes int) (device.Buffer, error) {
	b, err := p.Zeros(bytes)
	if err == nil {
		b.(buffer).WillFill()
	}
	return b, err
}

func (processor) Zeros(bytes int) (device.Buffer, error) {
	block, err := memory.NewBlock(bytes)
	if err != nil {
		return nil, err
	}
	return buffer{block}, nil
}

func (processor) Upload(data []byte) (device.Buffer, error) {
	data, err := memory.Aligned(data)
	if err != nil {
		return nil, err
	}
	return buffer{&memory.Block{Bytes: data}}, nil
}

type buffer struct{ *memory.Block }

func (b buffer) CopyIn(offset int, data []byte) error {
	b.Write(offset, data)
	return nil
}

func (b buffer) CopyOut() ([]byte, error) { return b.Bytes, nil }

func addressOf(b device.Buffer) unsafe.Pointer { return memory.Address(b.(buffer).Bytes) }

// code is a function, with what can be looked up before its first call.
type code struct {
	*program.Func
	constants []unsafe.Pointer
	hosts     map[*program.Host]host.Start
	routines  map[*program.Host]host.Routine
	operands  int // the longest table of any step, with its place for the scratch
	variables int // one more than the highest index that it uses
	tuner     *pool.Tuner
}

func (p processor) Load(f *program.Func, constants []device.Buffer) (device.Code, error) {
	c := &code{Func: f, hosts: map[*program.Host]host.Start{}, routines: map[*program.Host]host.Routine{}}
	for _, b := range constants {
		c.constants = append(c.constants, addressOf(b))
	}
	for _, used := range [...][]int{f.Reads, f.Writes} {
		for _, v := range used {
			c.variables = max(c.variables, v+1)
		}
	}
	if p.threads > 1 {
		c.tuner = pool.NewTuner(jobTimes(slices.Concat(f.Compute, f.Commit), 1))
	}
	for s := range f.AllSteps() {
		c.operands = max(c.operands, 1+len(s.Operands))
		var err error
		switch s.Kind {
		case program.Start:
			c.hosts[s.Host], err = host.Resolve(s.Host)
		case program.Routine:
			c.routines[s.Host], err = host.ResolveRoutine(s.Host)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// jobTimes returns the rough time of each kernel of some steps, in loops and branches too.
func jobTimes(steps []program.Step, repeats int) (jobs []pool.JobTime) {
	for _, s := range steps {
		waves := max(s.Waves, 1)
		jobs = append(jobs, pool.JobTime{Nanos: s.Nanos / waves, Count: repeats * waves})
		inner := repeats
		if s.Kind == program.Repeat {
			inner *= s.Count
		}
		jobs = append(jobs, jobTimes(slices.Concat(s.Body, s.Else), inner)...)
	}
	return jobs
}

func (c *code) Bytes() int { return c.CodeBytes }

func (c *code) Brief() bool { return false }
