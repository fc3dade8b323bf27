package interp

import (
	"maps"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// floatKernels returns the kernels of a float type. They work in float64 and
// round once, so a float32 result is as exact as it can be.
func floatKernels[T float]() map[ir.Op]kernel {
	all := numberKernels[T]()
	for op, f := range map[ir.Op]func(float64) float64{
		ir.Sqrt: math.Sqrt, ir.Exp: exp, ir.Expm1: math.Expm1, ir.Log: log, ir.Log1p: math.Log1p,
		ir.Tanh: math.Tanh, ir.Erf: math.Erf, ir.Sin: math.Sin, ir.Cos: math.Cos,
		ir.Floor: math.Floor, ir.Round: math.RoundToEven,
	} {
		all[op] = unary(func(x T) T { return T(f(float64(x))) })
	}
	for op, f := range map[ir.Op]func(x, y float64) float64{ir.Rem: math.Mod, ir.Pow: math.Pow, ir.Atan2: math.Atan2} {
		all[op] = binary(func(x, y T) T { return T(f(float64(x), float64(y))) })
	}
	all[ir.Div] = binary(func(x, y T) T { return x / y })
	maps.Copy(all, reductions[T](math.Inf(-1), math.Inf(1)))
	return all
}

// halfKernels returns the kernels of the 16-bit float H. Each widens its operands,
// runs float32's kernel, and rounds the result once.
func halfKernels[H dtype.Elem](widen func(H) float32) map[ir.Op]kernel {
	half := dtype.Of[H]()
	all := floatKernels[float32]()
	for op, k := range all {
		all[op] = func(t ir.Type, a task, args []*ir.Array) *ir.Array {
			wide := slices.Clone(args)
			for i, x := range args {
				if x.DType == half {
					wide[i] = unary(widen)(ir.Type{DType: ir.F32, Shape: x.Shape}, a, args[i:])
				}
			}
			if t.DType != half {
				return k(t, a, wide)
			}
			result := k(ir.Type{DType: ir.F32, Shape: t.Shape}, a, wide)
			return convert[float32](t, a, []*ir.Array{result})
		}
	}
	return all
}

// exp is math.Exp, whose amd64 version overflows early, from about 709.44.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// log is math.Log, whose amd64 version is wrong for subnormal numbers.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p54) - 54*math.Ln2
	}
	return math.Log(x)
}

func integerKernels[T integer]() map[ir.Op]kernel {
	bits := 8 * dtype.Of[T]().Size()
	all := numberKernels[T]()
	maps.Copy(all, map[ir.Op]kernel{
		ir.Div: binary(zeroByZero(func(x, y T) T { return x / y })),
		ir.Rem: binary(zeroByZero(func(x, y T) T { return x % y })),
		ir.Not: unary(func(x T) T { return ^x }),
		ir.And: binary(func(x, y T) T { return x & y }),
		ir.Or:  binary(func(x, y T) T { return x | y }),
		ir.Xor: binary(func(x, y T) T { return x ^ y }),
		ir.Shr: func(t ir.Type, a task, args []*ir.Array) *ir.Array {
			return unary(func(x T) T { return T(uint64(x) << (64 - bits) >> (64 - bits + a.Count)) })(t, a, args)
		},
	})
	var lowest T
	if ^lowest < 0 {
		lowest = 1 << (bits - 1)
	}
	maps.Copy(all, reductions[T](int64(lowest), int64(^lowest)))
	return all
}

func boolKernels() map[ir.Op]kernel {
	all := integerKernels[uint8]()
	all[ir.Not] = unary(func(x uint8) uint8 { return x ^ 1 })
	return all
}

// zeroByZero makes a division by zero give 0.
func zeroByZero[T integer](divide func(x, y T) T) func(x, y T) T {
	return func(x, y T) T {
		if y == 0 {
			return 0
		}
		return divide(x, y)
	}
}

func unary[T, R dtype.Elem](f func(T) R) kernel {
	return func(t ir.Type, _ task, args []*ir.Array) *ir.Array {
		result := ir.NewArray(t)
		out := ir.Elems[R](result)
		for i, x := range ir.Elems[T](args[0]) {
			out[i] = f(x)
		}
		return result
	}
}

func binary[T, R dtype.Elem](f func(x, y T) R) kernel {
	return func(t ir.Type, _ task, args []*ir.Array) *ir.Array {
		result := ir.NewArray(t)
		out, y := ir.Elems[R](result), ir.Elems[T](args[1])
		for i, x := range ir.Elems[T](args[0]) {
			out[i] = f(x, y[i])
		}
		return result
	}
}

func choose[T number](_ ir.Type, _ task, args []*ir.Array) *ir.Array {
	result := clone(args[2])
	out, x := ir.Elems[T](result), ir.Elems[T](args[1])
	for i, chosen := range ir.Elems[bool](args[0]) {
		if chosen {
			out[i] = x[i]
		}
	}
	return result
}

func convert[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	var k kernel
	switch t.DType {
	case ir.Bool:
		k = unary(func(x T) bool { return x != 0 })
	case ir.BF16:
		k = unary(func(x T) dtype.BFloat16 { return dtype.NewBFloat16(float32(x)) })
	case ir.F16:
		k = unary(func(x T) dtype.Float16 { return dtype.NewFloat16(float32(x)) })
	case ir.I8:
		k = unary(func(x T) int8 { return int8(x) })
	case ir.F32:
		k = unary(func(x T) float32 { return float32(x) })
	case ir.F64:
		k = unary(func(x T) float64 { return float64(x) })
	case ir.I32:
		k = unary(func(x T) int32 { return int32(x) })
	case ir.I64:
		k = unary(func(x T) int64 { return int64(x) })
	case ir.U8:
		k = unary(func(x T) uint8 { return uint8(x) })
	}
	return k(t, a, args)
}
