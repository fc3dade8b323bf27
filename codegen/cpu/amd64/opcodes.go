package amd64

import "github.com/gradc/gradc/codegen/loop"

// A scalarOp is the opcode of an instruction on general registers, with flags.
type scalarOp uint16

const (
	escaped scalarOp = 1 << (8 + iota) // the opcode follows 0F
	narrow                             // it does not work on 64 bits
	short                              // it works on 16
)

const (
	movLoad    scalarOp = 0x8B
	movStore   scalarOp = 0x89
	movStore32          = 0x89 | narrow
	movStore16          = 0x89 | narrow | short
	movStore8           = 0x88 | narrow
	movImm     scalarOp = 0xC7
	movsxd     scalarOp = 0x63
	movzx8              = 0xB6 | escaped
	movzx16             = 0xB7 | escaped
	movsx8              = 0xBE | escaped
	lea        scalarOp = 0x8D
	add        scalarOp = 0x03
	or         scalarOp = 0x0B
	and        scalarOp = 0x23
	sub        scalarOp = 0x2B
	xor        scalarOp = 0x33
	cmp        scalarOp = 0x3B
	aluImm8    scalarOp = 0x83 // ModRM holds bits 3 to 5 of one of the six above
	aluImm32   scalarOp = 0x81
	imul                = 0xAF | escaped
	imulImm    scalarOp = 0x69
	shiftImm   scalarOp = 0xC1
	unary      scalarOp = 0xF7 // ModRM holds not or idiv
	cmov                = 0x40 | escaped
	set                 = 0x90 | escaped | narrow
	prefetch            = 0x18 | escaped | narrow

	not  = 2
	idiv = 7
	ret  = 0xC3
)

var (
	scalarOps    = [...]scalarOp{loop.Add: add, loop.Sub: sub, loop.Mul: imul, loop.And: and, loop.Or: or, loop.Xor: xor}
	scalarShifts = [...]uint8{loop.Shl: 4, loop.Shr: 5, loop.Sar: 7}
	conditions   = [...]condition{loop.Eq: equal, loop.Ne: notEqual, loop.Lt: less, loop.Le: lessOrEqual, loop.Max: greater, loop.Min: less}
)

// A vectorOp is an opcode as VEX and EVEX both encode it.
type vectorOp struct{ prefix, space, code, w byte }

// Prefixes.
const (
	np = iota
	p66
	pF3
	pF2
)

// Opcode spaces.
const (
	x0F = iota + 1
	x0F38
	x0F3A
)

// Values of the W bit.
const (
	w0 = iota
	w1
	wE // 1 in EVEX, 0 in VEX
)

// A family is one operation for each kind of lane.
type family [loop.Mask64 + 1]vectorOp

// floats returns the family of an SSE opcode, for which a prefix chooses the precision.
func floats(code byte) family {
	return family{loop.F32: {np, x0F, code, w0}, loop.F64: {p66, x0F, code, wE}}
}

// bitwise returns a family that treats all kinds as floats of their width.
func bitwise(code byte) family { return byWidth(floats(code)[loop.F32], floats(code)[loop.F64]) }

func byWidth(d, q vectorOp) family {
	return family{loop.F32: d, loop.I32: d, loop.Mask32: d, loop.F64: q, loop.I64: q, loop.Mask64: q}
}

// sized returns a family in which W chooses the width.
func sized(space, code byte) family {
	return byWidth(vectorOp{p66, space, code, w0}, vectorOp{p66, space, code, w1})
}

func (f family) with(k loop.Kind, space, code, w byte) family {
	f[k] = vectorOp{p66, space, code, w}
	return f
}

// lanewise holds the ops that are one instruction, whose last operand may be in memory.
var lanewise = [...]family{
	loop.Add:    floats(0x58).with(loop.I32, x0F, 0xFE, w0).with(loop.I64, x0F, 0xD4, wE),
	loop.Sub:    floats(0x5C).with(loop.I32, x0F, 0xFA, w0).with(loop.I64, x0F, 0xFB, wE),
	loop.Mul:    floats(0x59).with(loop.I32, x0F38, 0x40, w0),
	loop.Max:    floats(0x5F).with(loop.I32, x0F38, 0x3D, w0),
	loop.Min:    floats(0x5D).with(loop.I32, x0F38, 0x39, w0),
	loop.MaxI8:  family{}.with(loop.I32, x0F38, 0x3C, w0),
	loop.MinI8:  family{}.with(loop.I32, x0F38, 0x38, w0),
	loop.Div:    floats(0x5E),
	loop.And:    bitwise(0x54),
	loop.AndNot: bitwise(0x55), // inverts its first operand
	loop.Or:     bitwise(0x56),
	loop.Xor:    bitwise(0x57),
}

// maskOps holds the bitwise ops on mask registers.
var maskOps = [...]vectorOp{
	loop.And:    {np, x0F, 0x41, w0},
	loop.AndNot: {np, x0F, 0x42, w0},
	loop.Or:     {np, x0F, 0x45, w0},
	loop.Xor:    {np, x0F, 0x47, w0},
}

// toNearestEven is the immediate with which vcvtps2ph ignores MXCSR's rounding.
const toNearestEven = 0

// Immediates, and opcode extensions.
var (
	roundings       = [...]byte{loop.Round: 8, loop.Floor: 9, loop.Trunc: 11}
	floatPredicates = [...]byte{loop.Eq: 0x00, loop.Lt: 0x11, loop.Le: 0x12, loop.Ne: 0x04}
	intPredicates   = [...]byte{loop.Eq: 0, loop.Lt: 1, loop.Le: 2, loop.Ne: 4}
	vectorShifts    = [...]uint8{loop.Shr: 2, loop.Sar: 4, loop.Shl: 6}
)

