// Package codegen turns fused functions into machine code or Go source, and
// into the steps that the runtime follows. It is the compiler's last stage, and
// is reached through gradc.Compile and the gradc command.
//
// Each kernel of a plan takes this road:
//
//	kernel region   tensor ops
//	  │ kernel        finds its loops, and each operand's strides along them
//	  │ cpu/lower     chooses vectors, blocking and tiles, for one instruction set
//	loop IR         nested loops over virtual registers (package loop)
//	  │ cpu/machine   hoists, turns addresses into pointers, allocates registers
//	  │ cpu/amd64, cpu/arm64   encode each instruction
//	machine code    → cpu/exec maps it for [Load]; gopkg writes it as assembly for [Source]
//
// For other processors, cpu/gosrc prints the loop IR as Go. The rest of the plan becomes
// steps (package steps), which say what kernel to run on what memory.
//
// This package is gradc's own, and may change in any release.
package codegen

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/gradc/gradc/codegen/cpu/amd64"
	"github.com/gradc/gradc/codegen/cpu/arm64"
	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/cpu/lower"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/codegen/steps"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/runtime/program"
)

// runnable is empty where the system refuses executable memory.
var runnable = sync.OnceValue(func() []loop.Target {
	if _, err := exec.Map([][]byte{{0}}); err != nil {
		return nil
	}
	return exec.Targets()
})

// Targets names the instruction sets that can run in this process, best first.
func Targets() []string {
	var names []string
	for _, t := range runnable() {
		names = append(names, t.Name)
	}
	return names
}

// A Func is a function whose kernels are in executable memory.
type Func struct {
	*program.Func
	Record *postmortem.Record // explains its failures; nil if it cannot fail
}

// ErrRefused is the cause of [Load]'s error where the system does not let a process run code that it has made.
var ErrRefused = exec.ErrRefused

// Load compiles the functions of m for an instruction
// set of this processor and a number of threads.
func Load(m passes.Planned, target string, threads int) ([]Func, error) {
	targets := exec.Targets()
	i := slices.IndexFunc(targets, func(t loop.Target) bool { return t.Name == target })
	if i < 0 {
		return nil, fmt.Errorf("%q code cannot run here", target)
	}
	u := newUnit(m.Module, targets[i])
	u.target.Threads = threads
	for _, p := range m.Plans {
		if err := u.add(p); err != nil {
			return nil, err
		}
	}
	if err := u.load(); err != nil {
		return nil, err
	}
	funcs := make([]Func, len(u.funcs))
	for i, f := range u.funcs {
		funcs[i] = Func{f, u.records[i]}
	}
	return funcs, nil
}

// A unit is functions for one target, which share their kernels.
type unit struct {
	target    loop.Target
	variables signature.Variables
	funcs     []*program.Func
	records   []*postmortem.Record
	kernels   []*loop.Kernel
	code      []func() machineCode // of each kernel, unless the target is Go
	indices   map[string]int       // of the kernels, by key

	byRegion map[string]*lowering // by the key of a region
	byTask   map[*plan.Task]*lowering
}

func newUnit(m *ir.Module, t loop.Target) *unit {
	_, variables := signature.Of(m)
	return &unit{
		target: t, variables: variables,
		indices: map[string]int{}, byRegion: map[string]*lowering{}, byTask: map[*plan.Task]*lowering{},
	}
}

// A lowering is the work on one fused kernel. Repeated layers share it, and the code.
type lowering struct {
	wait   func() []lower.Stage
	stages []steps.Stage // once they have been asked for
}

// add turns a plan into a function of the unit.
func (u *unit) add(p *plan.Plan) error {
	for _, tasks := range [][]*plan.Task{p.Prepare, p.Compute, p.Commit} {
		u.startLowering(tasks)
	}
	f, record, err := steps.Write(p, steps.Backend{Variables: u.variables, Stages: u.stagesOf})
	if err != nil {
		return err
	}
	u.funcs = append(u.funcs, f)
	u.records = append(u.records, record)
	return nil
}

