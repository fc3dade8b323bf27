// Package steps turns a plan into the steps that the runtime follows, which say what kernel to run
// on what memory. It serves every kind of device: a back end only says what stages each kernel has.
//
// This package is gradc's own, and may change in any release.
package steps

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/runtime/program"
)

// A Backend is what the steps depend on, besides the plan.
type Backend struct {
	Variables signature.Variables

	// Stages returns those of a kernel. A copy has one if the device runs code for it, and else none.
	Stages func(*plan.Task) []Stage

	// Workspaces is how many bytes the kernels' workspaces are spread over, so that
	// neighbours can run side by side. If it is 0, they all lie in one place.
	Workspaces int
}

// A Stage is a part of a kernel, and becomes one step. Its fields are those of a [program.Step].
type Stage struct {
	Kernel       int
	Args         []Arg
	Tiles, Waves int
	Nanos, FLOPs int
	Workspace    int   // the bytes that the kernel's stages need to pass values on
	Checks       []int // for each status from 1, the index of its check among the nodes of the kernel
}

// An Arg is an address that a [Stage] is given.
type Arg struct {
	Index  int // among the kernel's parameters, then its results, and last the workspace
	Offset int // in bytes
}

// Write returns a function without its code, and what explains its failures, which is nil if it has none.
func Write(p *plan.Plan, b Backend) (*program.Func, *postmortem.Record, error) {
	if err := plan.Check(p); err != nil {
		return nil, nil, fmt.Errorf("gradc: internal error: %w", err)
	}
	offsets := make([]int, len(p.Results))
	for i, at := range p.Results {
		offsets[i] = at.Offset
	}
	w := &stepWriter{
		backend: b, Func: b.Variables.Func(p.Func, offsets), params: p.Func.Params,
		constants: map[*ir.Array]int{}, hostCalls: map[*ir.Node]*program.Host{}, lines: map[diag.Pos]string{},
		kept: map[*plan.Task]postmortem.Lowered{},
	}
	w.Arena = p.Arena // which the kernels' workspace may extend
	w.planned = p.Arena
	for _, e := range p.Entries {
		w.Entries = append(w.Entries, program.Entry{Recipe: e.Recipe, Sources: w.operands(e.Sources), Bytes: e.Bytes, Fill: w.steps(e.Tasks)})
	}
	w.Compute = w.steps(p.Compute)
	w.Commit = w.steps(p.Commit)
	return w.Func, postmortem.New(p, w.Func, w.kept), nil
}

// A stepWriter fills in one function.
type stepWriter struct {
	*program.Func
	backend   Backend
	params    []ir.Port
	planned   int // the bytes of the arena that the plan places, after which the workspaces lie
	spread    int // how far after that the last workspace ends
	constants map[*ir.Array]int
	hostCalls map[*ir.Node]*program.Host // by their start
	lines     map[diag.Pos]string
	kept      map[*plan.Task]postmortem.Lowered
}

func (w *stepWriter) steps(tasks []*plan.Task) []program.Step {
	var steps []program.Step
	for _, t := range tasks {
		s := program.Step{Kind: t.Kind, Body: w.steps(t.Body), Else: w.steps(t.Else)}
		if t.Node != nil {
			s.Pos = w.line(t.Node.Pos)
		}
		switch t.Kind {
		case program.Run:
			steps = append(steps, w.stages(t, s)...)
			continue
		case program.Routine:
			describe(&s, t)
			s.Operands = w.operands(t.In, t.Out)
			s.Count = len(t.In)
			s.Host = interp.RoutineOf(t.Node)
		case program.Copy:
			s.Operands = w.operands(t.Out, t.In)
			s.Count = t.In[0].Type.Bytes()
			for _, stage := range w.backend.Stages(t) {
				s.Kernel = stage.Kernel
				s.Task = t.Time
				s.Name = "copy " + t.In[0].Type.String()
				s.Bytes = 2 * s.Count
			}
		case program.Repeat:
			s.Count = t.Node.Attrs.Count
		case program.Branch, program.While:
			s.Operands = w.operands(t.In[:1])
		case program.Start, program.Wait:
			s.Operands = w.operands(t.In)
			s.Host = w.hostCall(t)
		}
		steps = append(steps, s)
	}
	return steps
}

