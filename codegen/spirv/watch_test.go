package spirv_test

import "slices"

// Guards around a buffer show a stray store, but not a stray load whose value is dropped, nor an address
// that lacks the alignment which the code claims. A real GPU faults on both, and a software driver on
// neither. So a test can have each access to the device's memory leave marks in two shadows of it.

// watched returns a module in which each access marks its first and last byte, shadow bytes further
// on, or twice as far if it is misaligned. The lowering claims an alignment of an access's whole size.
func watched(words []uint32, shadow int) []uint32 {
	const (
		header, idBound                                  = 5, 3
		opCapability, opTypeInt, opTypePointer, opConst  = 17, 21, 32, 43
		opFunction, opLoad, opStore, opConvertUToPtr     = 54, 61, 62, 120
		opUConvert, opIAdd, opIMul, opUDiv, opBitwiseAnd = 113, 128, 132, 134, 199
		canStore8Bits, inDevice, aligned                 = 4448, 5349, 2
	)
	next := words[idBound]
	var before, code []uint32 // the declarations, and the functions
	emit := func(to *[]uint32, op uint32, operands ...uint32) {
		*to = append(append(*to, uint32(1+len(operands))<<16|op), operands...)
	}
	declare := func(op uint32, operands ...uint32) uint32 {
		emit(&before, op, append([]uint32{next}, operands...)...)
		next++
		return next - 1
	}
	value := func(to *[]uint32, op, typeID uint32, operands ...uint32) uint32 {
		emit(to, op, append([]uint32{typeID, next}, operands...)...)
		next++
		return next - 1
	}
	ints := map[uint32]uint32{}      // types, by their bits
	addresses := map[uint32]uint32{} // by the pointers that are made of them
	var bytePointer uint32
	number := func(n int) uint32 { return value(&before, opConst, ints[32], uint32(n)) }
	do := func(op, x, y uint32) uint32 { return value(&code, op, ints[32], x, y) }
	resized := func(bits, x uint32) uint32 { return value(&code, opUConvert, ints[bits], x) }
	mark := func(address uint32, size int) {
		misaligned := do(opUDiv, do(opIAdd, do(opBitwiseAnd, resized(32, address), number(size-1)), number(size-1)), number(size))
		distance := do(opIMul, do(opIAdd, misaligned, number(1)), number(shadow))
		for _, offset := range []uint32{distance, do(opIAdd, distance, number(size-1))} {
			at := value(&code, opIAdd, ints[64], address, resized(64, offset))
			emit(&code, opStore, value(&code, opConvertUToPtr, bytePointer, at), resized(8, number(0)), aligned, 1)
		}
	}

	emit(&before, opCapability, canStore8Bits)
	for rest := words[header:]; len(rest) > 0; {
		in := rest[:rest[0]>>16]
		rest = rest[len(in):]
		switch op := in[0] & 0xffff; {
		case op == opTypeInt:
			ints[in[2]] = in[1]
		case op == opFunction && code == nil:
			if ints[8] == 0 {
				ints[8] = declare(opTypeInt, 8, 0)
			}
			bytePointer = declare(opTypePointer, inDevice, ints[8])
			code = []uint32{}
		case op == opConvertUToPtr:
			addresses[in[2]] = in[3]
		case op == opLoad && addresses[in[3]] != 0:
			mark(addresses[in[3]], int(in[5]))
		case op == opStore && addresses[in[1]] != 0:
			mark(addresses[in[1]], int(in[4]))
		}
		if code == nil {
			before = append(before, in...)
		} else {
			code = append(code, in...)
		}
	}
	result := slices.Concat(words[:header], before, code)
	result[idBound] = next
	return result
}
