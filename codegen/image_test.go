package codegen

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// The kernels of image models need a vector's worth of channels, which random graphs seldom
// have. These cases have little more than that, so each instruction set can be evaluated.
func TestImageKernels(t *testing.T) {
	targets := slices.Clone(runnable())
	for _, target := range []loop.Target{loop.AVX512, loop.AVX2, loop.NEON, loop.Go} {
		targets = append(targets, tiny(target))
	}
	for _, c := range slices.Concat(transposes(), paddedResults(), imageGradients(), upsampledImages(), channelsLast()) {
		t.Run(c.name, func(t *testing.T) { agree(t, c.reference(t), targets) })
	}
}

// transposes have whole and partial squares, one and two turned operands, and an axis that stays.
func transposes() (cases []*largeCase) {
	for i, shape := range [][]int{{1, 3, 19}, {2, 17, 35}, {1, 270, 9}, {3, 8, 4}} {
		turned := []int{shape[0], shape[2], shape[1]}
		cases = append(cases, &largeCase{
			name: fmt.Sprint("transpose ", shape), floats: []ir.DType{ir.F32, ir.F64}[i/3], shapes: [][]int{shape, shape, turned, turned},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				turn := func(x *ir.Value) *ir.Value { return b.Transpose(x, 0, 2, 1) }
				return b.Add(b.Mul(turn(xs[0]), xs[2]), b.Sub(xs[3], turn(xs[1])))
			},
		})
	}
	return cases
}

// paddedResults pad what a norm, a sum and a matmul compute.
func paddedResults() (cases []*largeCase) {
	shape := []int{2, 25, 11}
	for _, producer := range []struct {
		name string
		emit func(b *rewrite.Builder, x, w *ir.Value) *ir.Value
	}{
		{"norm", func(b *rewrite.Builder, x, _ *ir.Value) *ir.Value {
			return b.Mul(x, b.Unreduce(b.Op(ir.Sqrt, b.Sum(b.Mul(x, x), 0, 1)), shape, 0, 1))
		}},
		{"sum", func(b *rewrite.Builder, x, w *ir.Value) *ir.Value {
			return b.Sum(b.Mul(b.Unreduce(x, []int{11, 2, 25, 11}, 0), b.Unreduce(w, []int{11, 2, 25, 11}, 1, 2)), 0)
		}},
		{"matmul", func(b *rewrite.Builder, x, w *ir.Value) *ir.Value {
			return b.Dot(ir.Formula{X: "npc", Y: "cf", Out: "npf"}, x, w)
		}},
	} {
		for _, step := range []int{1, 2} {
			cases = append(cases, &largeCase{
				name: fmt.Sprint("padded ", producer.name, step), floats: ir.F32, shapes: [][]int{shape, {11, 11}},
				body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
					a := ir.Attrs{Low: []int{0, 2, 0}, High: []int{1, 1, 0}, Step: []int{1, step, 1}}
					return b.Emit(ir.Pad, a, producer.emit(b, xs[0], xs[1]), b.Const(ir.Scalar(ir.F32, 3)))
				},
			})
		}
	}
	return cases
}

// imageGradients are the three convolutions, one after another, with each kind of groups.
func imageGradients() (cases []*largeCase) {
	for _, c := range []struct{ channels, filters, groups, kernel, stride int }{
		{19, 19, 19, 3, 1}, {19, 19, 19, 3, 2}, {9, 9, 9, 7, 2}, {17, 17, 1, 3, 1}, {16, 16, 1, 5, 2}, {6, 6, 2, 3, 1}, {17, 3, 1, 3, 1}, {16, 2, 1, 2, 1},
	} {
		pad := []int{c.kernel / 2, c.kernel / 2}
		cases = append(cases, &largeCase{
			name: fmt.Sprintf("convolutions %+v", c), floats: ir.F32,
			shapes: [][]int{{2, c.channels, 4, 5}, {c.filters, c.channels / c.groups, c.kernel, c.kernel}},
			body:   threeConvolutions(ir.Attrs{Step: []int{c.stride, c.stride}, Dilate: []int{1, 1}, Low: pad, High: pad, Groups: c.groups}),
		})
	}
	return cases
}

