package vulkan

import (
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/runtime/program"
)

// The best tile for a matmul depends on the device. A dispatch therefore comes with several shaders
// that give the same bits. The first time that a device meets them it times each, and the choice is
// kept on disk. They take turns, and each counts with its best time, since a GPU that was idle
// speeds up as it works.

const (
	tuningRounds = 5
	// A later shader must beat the best so far by one part in this many, so that noise decides nothing.
	tuningMargin = 32
)

// candidates returns the shaders of a dispatch that are worth compiling.
func (d *Device) candidates(dispatch *program.Dispatch) []program.Shader {
	all := dispatch.Shaders
	if len(all) == 1 || !d.tunes || dispatch.Nanos > longestDispatch {
		return all[:1]
	}
	chosen := string(d.pipelines.disk.get("choice", digestOf(all...)))
	if i := slices.IndexFunc(all, func(s program.Shader) bool { return s.Name == chosen }); i >= 0 {
		return all[i : i+1]
	}
	return all
}

// tune returns the index of the fastest shader of a dispatch, or 0 if there is no room to try them.
func (d *Device) tune(dispatch *program.Dispatch) (int, error) {
	scratch, push, err := d.scratchFor(dispatch)
	if err != nil {
		return 0, d.err()
	}
	defer scratch.Free()
	times := slices.Repeat([]time.Duration{math.MaxInt64}, len(dispatch.Shaders))
	for range tuningRounds {
		for i, s := range dispatch.Shaders {
			elapsed, err := d.Run(s, push)
			if err != nil {
				return 0, err
			}
			times[i] = min(times[i], elapsed)
		}
	}
	best := fastest(times)
	d.pipelines.disk.put("choice", digestOf(dispatch.Shaders...), []byte(dispatch.Shaders[best].Name))
	return best, nil
}

func fastest(times []time.Duration) (best int) {
	for i, t := range times {
		if t < times[best]-times[best]/tuningMargin {
			best = i
		}
	}
	return best
}

// scratchFor returns zeros for all the arguments of a dispatch, which follow a status and a table of their addresses.
func (d *Device) scratchFor(dispatch *program.Dispatch) (*Buffer, spirv.Push, error) {
	table := make([]uint64, 1+len(dispatch.Args))
	size := aligned(len(bytesOf(table)))
	addresses := table[1:]
	for i, arg := range dispatch.Args {
		addresses[i] = uint64(size + arg.Skew)
		size += aligned(arg.Skew + arg.Bytes)
	}
	scratch, err := d.local.allocate(size)
	if err != nil {
		return nil, spirv.Push{}, err
	}
	table[0] = spirv.Passed
	for i := range addresses {
		addresses[i] += scratch.address()
	}
	push := spirv.Push{Status: scratch.address(), More: scratch.plus(8 * (1 + spirv.InlineArgs)).address()}
	copy(push.Args[:], addresses)
	if err := scratch.clear(); err != nil {
		return nil, push, err
	}
	return scratch, push, d.copier.write(scratch.place, bytesOf(table))
}

// Run runs one shader to its end, and returns how long the device took. The caller keeps the buffers alive.
func (d *Device) Run(s program.Shader, push spirv.Push) (time.Duration, error) {
	p, err := d.pipeline(s)
	if err != nil {
		return 0, err
	}
	defer runtime.KeepAlive(p)
	watch, err := d.newStopwatch(2)
	if err != nil {
		return 0, err
	}
	if err := d.copier.run(shaders, func(b *commandBuffer) {
		watch.stamp(b, 0)
		b.dispatch(p, &push, grid{count: s.Groups})
		watch.stamp(b, 1)
	}); err != nil {
		return 0, err
	}
	err = watch.read()
	return watch.lap(0), err
}
