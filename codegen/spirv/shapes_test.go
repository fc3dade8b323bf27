package spirv_test

import (
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// These tests draw one kind of kernel each, at awkward sizes and in awkward layouts.

var (
	numberTypes = []ir.DType{ir.F32, ir.F32, ir.F32, ir.F64, ir.I32, ir.I64, ir.U8, ir.I8}
	allTypes    = append([]ir.DType{ir.Bool, ir.BF16, ir.F16}, numberTypes...)
)

// eachDraft runs a test for each seed. It is given the most elements that a tensor should have.
func eachDraft(t *testing.T, test func(t *testing.T, d *draft, how mode, most int)) {
	eachSeed(t, func(t *testing.T, seed uint64, how mode) {
		most := 150_000
		if how.tiny {
			most = 3000
		}
		test(t, newDraft(seed), how, most)
	})
}

func (d *draft) someAxes(rank int) []int {
	return slices.Sorted(slices.Values(d.Perm(rank)[:1+d.IntN(rank)]))
}

func TestMaps(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape, of := d.shape(1+d.IntN(3), most), oneOf(d, allTypes...)
		axis := d.IntN(len(shape))
		along := d.Broadcast(d.small(ir.I32, shape[axis]), shape, []int{axis})
		chosen := d.Op(ir.Lt, d.Add(along, d.Iota(shape, d.IntN(len(shape)))), d.viewed(ir.I32, shape...))
		d.exact(t, how, chosen, d.Select(chosen, d.viewed(of, shape...), d.viewed(of, shape...)),
			d.Transpose(d.small(of, shape...), d.Perm(len(shape))...))
	})
}

func TestReductions(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape := d.shape(1+d.IntN(3), most)
		x, axes := d.viewed(oneOf(d, numberTypes...), shape...), d.someAxes(len(shape))
		large := d.Shift(d.Op(ir.Min, x, d.Like(x, 1)), 125) // so that no identity is among the elements
		signs := d.Select(d.Op(ir.Eq, x, d.Like(x, 1)), d.Neg(d.Like(x, 1)), d.Like(x, 1))
		d.exact(t, how, d.Reduce(ir.Sum, x, axes...), d.Reduce(ir.Amin, large, axes...),
			d.Reduce(ir.Amax, d.Neg(large), axes...), d.Reduce(ir.Prod, signs, axes...))
	})
}

// The copies put operands in the arena, where results then lie over them.
func TestSeveralPassesInPlace(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape := d.shape(1+d.IntN(3), most)
		axes := d.someAxes(len(shape))
		dying := func(shape []int) *ir.Value { return d.Op(ir.Barrier, d.Neg(d.small(ir.F32, shape...))) }
		spread := func(v *ir.Value) *ir.Value { return d.Unreduce(v, shape, axes...) }
		x := dying(shape)
		peak := d.Reduce(ir.Amax, x, axes...)
		bias := dying(peak.Shape)
		e := d.Op(ir.Exp, d.Sub(x, spread(peak)))
		total := d.Sum(e, axes...)
		y := d.Add(d.Div(e, spread(total)), spread(bias))
		results := []*ir.Value{y, d.Add(total, bias), d.Reduce(ir.Amax, y, axes...)}
		d.close(t, how, results[:1+d.IntN(3)]...)
	})
}

func TestPadAndConcat(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape, of := d.shape(1+d.IntN(3), most/8), oneOf(d, allTypes...)
		var pad ir.Attrs
		for range shape {
			pad.Low = append(pad.Low, oneOf(d, 0, 0, 1, 4, 6))
			pad.High = append(pad.High, oneOf(d, 0, 0, 3, 4))
			pad.Step = append(pad.Step, oneOf(d, 1, 1, 1, 2))
		}
		axis := d.IntN(len(shape))
		var parts []*ir.Value
		for _, size := range []int{oneOf(d, 1, 2, 4), shape[axis], shape[axis]} {
			parts = append(parts, d.viewed(of, slices.Replace(slices.Clone(shape), axis, axis+1, size)...))
		}
		d.exact(t, how, d.Emit(ir.Pad, pad, d.viewed(of, shape...), d.small(of)), d.Emit(ir.Concat, ir.Attrs{Axis: axis}, parts...))
	})
}

