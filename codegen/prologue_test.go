package codegen

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen/cpu/lower"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// All numbers here are small integers, so that every order of summing gives the same bits.

// A narrowCase is a function that is being drawn at random.
type narrowCase struct {
	*rewrite.Builder
	*rand.Rand
	arrays []*ir.Array
}

func (c *narrowCase) input(t ir.DType, shape ...int) *ir.Value {
	c.arrays = append(c.arrays, smallNumbers(c.Rand, t, shape...))
	return c.Param(c.arrays[len(c.arrays)-1].Type)
}

// module returns the function with the results given, and its arguments.
func (c *narrowCase) module(results ...*ir.Value) (*ir.Module, map[string]*ir.Array) {
	return functionOf(func(b *rewrite.Builder, xs []*ir.Value) []*ir.Value { return b.Inline(c.Return(results...), xs...) }, c.arrays...)
}

func oneOf[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// An encoding returns a matrix of the type t, made from new inputs.
type encoding func(c *narrowCase, t ir.DType, rows, columns int) *ir.Value

func wide(c *narrowCase, t ir.DType, rows, columns int) *ir.Value { return c.input(t, rows, columns) }

func storedAs(narrow ir.DType) encoding {
	return func(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
		return c.Convert(c.input(narrow, rows, columns), t)
	}
}

// clamped is bytes that stay within ±limit.
func clamped(limit float64) encoding {
	return func(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
		q := c.input(ir.I8, rows, columns)
		return c.Convert(c.Op(ir.Min, c.Op(ir.Max, q, c.Like(q, -limit)), c.Like(q, limit)), t)
	}
}

// inWords has eight nibbles of a row in each I32, and up to 32 rows side by side.
func inWords(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
	width := 32
	for rows%width != 0 {
		width--
	}
	shape := []int{rows / width, (columns + 7) / 8, 8, width}
	words := c.Broadcast(c.input(ir.I32, shape[0], shape[1], width), shape, []int{0, 1, 3})
	for i := range c.arrays[len(c.arrays)-1].Data {
		c.arrays[len(c.arrays)-1].Data[i] = byte(c.Uint32())
	}
	toTop := c.Broadcast(c.Const(ir.ArrayOf([]int32{1 << 28, 1 << 24, 1 << 20, 1 << 16, 1 << 12, 1 << 8, 1 << 4, 1}, 8)), shape, []int{2})
	scale := c.Broadcast(c.Convert(c.input(ir.BF16, shape[0], width), t), shape, []int{0, 3})
	w := c.Mul(c.Convert(c.Emit(ir.Shr, ir.Attrs{Count: 28}, c.Mul(words, toTop)), t), scale)
	return c.Reshape(c.Transpose(w, 0, 3, 1, 2), rows, columns)
}

// byChannel has a scale and a zero point for each row.
func byChannel(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
	forRows := func(v *ir.Value) *ir.Value { return c.Broadcast(v, []int{rows, columns}, []int{0}) }
	q := c.Sub(c.Convert(c.input(ir.I8, rows, columns), t), forRows(c.Convert(c.input(ir.U8, rows), t)))
	return c.Mul(q, forRows(c.input(t, rows)))
}

// nibbles has a scale for each group of a row, which has an even length. Neighbours share a byte or,
// if apart is set, the two halves of a group share its bytes.
func nibbles(apart bool) encoding {
	return func(c *narrowCase, t ir.DType, rows, columns int) *ir.Value {
		group := 32
		for columns%group != 0 {
			group -= 2
		}
		shape, bytes, half := []int{rows, columns / group, group / 2, 2}, 2, 3
		if apart {
			shape, bytes, half = []int{rows, columns / group, 2, group / 2}, 3, 2
		}
		q := c.Convert(c.Broadcast(c.input(ir.U8, rows, columns/group, group/2), shape, []int{0, 1, bytes}), ir.I32)
		isLow := c.Op(ir.Eq, c.Iota(shape, half), c.Like(q, 0))
		q = c.Select(isLow, c.Op(ir.And, q, c.Like(q, 15)), c.Emit(ir.Shr, ir.Attrs{Count: 4}, q))
		scale := c.Broadcast(c.input(t, rows, columns/group), shape, []int{0, 1})
		return c.Reshape(c.Mul(c.Convert(c.Shift(q, -8), t), scale), rows, columns)
	}
}

// operandPairs are the types of a matmul's sums, and the encodings of its operands.
var operandPairs = []struct {
	sums ir.DType
	a, b encoding
	unit int // of which B's sizes are multiples
}{
	{ir.F32, storedAs(ir.BF16), storedAs(ir.BF16), 1},
	{ir.F32, wide, storedAs(ir.BF16), 1},
	{ir.F32, storedAs(ir.F16), storedAs(ir.I8), 1},
	{ir.F32, wide, byChannel, 1},
	{ir.F32, byChannel, wide, 1},
	{ir.F32, wide, nibbles(false), 2},
	{ir.F32, storedAs(ir.BF16), nibbles(true), 2},
	{ir.I32, storedAs(ir.U8), storedAs(ir.I8), 1},
	{ir.I32, storedAs(ir.I8), storedAs(ir.I8), 1},
	{ir.I32, storedAs(ir.I8), storedAs(ir.U8), 1},
	{ir.I32, storedAs(ir.U8), storedAs(ir.U8), 1},
	{ir.I32, wide, byChannel, 1},
	{ir.I32, wide, wide, 1},
	{ir.I32, storedAs(ir.U8), clamped(64), 1},
	{ir.I32, storedAs(ir.I8), clamped(64), 1},
	{ir.I32, storedAs(ir.U8), clamped(65), 1},
	{ir.F32, wide, inWords, 8},
}

// matmul returns a product of operands in either orientation, with one of several epilogues.
func (c *narrowCase) matmul(pair int, m, k, n int) *ir.Value {
	p := operandPairs[pair]
	k, n = (k+p.unit-1)/p.unit*p.unit, (n+p.unit-1)/p.unit*p.unit
	size := map[byte]int{'m': m, 'k': k, 'n': n}
	f := ir.Formula{X: oneOf(c.Rand, "mk", "mk", "km"), Y: oneOf(c.Rand, "nk", "kn"), Out: "mn"}
	y := c.Dot(f, p.a(c, p.sums, size[f.X[0]], size[f.X[1]]), p.b(c, p.sums, size[f.Y[0]], size[f.Y[1]]))
	switch c.IntN(4) {
	case 0:
		return c.Add(c.Convert(y, ir.F32), c.Broadcast(c.Convert(c.input(ir.BF16, n), ir.F32), y.Shape, []int{1}))
	case 1:
		return c.Op(ir.Abs, c.Convert(y, ir.F64)) // which has other lanes
	}
	return y
}

// viewed returns a tensor of the shape given, as a random view of an encoded matrix whose sizes are multiples of unit.
func (c *narrowCase) viewed(encode encoding, t ir.DType, unit int, shape []int) *ir.Value {
	order := c.Perm(len(shape))
	stored := rewrite.Pick(shape, order)
	slice := ir.Attrs{Start: make([]int, len(shape)), Size: slices.Clone(stored), Step: rewrite.Ones(len(shape))}
	var own []int // the axes along which it is not broadcast
	for axis, size := range stored {
		switch c.IntN(8) {
		case 0:
			slice.Start[axis], slice.Step[axis] = size-1, -1
		case 1:
			slice.Start[axis], slice.Step[axis] = 1, 2
			stored[axis] = 2 * size
		case 2:
			slice.Size[axis] = 1
			continue
		}
		own = append(own, axis)
	}
	last := len(stored) - 1
	stored[0], stored[last] = (stored[0]+unit-1)/unit*unit, (stored[last]+unit-1)/unit*unit
	x := c.Emit(ir.Slice, slice, c.Reshape(encode(c, t, stored[0]*stored[1], stored[last]), stored...))
	x = c.Broadcast(c.Reshape(x, rewrite.Pick(x.Shape, own)...), rewrite.Pick(shape, order), own)
	return c.Transpose(x, rewrite.Inverse(order)...)
}

func TestRandomViewsOfNarrowOperands(t *testing.T) {
	formulas := []ir.Formula{{X: "bmk", Y: "bkn", Out: "bmn"}, {X: "mjk", Y: "jkn", Out: "mn"}, {X: "amk", Y: "ckn", Out: "acmn"}, {X: "mjk", Y: "jkn", Out: "nm"}}
	eachSeed(t, func(t *testing.T, seed uint64) {
		if seed%2 != 0 {
			return
		}
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(seed, 3))}
		p, f := oneOf(c.Rand, operandPairs...), oneOf(c.Rand, formulas...)
		sizes := map[rune]int{'m': oneOf(c.Rand, 2, 7, 26), 'k': oneOf(c.Rand, 3, 16, 37), 'n': oneOf(c.Rand, 3, 16, 35)}
		shapeOf := func(letters string) (shape []int) {
			for _, letter := range letters {
				sizes[letter] = cmp.Or(sizes[letter], 2+c.IntN(3))
				shape = append(shape, sizes[letter])
			}
			return shape
		}
		m, args := c.module(c.Dot(f, c.viewed(p.a, p.sums, 1, shapeOf(f.X)), c.viewed(p.b, p.sums, p.unit, shapeOf(f.Y))))
		sameBits(t, m, args, targetsOf(seed/2)...)
	})
}

