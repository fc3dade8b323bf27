package gosrc

import (
	"fmt"
	"math"
	"strconv"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

var (
	kindTypes = [...]string{loop.Int: "int64", loop.F32: "float32", loop.F64: "float64", loop.I32: "int32", loop.I64: "int64", loop.Mask32: "bool", loop.Mask64: "bool"}
	elemTypes = [...]string{
		dtype.F32: "float32", dtype.F64: "float64", dtype.BF16: "uint16", dtype.F16: "uint16",
		dtype.I32: "int32", dtype.I64: "int64", dtype.U8: "uint8", dtype.I8: "int8",
	}
	operators = [...]string{
		loop.Add: " + ", loop.Sub: " - ", loop.Mul: " * ", loop.Div: " / ", loop.Rem: " % ", loop.Max: " > ", loop.Min: " < ",
		loop.And: " & ", loop.Or: " | ", loop.Xor: " ^ ", loop.AndNot: " &^ ", loop.Shl: " << ", loop.Sar: " >> ",
		loop.Eq: " == ", loop.Ne: " != ", loop.Lt: " < ", loop.Le: " <= ",
	}
	maskOperators = [...]string{loop.And: " && ", loop.Or: " || ", loop.Xor: " != ", loop.AndNot: " && !"}
	functions     = [...]string{loop.Sqrt: "Sqrt", loop.Floor: "Floor", loop.Trunc: "Trunc", loop.Round: "RoundToEven"}
)

// A value is the expression then, or a choice of two if there is a cond.
type value struct{ cond, then, otherwise string }

func plain(format string, args ...any) value { return value{then: fmt.Sprintf(format, args...)} }

// value returns the result of in, given the names of its arguments.
func (w *writer) value(in *loop.Instr, args [3]string) value {
	a, b, c := args[0], args[1], args[2]
	k, from := in.Dst.Kind, in.Args[0].Kind
	typ := kindTypes[k]
	switch in.Op {
	case loop.Const, loop.Iota:
		return value{then: literal(k, in.Imm)}
	case loop.Move, loop.Convert, loop.Splat, loop.First:
		return value{then: convert(typ, kindTypes[from], a)}
	case loop.Load, loop.Broadcast, loop.Gather:
		return value{then: widen(k, in.Elem, w.element(in))}
	case loop.RoundF16:
		return value{then: widen(k, dtype.F16, narrow(k, dtype.F16, a))}
	case loop.Bitcast:
		return value{then: fromBits(k, toBits(from, a))}
	case loop.Select:
		return value{isTrue(from, a), b, c}
	case loop.Max, loop.Min:
		return value{a + operators[in.Op] + b, a, b}
	case loop.FMA:
		return plain("%s(%s*%s) + %s", typ, a, b, c)
	case loop.Sqrt, loop.Floor, loop.Trunc, loop.Round:
		return value{then: convert(typ, "float64", "math."+functions[in.Op]+"("+convert("float64", typ, a)+")")}
	case loop.Shl, loop.Sar:
		return plain("%s%s%d", a, operators[in.Op], in.Imm)
	case loop.Shr:
		return plain("%s(%s >> %d)", typ, toBits(k, a), in.Imm)
	case loop.And, loop.Or, loop.Xor, loop.AndNot:
		switch {
		case k.IsFloat():
			return value{then: fromBits(k, toBits(k, a)+operators[in.Op]+toBits(k, b))}
		case k.IsMask() && a == b && (in.Op == loop.And || in.Op == loop.Or):
			return value{then: a} // vet rejects the long form
		case k.IsMask():
			return value{then: a + maskOperators[in.Op] + b}
		}
	}
	switch expr := a + operators[in.Op] + b; {
	case k == loop.Int && loop.Eq <= in.Op && in.Op <= loop.Le:
		return value{expr, "1", "int64(0)"}
	case k == loop.Int && (in.Op == loop.Div || in.Op == loop.Rem):
		return value{b + " != 0", expr, "int64(0)"}
	case k.IsFloat() && in.Op == loop.Mul:
		return plain("%s(%s)", typ, expr) // the conversion forbids fusing
	default:
		return value{then: expr}
	}
}

func literal(k loop.Kind, bits int64) string {
	var v float64
	switch k {
	case loop.Mask32, loop.Mask64:
		return strconv.FormatBool(bits > 0)
	case loop.I32:
		return fmt.Sprintf("int32(%d)", int32(bits))
	case loop.Int, loop.I64:
		return fmt.Sprintf("int64(%d)", bits)
	case loop.F32:
		bits, v = int64(uint32(bits)), float64(math.Float32frombits(uint32(bits)))
	default:
		v = math.Float64frombits(uint64(bits))
	}
	if math.IsNaN(v) || math.IsInf(v, 0) || v == 0 && bits != 0 {
		return fromBits(k, fmt.Sprintf("%#x", uint64(bits)))
	}
	return kindTypes[k] + "(" + strconv.FormatFloat(v, 'g', -1, 8*k.Size()) + ")"
}

func isTrue(k loop.Kind, x string) string {
	if k.IsMask() {
		return x
	}
	return x + " != 0"
}

func convert(to, from, x string) string {
	if to == from {
		return x
	}
	return to + "(" + x + ")"
}

// toBits returns x, of kind k, as an unsigned integer.
func toBits(k loop.Kind, x string) string {
	if k.IsFloat() {
		return fmt.Sprintf("math.Float%dbits(%s)", 8*k.Size(), x)
	}
	return fmt.Sprintf("uint%d(%s)", 8*k.Size(), x)
}

func fromBits(k loop.Kind, x string) string {
	if k.IsFloat() {
		return fmt.Sprintf("math.Float%dfrombits(%s)", 8*k.Size(), x)
	}
	return kindTypes[k] + "(" + x + ")"
}
