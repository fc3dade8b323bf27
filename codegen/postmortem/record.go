package postmortem

import (
	"slices"
	"unsafe"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/runtime/program"
)

// A Record is what a compiled function keeps of its IR, to explain failures.
//
// Running the passes again would take as long as ten calls, so the IR is kept, but
// little of it. A function that checks nothing for NaNs, as for inference, keeps only
// the kernels that hold checks. Kernels that compute the same, as in repeated
// layers, share one region, beside which each keeps four bytes for a node.
type Record struct {
	tasks []*task
	notes []note
	arena int // bytes
	bytes int
}

// A note is what sets a node apart from the same node of an equal kernel.
type note struct {
	ir.Origin
	code    diag.Code
	message string
}

// A task is a kernel, a routine, a copy, a loop or a branch. Host calls are left out.
type task struct {
	steps    []program.Step    // a kernel's stages, or else one
	region   *ir.Region        // nil if only the steps are needed
	notes    []int32           // for each node of the region, its place in Record.notes
	operands []program.Operand // the region's parameters and then its results
	// buffers has one for each operand. It is nil unless the function checks for NaNs.
	buffers []*buffer
	checks  map[*program.Step][]int // for each stage, and each status from 1, a place in the region

	body, otherwise []*task
	loop            *loop
}

type loop struct {
	pos     diag.Pos
	reverse bool
}

// A buffer is the whole of what an operand lies in: a loop's operand may be one row of it.
type buffer struct {
	offset, bytes int
	port          *ir.Port // for an input or a variable
	portIndex     int
	shape         []int // of the port
	recipe        *task // for a constant or a cached value: how it is made from variables
}

// A Lowered says what a kernel has become, beyond what its steps show.
type Lowered struct {
	Operands []program.Operand // its parameters and then its results, of which a stage has only some
	Checks   [][]int           // for each stage, the places of its checks among the kernel's nodes
}

// New returns the record of f, which was made from p, or nil if f cannot fail.
func New(p *plan.Plan, f *program.Func, kernels map[*plan.Task]Lowered) *Record {
	if len(f.Failures) == 0 {
		return nil
	}
	w := &recorder{
		record: &Record{arena: f.Arena}, plan: p, entries: f.Entries, kernels: kernels,
		regions: map[string]*ir.Region{}, notes: map[note]int32{}, buffers: map[*plan.Buffer]*buffer{}, ports: map[*ir.Variable]int{},
	}
	for n := range p.Func.Body.All() {
		w.traces = w.traces || n.Op == ir.CheckFinite
	}
	for i, port := range p.Func.Params {
		w.ports[port.Var] = i
	}
	w.record.tasks = w.tasks(p.Compute, f.Compute)
	w.record.bytes += cap(w.record.notes) * int(unsafe.Sizeof(note{}))
	return w.record
}

type recorder struct {
	record  *Record
	plan    *plan.Plan
	entries []program.Entry
	kernels map[*plan.Task]Lowered
	traces  bool // whether a NaN may have to be followed through every kernel

	regions map[string]*ir.Region
	notes   map[note]int32
	buffers map[*plan.Buffer]*buffer
	ports   map[*ir.Variable]int
}

// tasks pairs the planned tasks with the steps that they became.
func (w *recorder) tasks(planned []*plan.Task, steps []program.Step) []*task {
	var tasks []*task
	plain := 0 // how many steps before these are in the last task, if it has nothing but steps
	for _, from := range planned {
		count := 1
		if from.Kind == program.Run {
			count = len(w.kernels[from].Checks)
		}
		t := w.task(from, steps[:count])
		switch {
		case from.Kind == program.Start || from.Kind == program.Wait:
			plain = 0
		case t.region != nil || from.Kind != program.Run:
			tasks = append(tasks, t)
			plain = 0
		case plain > 0:
			plain += count
			last := tasks[len(tasks)-1]
			last.steps = last.steps[:plain]
		case count > 0:
			tasks = append(tasks, t)
			plain = count
		}
		steps = steps[count:]
	}
	return tasks
}

func (w *recorder) task(from *plan.Task, steps []program.Step) *task {
	t := &task{steps: steps}
	switch from.Kind {
	case program.Repeat, program.While:
		t.loop = &loop{from.Node.Pos, from.Node.Attrs.Reverse}
		t.body = w.tasks(from.Body, steps[0].Body)
	case program.Branch:
		t.body = w.tasks(from.Body, steps[0].Body)
		t.otherwise = w.tasks(from.Else, steps[0].Else)
	case program.Copy:
		if w.traces {
			b := rewrite.New(from.In[0].Type)
			w.keep(t, b.Return(b.Op(ir.Copy, b.Region.Params[0])))
			t.operands = []program.Operand{steps[0].Operands[1], steps[0].Operands[0]}
		}
	case program.Routine:
		if w.traces {
			b := rewrite.New(rewrite.Types(from.Node.Args)...)
			w.keep(t, b.Return(b.Copy(from.Node, b.Region.Params...)...))
			t.operands = steps[0].Operands
		}
	case program.Run:
		for i, checks := range w.kernels[from].Checks {
			if len(checks) > 0 && t.checks == nil {
				t.checks = map[*program.Step][]int{}
			}
			if len(checks) > 0 {
				t.checks[&steps[i]] = checks
			}
		}
		if len(steps) > 0 && (w.traces || t.checks != nil) {
			w.keep(t, from.Kernel.Region)
			t.operands = w.kernels[from].Operands
		}
	}
	if t.region != nil && w.traces {
		for _, at := range slices.Concat(from.In, from.Out) {
			t.buffers = append(t.buffers, w.buffer(at))
		}
	}
	return t
}

