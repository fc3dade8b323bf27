package amd64

import (
	"encoding/binary"
	"math"
)

// An instruction is a prefix, an opcode, and then its operands:
//
//	prefix   opcode   ModRM       [SIB]              [displacement]   [immediate]
//	                  mod reg rm  scale index base
//
// ModRM and SIB have three bits for each register. The prefix has the higher bits, which
// Intel's manual (volume 2, chapter 2) calls R for reg, X for index, and B for rm or base:
//
//	REX    0100 W R X B                                        general registers
//	VEX    C5  R vvvv L pp                                     if X, B and W are 0, and the map is 0F
//	VEX    C4  R X B map      W vvvv L pp                      vectors 0 to 15, of up to 32 bytes
//	EVEX   62  R X B R' map   W vvvv 1 pp   z L'L b V' aaa     all others, masks and broadcasts
//
// vvvv is a second source, L the length and aaa the mask. VEX and EVEX store R, X, B,
// R', V' and vvvv inverted.

// General registers with a fixed role.
const (
	rax = 0 // a temporary, and the status on return
	rcx = 1
	rdx = 2 // last, on entry
	rsp = 4
	rbp = 5
	rsi = 6  // first, on entry
	rdi = 7  // the operand table, on entry
	r15 = 15 // the scratch
)

// An rm is what the ModRM byte can name: a register or an address.
type rm struct {
	mode      mode
	reg       uint8 // or the base
	index     uint8 // a vector below 16, times 4
	broadcast bool
	size      int32 // bytes accessed, which scale EVEX's short displacement; 0 for a whole vector
	disp      int32
}

type mode uint8

const (
	direct mode = iota
	based
	gathered
	pooled // disp is an offset in the pool
)

func reg(r uint8) rm { return rm{reg: r} }

// part returns the size bytes that lie offset bytes into m.
func (m rm) part(offset, size int) rm {
	m.disp += int32(offset)
	m.size = int32(size)
	return m
}

// An assembler encodes instructions, and the pool of constants that follows them.
type assembler struct {
	code     []byte
	pool     []byte
	poolAt   map[string]int32
	poolRefs []int // where the displacements that still lack the pool's address are
}

func (a *assembler) bytes(b ...byte) { a.code = append(a.code, b...) }

func (a *assembler) int32(v int32) { a.code = binary.LittleEndian.AppendUint32(a.code, uint32(v)) }

func (a *assembler) addInt32(at, v int) {
	binary.LittleEndian.PutUint32(a.code[at:], binary.LittleEndian.Uint32(a.code[at:])+uint32(v))
}

func fits8(v int64) bool  { return math.MinInt8 <= v && v <= math.MaxInt8 }
func fits32(v int64) bool { return math.MinInt32 <= v && v <= math.MaxInt32 }

// constant returns the address of data, whose length is a power of two.
func (a *assembler) constant(data []byte) rm {
	at, ok := a.poolAt[string(data)]
	if !ok {
		a.pool = append(a.pool, make([]byte, -len(a.pool)&(len(data)-1))...)
		at = int32(len(a.pool))
		a.pool = append(a.pool, data...)
		a.poolAt[string(data)] = at
	}
	return rm{mode: pooled, disp: at}
}

// finish returns the code, followed by its pool.
func (a *assembler) finish() []byte {
	for len(a.pool) > 0 && len(a.code)%64 != 0 {
		a.bytes(int3)
	}
	for _, at := range a.poolRefs {
		a.addInt32(at, len(a.code))
	}
	return append(a.code, a.pool...)
}

// The values of ModRM's mod field, in place.
const (
	modIndirect = 0b00 << 6
	modDisp8    = 0b01 << 6
	modDisp32   = 0b10 << 6
	modDirect   = 0b11 << 6
)

// Two values of its rm field are escapes, so rsp and rbp need longer forms as a base.
const (
	rmSIB         = rsp // a SIB byte follows
	rmRIPRelative = rbp // with modIndirect

	sibTimes4  = 0b10 << 6
	sibNoIndex = rsp << 3
)

// modRM encodes what follows the opcode. A short displacement counts in units of scale.
func (a *assembler) modRM(r uint8, m rm, scale int32, imm []byte) {
	r = (r & 7) << 3
	base := m.reg & 7
	switch m.mode {
	case direct:
		a.bytes(modDirect | r | base)
	case pooled:
		a.bytes(modIndirect | r | rmRIPRelative)
		a.poolRefs = append(a.poolRefs, len(a.code))
		a.int32(m.disp - int32(len(a.code)+4+len(imm)))
	default:
		mod := byte(modDisp32)
		if m.disp == 0 && base != rmRIPRelative {
			mod = modIndirect
		} else if m.disp%scale == 0 && fits8(int64(m.disp/scale)) {
			mod = modDisp8
		}
		switch {
		case m.mode == gathered:
			a.bytes(mod|r|rmSIB, sibTimes4|(m.index&7)<<3|base)
		case base == rmSIB:
			a.bytes(mod|r|rmSIB, sibNoIndex|base)
		default:
			a.bytes(mod | r | base)
		}
		switch mod {
		case modDisp8:
			a.bytes(byte(m.disp / scale))
		case modDisp32:
			a.int32(m.disp)
		}
	}
	a.bytes(imm...)
}