// storesNothingWide checks that no kernel stores more than so many elements of a wide type.
func storesNothingWide(t *testing.T, m *ir.Module, limit int) {
	t.Helper()
	for n := range m.Funcs[0].Body.All() {
		if n.Op == ir.Kernel && slices.ContainsFunc(n.Results, func(v *ir.Value) bool { return v.DType.Size() > 2 && v.Elements() > limit }) {
			t.Fatalf("a kernel stores %v\n%v", rewrite.Types(n.Results), m)
		}
	}
}

// targetsOf returns this processor's targets, and one that may have to be evaluated.
func targetsOf(seed uint64) []loop.Target {
	all := append(slices.Clone(loop.Native), loop.Go)
	targets := append(slices.Clone(runnable()), all[seed%uint64(len(all))])
	if seed%2 == 1 {
		for i := range targets {
			targets[i] = tiny(targets[i])
		}
	}
	return targets
}

func TestRandomNarrowMatmuls(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(seed, 1))}
		m, k, n := oneOf(c.Rand, 1, 2, 3, 7, 13, 27, 50), oneOf(c.Rand, 2, 3, 7, 32, 45, 64, 131, 192), oneOf(c.Rand, 2, 5, 16, 33, 64, 99)
		module, args := c.module(c.matmul(int(seed)%len(operandPairs), m, k, n))
		sameBits(t, module, args, targetsOf(seed)...)
	})
}

