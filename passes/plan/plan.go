// Package plan gives every value of a fused function a place in memory, and so
// decides at compile time when each is freed. [Check] proves a plan safe.
//
// It is register allocation for tensors, in three steps:
//
//  1. Nodes become tasks, and values get buffers (region.go). A result takes the buffer of
//     an operand that dies there, if the kernel allows it, so one buffer may hold a chain
//     of values. Kernels that only make variables' new values go to the commit (commit.go).
//  2. The tasks are numbered, which gives each buffer a lifetime.
//  3. Package arena gives the buffers offsets, so that those alive together do not overlap.
//
// For a layer that is trained by SGD, the plan is
//
//	compute {
//	  @0 = dot+add+tanh("x", "w", "b")
//	  @512 = sum(@0)                        the loss
//	  @0 = mul+sub(@0)                      its gradient, over the activation
//	  @576 = dot+check_finite(@0, "x")
//	}
//	commit {
//	  "w" = mul+sub("w", @576, "lr")        in place
//	}
//
// This package is gradc's own, and may change in any release.
package plan

import (
	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan/arena"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/program"
)

// A Plan is a function as tasks on buffers. Compute and Commit are those of a
// [program.Func], and Prepare is the tasks of all its entries, in order.
type Plan struct {
	Func                     *ir.Func
	Prepare, Compute, Commit []*Task
	Entries                  []*Entry
	Results                  []Place   // one for each of Func.Results
	Buffers                  []*Buffer // those in the arena, in the order of their first use
	Arena, Cache             int       // bytes
	Peak                     int       // the most bytes of the arena that are live at once

	align int // of each buffer
}

// A Buffer is a block of memory. Values that overwrite one another share one.
type Buffer struct {
	Space program.Space
	Port  int // for an input or the key: its index among Func.Params
	Entry int // in the cache: its index among Plan.Entries
	Var   *ir.Variable
	Data  *ir.Array // of a constant
	Value *ir.Value // of a constant, or the result of a Once that the cache holds
	Bytes int

	Offset      int // in the arena or the entry
	First, Last int // in the arena: the times of the first and last task that need it
}

// A Place is where a value lies.
type Place struct {
	*Buffer
	Type    ir.Type
	Start   int   // bytes into the buffer
	Strides []int // bytes further for each iteration of each enclosing loop
}

// A Task is a kernel, a routine, a copy, a host call, or a loop or branch over more tasks.
type Task struct {
	Kind       program.StepKind
	Node       *ir.Node       // nil for a copy
	Kernel     *kernel.Kernel // for Run
	In, Out    []Place        // a loop or branch lists all that outlives it
	Body, Else []*Task
	Time, End  int // they differ for a loop or a branch
}

// Make plans f, which has been fused and scheduled.
func Make(f *ir.Func, t target.Target) *Plan {
	p := &Plan{Func: f, align: t.Align}
	p.assign()
	p.measureLives()
	blocks := make([]arena.Block, len(p.Buffers))
	for i, b := range p.Buffers {
		blocks[i] = arena.Block{Start: b.First, End: b.Last + 1, Size: p.aligned(b.Bytes + skew(b.Bytes, t))}
	}
	p.Arena = arena.Place(blocks, t.AnnealingSteps)
	p.Peak = arena.Peak(blocks)
	for i, b := range p.Buffers {
		b.Offset = blocks[i].Offset
	}
	return p
}

func (p *Plan) aligned(bytes int) int { return (bytes + p.align - 1) &^ (p.align - 1) }

// measureLives numbers the tasks, and finds the first and last to need each buffer. A loop
// touches its operands and results again at its end, so that they outlive every iteration.
func (p *Plan) measureLives() {
	now := 0
	touch := func(lists ...[]Place) {
		now++
		for _, places := range lists {
			for _, at := range places {
				if at.Space != program.InArena {
					continue
				}
				if at.First == 0 {
					at.First = now
					p.Buffers = append(p.Buffers, at.Buffer)
				}
				at.Last = now
			}
		}
	}
	var walk func(lists ...[]*Task)
	walk = func(lists ...[]*Task) {
		for _, tasks := range lists {
			for _, t := range tasks {
				touch(t.In, t.Out)
				t.Time = now
				if len(t.Body)+len(t.Else) > 0 {
					walk(t.Body, t.Else)
					touch(t.In, t.Out)
				}
				t.End = now
			}
		}
	}
	walk(p.Prepare, p.Compute, p.Commit)
	touch(p.Results)
}

// skew returns the spare bytes after a buffer. They are a fixed part of it, so that two
// buffers still fit where one of twice their size was.
func skew(bytes int, t target.Target) int {
	if t.Skew == 0 || bytes < t.Skew*t.Align/8 {
		return 0
	}
	return bytes / t.Skew
}