// The first byte of each prefix, and some single bytes.
const (
	size16 = 0x66 // the operands have 16 bits
	rex    = 0x40
	vex2   = 0xC5
	vex3   = 0xC4
	evex   = 0x62

	rexW = 1 << 3 // the operands have 64 bits
	int3 = 0xCC   // a trap, which fills the gap before the pool
)

// scalar encodes an instruction on general registers.
func (a *assembler) scalar(op scalarOp, r uint8, m rm, imm ...byte) {
	if op&short != 0 {
		a.bytes(size16)
	}
	prefix := rex | (r>>3)<<2 | m.reg>>3
	if op&narrow == 0 {
		prefix |= rexW
	}
	a.bytes(prefix)
	if op&escaped != 0 {
		a.bytes(0x0F)
	}
	a.bytes(byte(op))
	a.modRM(r, m, 1, imm)
}

// A form is what a vector instruction has besides its opcode and operands.
type form struct {
	bytes int   // the vector length
	mask  uint8 // the write mask, or 0
	zero  bool  // lanes outside the mask become zero
}

var xmm, ymm = form{bytes: 16}, form{bytes: 32}

// vector encodes op with the operands r, v and m, as VEX unless only EVEX can
// express it. An instruction that has no second operand takes 0 for v.
func (a *assembler) vector(op vectorOp, f form, r, v uint8, m rm, imm ...byte) {
	notR, notX, notB := notBit(r, 3), notBit(m.index, 3), notBit(m.reg, 3)
	if m.mode == direct {
		notX = notBit(m.reg, 4) // with no index, X extends rm to 32 registers
	}
	rxb := notR<<7 | notX<<6 | notB<<5
	vvvv := (^v & 15) << 3
	length := byte(f.bytes / 32)

	if f.bytes < 64 && f.mask == 0 && !m.broadcast && max(r, v, m.reg) < 16 {
		last := vvvv | length<<2 | op.prefix
		if op.w != w1 && op.space == x0F && notX&notB == 1 {
			a.bytes(vex2, notR<<7|last, op.code)
		} else {
			a.bytes(vex3, rxb|op.space, bit(op.w == w1)<<7|last, op.code)
		}
		a.modRM(r, m, 1, imm)
		return
	}
	a.bytes(evex,
		rxb|notBit(r, 4)<<4|op.space,
		bit(op.w != w0)<<7|vvvv|1<<2|op.prefix,
		bit(f.zero)<<7|length<<5|bit(m.broadcast)<<4|notBit(v, 4)<<3|f.mask,
		op.code)
	scale := m.size
	if scale == 0 {
		scale = int32(f.bytes)
	}
	a.modRM(r, m, scale, imm)
}

// notBit returns the inverse of bit i of a register's number.
func notBit(r uint8, i int) byte { return (^r >> i) & 1 }

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// A condition is the low half of the opcode of a jump, set or conditional move.
type condition byte

const (
	equal       condition = 0x4
	notEqual    condition = 0x5
	above       condition = 0x7
	less        condition = 0xC
	lessOrEqual condition = 0xE
	greater     condition = 0xF
	always      condition = 0x10
)

// jump starts a forward jump, for land to complete.
func (a *assembler) jump(c condition) (from int) {
	if c == always {
		a.bytes(0xE9)
	} else {
		a.bytes(0x0F, 0x80|byte(c))
	}
	a.int32(0)
	return len(a.code)
}

func (a *assembler) land(from int) { a.addInt32(from-4, len(a.code)-from) }

func (a *assembler) jumpBack(c condition, to int) {
	if d := to - len(a.code) - 2; fits8(int64(d)) {
		a.bytes(0x70|byte(c), byte(d))
		return
	}
	from := a.jump(c)
	a.addInt32(from-4, to-from)
}

// nops holds the recommended no-op of each length.
var nops = [...]string{
	1: "\x90",
	2: "\x66\x90",
	3: "\x0F\x1F\x00",
	4: "\x0F\x1F\x40\x00",
	5: "\x0F\x1F\x44\x00\x00",
	6: "\x66\x0F\x1F\x44\x00\x00",
	7: "\x0F\x1F\x80\x00\x00\x00\x00",
	8: "\x0F\x1F\x84\x00\x00\x00\x00\x00",
}

func (a *assembler) align(to int) {
	for len(a.code)%to != 0 {
		a.code = append(a.code, nops[min(to-len(a.code)%to, len(nops)-1)]...)
	}
}
