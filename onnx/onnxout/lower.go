package onnxout

import (
	"math"
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/decompose"
	"github.com/gradc/gradc/passes/promote"
)

// lower replaces the ops that ONNX lacks by others of the IR.
func lower(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	if results := withoutEmpties(b, n); results != nil {
		return results
	}
	switch rule := lowerings[n.Op]; {
	case n.Op.Is(ir.Marker):
		return n.Args[:1]
	case promote.Applies(n):
		return promote.Rule(b, n)
	case n.Op.Is(ir.Composite) && (rules[n.Op] == nil || !n.Args[0].DType.IsFloat()):
		return decompose.Step(b, n)
	case slices.Contains(wordOps, n.Op) && n.Args[0].DType.Size() == 1:
		return by(b, n, n.Args[0].DType, ir.I32)
	case slices.Contains(notForI8, n.Op) && n.Args[len(n.Args)-1].DType == ir.I8:
		return by(b, n, ir.I8, ir.I32)
	case slices.Contains(notForHalves, n.Op) && n.Results[0].DType.IsHalf():
		return by(b, n, n.Results[0].DType, ir.F32)
	case rule != nil:
		if v := rule(b, n.Args, *n.Attrs); v != nil {
			return []*ir.Value{v}
		}
	}
	return nil
}

// withoutEmpties returns the results of a node that has nothing to work on, or nil.
// Runtimes differ on these, or hang.
func withoutEmpties(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	empty := func(v *ir.Value) bool { return v.Elements() == 0 }
	switch {
	case n.Op == ir.Scan && n.Attrs.Count == 0:
		results := slices.Clone(n.Args[:n.Attrs.Carries])
		for _, v := range n.Results[len(results):] {
			results = append(results, b.Const(ir.NewArray(v.Type)))
		}
		return results
	case len(n.Results) == 1 && n.Op != ir.Const && empty(n.Results[0]):
		return []*ir.Value{b.Const(ir.NewArray(n.Results[0].Type))}
	case slices.Contains([]ir.Op{ir.Sum, ir.Dot, ir.Conv, ir.ConvInput}, n.Op) && slices.ContainsFunc(n.Args, empty):
		return []*ir.Value{b.Full(n.Results[0].Type, 0)}
	}
	return nil
}

// wordOps are those that ONNX, or onnxruntime, does not have for bytes.
var wordOps = []ir.Op{ir.Neg, ir.Sum, ir.Prod, ir.CumSum, ir.ArgSort}

// These are the further ops that onnxruntime lacks for some types.
var (
	notForI8     = []ir.Op{ir.Select, ir.Max, ir.Min}
	notForHalves = []ir.Op{ir.Broadcast, ir.Pad, ir.ScatterSet}
)

// by emits n with its operands of the type narrow converted to wide.
func by(b *rewrite.Builder, n *ir.Node, narrow, wide ir.DType) []*ir.Value {
	args, attrs := slices.Clone(n.Args), *n.Attrs
	for i, x := range args {
		if x.DType == narrow {
			args[i] = b.Convert(x, wide)
		}
	}
	if attrs.To.DType == narrow {
		attrs.To.DType = wide
	}
	return []*ir.Value{b.Convert(b.Emit(n.Op, attrs, args...), n.Results[0].DType)}
}