func TestLargeNarrowMatmuls(t *testing.T) {
	sizes := [][3]int{{5, 1728, 300}, {101, 1101, 131}, {16, 4500, 40}, {131, 384, 130}}
	for pair := range operandPairs {
		for i, size := range sizes {
			if i != pair%len(sizes) && !*allLarge {
				continue
			}
			t.Run(fmt.Sprint(pair, size), func(t *testing.T) {
				c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(uint64(pair), uint64(i)))}
				m, args := c.module(c.matmul(pair, size[0], size[1], size[2]))
				sameBits(t, m, args, runnable()...)
			})
		}
	}
}

func TestWeightsAreNeverStoredWide(t *testing.T) {
	for name, weight := range map[string]encoding{"bf16": storedAs(ir.BF16), "int8": byChannel, "int4": nibbles(false), "split int4": nibbles(true)} {
		for _, rows := range []int{1, 3} {
			t.Run(fmt.Sprint(name, rows), func(t *testing.T) {
				c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(1, 1))}
				w, x := weight(c, ir.F32, 96, 64), c.input(ir.F32, rows, 64)
				y := c.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, x, w)
				back := c.Dot(ir.Formula{X: "mn", Y: "nk", Out: "mk"}, c.input(ir.F32, rows, 96), w)
				picked := c.Emit(ir.Gather, ir.Attrs{}, w, c.Const(ir.ArrayOf([]int32{95, 4}, 2)))

				body := rewrite.New(x.Type, w.Type)
				body.Return(body.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, body.Region.Params[0], body.Region.Params[1]))
				looped := c.EmitNode(ir.Scan, ir.Attrs{Count: 2, Scanned: 1}, []*ir.Region{body.Region}, c.input(ir.F32, 2, rows, 64), w)[0]

				m, args := c.module(y, back, picked, looped)
				storesNothingWide(t, sameBits(t, m, args, runnable()...), 2*rows*96)
			})
		}
	}
}

func TestOperandThatTheEpilogueReadsToo(t *testing.T) {
	c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(1, 1))}
	x := storedAs(ir.BF16)(c, ir.F32, 19, 19)
	m, args := c.module(c.Add(c.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, x, x), x))
	if fused := sameBits(t, m, args, everyTarget...); strings.Count(fused.String(), "= kernel") != 1 {
		t.Errorf("there are several kernels:\n%v", fused)
	}
}

