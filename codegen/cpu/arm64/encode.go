package arm64

import "github.com/gradc/gradc/codegen/loop"

// An opcode is an instruction whose register fields are zero.
type opcode uint32

// Instructions on general registers.
const (
	add     opcode = 0x8B000000
	sub     opcode = 0xCB000000
	subs    opcode = 0xEB000000
	addImm  opcode = 0x91000000
	subImm  opcode = 0xD1000000
	subsImm opcode = 0xF1000000
	orr     opcode = 0xAA000000
	sdiv    opcode = 0x9AC00C00
	msub    opcode = 0x9B008000
	csel    opcode = 0x9A800000
	csinc   opcode = 0x9A800400
	ubfm    opcode = 0xD3400000
	sbfm    opcode = 0x93400000
	movn    opcode = 0x92800000
	movz    opcode = 0xD2800000
	movk    opcode = 0xF2800000
	branch  opcode = 0x14000000
	bcond   opcode = 0x54000000
	ret     opcode = 0xD65F03C0
)

// Vector instructions. Those that depend on the width of a lane are given for
// 32 bits, and [opcode.of] widens them.
const (
	fcmgt      opcode = 0x6EA0E400
	vorr       opcode = 0x4EA01C00
	bsl        opcode = 0x6E601C00
	bit        opcode = 0x6EA01C00
	bif        opcode = 0x6EE01C00
	not        opcode = 0x6E205800
	rev64      opcode = 0x4EA00800
	ext8       opcode = 0x6E004000
	moviZero   opcode = 0x6F00E400
	umaxv      opcode = 0x6EB0A800
	scvtf      opcode = 0x4E21D800
	fcvtzs     opcode = 0x4EA1B800
	scvtfInt   opcode = 0x9E220000
	fcvtzsInt  opcode = 0x9E380000
	fcvtWiden  opcode = 0x1E22C000
	fcvtNarrow opcode = 0x1E624000
	uxtl       opcode = 0x2F00A400
	sxtl       opcode = 0x0F00A400
	xtn        opcode = 0x0E212800
	shll16     opcode = 0x2E613800 // from 16 bits to the high half of 32
	shrn16     opcode = 0x0F108400 // and back
	fcvtl      opcode = 0x0E217800 // from F16
	fcvtn      opcode = 0x0E216800 // to F16
	ld1r       opcode = 0x4D40C000 // of bytes: bits 10 and 11 hold the logarithm of the size
	ld1Byte    opcode = 0x0D400000
	ld1Half    opcode = 0x0D404000
	ld1Word    opcode = 0x0D408000

	// These take a [lane] for their third register.
	dupLane opcode = 0x4E000400
	dupInt  opcode = 0x4E000C00
	insInt  opcode = 0x4E001C00
	smov    opcode = 0x4E002C00
	umov    opcode = 0x4E003C00
)

// Loads with an unscaled offset. Without the loads bit, each is a store.
const (
	ldrb  opcode = 0x38400000
	ldrsb opcode = 0x38800000
	ldrh  opcode = 0x78400000
	ldrw  opcode = 0xB8400000
	ldrx  opcode = 0xF8400000
	ldrsw opcode = 0xB8800000
	prfm  opcode = 0xF8800000
	loads opcode = 1 << 22
)

// vectorLoads is indexed by the number of bytes.
var vectorLoads = [...]opcode{1: 0x3C400000, 2: 0x7C400000, 4: 0xBC400000, 8: 0xFC400000, 16: 0x3CC00000}

// The ops that are one instruction. The comparisons for Lt and Le take their
// arguments in reverse, and Ne has the one for Eq.
var (
	integerOps = [...]opcode{
		loop.Add: add, loop.Sub: sub, loop.Mul: 0x9B007C00, loop.Div: sdiv,
		loop.And: 0x8A000000, loop.Or: orr, loop.Xor: 0xCA000000, loop.AndNot: 0x8A200000,
	}
	floatLaneOps = [...]opcode{
		loop.Add: 0x4E20D400, loop.Sub: 0x4EA0D400, loop.Mul: 0x6E20DC00, loop.Div: 0x6E20FC00,
		loop.Sqrt: 0x6EA1F800, loop.Floor: 0x4E219800, loop.Trunc: 0x4EA19800, loop.Round: 0x4E218800,
		loop.Eq: 0x4E20E400, loop.Ne: 0x4E20E400, loop.Lt: fcmgt, loop.Le: 0x6E20E400,
		loop.ZipLo: 0x4E803800, loop.ZipHi: 0x4E807800,
	}
	integerLaneOps = [...]opcode{
		loop.Add: 0x4EA08400, loop.Sub: 0x6EA08400, loop.Mul: 0x4EA09C00, loop.Max: 0x4EA06400, loop.Min: 0x4EA06C00,
		loop.Eq: 0x6EA08C00, loop.Ne: 0x6EA08C00, loop.Lt: 0x4EA03400, loop.Le: 0x4EA03C00,
		loop.MaxI8: 0x4E206400, loop.MinI8: 0x4E206C00,
		loop.ZipLo: 0x4E803800, loop.ZipHi: 0x4E807800,
	}
	// These add to their destination.
	accumulatingOps = [...]opcode{loop.FMA: 0x4E20CC00, loop.DotBF16: 0x6E40FC00, loop.DotI8: 0x4E809400, loop.DotU8: 0x6E809400}
	bitwiseOps      = [...]opcode{loop.And: 0x4E201C00, loop.Or: vorr, loop.Xor: 0x6E201C00, loop.AndNot: 0x4E601C00}
	shiftOps        = [...]opcode{loop.Shl: 0x4F005400, loop.Shr: 0x6F000400, loop.Sar: 0x4F000400}
)

// of returns op for lanes of kind k.
func (op opcode) of(k loop.Kind) opcode { return op | opcode(k.Size()/8)<<22 }

// lane encodes lane i of a vector of kind k.
func lane(k loop.Kind, i int) uint8 { return uint8((2*i + 1) * k.Size()) }

// A condition tests the flags. Its lowest bit negates it.
type condition = opcode

const (
	equal       condition = 0x0
	notEqual    condition = 0x1
	less        condition = 0xB
	greater     condition = 0xC
	lessOrEqual condition = 0xD
)

var conditions = [...]condition{loop.Eq: equal, loop.Ne: notEqual, loop.Lt: less, loop.Le: lessOrEqual, loop.Max: greater, loop.Min: less}

// put appends op with its destination and two sources.
func (e *emitter) put(op opcode, d, n, m uint8) {
	e.code = append(e.code, op|opcode(m)<<16|opcode(n)<<5|opcode(d))
}

// jump starts a forward jump of any length, for land to complete.
func (e *emitter) jump(c condition) (from int) {
	e.code = append(e.code, bcond|2<<5|(c^1), branch)
	return len(e.code) - 1
}

func (e *emitter) land(from int) { e.aim(from, len(e.code)) }

func (e *emitter) aim(from, to int) { e.code[from] |= opcode(to-from) & (1<<26 - 1) }

func (e *emitter) jumpBack(c condition, to int) {
	if d := to - len(e.code); d >= -1<<18 {
		e.code = append(e.code, bcond|opcode(d)&(1<<19-1)<<5|c)
		return
	}
	e.aim(e.jump(c), to)
}
