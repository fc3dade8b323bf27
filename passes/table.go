package passes

import (
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/attention"
	"github.com/gradc/gradc/passes/autocast"
	"github.com/gradc/gradc/passes/autodiff"
	"github.com/gradc/gradc/passes/bypass"
	"github.com/gradc/gradc/passes/chunk"
	"github.com/gradc/gradc/passes/crop"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/factor"
	"github.com/gradc/gradc/passes/flash"
	"github.com/gradc/gradc/passes/flush"
	"github.com/gradc/gradc/passes/fuse"
	"github.com/gradc/gradc/passes/hoist"
	"github.com/gradc/gradc/passes/layout"
	"github.com/gradc/gradc/passes/pad"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/promote"
	"github.com/gradc/gradc/passes/prune"
	"github.com/gradc/gradc/passes/schedule"
	"github.com/gradc/gradc/passes/simplify"
	"github.com/gradc/gradc/passes/sparse"
	"github.com/gradc/gradc/passes/stabilize"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/passes/unpack"
)

// A stage is a run of passes, after which the module has a type of its own.
type stage int

const (
	differentiating stage = iota
	decomposing
	optimizing
	planning
)

// A pass gives the functions of a module new bodies. It edits no node.
type pass struct {
	name     string
	stage    stage
	run      func(*unit) error
	optional bool // whether the program is right, and can be compiled, without it
}

// A unit is what the passes work on.
type unit struct {
	*ir.Module
	target target.Target // the zero value if the passes end before the optimizing stage
	plans  []*plan.Plan  // after the last pass
}

// table lists the passes in the order in which they run.
var table = []pass{
	{name: "pad", stage: differentiating, run: each(pad.Run)},
	{name: "stabilize", stage: differentiating, run: each(stabilize.Run)},
	{name: "crop", stage: differentiating, run: each(crop.Run), optional: true},
	{name: "attention", stage: differentiating, run: each(attention.Run), optional: true},
	{name: "promote", stage: differentiating, run: each(promote.Run)},
	{name: "autodiff", stage: differentiating, run: differentiate},
	{name: "prune", stage: differentiating, run: each(prune.Run)},
	{name: "bypass", stage: decomposing, run: each(bypass.Run), optional: true},
	{name: "flash", stage: decomposing, run: eachFor(flash.Run), optional: true},
	{name: "decompose", stage: decomposing, run: each(decompose.Run)},
	{name: "autocast", stage: decomposing, run: each(autocast.Run)},
	{name: "simplify", stage: optimizing, run: each(simplify.Run), optional: true},
	{name: "chunk", stage: optimizing, run: eachFor(chunk.Run), optional: true},
	{name: "flush", stage: optimizing, run: eachFor(flush.Run), optional: true},
	{name: "sparse", stage: optimizing, run: each(sparse.Run), optional: true},
	{name: "unpack", stage: optimizing, run: each(unpack.Run), optional: true},
	{name: "factor", stage: optimizing, run: each(factor.Run), optional: true},
	{name: "layout", stage: optimizing, run: eachFor(layout.Run)},
	{name: "hoist", stage: optimizing, run: eachFor(hoist.Run), optional: true},
	{name: "fuse", stage: planning, run: eachFor(fuse.Run)},
	{name: "schedule", stage: planning, run: each(schedule.Run), optional: true},
	{name: "plan", stage: planning, run: makePlans},
}

// constraints says which passes must come before which, and why. A test holds the table to it.
var constraints = []struct{ before, after, reason string }{
	{"pad", "stabilize", "the stable forms count elements by their shapes, which padding would falsify"},
	{"pad", "autodiff", "no derivative rule knows of run-time lengths"},
	{"stabilize", "autodiff", "the derivative of the stable form is the one that is wanted"},
	{"stabilize", "crop", "slices would come between the ops of a norm"},
	{"pad", "crop", "it knows nothing of run-time lengths"},
	{"crop", "attention", "it cuts the queries of attention that is still spelled out"},
	{"crop", "autodiff", "the gradient of a cropped op is cropped too"},
	{"pad", "attention", "a run-time length is then a mask like any other"},
	{"attention", "autodiff", "the scores are then not saved for the backward pass"},
	{"stabilize", "promote", "conversions would come between the ops of its patterns"},
	{"attention", "promote", "conversions would come between the ops of its pattern"},
	{"promote", "autodiff", "a derivative is then computed in F32, and rounded once"},
	{"autodiff", "autocast", "the backward matmuls round their own factors, and no gradient is rounded"},
	{"decompose", "autocast", "attention is matmuls by then"},
	{"autodiff", "bypass", "a gradient that reads the variable is one more reader"},
	{"autodiff", "flash", "no gradient can pass through its loops"},
	{"bypass", "flash", "a block of a cache is read from the old rows and the new"},
	{"flash", "decompose", "attention's definition holds all the scores"},
	{"autodiff", "prune", "an op that no output needs may be needed by a gradient"},
	{"autodiff", "decompose", "a composite has a better derivative than its parts have"},
	{"decompose", "simplify", "constants are folded by the interpreter, which knows only primitives"},
	{"simplify", "sparse", "it looks for scatters into plain zeros, and for scales that are one number"},
	{"simplify", "chunk", "a softmax that the loss and its gradient both compute is one value by then"},
	{"chunk", "layout", "layout's simplifications tidy what it emits, and a chunk's matmuls get their form"},
	{"flush", "sparse", "it looks for the moments as the optimizer wrote them"},
	{"sparse", "layout", "layout's simplifications tidy what it emits"},
	{"chunk", "unpack", "a chunk's loop captures the head's weight"},
	{"unpack", "layout", "a matmul in a loop gets its form by how its narrow operand lies in memory"},
	{"simplify", "factor", "equal factorizations are one node by then"},
	{"factor", "layout", "its matmuls need their form, and its slices of slices merge there"},
	{"layout", "hoist", "a weight is packed for the matmul's final form, and a convolution must be one by then"},
	{"layout", "fuse", "a kernel holds no convolution, and no matmul that is too thin to tile"},
	{"hoist", "fuse", "fixed work must not join a kernel that runs in every call"},
	{"fuse", "schedule", "it orders kernels, and counts only the values that reach memory"},
	{"schedule", "plan", "a buffer's lifetime follows from the order"},
}

// each makes a pass of what rewrites one function.
func each(run func(*ir.Func)) func(*unit) error {
	return eachFor(func(f *ir.Func, _ target.Target) { run(f) })
}

// eachFor is [each] for a pass that depends on the target.
func eachFor(run func(*ir.Func, target.Target)) func(*unit) error {
	return func(u *unit) error {
		for _, f := range u.Funcs {
			run(f, u.target)
		}
		return nil
	}
}

func differentiate(u *unit) error {
	var findings diag.List
	for _, f := range u.Funcs {
		findings = append(findings, autodiff.Run(f)...)
	}
	return findings.Err()
}

func makePlans(u *unit) error {
	for _, f := range u.Funcs {
		u.plans = append(u.plans, plan.Make(f, u.target))
	}
	return nil
}
