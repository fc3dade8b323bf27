package spirv

import (
	"fmt"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/codegen/vecmath"
	"github.com/gradc/gradc/ir"
)

// Vulkan's exp, log and sin have loose bounds on their errors, and no forms for F64. So a shader
// uses the formulas of package vecmath. That writes each as a few instructions of the CPU's loop
// IR, for one lane and an FMA that need not be fused, and this file spells those in SPIR-V.

var (
	unaryFunctions = map[ir.Op]func(*loop.Builder, loop.Reg) loop.Reg{
		ir.Exp: vecmath.Exp, ir.Expm1: vecmath.Expm1, ir.Log: vecmath.Log, ir.Log1p: vecmath.Log1p,
		ir.Tanh: vecmath.Tanh, ir.Erf: vecmath.Erf, ir.Sin: vecmath.Sin, ir.Cos: vecmath.Cos,
	}
	binaryFunctions = map[ir.Op]func(*loop.Builder, loop.Reg, loop.Reg) loop.Reg{
		ir.Pow: vecmath.Pow, ir.Atan2: vecmath.Atan2, ir.Rem: vecmath.Fmod,
	}

	kindTypes = map[loop.Kind]asm.Type{
		loop.Int: asm.I32, loop.I32: asm.I32, loop.I64: asm.I64, loop.F32: asm.F32, loop.F64: asm.F64,
	}
	floatInstructions = map[loop.Op]asm.Op{
		loop.Add: asm.FAdd, loop.Sub: asm.FSub, loop.Mul: asm.FMul, loop.FMA: asm.Fma,
		loop.Eq: asm.FOrdEqual, loop.Ne: asm.FUnordNotEqual, loop.Lt: asm.FOrdLessThan, loop.Le: asm.FOrdLessThanEqual,
	}
	integerInstructions = map[loop.Op]asm.Op{
		loop.Add: asm.IAdd, loop.Sub: asm.ISub, loop.Lt: asm.SLessThan,
		loop.And: asm.BitwiseAnd, loop.Or: asm.BitwiseOr, loop.Xor: asm.BitwiseXor,
		loop.Shl: asm.ShiftLeftLogical, loop.Shr: asm.ShiftRightLogical,
	}
	maskInstructions = map[loop.Op]asm.Op{loop.And: asm.LogicalAnd, loop.Or: asm.LogicalOr, loop.Xor: asm.LogicalNotEqual}
)

// elementary returns one of vecmath's functions.
func (w *writer) elementary(op ir.Op, args ...asm.Value) asm.Value {
	return w.Call(string(op), func(params []asm.Value) asm.Value {
		kind := loop.F32
		if params[0].Type == asm.F64 {
			kind = loop.F64
		}
		b := loop.NewBuilder(loop.Go, 0)
		t := transcriber{w, map[loop.Reg]asm.Value{}, map[loop.Reg]asm.Pointer{}}
		regs := make([]loop.Reg, len(params))
		for i, p := range params {
			regs[i] = b.Const(kind, 0) // which holds the parameter's place, and is skipped below
			t.values[regs[i]] = p
		}
		var result loop.Reg
		if len(regs) == 1 {
			result = unaryFunctions[op](b, regs[0])
		} else {
			result = binaryFunctions[op](b, regs[0], regs[1])
		}
		t.transcribe(b.Kernel().Body[len(params):])
		return t.get(result)
	}, args...)
}

// A transcriber spells loop IR in SPIR-V.
type transcriber struct {
	*writer
	values    map[loop.Reg]asm.Value
	variables map[loop.Reg]asm.Pointer // the registers that are written again
}

func (t transcriber) get(r loop.Reg) asm.Value {
	if p, ok := t.variables[r]; ok {
		return t.Load(p)
	}
	return t.values[r]
}

func (t transcriber) transcribe(body []loop.Instr) {
	for _, in := range body {
		var args []asm.Value
		for _, r := range in.Args {
			if r != (loop.Reg{}) {
				args = append(args, t.get(r))
			}
		}
		switch variable, isUpdate := t.variables[in.Dst]; {
		case in.Op == loop.If:
			t.If(t.Do(asm.INotEqual, args[0], t.word(0)), func() { t.transcribe(in.Body) })
		case in.Op == loop.For:
			t.For(asm.DoNotUnroll, t.word(0), args[0], func(asm.Value) { t.transcribe(in.Body) })
		case isUpdate:
			t.Store(variable, t.instruction(in, args))
		case in.Op == loop.Move:
			t.variables[in.Dst] = t.Var(args[0])
		default:
			t.values[in.Dst] = t.instruction(in, args)
		}
	}
}

func (t transcriber) instruction(in loop.Instr, x []asm.Value) asm.Value {
	result := kindTypes[in.Dst.Kind]
	switch in.Op {
	case loop.Const:
		return t.Const(result, uint64(in.Imm))
	case loop.Select:
		return t.Do(asm.Select, x...)
	case loop.Bitcast:
		return t.Cast(result, x[0])
	case loop.Convert:
		return t.To(asm.ConvertFToS, result, x[0])
	case loop.Trunc:
		return t.whole(toZero, x[0])
	case loop.Round:
		return t.whole(toEven, x[0])
	case loop.Div:
		return t.quotient(x[0], x[1])
	case loop.Max:
		return t.Do(asm.Select, t.Do(asm.FOrdLessThan, x[1], x[0]), x[0], x[1])
	case loop.Min:
		return t.Do(asm.Select, t.Do(asm.FOrdLessThan, x[0], x[1]), x[0], x[1])
	case loop.Shl, loop.Shr:
		return t.shift(integerInstructions[in.Op], x[0], int(in.Imm))
	case loop.And, loop.Or, loop.Xor, loop.AndNot:
		return t.bitwise(in.Op, x[0], x[1])
	}
	instructions := integerInstructions
	if x[0].Type.IsFloat() {
		instructions = floatInstructions
	}
	op, ok := instructions[in.Op]
	if !ok {
		panic(fmt.Sprintf("spirv: vecmath uses the instruction %v, which has no spelling", in.Op))
	}
	return t.Do(op, x...)
}

func (t transcriber) bitwise(op loop.Op, x, y asm.Value) asm.Value {
	result := x.Type
	instructions, not := maskInstructions, asm.LogicalNot
	if result != asm.Bool {
		instructions, not = integerInstructions, asm.Not
		x, y = t.bitsOf(x), t.bitsOf(y)
	}
	if op == loop.AndNot {
		op = loop.And
		y = t.Do(not, y)
	}
	return t.Cast(result, t.Do(instructions[op], x, y))
}
