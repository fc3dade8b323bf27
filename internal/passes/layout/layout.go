// Package layout fits the graph to memory and to threads. It turns
// convolutions into products over windows, gives each product a form that the
// code generator runs well, lets each op keep the order in which its operands
// lie in memory, and cuts long sums into parts that threads can share.
//
// Every choice depends on shapes alone, never on the machine, so the order of
// each sum is fixed by the graph.
package layout

import (
	"github.com/gradc/gradc/internal/passes/simplify"
	"github.com/gradc/gradc/ir"
)

// Run rewrites f.
func Run(f *ir.Func) {
	f.Body = simplify.With(f.Body, lowerConv, shapeDot, splitDot, reshapeOperands, followMemory, splitReduction)
}
