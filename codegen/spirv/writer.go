package spirv

import (
	"slices"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// A grid is the threads of a dispatch.
type grid struct {
	groups, threads int
	subgroups       bool // whether threads work with the others of their subgroup
	cooperative     bool // whether they do that with cooperative matrices
}

// A writer writes one shader.
type writer struct {
	*asm.Module
	*lowering
	grid  grid
	stage *Stage

	group  index // which workgroup this is
	thread index // which of its threads; those of a subgroup are neighbours, if subgroups are used

	addresses map[int]asm.Value // of the stage's Args
	failed    *asm.Pointer      // the first of the stage's checks that this thread has seen to fail
}

// dispatch adds a stage that has one shader.
func (l *lowering) dispatch(g grid, body func(w *writer)) {
	var s Stage
	l.addShader(&s, "", g, body)
	l.stages = append(l.stages, s)
}

// addShader adds to s a shader whose threads each run body.
func (l *lowering) addShader(s *Stage, name string, g grid, body func(w *writer)) {
	w := &writer{Module: asm.New(g.threads, g.cooperative), lowering: l, grid: g, stage: s, addresses: map[int]asm.Value{}}
	if !l.device.Float64 {
		w.EmulateF64()
	}
	shader := Shader{Name: name, Groups: l.spread(g.groups)}
	if g.subgroups {
		shader.Subgroup = l.device.Subgroup
	}
	w.findThread()

	// Both conditions hold for all of a workgroup or for none of it, so body may have barriers.
	w.group = w.findGroup(shader.Groups)
	runs := w.below(w.group, g.groups)
	w.group.most = g.groups - 1
	if l.site.Commit {
		runs = w.both(runs, w.Do(asm.IEqual, w.Load(w.status()), w.word(Passed)))
	}
	w.when(runs, func() { body(w) })

	w.report()
	w.controlFloats()
	shader.Words = w.Finish()
	s.Shaders = append(s.Shaders, shader)
}

// spread lays at least n workgroups along three axes, with few to spare.
func (l *lowering) spread(n int) [3]int {
	z := ceilDiv(n, l.limits.groups*l.limits.groups)
	y := ceilDiv(n, z*l.limits.groups)
	return [3]int{ceilDiv(n, y*z), y, z}
}

func (w *writer) findGroup(groups [3]int) (group index) {
	ids := w.Scalars(w.Input(asm.Workgroup))
	for axis, size := range slices.Backward(groups[:]) {
		group = w.add(w.scale(group, size), w.bounded(ids[axis], size))
	}
	return group
}

// findThread numbers the threads. Vulkan does not say which of them make a subgroup, so where
// that matters the number is made from the subgroup's.
func (w *writer) findThread() {
	if !w.grid.subgroups {
		w.thread = w.bounded(w.Input(asm.ThreadInGroup), w.grid.threads)
		return
	}
	size := w.device.Subgroup
	subgroup := w.bounded(w.Input(asm.Subgroup), w.grid.threads/size)
	w.thread = w.add(w.scale(subgroup, size), w.bounded(w.Input(asm.ThreadInSubgroup), size))
}

// controlFloats asks for as much of IEEE 754 as the device offers.
func (w *writer) controlFloats() {
	ask := func(c asm.FloatControl, types []ir.DType) {
		for _, t := range types {
			w.Control(c, 8*t.Size())
		}
	}
	ask(asm.SignedZeroInfNanPreserve, w.device.KeepsNaN)
	ask(asm.DenormPreserve, w.device.KeepsSubnormals)
	ask(asm.RoundingModeRTE, w.device.RoundsToEven)
}

// The places of a [Push]'s fields, counted in addresses.
const (
	addressBytes   = 8
	pushStatus     = int(unsafe.Offsetof(Push{}.Status) / addressBytes)
	pushFirstCheck = int(unsafe.Offsetof(Push{}.FirstCheck) / addressBytes)
	pushArgs       = int(unsafe.Offsetof(Push{}.Args) / addressBytes)
	pushMore       = int(unsafe.Offsetof(Push{}.More) / addressBytes)
)

// addressOf returns the address of an operand, which becomes one of the stage's Args if it is not yet.
func (w *writer) addressOf(a Arg) asm.Value {
	i := slices.IndexFunc(w.stage.Args, func(b Arg) bool { return b.Index == a.Index && b.Offset == a.Offset })
	if i < 0 {
		i = len(w.stage.Args)
		w.stage.Args = append(w.stage.Args, a)
	}
	known := &w.stage.Args[i]
	known.Writes = known.Writes || a.Writes

	if _, ok := w.addresses[i]; !ok {
		w.AtEntry(func() {
			if i < InlineArgs {
				w.addresses[i] = w.Pushed(pushArgs + i)
				return
			}
			entry := w.Do(asm.IAdd, w.Pushed(pushMore), w.Const(asm.I64, uint64(i-InlineArgs)*addressBytes))
			w.addresses[i] = w.Load(w.Global(asm.I64, entry, addressBytes))
		})
	}
	return w.addresses[i]
}

func (w *writer) status() asm.Pointer { return w.Global(asm.I32, w.Pushed(pushStatus), ir.I32.Size()) }

// failUnless notes that a check has failed, unless ok is true.
func (w *writer) failUnless(check *ir.Node, ok asm.Value) {
	if w.failed == nil {
		w.AtEntry(func() { w.failed = new(w.Var(w.word(Passed))) })
		w.stage.Checks = nil
		for i, n := range w.kernel.Nodes {
			if n.Op.Is(ir.Effect) {
				w.stage.Checks = append(w.stage.Checks, i)
			}
		}
	}
	number := slices.Index(w.stage.Checks, slices.Index(w.kernel.Nodes, check))
	first := w.Load(*w.failed)
	w.Store(*w.failed, w.Do(asm.Select, ok, first, w.Do(asm.UMin, first, w.word(uint32(number)))))
}

// report lowers the status, if one of this thread's checks has failed.
func (w *writer) report() {
	if w.failed == nil {
		return
	}
	first := w.Load(*w.failed)
	w.If(w.Do(asm.INotEqual, first, w.word(Passed)), func() {
		w.AtomicMin(w.status(), w.Do(asm.IAdd, first, w.To(asm.UConvert, asm.I32, w.Pushed(pushFirstCheck))))
	})
}

func (w *writer) word(bits uint32) asm.Value { return w.Const(asm.I32, uint64(bits)) }

// always is the condition that is known to hold, and so needs no code.
var always asm.Value

func (w *writer) both(a, b asm.Value) asm.Value {
	switch {
	case a == always:
		return b
	case b == always:
		return a
	}
	return w.Do(asm.LogicalAnd, a, b)
}

// when runs body if cond holds.
func (w *writer) when(cond asm.Value, body func()) {
	if cond == always {
		body()
	} else {
		w.If(cond, body)
	}
}

// masked returns x if cond holds, and otherwise the other in every lane.
func (w *writer) masked(cond asm.Value, x, other vector) vector {
	if cond == always {
		return x
	}
	return each(func(v ...asm.Value) asm.Value { return w.Do(asm.Select, cond, v[0], v[1]) }, x, other)
}