// keep gives t the region r, or an equal one that is kept already.
func (w *recorder) keep(t *task, r *ir.Region) {
	t.region = r
	t.notes = make([]int32, len(r.Nodes))
	w.record.bytes += taskBytes + 4*len(r.Nodes)
	for i, n := range r.Nodes {
		key := note{n.Origin, n.Attrs.Code, n.Attrs.Message}
		if _, ok := w.notes[key]; !ok {
			w.notes[key] = int32(len(w.record.notes))
			w.record.notes = append(w.record.notes, key)
		}
		t.notes[i] = w.notes[key]
	}
	if slices.ContainsFunc(r.Nodes, func(n *ir.Node) bool { return len(n.Regions) > 0 }) {
		return // keys do not cover inner regions
	}
	key := rewrite.Key(r)
	if w.regions[key] == nil {
		w.regions[key] = r
		w.record.bytes += len(r.Nodes) * NodeBytes
	}
	t.region = w.regions[key]
}

func (w *recorder) buffer(at plan.Place) *buffer {
	if b := w.buffers[at.Buffer]; b != nil {
		return b
	}
	b := &buffer{offset: at.Offset, bytes: at.Bytes}
	switch at.Space {
	case program.InInput:
		b = w.port(at.Port)
	case program.InVariable:
		b = w.port(w.ports[at.Var])
	case program.InConstant, program.InCache:
		if at.Value.DType.IsFloat() {
			b.recipe = w.recipe(at.Buffer)
		}
	}
	w.buffers[at.Buffer] = b
	w.record.bytes += bufferBytes
	return b
}

func (w *recorder) port(i int) *buffer {
	port := w.plan.Func.Params[i] // a copy, so that the others are not kept
	return &buffer{port: &port, portIndex: i, shape: w.plan.Func.Body.Params[i].Shape}
}

// recipe returns a task that is never run, whose region makes a constant or a cached
// value. Its operands are those of the entry's sources that it needs.
func (w *recorder) recipe(made *plan.Buffer) *task {
	v := made.Value
	if made.Space == program.InCache {
		v = v.Def.Regions[0].Results[v.Index]
	}
	c := newCone()
	t := &task{}
	w.keep(t, c.Return(c.copy(v, rewrite.Mapping{})))
	for _, param := range c.params {
		source := slices.Index(made.Value.Def.Regions[0].Params, param)
		t.buffers = append(t.buffers, w.buffer(w.plan.Entries[made.Entry].Sources[source]))
		t.operands = append(t.operands, w.entries[made.Entry].Sources[source])
	}
	return t
}

// Bytes returns about how much memory the record keeps alive, beside the function's steps.
func (r *Record) Bytes() int { return r.bytes }

// What a node with its result, a kernel's task and a buffer take, roughly.
const (
	NodeBytes   = 500
	taskBytes   = 500
	bufferBytes = 200
)

// restore returns a node of t's region as it was before the region was shared.
func (r *Record) restore(t *task, n *ir.Node) *ir.Node {
	own := r.notes[t.notes[slices.Index(t.region.Nodes, n)]]
	restored := *n
	restored.Origin = own.Origin
	restored.Attrs = new(*n.Attrs)
	restored.Attrs.Code, restored.Attrs.Message = own.code, own.message
	return &restored
}

// find returns the task that has s as a stage with checks.
func find(tasks []*task, s *program.Step) *task {
	for _, t := range tasks {
		if t.checks[s] != nil {
			return t
		}
		for _, inner := range [][]*task{t.body, t.otherwise} {
			if found := find(inner, s); found != nil {
				return found
			}
		}
	}
	return nil
}

// overwritten reports whether t writes a result over its i'th parameter.
func (t *task) overwritten(i int) bool {
	in := &t.operands[i]
	for j := range t.region.Results {
		out := &t.operands[len(t.region.Params)+j]
		if in.Space == out.Space && in.Offset == out.Offset {
			return true
		}
	}
	return false
}

func (t *task) overwrites() bool {
	for i := range t.region.Params {
		if t.overwritten(i) {
			return true
		}
	}
	return false
}
