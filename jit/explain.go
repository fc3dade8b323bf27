package jit

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/interp"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/device/cpu"
	"github.com/gradc/gradc/runtime/executable"
)

// An explainer gives the details of the failures of one function in machine code.
// It is a [postmortem.Host].
type explainer struct {
	name    string
	record  *postmortem.Record
	backend string
	threads int
}

func (e explainer) explain(ctx context.Context, failure *device.Failure) error {
	err := e.record.Explain(ctx, failure, e)
	if check, ok := errors.AsType[*interp.CheckError](err); ok {
		return errorOf(e.name, check)
	}
	return err
}

func (e explainer) Threads() int { return e.threads }

func (e explainer) Run(ctx context.Context, r *ir.Region, args []*ir.Array) (*ir.Array, error) {
	f := &ir.Func{Name: e.name, Body: r, Results: []ir.Port{{Name: "y"}}}
	var values []any
	for i, x := range args {
		f.Params = append(f.Params, ir.Port{Name: fmt.Sprint("x", i)})
		values = append(values, elementsOf(x))
	}
	// The region is part of a kernel, and so is laid out already.
	fused, err := passes.Plan(passes.Optimized{Module: &ir.Module{Funcs: []*ir.Func{f}}, Target: target.CPU()})
	if err != nil {
		return nil, err
	}
	m, err := runtime.New(func(string, int, io.Writer) (*executable.Program, error) {
		funcs, err := codegen.Load(fused, e.backend, e.threads)
		if err != nil {
			return nil, err
		}
		return &executable.Program{Device: cpu.New(e.threads), Backend: e.backend, Funcs: []executable.Func{{Func: funcs[0].Func}}}, nil
	}, runtime.Threads(e.threads))
	if err != nil {
		return nil, err
	}
	result := ir.NewArray(r.Results[0].Type)
	return result, m.Func(f.Name).CallContext(ctx, append(values, elementsOf(result))...)
}

// elementsOf returns x's memory as an argument for a call.
func elementsOf(x *ir.Array) any { return dtype.Slice(x.DType, x.Data) }

// errorOf turns the details of a failed check into the runtime's error. A NaN is
// reported at the line that made it, not at the one that found it.
func errorOf(function string, check *interp.CheckError) *runtime.Error {
	n, detail := check.Node, check.Detail()
	e := &runtime.Error{Func: function, Code: string(n.Attrs.Code), Pos: n.Pos.String(), Message: n.Attrs.Message}
	if check.Cause != nil {
		detail = check.Cause.String()
		if pos := check.Cause.Pos().String(); pos != "" && e.Pos != "" && pos != e.Pos {
			e.Pos, e.Message = pos, e.Message+" ("+e.Pos+")"
		}
	}
	switch {
	case n.Op != ir.Check || n.Args[0].DType != ir.Bool:
		e.Message += ": " + detail
	case len(check.Index) > 0: // that a condition is false says nothing, but where it is does
		e.Message += fmt.Sprintf(": at %v%v", check.Index, check.Loops)
	default:
		e.Message += check.Loops.String()
	}
	return e
}