// A lowering returns nil to keep the node.
type lowering func(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value

var lowerings = map[ir.Op]lowering{
	ir.Expm1: expm1, ir.Log1p: log1p, ir.Atan2: atan2, ir.Select: selectBools,
	ir.ScatterDrop: func(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
		return decompose.ScatterDrop(b, args[0], args[1], args[2], a)
	},
	ir.LastOccurrence: func(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
		return decompose.LastOccurrence(b, args[0], a.Count)
	},
	ir.Ne: func(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
		return b.Op(ir.Not, b.Op(ir.Eq, args...))
	},
	ir.Lt: compareBools(ir.And), ir.Le: compareBools(ir.Or),
	ir.Div: quotient, ir.Rem: remainder,
	ir.Cos: cos,
	ir.Pad: spread, ir.Unwindow: unwindow, ir.Conv: integerConv, ir.ConvInput: integerConvInput, ir.ConvWeight: convWeight,
}

// expm1 and log1p keep their accuracy near 0.
func expm1(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	x := args[0]
	return b.Mul(b.Op(ir.Tanh, b.Mul(x, b.Like(x, 0.5))), b.Add(b.Op(ir.Exp, x), b.Like(x, 1)))
}

func log1p(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	x, one := args[0], b.Like(args[0], 1)
	sum := b.Add(x, one)
	kept := b.Op(ir.Sub, sum, one) // what rounding left of x
	correction := b.Op(ir.Select, b.Op(ir.Eq, kept, x), one, b.Div(x, kept))
	return b.Op(ir.Select, b.Op(ir.Eq, sum, one), x, b.Mul(b.Op(ir.Log, sum), correction))
}

// cos is a sine in F64, in which onnxruntime has no other.
func cos(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	if args[0].DType != ir.F64 {
		return nil
	}
	half := b.Op(ir.Sin, b.Scale(args[0], 0.5))
	return b.Shift(b.Scale(b.Mul(half, half), -2), 1)
}

// atan2 keeps, to be written as Atan, only an Atan2 whose x is 1.
func atan2(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	y, x := args[0], args[1]
	if v, ok := rewrite.Uniform(x); ok && v == 1 {
		return nil
	}
	zero := b.Like(x, 0)
	angle := b.Op(ir.Atan2, b.Op(ir.Select, b.Op(ir.Eq, y, zero), zero, b.Div(y, x)), b.Like(x, 1))
	turn := b.Op(ir.Select, b.Op(ir.Lt, y, zero), b.Like(x, -math.Pi), b.Like(x, math.Pi))
	return b.Op(ir.Select, b.Op(ir.Lt, x, zero), b.Add(angle, turn), angle)
}

// quotient keeps from a runtime the integer divisions that would stop it: by 0, which
// gives 0, and of the least integer by -1, which wraps.
func quotient(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	x, y := args[0], args[1]
	if v, ok := rewrite.Uniform(y); y.DType.IsFloat() || ok && v != 0 && v != -1 {
		return nil
	}
	unsafe := b.Op(ir.Eq, y, b.Like(y, 0))
	if y.DType != ir.U8 {
		unsafe = b.Op(ir.Or, unsafe, b.Op(ir.Eq, y, b.Like(y, -1)))
	}
	n := &ir.Node{Op: ir.Div, Attrs: new(ir.Attrs), Args: []*ir.Value{x, b.Select(unsafe, b.Like(y, 1), y)}, Results: []*ir.Value{{Type: x.Type}}}
	n.Results[0].Def = n
	return b.Select(unsafe, b.Mul(x, y), b.Keep(n)[0]) // for both divisors, the product is the answer
}

// remainder avoids Mod for integers, which onnxruntime rounds to floats.
func remainder(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	x, y := args[0], args[1]
	if y.DType.IsFloat() {
		return nil
	}
	left := b.Sub(x, b.Mul(b.Div(x, y), y))
	return b.Select(b.Op(ir.Eq, y, b.Like(y, 0)), b.Like(x, 0), left)
}

func selectBools(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
	if args[1].DType != ir.Bool {
		return nil
	}
	return b.Op(ir.Or, b.Op(ir.And, args[0], args[1]), b.Op(ir.And, b.Op(ir.Not, args[0]), args[2]))
}

func compareBools(join ir.Op) lowering {
	return func(b *rewrite.Builder, args []*ir.Value, _ ir.Attrs) *ir.Value {
		if args[0].DType != ir.Bool {
			return nil
		}
		return b.Op(join, b.Op(ir.Not, args[0]), args[1])
	}
}

// spread writes the elements of a Pad that has steps to their places.
func spread(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
	x, fill := args[0], args[1]
	if slices.Equal(a.Step, rewrite.Ones(x.Rank())) {
		return nil
	}
	for axis, step := range a.Step {
		if size := x.Shape[axis]; step > 1 && size > 1 {
			shape, places := slices.Clone(x.Shape), b.Iota([]int{size}, 0)
			shape[axis] = (size-1)*step + 1
			x = b.Emit(ir.ScatterSet, ir.Attrs{Axis: axis}, b.Broadcast(fill, shape, nil), b.Mul(places, b.Like(places, float64(step))), x)
		}
	}
	a.Step = rewrite.Ones(x.Rank())
	return b.Emit(ir.Pad, a, x, fill)
}

func unwindow(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
	to := a.To
	flat := ir.Type{DType: args[0].DType, Shape: []int{to.Elements()}}
	a.To = ir.Type{}
	places := b.Emit(ir.Window, a, b.Reshape(b.Iota(flat.Shape, 0), to.Shape...))
	return b.Reshape(b.Emit(ir.ScatterAdd, ir.Attrs{}, b.Full(flat, 0), places, args[0]), to.Shape...)
}

// A convolution that ONNX lacks is a matmul with the input's windows. Its letters are n for the
// image, g the group, c and o the channels in and out, p the place and k the filter's element.

// convWeight multiplies the input's windows with the output's gradient.
func convWeight(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
	x, dy := args[0], args[1]
	dw := b.Dot(ir.Formula{X: "ngop", Y: "ngcpk", Out: "gock"}, groupedOutput(b, dy, a), groupedWindows(b, x, a.To.Shape[2:], a))
	return b.Reshape(dw, a.To.Shape...)
}

// integerConv keeps a convolution of floats, the only kind that ONNX's Conv takes.
func integerConv(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
	x, w := args[0], args[1]
	if x.DType.IsFloat() {
		return nil
	}
	y := b.Dot(ir.Formula{X: "gock", Y: "ngcpk", Out: "ngop"}, groupedFilters(b, w, a), groupedWindows(b, x, w.Shape[2:], a))
	result, _ := ir.Infer(&ir.Node{Op: ir.Conv, Args: args, Attrs: &a})
	return b.Reshape(y, result[0].Shape...)
}

// integerConvInput is the adjoint of integerConv.
func integerConvInput(b *rewrite.Builder, args []*ir.Value, a ir.Attrs) *ir.Value {
	dy, w := args[0], args[1]
	if dy.DType.IsFloat() {
		return nil
	}
	windows := b.Dot(ir.Formula{X: "gock", Y: "ngop", Out: "ngcpk"}, groupedFilters(b, w, a), groupedOutput(b, dy, a))
	windows = b.Reshape(windows, slices.Concat(a.To.Shape[:2], dy.Shape[2:], w.Shape[2:])...)
	sliding := windowsOf(w.Shape[2:], a)
	sliding.To = ir.Type{DType: dy.DType, Shape: slices.Clone(a.To.Shape)}
	for i, axis := range sliding.Axes {
		sliding.To.Shape[axis] += a.Low[i] + a.High[i]
	}
	inside := ir.Attrs{Start: slices.Concat([]int{0, 0}, a.Low), Size: a.To.Shape, Step: rewrite.Ones(dy.Rank())}
	return b.Emit(ir.Slice, inside, b.Emit(ir.Unwindow, sliding, windows))
}

// windowsOf returns the attributes of the Window that a convolution slides over its padded input.
func windowsOf(kernel []int, a ir.Attrs) ir.Attrs {
	return ir.Attrs{Axes: rewrite.OtherAxes(2+len(kernel), []int{0, 1}), Size: kernel, Step: a.Step, Dilate: a.Dilate}
}

// groupedWindows returns the windows of x as ngcpk.
func groupedWindows(b *rewrite.Builder, x *ir.Value, kernel []int, a ir.Attrs) *ir.Value {
	sliding := windowsOf(kernel, a)
	for i, axis := range sliding.Axes {
		x = b.PadAxis(x, axis, a.Low[i], a.High[i], 1)
	}
	windows := b.Emit(ir.Window, sliding, x)
	places := rewrite.Count(windows.Shape, sliding.Axes)
	return b.Reshape(windows, x.Shape[0], a.Groups, x.Shape[1]/a.Groups, places, elements(kernel))
}

// groupedOutput returns y as ngop.
func groupedOutput(b *rewrite.Builder, y *ir.Value, a ir.Attrs) *ir.Value {
	return b.Reshape(y, y.Shape[0], a.Groups, y.Shape[1]/a.Groups, elements(y.Shape[2:]))
}

// groupedFilters returns w as gock.
func groupedFilters(b *rewrite.Builder, w *ir.Value, a ir.Attrs) *ir.Value {
	return b.Reshape(w, a.Groups, w.Shape[0]/a.Groups, w.Shape[1], elements(w.Shape[2:]))
}

func elements(shape []int) int { return ir.Type{Shape: shape}.Elements() }
