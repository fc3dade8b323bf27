package spirv

import (
	"encoding/binary"
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/view"
)

// A vector is a thread's values for some neighbouring points, which are its lanes.
// One that has a single value has that in every lane.
type vector []asm.Value

func (v vector) lane(i int) asm.Value { return v[min(i, len(v)-1)] }

// each applies f lane by lane.
func each(f func(args ...asm.Value) asm.Value, args ...vector) vector {
	lanes := 1
	for _, arg := range args {
		lanes = max(lanes, len(arg))
	}
	result := make(vector, lanes)
	for lane := range result {
		scalars := make([]asm.Value, len(args))
		for i, arg := range args {
			scalars[i] = arg.lane(lane)
		}
		result[lane] = f(scalars...)
	}
	return result
}

// An array is elements in the device's memory, or those of a constant or an iota, which need none.
type array struct {
	arg     Arg
	start   int // bytes after the Arg's address
	align   int // divides the address of the first element
	dtype   ir.DType
	formula *ir.Node // the constant or the iota
}

// operand returns one of the kernel's parameters and then results.
func (l *lowering) operand(i int, t ir.DType) array {
	return array{arg: Arg{Index: i}, align: l.site.Aligns[i], dtype: t}
}

// source returns the array of which v is a view.
func (l *lowering) source(v *ir.Value) array {
	base := view.Base(v)
	if base.Def != nil {
		return array{dtype: base.DType, formula: base.Def}
	}
	return l.operand(l.kernel.ParamIndex(base), base.DType)
}

func (l *lowering) result(i int) array {
	return l.operand(len(l.kernel.Params)+i, l.kernel.Results[i].DType)
}

// reserve sets aside room in the workspace.
func (l *lowering) reserve(t ir.DType, elements int) array {
	a := array{arg: Arg{Index: len(l.kernel.Params) + len(l.kernel.Results)}, start: l.workspace, align: Align, dtype: t}
	l.workspace += roundUp(elements*t.Size(), Align)
	return a
}

// load reads an element for each lane: the first at the given place, and the others stride apart.
func (w *writer) load(a array, at index, stride, lanes int) (v vector) {
	if stride == 0 {
		lanes = 1
	}
	if a.formula != nil {
		return w.generate(a.formula, at, stride, lanes)
	}
	n := a.width(at, stride, lanes)
	for lane := 0; lane < lanes; lane += n {
		words := w.Load(w.pointer(a, at.plus(lane*stride), n))
		for _, bits := range w.unpack(words, a.dtype.Size(), n) {
			v = append(v, w.fromBits(a.dtype, bits))
		}
	}
	return v
}

// store is the inverse of load.
func (w *writer) store(a array, at index, stride, lanes int, v vector) {
	a.arg.Writes = true
	v = each(func(x ...asm.Value) asm.Value { return w.toBits(a.dtype, x[0]) }, v)
	n := a.width(at, stride, lanes)
	for lane := 0; lane < lanes; lane += n {
		bits := make([]asm.Value, n)
		for i := range bits {
			bits[i] = v.lane(lane + i)
		}
		w.Store(w.pointer(a, at.plus(lane*stride), n), w.pack(bits, a.dtype.Size()))
	}
}

func (w *writer) loadOne(a array, at index) asm.Value     { return w.load(a, at, 0, 1)[0] }
func (w *writer) storeOne(a array, at index, x asm.Value) { w.store(a, at, 0, 1, vector{x}) }

// width returns how many lanes one instruction can move, which it does only from an address that their size divides.
func (a array) width(at index, stride, lanes int) int {
	if stride != 1 {
		return 1
	}
	return gcd(gcd(lanes, at.divisor()), a.align/a.dtype.Size())
}

const wordBytes = 4

// carrier returns the type in which n elements of a size move. Small ones share words.
func carrier(size, n int) asm.Type {
	unit := max(size, min(n*size, wordBytes))
	return asm.Int(8 * unit).Times(n * size / unit)
}

// pointer returns the place of n elements. Its arithmetic has 64 bits, whatever the index has.
func (w *writer) pointer(a array, at index, n int) asm.Pointer {
	size := a.dtype.Size()
	address := w.addressOf(a.arg)
	if !at.isFixed() {
		elements := w.resize(asm.SConvert, at.variable, asm.I64)
		address = w.Do(asm.IAdd, address, w.Do(asm.IMul, elements, w.Const(asm.I64, uint64(size))))
	}
	if offset := a.start + at.constant*size; offset != 0 {
		address = w.Do(asm.IAdd, address, w.Const(asm.I64, uint64(offset)))
	}
	return w.Global(carrier(size, n), address, n*size)
}

// unpack returns the bits of each element in a carrier, in at least a word.
func (w *writer) unpack(carried asm.Value, size, n int) []asm.Value {
	if carried.Type.Bits < 32 {
		carried = w.To(asm.UConvert, asm.I32, carried)
	}
	words := w.Scalars(carried)
	if len(words) == n {
		return words
	}
	bits := make([]asm.Value, n)
	for i := range bits {
		shifted := w.shift(asm.ShiftRightLogical, words[i*size/wordBytes], i*size%wordBytes*8)
		bits[i] = w.Do(asm.BitwiseAnd, shifted, w.word(1<<(8*size)-1))
	}
	return bits
}

// pack is the inverse of unpack.
func (w *writer) pack(bits []asm.Value, size int) asm.Value {
	var words []asm.Value
	for shared := range slices.Chunk(bits, max(wordBytes/size, 1)) {
		word := shared[0]
		for i, more := range shared[1:] {
			word = w.Do(asm.BitwiseOr, word, w.shift(asm.ShiftLeftLogical, more, (1+i)*size*8))
		}
		words = append(words, word)
	}
	return w.resize(asm.UConvert, w.Vector(words...), carrier(size, len(bits)))
}

// generate is load for a constant of one element, or for an iota, whose elements are their own places.
func (w *writer) generate(formula *ir.Node, at index, stride, lanes int) (v vector) {
	if formula.Op == ir.Const {
		return vector{w.constant(formula.Attrs.Data)}
	}
	for lane := range lanes {
		v = append(v, w.resize(asm.UConvert, w.valueOf(at.plus(lane*stride)), asm.I32))
	}
	return v
}

// constant returns the first element of a.
func (w *writer) constant(a *ir.Array) asm.Value {
	var bytes [8]byte
	copy(bytes[:], a.Data[:a.DType.Size()])
	bits := binary.LittleEndian.Uint64(bytes[:])
	if a.DType == ir.I8 {
		bits = uint64(int8(bits))
	}
	return w.Const(registerOf(a.DType), bits)
}

func (w *writer) scalar(t ir.DType, x float64) asm.Value { return w.constant(ir.Scalar(t, x)) }