func TestRandomNarrowConvolutions(t *testing.T) {
	types := [][3]ir.DType{{ir.F32, ir.BF16, ir.BF16}, {ir.F32, ir.BF16, ir.BF16}, {ir.F32, ir.F16, ir.I8}, {ir.I32, ir.U8, ir.I8}, {ir.I32, ir.I8, ir.I8}}
	eachSeed(t, func(t *testing.T, seed uint64) {
		if seed%4 != 0 {
			return
		}
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(seed, 2))}
		of := oneOf(c.Rand, types...)
		step, size, pad, groups := 1+c.IntN(2), oneOf(c.Rand, 1, 3), c.IntN(2), oneOf(c.Rand, 1, 1, 2)
		a := ir.Attrs{Step: []int{step, step}, Dilate: []int{1, 1}, Low: []int{pad, pad}, High: []int{pad, pad}, Groups: groups}
		channels, filters := oneOf(c.Rand, 1, 3, 8, 17), oneOf(c.Rand, 2, 9, 20)
		x := c.Convert(c.input(of[1], oneOf(c.Rand, 1, 2, 3, 4, 12), groups*channels, 5, oneOf(c.Rand, 4, 7)), of[0])
		w := c.Convert(c.input(of[2], groups*filters, channels, size, size), of[0])
		y := c.Emit(ir.Conv, a, x, w)
		dy := c.Convert(c.input(of[1], y.Shape...), of[0])
		a.To = x.Type
		dx := c.Emit(ir.ConvInput, a, dy, w)
		a.To = w.Type
		m, args := c.module(y, dx, c.Emit(ir.ConvWeight, a, x, dy))
		sameBits(t, m, args, targetsOf(seed/4)...)
	})
}

func TestNarrowOperandsThatRepeat(t *testing.T) {
	const m, k, n = 16, 70, 31
	kept := [][]int{{}, {0}, {1}, {0, 1}}
	for _, types := range [][3]ir.DType{{ir.I8, ir.U8, ir.I32}, {ir.U8, ir.I8, ir.I32}, {ir.BF16, ir.BF16, ir.F32}, {ir.F32, ir.F32, ir.F32}} {
		for i := range len(kept) * len(kept) {
			t.Run(fmt.Sprint(types, kept[i/len(kept)], kept[i%len(kept)]), func(t *testing.T) {
				c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(1, uint64(i)))}
				operand := func(t ir.DType, axes []int, shape ...int) *ir.Value {
					return c.Convert(c.Broadcast(c.input(t, rewrite.Pick(shape, axes)...), shape, axes), types[2])
				}
				x, y := operand(types[0], kept[i/len(kept)], m, k), operand(types[1], kept[i%len(kept)], k, n)
				module, args := c.module(c.Dot(ir.Formula{X: "mk", Y: "kn", Out: "nm"}, x, y))
				sameBits(t, module, args, runnable()...)
			})
		}
	}
}

func TestModelsReachTheDotProducts(t *testing.T) {
	for _, c := range []struct {
		name   string
		target loop.Target
		want   loop.Op
		model  func(g *builder.Graph)
	}{
		{"7-bit weights", loop.AVX2, loop.DotU8I7, func(g *builder.Graph) {
			g.Func("F", func(f *builder.Func) {
				x, w := f.Input("x", ir.U8, 8, 64), f.Input("w", ir.I8, 32, 64)
				f.Output("y", x.To(ir.I32).MatMul(w.Clamp(-64, 64).To(ir.I32).Transpose(0, 1)))
			})
		}},
		{"a convolution and a layer in mixed precision, with their gradients", loop.AVX512BF16, loop.DotBF16, func(g *builder.Graph) {
			g.Autocast(ir.BF16)
			conv, fc := nn.NewConv2d(g.Scope("conv"), 16, 16, 3, nn.Padding(1)), nn.NewLinear(g.Scope("fc"), 16*5*5, 10)
			opt := optim.NewSGD(g.Scope("opt"), g.Params(), optim.LR(0.1))
			g.TrainFunc("Step", func(f *builder.Func) {
				h := conv.Apply(conv.Apply(f.Input("x", ir.F32, 4, 16, 5, 5)).ReLU())
				opt.Step(fc.Apply(h.Flatten(1)).Square().Mean().Backward())
			})
		}},
	} {
		var ops []loop.Op
		for n := range irtest.Planned(t, c.model).Funcs[0].Body.All() {
			if n.Op == ir.Dot {
				ops = append(ops, lower.Multiplication(n, c.target))
			}
		}
		if !slices.Equal(slices.Compact(ops), []loop.Op{c.want}) {
			t.Errorf("%s: the matmuls use %v", c.name, ops)
		}
	}
}