func TestUnwindow(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape := d.shape(1+d.IntN(3), most/10)
		a := ir.Attrs{To: ir.Type{DType: oneOf(d, ir.F32, ir.F32, ir.F64), Shape: shape}, Axes: d.someAxes(min(len(shape), 2))}
		windows := slices.Clone(shape)
		for _, axis := range a.Axes {
			step, dilate := oneOf(d, 1, 1, 2, 3, 5), oneOf(d, 1, 1, 2, 3)
			longest := (shape[axis]-1)/dilate + 1
			size := max(min(oneOf(d, 1, 2, 3, 4, longest-2), longest), 1)
			a.Size, a.Step, a.Dilate = append(a.Size, size), append(a.Step, step), append(a.Dilate, dilate)
			windows[axis] = (shape[axis]-(size-1)*dilate-1)/step + 1
			windows = append(windows, size)
		}
		d.exact(t, how, d.Emit(ir.Unwindow, a, d.viewed(a.To.DType, windows...)))
	})
}

func TestCumSumAndSort(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape, of := d.shape(1+d.IntN(3), most/4), oneOf(d, numberTypes...)
		along := ir.Attrs{Axis: d.IntN(len(shape)), Reverse: d.IntN(2) == 0}
		keys := d.filled(of, shape, func() float64 {
			if of.IsFloat() {
				return oneOf(d, d.NormFloat64(), d.NormFloat64(), 0, math.Copysign(0, -1), math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1))
			}
			return float64(d.IntN(100) - 50*min(of.Size()-1, 1))
		})
		d.exact(t, how, d.Emit(ir.CumSum, along, d.viewed(of, shape...)), d.Emit(ir.ArgSort, along, keys))
	})
}

func TestGatherAndScatter(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, most int) {
		shape := d.shape(4, most) // the batch, an axis between, the indices and an inner axis
		if d.IntN(2) == 0 {
			inner := oneOf(d, 1, 3, 8)
			shape = []int{oneOf(d, 1, 2), 1, 1 + d.IntN(most/inner/4), inner}
		}
		size := oneOf(d, 1, 2, 7, 40)
		usual := d.IntN(size)
		index := d.filled(ir.I32, []int{shape[0], shape[2]}, func() float64 {
			return float64(oneOf(d, usual, usual, usual, d.IntN(size), d.IntN(size), d.IntN(size+4)-2, oneOf(d, math.MinInt32, math.MaxInt32)))
		})
		op, of := ir.ScatterAdd, oneOf(d, numberTypes...)
		switch d.IntN(5) {
		case 0:
			op, of = ir.ScatterSet, oneOf(d, allTypes...)
		case 1:
			op, of = ir.ScatterDrop, ir.F32
		case 2:
			op = oneOf(d, ir.ScatterMax, ir.ScatterMin)
		}
		a := ir.Attrs{Axis: 2, Batch: 1}
		table := func() *ir.Value { return d.viewed(of, shape[0], shape[1], size, shape[3]) }
		x, update, rows := table(), d.viewed(of, shape...), d.Emit(ir.Gather, a, table(), index)
		if of == ir.F32 && d.IntN(2) == 0 { // in place, and computing its update
			x = d.Neg(x)
			update = d.Mul(d.Emit(ir.Gather, a, table(), index), update)
		}
		d.exact(t, how, rows, d.Emit(op, a, x, index, update), d.Emit(ir.LastOccurrence, ir.Attrs{Count: size}, index))
	})
}

// An encoding returns an operand of a matmul whose sums have the type t.
type encoding func(d *draft, t ir.DType, shape ...int) *ir.Value

func storedAs(narrow ir.DType) encoding {
	return func(d *draft, t ir.DType, shape ...int) *ir.Value { return d.Convert(d.viewed(narrow, shape...), t) }
}

// scaled has bytes, and a scale along one axis.
func scaled(d *draft, t ir.DType, shape ...int) *ir.Value {
	axis := d.IntN(len(shape))
	return d.Mul(storedAs(ir.I8)(d, t, shape...), d.Broadcast(d.small(t, shape[axis]), shape, []int{axis}))
}

// nibbles has two elements in each byte along its last axis, and a scale for each four bytes. That splits the axis in three.
func nibbles(d *draft, t ir.DType, shape ...int) *ir.Value {
	last := len(shape) - 1
	if shape[last]%8 != 0 {
		return scaled(d, t, shape...)
	}
	rows, groups := ir.Type{Shape: shape[:last]}.Elements(), shape[last]/8
	split := []int{rows, groups, 4, 2}
	q := d.filled(ir.U8, split[:3], func() float64 { return float64(d.IntN(256)) })
	q = d.Convert(d.Broadcast(q, split, []int{0, 1, 2}), ir.I32)
	isLow := d.Op(ir.Eq, d.Iota(split, 3), d.Like(q, 0))
	q = d.Select(isLow, d.Op(ir.And, q, d.Like(q, 15)), d.Emit(ir.Shr, ir.Attrs{Count: 4}, q))
	return d.Reshape(d.Mul(d.Convert(q, t), d.Broadcast(d.small(t, rows, groups), split, []int{0, 1})), shape...)
}

