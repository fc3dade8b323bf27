package spirv_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/program"
)

// A mode is a way to lower and run kernels.
type mode struct {
	tiny, wide  bool // see LowerTiny
	watch       bool // see watched
	reciprocals bool // see byReciprocals
	bare        bool // whether to do without subgroups and cooperative matrices
	soft        bool // whether to do without F64
	candidate   int  // which of a stage's shaders runs, if it has so many
}

// modes are taken in turn by tests that have many cases.
var modes = []mode{{}, {tiny: true, watch: true}, {tiny: true, wide: true}, {watch: true}, {tiny: true, bare: true}}

func (m mode) lower(t *plan.Task, commit bool, d spirv.Device) []spirv.Stage {
	if m.bare {
		d.Subgroup = 0
	}
	if m.soft {
		d.Float64 = false
	}
	site := spirv.SiteOf(t, commit)
	switch {
	case t.Kind == program.Copy:
		return []spirv.Stage{spirv.Copy(t.In[0].Type.Bytes(), site, d)}
	case m.tiny:
		return spirv.LowerTiny(t.Kernel, site, d, m.wide)
	}
	return spirv.Lower(t.Kernel, site, d)
}

// planOf plans the one function of a module of primitives, with kernels of any types and the thinnest matmuls.
func planOf(t testing.TB, m *ir.Module, without ...string) *plan.Plan {
	t.Helper()
	gpu := target.CPU()
	gpu.LaneBytes = nil
	gpu.PanelWidths = nil
	gpu.FusesPlacements = false
	optimized, err := passes.Optimize(passes.Primitive{Module: m}, gpu, passes.Verify(), passes.Without(without...))
	if err != nil {
		t.Fatal(err)
	}
	planned, err := passes.Plan(optimized, passes.Verify(), passes.Without(without...))
	if err != nil {
		t.Fatalf("%v\n%v", err, m)
	}
	return planned.Plans[0]
}

// eachTask visits the kernels and the copies of a plan.
func eachTask(p *plan.Plan, visit func(t *plan.Task, commit bool)) {
	var walk func(tasks []*plan.Task, commit bool)
	walk = func(tasks []*plan.Task, commit bool) {
		for _, t := range tasks {
			visit(t, commit)
			walk(slices.Concat(t.Body, t.Else), commit)
		}
	}
	walk(slices.Concat(p.Prepare, p.Compute), false)
	walk(p.Commit, true)
}

func hasShaders(t *plan.Task) bool {
	return t.Kind == program.Run || t.Kind == program.Copy && t.In[0].Type.Bytes() > 0
}

var spirvVal = sync.OnceValues(func() (string, error) { return exec.LookPath("spirv-val") })

// validate fails the test unless spirv-val accepts a module.
func validate(t testing.TB, words []uint32) {
	t.Helper()
	path, err := spirvVal()
	if err != nil {
		t.Fatal(err)
	}
	module, _ := binary.Append(nil, binary.LittleEndian, words)
	cmd := exec.Command(path, "--target-env", "vulkan1.2", "-")
	cmd.Stdin = bytes.NewReader(module)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("spirv-val: %v\n%s", err, out)
	}
}

const (
	guardBytes = 256
	unset      = 0xff // a NaN as a float, so that a stray read shows too; and all of spirv.Passed
)

// A runner follows a plan without the runtime, in one buffer of the device, in
// which each of the plan's buffers and each workspace has guards on both sides.
type runner struct {
	mode
	t      testing.TB
	device *vulkan.Device

	image  []byte // what the buffer starts as
	guards [][2]int
	places map[any]int // of a buffer, by its key, and of a task's workspace
	stages map[*plan.Task][]spirv.Stage
	table  int // the place of the addresses that do not fit the push constants; the status is at 0

	memory *vulkan.Buffer
	shadow int        // the distance to each of its two shadows
	checks []*ir.Node // by their numbers
}

// A failure is the first check that has not held.
type failure struct{ *ir.Node }

func (f failure) Error() string { return "check failed: " + f.Attrs.Message }

// execute runs a plan, and returns its results and how many candidates a stage has had at most.
// The results are there after a [failure] too.
func execute(t testing.TB, p *plan.Plan, args map[string]*ir.Array, m mode) (results []*ir.Array, candidates int, err error) {
	t.Helper()
	r := &runner{mode: m, t: t, device: gputest.Device(t), places: map[any]int{}, stages: map[*plan.Task][]spirv.Stage{}}
	abilities := r.device.Shaders
	if abilities.Software && abilities.Subgroup == 16 {
		// Made to have 16 lanes, Mesa 26.2's lavapipe crashes as it compiles a cooperative matrix, or the masking of a 64-bit value.
		abilities.Matrices = nil
		r.wide = false
		for n := range p.Func.Body.All() {
			if slices.ContainsFunc(slices.Concat(n.Args, n.Results), func(v *ir.Value) bool { return v.DType.Size() == 8 }) {
				t.Skip("lavapipe cannot compile 64-bit elements for subgroups of 16")
			}
		}
	}
	r.allot("status", 4, nil)
	r.table = r.allot("table", 1<<12, nil)
	eachTask(p, func(task *plan.Task, commit bool) {
		for _, at := range slices.Concat(task.In, task.Out) {
			r.allotBuffer(p, at.Buffer, args)
		}
		if !hasShaders(task) {
			return
		}
		stages := r.lower(task, commit, abilities)
		r.stages[task] = stages
		r.allot(task, stages[0].Workspace, nil)
		for _, s := range stages {
			candidates = max(candidates, len(s.Shaders))
			for _, shader := range s.Shaders {
				if m.candidate == 0 {
					validate(t, shader.Words)
				}
			}
		}
	})
	for _, at := range p.Results {
		r.allotBuffer(p, at.Buffer, args)
	}

	r.shadow = 1 << bits.Len(uint(len(r.image)))
	if m.watch {
		r.image = append(r.image, bytes.Repeat([]byte{unset}, 3*r.shadow-len(r.image))...)
	}
	memory, err := r.device.Upload(r.image)
	r.must(err)
	defer memory.Free()
	r.memory = memory.(*vulkan.Buffer)
	r.run(slices.Concat(p.Prepare, p.Compute, p.Commit), nil)

	after := r.read()
	for i, at := range p.Results {
		results = append(results, ir.NewArray(p.Func.Body.Results[i].Type))
		copy(results[i].Data, after[r.offset(at, nil):])
	}
	return results, candidates, r.inspect(after)
}

