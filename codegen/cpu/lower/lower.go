// Package lower turns a fused kernel into loops for one target.
//
// A kernel first becomes a graph (graph.go), which says what happens at one point of its
// domain. A writer (writer.go, ops.go, nest.go) then puts loops around that, in one of
// three shapes:
//
//   - A matmul is blocked for registers and caches (matmul.go, blocking.go), and what was
//     fused after it is its epilogue.
//   - A sort is a merge sort (sort.go).
//   - Everything else is a map-reduce kernel (mapreduce.go): a map, with or without
//     reductions along some axes. A pad or a scatter is several (solitary.go). A map
//     that transposes goes by blocks (transpose.go).
//
// The loops are cut in tiles, which threads take one at a time. A kernel with few
// results and long sums is split in stages (split.go), so that it has tiles too.
//
// This package is gradc's own, and may change in any release.
package lower

import (
	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A Stage is loops that threads share.
type Stage struct {
	*loop.Kernel

	// Args are the operands of the loops. They are only those that the loops use,
	// since a concatenation has a stage for each of perhaps thousands of parts.
	Args []Arg

	// The tiles run in Waves, one after another, each of Tiles tiles. Only the
	// tiles of one wave may run side by side.
	Tiles, Waves int

	// Workspace is the bytes that the stages of a kernel need to pass values on.
	// They hold nothing useful when the first stage starts.
	Workspace int

	Nanos  int // a rough time on one thread
	FLOPs  int
	Checks []int // for each status from 1, the index of its check among the nodes of the kernel
}

// An Arg is an address that a [Stage] is given.
type Arg struct {
	Index  int // among the kernel's parameters, then its results, and last the workspace
	Offset int // in bytes
}

// Kernel returns the stages that compute k, one after another. inPlace says that
// a scatter's result lies where its first operand does.
func Kernel(k *kernel.Kernel, t loop.Target, inPlace bool) []Stage {
	if k.Solitary != nil {
		return solitaryStages(k, t, inPlace)
	}
	g := fusedGraph(k)
	var stages []Stage
	if p := k.Placement(); p != nil {
		for _, fill := range fillGraphs(k, p.Node, t) {
			stages = append(stages, orderedStage(fill, t))
		}
		if p.Op == ir.Unwindow {
			return append(stages, orderedStage(g, t))
		}
	}
	if g.matmul != nil {
		return append(stages, matmulStages(g, t)...)
	}
	return append(stages, mapReduceStages(g, t)...)
}

// fusedGraph returns the graph of a kernel's members, with a store for each result.
func fusedGraph(k *kernel.Kernel) *graph {
	g := newGraph(k, k.Domain)
	made := g.members()
	for i, v := range k.Results {
		places, count := view.Dense(v.Elements()), v.Elements()
		if p := k.Placement(); p != nil && v.Def == p.Node {
			places, count = kernel.Places(p.Node), p.Points
		}
		g.store(store{access: g.result(i, places), value: made[v], perRow: count != k.Domain.Points(), combine: combinedBy[v.Op()]})
	}
	return g
}

// members adds the kernel's members to g, and returns what stands for their results.
func (g *graph) members() map[*ir.Value]*expr {
	made := map[*ir.Value]*expr{}
	for _, m := range g.kernel.Members {
		read := func(i int) *expr {
			if x := made[m.Reads[i].Base]; x != nil {
				return x
			}
			return g.read(m.Reads[i].Base, m.Reads[i].Layout)
		}
		var x *expr
		switch m.Op {
		case ir.Dot:
			x = g.dot(m)
		case ir.Pad, ir.Unwindow:
			x = read(0)
		case ir.Gather:
			table, _ := view.Of(m.Args[0])
			at, _ := kernel.IndexingOf(m.Node, table)
			first := g.param(m.Reads[0].Base, at.Table)
			x = g.load(m.Args[0].DType, g.indexed(first, m.Node, at, read(1)))
		default:
			args := make([]*expr, len(m.Args))
			for i := range args {
				args[i] = read(i)
			}
			x = g.compute(m.Node, args...)
		}
		made[m.Results[0]] = x
	}
	return made
}