// upsampledImages are the three convolutions of an image whose pixels repeat.
func upsampledImages() (cases []*largeCase) {
	for _, c := range []struct{ groups, kernel, low, high, scale int }{{1, 3, 1, 1, 2}, {2, 2, 0, 1, 3}, {4, 3, 2, 0, 2}} {
		small := []int{2, 4, 4, 8}
		cases = append(cases, &largeCase{
			name: fmt.Sprintf("upsampled %+v", c), floats: ir.F32, shapes: [][]int{small, {8, 4 / c.groups, 3, c.kernel}},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				blocks, large := []int{2, 4, 4, 2, 8, c.scale}, []int{2, 4, 8, 8 * c.scale}
				upsampled := func(x *ir.Value) *ir.Value { return b.Reshape(b.Unreduce(x, blocks, 3, 5), large...) }
				a := ir.Attrs{Step: []int{1, 1}, Dilate: []int{1, 1}, Low: []int{1, c.low}, High: []int{1, c.high}, Groups: c.groups}
				y := b.Emit(ir.Conv, a, upsampled(xs[0]), xs[1])
				a.To = ir.Type{DType: ir.F32, Shape: large}
				dx := b.Sum(b.Reshape(b.Emit(ir.ConvInput, a, y, xs[1]), blocks...), 3, 5)
				a.To = xs[1].Type
				return b.Emit(ir.ConvWeight, a, upsampled(dx), y)
			},
		})
	}
	return cases
}

// channelsLast are a group norm, and a resizing with its gradient, of a transposed [n, h, w, c].
func channelsLast() []*largeCase {
	shapes := [][]int{{2, 5, 4, 12}}
	return []*largeCase{
		{name: "group norm", floats: ir.F32, shapes: shapes, body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			x := b.Reshape(b.Transpose(xs[0], 0, 3, 1, 2), 2, 4, 3, 5, 4)
			return b.Mul(x, b.Unreduce(b.Sum(x, 2, 3, 4), x.Shape, 2, 3, 4))
		}},
		{name: "resizing", floats: ir.F32, shapes: shapes, body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			x, rows := b.Transpose(xs[0], 0, 3, 1, 2), ir.Attrs{Axis: 2}
			halves := b.Emit(ir.Shr, ir.Attrs{Count: 1}, b.Iota([]int{9}, 0))
			return b.Emit(ir.ScatterAdd, rows, b.Like(x, 1), halves, b.Emit(ir.Gather, rows, x, halves))
		}},
	}
}

// Which padding a matmul skips follows from strides, so these have all the attributes that change them.
func TestRandomConvolutions(t *testing.T) {
	const graphsEach = 10 // one of these takes as long as so many random graphs
	for i := range *graphs / graphsEach {
		seed := *firstSeed + i
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			targets := slices.Clone(runnable())
			if len(targets) > 0 {
				targets = append(targets, tiny(targets[0]))
			}
			agree(t, randomConvolutions(rand.New(rand.NewPCG(seed, 0))).reference(t), targets)
		})
	}
}

// randomConvolutions returns the three convolutions, one after another.
func randomConvolutions(r *rand.Rand) *largeCase {
	kinds := [][3]int{{1, 16, 16}, {1, 17, 24}, {1, 16, 3}, {1, 3, 9}, {2, 4, 8}, {11, 1, 1}, {9, 1, 2}} // groups, and the channels in and out of each
	kind := kinds[r.IntN(len(kinds))]
	x, w := []int{1 + r.IntN(9), kind[0] * kind[1]}, []int{kind[0] * kind[2], kind[1]}
	a := ir.Attrs{Groups: kind[0]}
	spatial := 1 + r.IntN(3)
	for range spatial {
		size, dilate := 1+r.IntN(7-spatial), 1+r.IntN(4)/3
		span := (size-1)*dilate + 1
		low, high := r.IntN(span+1), r.IntN(span+1)
		x = append(x, max(span-low-high, 1)+r.IntN(12/spatial))
		w = append(w, size)
		a.Step = append(a.Step, []int{1, 1, 1, 2, 2, 3}[r.IntN(6)])
		a.Dilate = append(a.Dilate, dilate)
		a.Low = append(a.Low, low)
		a.High = append(a.High, high)
	}
	return &largeCase{floats: ir.F32, shapes: [][]int{x, w}, body: threeConvolutions(a)}
}

func threeConvolutions(a ir.Attrs) func(*rewrite.Builder, []*ir.Value) *ir.Value {
	return func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
		y := b.Emit(ir.Conv, a, xs...)
		toInput, toWeight := a, a
		toInput.To = xs[0].Type
		toWeight.To = xs[1].Type
		return b.Emit(ir.ConvWeight, toWeight, b.Emit(ir.ConvInput, toInput, y, xs[1]), y)
	}
}