// describe fills in what a profile shows of a task.
func describe(s *program.Step, t *plan.Task) {
	s.Task = t.Time
	s.Scope = t.Scope()
	s.Gradient = t.Node.Gradient
	s.Name = t.Name()
	if len(t.Out) > 0 {
		s.Name += " " + t.Out[0].Type.String()
	}
	for _, at := range slices.Concat(t.In, t.Out) {
		s.Bytes += at.Type.Bytes()
	}
}

// stages returns the steps of a kernel, each like s.
func (w *stepWriter) stages(t *plan.Task, s program.Step) []program.Step {
	describe(&s, t)
	var steps []program.Step
	stages := w.backend.Stages(t)
	operands := append(w.operands(t.In, t.Out), w.workspace(stages))
	kept := postmortem.Lowered{Operands: operands[:len(operands)-1]}
	for _, stage := range stages {
		s.Kernel = stage.Kernel
		s.Tiles, s.Waves = stage.Tiles, stage.Waves
		s.Nanos, s.FLOPs = stage.Nanos, stage.FLOPs
		s.Operands = make([]program.Operand, len(stage.Args))
		for i, arg := range stage.Args {
			s.Operands[i] = operands[arg.Index]
			s.Operands[i].Offset += arg.Offset
		}
		s.Failures = nil
		for _, check := range rewrite.Pick(t.Kernel.Nodes, stage.Checks) {
			s.Failures = append(s.Failures, len(w.Failures))
			w.Failures = append(w.Failures, program.Failure{Code: string(check.Attrs.Code), Pos: w.line(check.Pos), Message: check.Attrs.Message})
		}
		kept.Checks = append(kept.Checks, stage.Checks)
		steps = append(steps, s)
		s.Bytes = 0 // the stages move them once between them
	}
	w.kept[t] = kept
	return steps
}

// workspace finds a place for that of a kernel.
func (w *stepWriter) workspace(stages []Stage) program.Operand {
	bytes := 0
	for _, stage := range stages {
		bytes = max(bytes, stage.Workspace)
	}
	start := (w.spread + program.Align - 1) &^ (program.Align - 1)
	if start+bytes > w.backend.Workspaces {
		start = 0
	}
	w.spread = start + bytes
	w.Arena = max(w.Arena, w.planned+w.spread)
	return program.Operand{Space: program.InArena, Offset: w.planned + start}
}

func (w *stepWriter) line(pos diag.Pos) string {
	if _, ok := w.lines[pos]; !ok {
		w.lines[pos] = pos.String()
	}
	return w.lines[pos]
}

func (w *stepWriter) hostCall(t *plan.Task) *program.Host {
	if t.Kind == program.Wait {
		return w.hostCalls[t.Node.Args[len(t.Node.Args)-1].Def]
	}
	h := &program.Host{ID: len(w.hostCalls), Name: t.Node.Attrs.Name, Label: t.Node.Attrs.Message}
	for _, at := range t.In {
		h.Types = append(h.Types, program.Port{DType: at.Type.DType, Shape: at.Type.Shape})
	}
	w.hostCalls[t.Node] = h
	return h
}

func (w *stepWriter) operands(lists ...[]plan.Place) []program.Operand {
	var operands []program.Operand
	for _, at := range slices.Concat(lists...) {
		o := program.Operand{Space: at.Space, Offset: at.Offset + at.Start, Strides: at.Strides}
		switch at.Space {
		case program.InInput:
			o.Index = slices.IndexFunc(w.Inputs, func(p program.Port) bool { return p.Name == w.params[at.Port].Name })
		case program.InVariable:
			o.Index = w.backend.Variables[at.Var]
		case program.InCache:
			o.Index = at.Entry
		case program.InConstant:
			if _, ok := w.constants[at.Data]; !ok {
				w.constants[at.Data] = len(w.Constants)
				w.Constants = append(w.Constants, at.Data.Data)
			}
			o.Index = w.constants[at.Data]
		}
		operands = append(operands, o)
	}
	return operands
}