// operands draws the type of a matmul's sums, and the encodings of its operands.
func (d *draft) operands() (sums ir.DType, a, b encoding) {
	plain := (*draft).viewed
	switch d.IntN(11) {
	case 0:
		return ir.F64, plain, plain
	case 1:
		return ir.I32, storedAs(ir.U8), scaled
	case 2:
		return ir.F32, plain, scaled
	case 3:
		return ir.F32, storedAs(ir.BF16), storedAs(ir.BF16)
	case 4:
		return ir.F32, plain, nibbles
	case 5, 6, 7:
		return ir.F32, storedAs(ir.F16), storedAs(ir.F16)
	}
	return ir.F32, plain, plain
}

func TestMatmuls(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, _ int) {
		side := func() int { return oneOf(d, 2, 5, 8, 16, 20, 33, 64, 70, 136) }
		size := map[rune]int{'b': oneOf(d, 1, 1, 3), 'm': side(), 'n': side(), 'k': oneOf(d, 2, 7, 16, 32, 40, 131, 264, 600, 1100)}
		shape := func(letters string) (sizes []int) {
			for _, letter := range letters {
				sizes = append(sizes, size[letter])
			}
			return sizes
		}
		f := ir.Formula{X: oneOf(d, "bmk", "bkm", "mbk"), Y: oneOf(d, "bkn", "bnk", "kn", "nk"), Out: oneOf(d, "bmn", "mbn")}
		sums, a, b := d.operands()
		y := d.Dot(f, a(d, sums, shape(f.X)...), b(d, sums, shape(f.Y)...))
		switch d.IntN(3) {
		case 0:
			y = d.Add(y, d.Op(ir.Barrier, d.Neg(d.small(sums, y.Shape...)))) // over which the result lies
		case 1:
			y = d.Op(ir.Rem, d.Add(y, d.Broadcast(d.small(sums, size['n']), y.Shape, []int{2})), d.Like(y, 1000)) // which is costly
		}
		d.exact(t, how, y, d.Op(ir.Lt, y, d.Like(y, 0)))
	})
}

func TestQuantizedWeights(t *testing.T) {
	for i, y := range []string{"nk", "kn"} {
		for _, rows := range []int{1, 5} { // one row makes a reduction
			d := newDraft(1)
			x, w := d.small(ir.F32, rows, 72), nibbles(d, ir.F32, 72, 72)
			d.exact(t, mode{tiny: i == 0, watch: true}, d.Dot(ir.Formula{X: "mk", Y: y, Out: "mn"}, x, w))
		}
	}
}

func TestConvolutions(t *testing.T) {
	eachDraft(t, func(t *testing.T, d *draft, how mode, _ int) {
		step, size, pad, groups := 1+d.IntN(2), oneOf(d, 1, 3, 3), d.IntN(2), oneOf(d, 1, 1, 2)
		a := ir.Attrs{Step: []int{step, step}, Dilate: rewrite.Ones(2), Low: []int{pad, pad}, High: []int{pad, pad}, Groups: groups}
		channels, filters := oneOf(d, 1, 3, 8, 17), oneOf(d, 1, 9, 16, 20)
		sums, images, weights := d.operands()
		x := images(d, sums, 1+d.IntN(3), groups*channels, 5, oneOf(d, 4, 7, 12))
		w := weights(d, sums, groups*filters, channels, size, size)
		y := d.Emit(ir.Conv, a, x, w)
		dy := images(d, sums, y.Shape...)
		a.To = x.Type
		dx := d.Emit(ir.ConvInput, a, dy, w)
		a.To = w.Type
		d.exact(t, how, y, dx, d.Emit(ir.ConvWeight, a, x, dy))
	})
}

// Sums of these numbers are not exact, so agree finds it if a tile changes their order.
func TestAllTilesGiveTheSameBits(t *testing.T) {
	for _, stored := range []ir.DType{ir.F32, ir.F16} {
		for _, k := range []int{20, 70, 300} {
			d := newDraft(1)
			operand := func(shape ...int) *ir.Value { return d.Convert(d.filled(stored, shape, d.NormFloat64), ir.F32) }
			y := d.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, operand(131, k), operand(k, 140))
			d.close(t, mode{tiny: true}, d.Op(ir.Tanh, d.Scale(y, 0.1)))
		}
	}
}
