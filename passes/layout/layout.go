// Package layout fits the graph to memory, with these rules:
//
//   - foldUpsampling convolves a small image in place of its enlargement.
//   - lowerConv turns a convolution into a matmul over a view of its input's windows.
//   - shapeMatmul gives each matmul the one form that is tiled, or makes it a sum.
//   - followMemory lets each op keep the order in which its operands lie in memory.
//   - followIndexed does that for the gathers and scatters that resize an image.
//   - reshapeOperands clears the way for that where a pool's gradient would block it.
//   - expandInOrder lets the gradients of windows fuse with the unwindow that adds them up.
//   - mergePads pads several axes in one copy.
//   - widenGroups gives a group norm whole rows of channels.
//   - moveLeaves, separateNibbles and weightAsRows keep narrow tensors narrow, and in runs that suit vectors.
//
// The rules emit transposes freely. These are views, and simplify's rules, which run
// along with them, cancel them in pairs.
//
// This package is gradc's own, and may change in any release.
package layout

import (
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/simplify"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/passes/unpack"
)

// Run rewrites f.
func Run(f *ir.Func, t target.Target) {
	shapeMatmuls := func(b *rewrite.Builder, n *ir.Node) *ir.Value { return shapeMatmul(b, n, t.MinMatmulSide) }
	unpacked := narrow{unpack.Trees{}}
	f.Body = simplify.With(foldUpsampling(f.Body),
		lowerConv, unpacked.moveLeaves, unpacked.separateNibbles,
		shapeMatmuls, unpacked.weightAsRows,
		reshapeOperands, expandInOrder, followMemory, followIndexed, mergePads)
	f.Body = widenGroups(f.Body, t.Lanes)
}