var (
	vsqrt       = floats(0x51)
	vcmp        = floats(0xC2)
	vround      = byWidth(vectorOp{p66, x0F3A, 0x08, w0}, vectorOp{p66, x0F3A, 0x09, wE})
	vfmadd132   = sized(x0F38, 0x98)
	vfmadd213   = sized(x0F38, 0xA8)
	vfmadd231   = sized(x0F38, 0xB8)
	vpshift     = byWidth(vectorOp{p66, x0F, 0x72, w0}, vectorOp{p66, x0F, 0x73, wE})
	vpcmp       = sized(x0F3A, 0x1F)
	vpcmpeq     = byWidth(vectorOp{p66, x0F, 0x76, w0}, vectorOp{p66, x0F38, 0x29, w0})
	vpcmpgt     = byWidth(vectorOp{p66, x0F, 0x66, w0}, vectorOp{p66, x0F38, 0x37, w0})
	vblendm     = sized(x0F38, 0x65)
	vunpckl     = bitwise(0x14)
	vunpckh     = bitwise(0x15)
	vbroadcast  = byWidth(vectorOp{p66, x0F38, 0x18, w0}, vectorOp{p66, x0F38, 0x19, wE})
	vmovIn      = sized(x0F, 0x6E) // vmovd and vmovq
	vmovOut     = sized(x0F, 0x7E)
	vpmovzxb    = byWidth(vectorOp{p66, x0F38, 0x31, w0}, vectorOp{p66, x0F38, 0x32, w0})
	vpmovToByte = byWidth(vectorOp{pF3, x0F38, 0x31, w0}, vectorOp{pF3, x0F38, 0x32, w0})
	vcvtFromInt = family{loop.F32: {pF3, x0F, 0x2A, w1}, loop.F64: {pF2, x0F, 0x2A, w1}}
	vcvtToInt   = family{loop.F32: {pF3, x0F, 0x2C, w1}, loop.F64: {pF2, x0F, 0x2C, w1}}
	vcvtFloat   = family{loop.F32: {pF3, x0F, 0x5A, w0}, loop.F64: {pF2, x0F, 0x5A, wE}} // by source

	// vpextr stores one element, and is indexed by its size.
	vpextr = [...]vectorOp{1: {p66, x0F3A, 0x14, w0}, 2: {p66, x0F3A, 0x15, w0}, 4: {p66, x0F3A, 0x16, w0}, 8: {p66, x0F3A, 0x16, w1}}

	// vpinsr loads one element, and is indexed by its size.
	vpinsr = [...]vectorOp{1: {p66, x0F3A, 0x20, w0}, 2: {p66, x0F, 0xC4, w0}, 4: {p66, x0F3A, 0x22, w0}, 8: {p66, x0F3A, 0x22, w1}}

	// vmovdqu takes a mask with a bit for each element, and is indexed by their size.
	vmovdqu = [...]vectorOp{1: {pF2, x0F, 0x6F, w0}, 2: {pF2, x0F, 0x6F, w1}}

	vpmovzxbw    = vectorOp{p66, x0F38, 0x30, w0}
	vpmovsxbw    = vectorOp{p66, x0F38, 0x20, w0}
	vpmovsxbd    = vectorOp{p66, x0F38, 0x21, w0}
	vpmovzxwd    = vectorOp{p66, x0F38, 0x33, w0}
	vpmovdw      = vectorOp{pF3, x0F38, 0x33, w0}
	vpbroadcastw = vectorOp{p66, x0F38, 0x79, w0}
	vcvtph2ps    = vectorOp{p66, x0F38, 0x13, w0}
	vcvtps2ph    = vectorOp{p66, x0F3A, 0x1D, w0}

	vpmaddubsw = vectorOp{p66, x0F38, 0x04, w0}
	vpmaddwd   = vectorOp{p66, x0F, 0xF5, w0}
	vpdpbusd   = vectorOp{p66, x0F38, 0x50, w0} // AVX-VNNI's as VEX, and AVX-512's as EVEX
	vdpbf16ps  = vectorOp{pF3, x0F38, 0x52, w0}

	vmovups      = vectorOp{np, x0F, 0x10, w0}
	vmovupsStore = vectorOp{np, x0F, 0x11, w0}
	vmaskmovps   = vectorOp{p66, x0F38, 0x2C, w0}
	vgatherdps   = vectorOp{p66, x0F38, 0x92, w0}
	vcvtdq2ps    = vectorOp{np, x0F, 0x5B, w0}
	vcvttps2dq   = vectorOp{pF3, x0F, 0x5B, w0}
	vblendvps    = vectorOp{p66, x0F3A, 0x4A, w0}
	vptest       = vectorOp{p66, x0F38, 0x17, w0}
	vpshufb      = vectorOp{p66, x0F38, 0x00, w0}
	vpermilps    = vectorOp{p66, x0F3A, 0x04, w0}
	vpermpd      = vectorOp{p66, x0F3A, 0x01, w1}
	vperm2f128   = vectorOp{p66, x0F3A, 0x06, w0}
	vshuff32x4   = vectorOp{p66, x0F3A, 0x23, w0}
	vextractf128 = vectorOp{p66, x0F3A, 0x19, w0}
	kmovw        = vectorOp{np, x0F, 0x90, w0}
	kmovwStore   = vectorOp{np, x0F, 0x91, w0}
	vldmxcsr     = vectorOp{np, x0F, 0xAE, w0} // ModRM holds 2
	kortestw     = vectorOp{np, x0F, 0x98, w0}
)