// startLowering starts on the kernels of the tasks.
func (u *unit) startLowering(tasks []*plan.Task) {
	for _, t := range tasks {
		u.startLowering(t.Body)
		u.startLowering(t.Else)
		if t.Kind != program.Run {
			continue
		}
		overwritesOperand := func(in plan.Place) bool { return in.Buffer == t.Out[0].Buffer }
		inPlace := t.Kernel.IsScatter() && slices.ContainsFunc(t.In, overwritesOperand)
		key := rewrite.Key(t.Kernel.Region) + strconv.FormatBool(inPlace)
		if u.byRegion[key] == nil {
			u.byRegion[key] = &lowering{wait: ahead(func() []lower.Stage { return lower.Kernel(t.Kernel, u.target, inPlace) })}
		}
		u.byTask[t] = u.byRegion[key]
	}
}

// stagesOf returns the stages of a task whose lowering has been started.
func (u *unit) stagesOf(t *plan.Task) []steps.Stage {
	if t.Kind == program.Copy {
		return nil
	}
	l := u.byTask[t]
	if l.stages == nil {
		for _, s := range l.wait() {
			stage := steps.Stage{
				Kernel: u.intern(s.Kernel), Tiles: s.Tiles, Waves: s.Waves,
				Nanos: s.Nanos, FLOPs: s.FLOPs, Workspace: s.Workspace, Checks: s.Checks,
			}
			for _, arg := range s.Args {
				stage.Args = append(stage.Args, steps.Arg(arg))
			}
			l.stages = append(l.stages, stage)
		}
	}
	return l.stages
}

// intern returns the index of the loops that equal k. If they are new, it starts on their machine code.
func (u *unit) intern(k *loop.Kernel) int {
	key := k.Key()
	if i, ok := u.indices[key]; ok {
		return i
	}
	u.indices[key] = len(u.kernels)
	u.kernels = append(u.kernels, k)
	if u.target.Name != loop.Go.Name {
		u.code = append(u.code, ahead(func() machineCode { return machineCodeOf(k, u.target) }))
	}
	return u.indices[key]
}

type machineCode struct {
	bytes   []byte
	scratch int
}

func machineCodeOf(k *loop.Kernel, t loop.Target) (c machineCode) {
	emit := amd64.Emit
	if t.Name == loop.NEON.Name {
		emit = arm64.Emit
	}
	c.bytes, c.scratch = emit(k, t)
	return c
}

// emit returns the machine code of each kernel, and gives the functions the scratch that it needs.
func (u *unit) emit() [][]byte {
	var codes [][]byte
	var scratch []int
	for _, wait := range u.code {
		code := wait()
		codes = append(codes, code.bytes)
		scratch = append(scratch, code.scratch)
	}
	u.setScratch(scratch)
	return codes
}

// setScratch gives each function the most scratch that one of its kernels needs.
func (u *unit) setScratch(ofKernel []int) {
	for _, f := range u.funcs {
		eachRun(f.Steps(), func(s *program.Step) { f.Scratch = max(f.Scratch, ofKernel[s.Kernel]) })
	}
}

// eachRun calls visit with each step that runs a kernel, those in loops and branches too.
func eachRun(lists [][]program.Step, visit func(*program.Step)) {
	for _, list := range lists {
		for i := range list {
			s := &list[i]
			if s.Kind == program.Run {
				visit(s)
			} else {
				eachRun([][]program.Step{s.Body, s.Else}, visit)
			}
		}
	}
}

func (u *unit) load() error {
	if len(u.kernels) == 0 {
		return nil
	}
	codes := u.emit()
	bytes := 0
	for _, code := range codes {
		bytes += len(code)
	}
	kernels, err := exec.Map(codes)
	for _, f := range u.funcs {
		f.Kernels = kernels
		f.CodeBytes = bytes
	}
	return err
}
