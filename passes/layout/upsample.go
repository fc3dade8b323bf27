package layout

import (
	"slices"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// Decoders repeat each pixel and then convolve. Several taps of a filter then meet the same
// pixel, so their weights can be added first. That gives a transposed convolution of the
// small image, whose stride is the scale. In one dimension, with a scale of 2:
//
//	a a b b  convolved with  u v w
//	a   b    spread by       w w+v v+u u
//
// A 3×3 filter then takes 16 multiplications for each small pixel in place of 36, and
// the large image is never stored. The two gradients are that convolution's.

// minFoldedPixels is the fewest pixels of the small images that repay the adding of the weights.
const minFoldedPixels = 64

// foldUpsampling returns r with such convolutions rewritten.
func foldUpsampling(r *ir.Region) *ir.Region {
	if !hasConv(r) {
		return r
	}
	return rewrite.Match(r, func(r *ir.Region, b *rewrite.Builder, m rewrite.Mapping) rewrite.Pattern {
		uses := rewrite.Uses(r)
		return func(n *ir.Node) *ir.Value {
			switch n.Op {
			case ir.Conv:
				x, w := m[n.Args[0]], m[n.Args[1]]
				if f, ok := newFolding(b, n, x.Shape, w.Shape, repeats(x)); ok {
					return f.emit(ir.ConvInput, n.Results[0].Type, f.small(x), f.widened(w))
				}
			case ir.ConvWeight:
				x, dy, shape := m[n.Args[0]], m[n.Args[1]], n.Results[0].Shape
				if f, ok := newFolding(b, n, x.Shape, shape, repeats(x)); ok {
					return f.foldedGradient(x, dy, shape)
				}
			case ir.Sum:
				blocks := n.Args[0]
				if blocks.Op() != ir.Reshape || uses[blocks] > 1 {
					return nil
				}
				dx := blocks.Def.Args[0]
				if dx.Op() != ir.ConvInput || uses[dx] > 1 {
					return nil
				}
				dy, w := m[dx.Def.Args[0]], m[dx.Def.Args[1]]
				if f, ok := newFolding(b, dx.Def, dx.Shape, w.Shape, summedRepeats(n, dx.Shape)); ok {
					b.Origin = dx.Def.Origin
					return f.emit(ir.Conv, ir.Type{}, dy, f.widened(w))
				}
			}
			return nil
		}
	})
}

func hasConv(r *ir.Region) bool {
	for n := range r.All() {
		if isConv(n.Op) {
			return true
		}
	}
	return false
}

// repeats returns how many times each pixel of x repeats along each spatial axis, or nil.
func repeats(x *ir.Value) (scales []int) {
	if x.Elements() == 0 {
		return nil
	}
	axes, _, ok := view.Axes(x)
	if !ok {
		return nil
	}
	for _, runs := range axes[2:] {
		scale := 1
		if len(runs) > 1 && runs[len(runs)-1].Stride == 0 {
			scale = runs[len(runs)-1].Size
		}
		scales = append(scales, scale)
	}
	return scales
}

// summedRepeats is [repeats] for the gradient: a sum over the blocks of an image of the given shape.
func summedRepeats(sum *ir.Node, image []int) (scales []int) {
	small := sum.Results[0].Shape
	if len(small) != len(image) || !slices.Equal(small[:2], image[:2]) || sum.Args[0].Elements() == 0 {
		return nil
	}
	blocks := slices.Clone(image[:2])
	var summed []int
	for i, size := range small[2:] {
		scale := image[2+i] / size
		blocks = append(blocks, size)
		if scale > 1 {
			summed = append(summed, len(blocks))
			blocks = append(blocks, scale)
		}
		scales = append(scales, scale)
	}
	if !slices.Equal(blocks, sum.Args[0].Shape) || !slices.Equal(summed, sum.Attrs.Axes) {
		return nil
	}
	return scales
}

// A folding is the strided convolution that takes the result of another back to the small image.
type folding struct{ conv }

// newFolding returns the folding of the convolution n, for the shapes of its image and its weight, if it gains.
func newFolding(b *rewrite.Builder, n *ir.Node, image, weight, scales []int) (folding, bool) {
	a, spatial := n.Attrs, len(image)-2
	if scales == nil || 3+2*spatial > limits.Rank || slices.Max(a.Step) > 1 || slices.Max(a.Dilate) > 1 {
		return folding{}, false
	}
	folded := ir.Attrs{Step: scales, Dilate: a.Dilate, Groups: a.Groups}
	pixels, gains := image[0], false
	for i, size := range weight[2:] {
		folded.Low = append(folded.Low, size-1-a.Low[i])
		folded.High = append(folded.High, size-1-a.High[i])
		pixels *= image[2+i] / scales[i]
		gains = gains || size > 1 && scales[i] > 1
	}
	fits := min(slices.Min(folded.Low), slices.Min(folded.High)) >= 0 && min(weight[0], weight[1]) > 0
	return folding{conv{b, folded, spatial}}, gains && fits && pixels >= minFoldedPixels
}

func (f folding) emit(op ir.Op, result ir.Type, x, y *ir.Value) *ir.Value {
	a := f.Attrs
	a.To = result
	return f.b.Emit(op, a, x, y)
}

// small returns x without its repeats.
func (f folding) small(x *ir.Value) *ir.Value {
	for i, scale := range f.Step {
		shape := slices.Clone(x.Shape)
		shape[2+i] /= scale
		blocks := splitAxis(f.b, x, 2+i, shape[2+i])
		x = f.b.Reshape(f.b.SliceAxis(blocks, 3+i, 0, 1, 1), shape...)
	}
	return x
}

// taps returns the attributes of the windows, in a folded [c, K, g, f], to which each weight adds.
func (f folding) taps() ir.Attrs {
	ones := rewrite.Ones(f.spatial)
	return ir.Attrs{Axes: rewrite.OtherAxes(1+f.spatial, []int{0}), Size: f.Step, Step: ones, Dilate: ones}
}

// widened returns the folded weight. It is added up with the filters last, so that vectors can do it.
func (f folding) widened(w *ir.Value) *ir.Value {
	w = f.arrange("gfcK->cKgf", f.flipped(f.filters(f.grouped(w, 0))))
	a := f.taps()
	a.To = ir.Type{DType: w.DType, Shape: slices.Clone(w.Shape)}
	for i, scale := range f.Step {
		a.To.Shape[1+i] += scale - 1
	}
	spread := f.b.Broadcast(w, slices.Concat(w.Shape, f.Step), rewrite.OtherAxes(w.Rank(), nil))
	return ungrouped(f.b, f.arrange("cKgf->gcfK", f.b.Emit(ir.Unwindow, a, spread)))
}

// foldedGradient returns the gradient of a weight of the given shape: the adjoint of widened, on the folded weight's.
func (f folding) foldedGradient(x, dy *ir.Value, shape []int) *ir.Value {
	wide := ir.Type{DType: x.DType, Shape: []int{x.Shape[1], shape[0] / f.Groups}}
	for i, scale := range f.Step {
		wide.Shape = append(wide.Shape, shape[2+i]+scale-1)
	}
	dw := f.arrange("gcfK->cKgf", f.grouped(f.emit(ir.ConvWeight, wide, dy, f.small(x)), 0))
	windows := f.b.Emit(ir.Window, f.taps(), dw)
	dw = f.b.Sum(windows, rewrite.OtherAxes(windows.Rank(), rewrite.OtherAxes(dw.Rank(), nil))...)
	return f.b.Op(ir.Copy, ungrouped(f.b, f.flipped(f.arrange("cKgf->gfcK", dw))))
}

// ungrouped makes one axis of the first two.
func ungrouped(b *rewrite.Builder, w *ir.Value) *ir.Value {
	return b.Reshape(w, slices.Concat([]int{w.Shape[0] * w.Shape[1]}, w.Shape[2:])...)
}
