package vulkan

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
	"golang.org/x/sync/errgroup"
)

// code is a function that is ready to be recorded.
type code struct {
	*program.Func
	constants []*Buffer
	kernels   []kernel
	phases    [][]node // by device.Phase
	batches   int
	checks    []command
	hosts     map[*program.Host]*hostCall
	layout    layout

	mu       sync.Mutex
	bindings []*binding // those that no call is using, the latest last
}

// A kernel is a dispatch, with the shader that was chosen for it.
type kernel struct {
	pipeline   *pipeline
	groups     [3]int
	args       []program.Arg
	concurrent bool
	nanos      int
}

// Load implements [device.Device].
func (d *Device) Load(f *program.Func, constants []device.Buffer) (device.Code, error) {
	c := &code{Func: f, layout: layoutOf(f)}
	for _, b := range constants {
		c.constants = append(c.constants, b.(*Buffer))
	}
	if err := c.resolveHosts(); err != nil {
		return nil, err
	}
	kernels, err := d.loadKernels(f.Dispatches)
	if err != nil {
		return nil, err
	}
	s := &scheduler{kernels: kernels}
	for phase := range device.Fill(len(f.Entries)) {
		c.phases = append(c.phases, s.schedule(phase.Steps(f)))
	}
	c.kernels, c.batches, c.checks = kernels, s.batches, s.checks
	return c, nil
}

// loadKernels compiles shaders on all cores, and then tunes on an otherwise idle device.
func (d *Device) loadKernels(dispatches []program.Dispatch) ([]kernel, error) {
	candidates := make([][]program.Shader, len(dispatches))
	compiled := make([][]*pipeline, len(dispatches))
	var compiling errgroup.Group
	compiling.SetLimit(runtime.GOMAXPROCS(0))
	for i := range dispatches {
		candidates[i] = d.candidates(&dispatches[i])
		compiled[i] = make([]*pipeline, len(candidates[i]))
		for j, s := range candidates[i] {
			compiling.Go(func() (err error) {
				compiled[i][j], err = d.pipeline(s)
				return err
			})
		}
	}
	if err := compiling.Wait(); err != nil {
		return nil, fmt.Errorf("the driver cannot compile a shader: %w", err)
	}

	kernels := make([]kernel, len(dispatches))
	for i, dispatch := range dispatches {
		best := 0
		if len(candidates[i]) > 1 {
			var err error
			best, err = d.tune(&dispatch)
			if err != nil {
				return nil, err
			}
		}
		kernels[i] = kernel{compiled[i][best], candidates[i][best].Groups, dispatch.Args, dispatch.Concurrent, dispatch.Nanos}
	}
	return kernels, nil
}

func (c *code) Bytes() int { return c.CodeBytes }

func (c *code) Brief() bool {
	short := func(nodes []node) bool { return len(nodes) == 0 || len(nodes) == 1 && nodes[0].batch != nil }
	return short(c.phases[device.Compute]) && short(c.phases[device.Commit])
}

// A binding is a function's batches, recorded for one choice of buffers. A call has it to itself.
type binding struct {
	addresses  []uint64
	profiled   bool
	recordings []recording // by batch
}

// keptBindings is how many a function keeps, for its forks and for calls that run side by side.
const keptBindings = 16

// bind returns a binding for the given addresses. If it is a new one, nothing is recorded in it yet.
func (c *code) bind(addresses []uint64, profiled bool) *binding {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, b := range slices.Backward(c.bindings) {
		if b.profiled == profiled && slices.Equal(b.addresses, addresses) {
			c.bindings = slices.Delete(c.bindings, i, i+1)
			return b
		}
	}
	b := &binding{recordings: make([]recording, c.batches)}
	if len(c.bindings) >= keptBindings { // the oldest gives up its command buffers
		b = c.bindings[0]
		c.bindings = slices.Delete(c.bindings, 0, 1)
		for i := range b.recordings {
			b.recordings[i].valid = false
		}
	}
	b.addresses = append(b.addresses[:0], addresses...)
	b.profiled = profiled
	return b
}

func (c *code) unbind(b *binding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bindings = append(c.bindings, b)
}

// A recording is a batch in a command buffer.
type recording struct {
	commands   *commandBuffer
	valid      bool
	iterations []int      // the host's, when it was recorded
	table      *Buffer    // the addresses that do not fit among the push constants
	watch      *stopwatch // if it is profiled
}

// record writes b to r, with the addresses that it has now. A profile needs a barrier after every dispatch.
func (q *queue) record(r *recording, b *batch, profiled bool) (err error) {
	d := q.device
	r.valid = false
	if r.commands == nil {
		r.commands, err = d.newCommandBuffer()
		if err != nil {
			return err
		}
	}
	if profiled && r.watch == nil {
		r.watch, err = d.newStopwatch(len(b.commands) + 1)
		if err != nil {
			return err
		}
	}
	pushes, err := q.pushConstants(r, b)
	if err != nil {
		return err
	}
	err = r.commands.record(shaders, func() {
		if profiled {
			r.watch.stamp(r.commands, 0)
		}
		for i, c := range b.commands {
			if i > 0 && (profiled || c.level != b.commands[i-1].level) {
				r.commands.barrier(shaders, shaders)
			}
			r.commands.dispatch(c.kernel.pipeline, &pushes[i], c.grid)
			if profiled {
				r.watch.stamp(r.commands, i+1)
			}
		}
	})
	r.valid = err == nil
	r.iterations = append(r.iterations[:0], q.iterations...)
	return err
}

// pushConstants returns those of each command of b, and writes r's table.
func (q *queue) pushConstants(r *recording, b *batch) (_ []spirv.Push, err error) {
	pushes := make([]spirv.Push, len(b.commands))
	var table []uint64
	for i, c := range b.commands {
		pushes[i] = spirv.Push{Status: q.inputs.plus(statusOffset).address(), FirstCheck: uint32(c.firstCheck), More: uint64(len(bytesOf(table)))}
		iterations := q.iterationsOf(&c)
		for j, arg := range c.kernel.args {
			address := q.place(&c.step.Operands[arg.Operand], iterations).address()
			if j < spirv.InlineArgs {
				pushes[i].Args[j] = address
			} else {
				table = append(table, address)
			}
		}
	}
	if len(table) == 0 {
		return pushes, nil
	}
	if r.table == nil {
		r.table, err = q.device.local.allocate(len(bytesOf(table)))
		if err != nil {
			return nil, err
		}
	}
	for i := range pushes {
		pushes[i].More += r.table.address()
	}
	return pushes, q.device.copier.write(r.table.place, bytesOf(table))
}