func (r *runner) must(err error) {
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *runner) read() []byte {
	data, err := r.memory.CopyOut()
	r.must(err)
	return data
}

// allot returns the place that it has given a key, with a guard after it.
func (r *runner) allot(key any, size int, data []byte) int {
	if _, ok := r.places[key]; !ok {
		start := len(r.image)
		end := (start+size)/guardBytes*guardBytes + 2*guardBytes
		r.image = append(r.image, bytes.Repeat([]byte{unset}, end-start)...)
		copy(r.image[start:], data)
		r.guards = append(r.guards, [2]int{start + size, end})
		r.places[key] = start
	}
	return r.places[key]
}

func (r *runner) allotBuffer(p *plan.Plan, b *plan.Buffer, args map[string]*ir.Array) {
	var data []byte
	switch b.Space {
	case program.InInput:
		data = args[p.Func.Params[b.Port].Name].Data
	case program.InVariable:
		data = args[b.Var.Name].Data
	case program.InConstant:
		data = b.Data.Data
	}
	r.allot(b, b.Bytes, data)
}

func (r *runner) offset(at plan.Place, iterations []int) int {
	offset := r.places[at.Buffer] + at.Start
	for depth, stride := range at.Strides {
		offset += stride * iterations[depth]
	}
	return offset
}

func (r *runner) run(tasks []*plan.Task, iterations []int) {
	for _, t := range tasks {
		holds := func() bool { return r.read()[r.offset(t.In[0], iterations)] != 0 }
		switch t.Kind {
		case program.Run, program.Copy:
			for _, s := range r.stages[t] {
				r.dispatch(t, s, iterations)
			}
		case program.Branch:
			if holds() {
				r.run(t.Body, iterations)
			} else {
				r.run(t.Else, iterations)
			}
		case program.Repeat:
			for i := range t.Node.Attrs.Count {
				r.run(t.Body, append(iterations, i))
			}
		case program.While:
			for i := 0; holds(); i++ {
				r.run(t.Body, append(iterations, i))
			}
		default:
			r.interpret(t, iterations)
		}
	}
}

// interpret runs a task that is left to the host.
func (r *runner) interpret(t *plan.Task, iterations []int) {
	memory := r.read()
	var args []*ir.Array
	for i, at := range t.In {
		args = append(args, ir.NewArray(t.Node.Args[i].Type))
		copy(args[i].Data, memory[r.offset(at, iterations):])
	}
	results, err := interp.Eval(t.Node, args...)
	r.must(err)
	for i, a := range results {
		r.must(r.memory.CopyIn(r.offset(t.Out[i], iterations), a.Data))
	}
}

func (r *runner) dispatch(t *plan.Task, s spirv.Stage, iterations []int) {
	base := r.memory.Address()
	operands := slices.Concat(t.In, t.Out)
	var addresses []uint64
	for _, arg := range s.Args {
		offset := r.places[t]
		if arg.Index < len(operands) {
			offset = r.offset(operands[arg.Index], iterations)
		}
		addresses = append(addresses, base+uint64(offset+arg.Offset))
	}
	push := spirv.Push{Status: base, FirstCheck: uint32(len(r.checks)), More: base + uint64(r.table)}
	if more := addresses[copy(push.Args[:], addresses):]; len(more) > 0 {
		table, _ := binary.Append(nil, binary.LittleEndian, more)
		r.must(r.memory.CopyIn(r.table, table))
	}
	for _, i := range s.Checks {
		r.checks = append(r.checks, t.Kernel.Nodes[i])
	}
	shader := s.Shaders[min(r.candidate, len(s.Shaders)-1)]
	if r.reciprocals {
		shader.Words = byReciprocals(shader.Words)
	}
	if r.watch {
		shader.Words = watched(shader.Words, r.shadow)
	}
	_, err := r.device.Run(program.Shader(shader), push)
	r.must(err)
}

// inspect looks at the guards, the shadows and the status.
func (r *runner) inspect(memory []byte) error {
	isTouched := func(start, end int) bool { return bytes.Count(memory[start:end], []byte{unset}) < end-start }
	for _, g := range r.guards {
		if isTouched(g[0], g[1]) {
			return fmt.Errorf("the guard at %d was overwritten", g[0])
		}
		if r.watch && isTouched(r.shadow+g[0], r.shadow+g[1]) {
			return fmt.Errorf("the guard at %d was read", g[0])
		}
	}
	if r.watch && isTouched(2*r.shadow, 3*r.shadow) {
		return errors.New("an address was misaligned")
	}
	if status := binary.LittleEndian.Uint32(memory); status != spirv.Passed {
		return failure{r.checks[status]}
	}
	return nil
}
