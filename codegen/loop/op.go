package loop

// An Op is what an instruction does. Below, a, b and c are its Args. Unless
// stated, they and Dst have one kind, and the op works lane by lane. Integers
// wrap. Floats round to nearest, and keep subnormal numbers but under a Flush.
type Op uint8

const (
	// Const gives every lane the bits Imm. For a mask, the first Imm lanes are true.
	Const Op = iota + 1
	Iota     // I32: each lane's index
	Move     // a, of any kind

	// Arithmetic on Int, I32 and floats. Add and Sub also take I64.
	Add
	Sub
	Mul
	Max // a > b ? a : b, so b if either is NaN
	Min // a < b ? a : b, so b if either is NaN

	// Div takes floats and Int; Rem takes Int. Integers truncate, and never trap:
	// a/0 and a%0 are 0, and the lowest integer over -1 wraps.
	Div
	Rem

	// Arithmetic on floats.
	FMA // a*b + c; rounded once where the processor can
	Sqrt
	Floor
	Trunc
	Round    // to the nearest integer, halves to even
	RoundF16 // an F32 to the nearest F16, ties to even

	// Dot products, which only some targets have. Each lane of a and b is a word of two or
	// four narrow elements, the first lowest, and the products of these are added to c's.
	DotBF16 // F32; the processor chooses how to round, and takes subnormal numbers for zero
	DotI16  // I32, as are the rest
	DotI8
	DotU8
	DotU8I8 // a's bytes have no sign, and b's have
	DotU8I7 // the same, where no byte of b is beyond ±[MaxI7]

	// Max and Min of each byte of an I32, with its sign, on targets that have a dot product of bytes.
	MaxI8
	MinI8

	// Bitwise ops on any kind, floats and masks too.
	And
	Or
	Xor
	AndNot // a &^ b

	// Shifts of Int, I32 and I64 by Imm, which is less than the lane's bits.
	Shl
	Shr // shifts zeros in
	Sar // copies the sign; not for I64

	// Comparisons of any kind but a mask. Dst has the kind a.Kind.Mask().
	// Integers are signed. Only Ne is true of a NaN.
	Eq
	Ne
	Lt
	Le

	// Select is a ? b : c, where a has the kind b.Kind.Mask(). b is not a mask.
	Select

	// Convert changes a number to Dst's kind, truncating floats; the result is
	// unspecified if it does not fit. Between F32 and I32 it works lane by lane.
	// Between any two of Int, F32 and F64 it reads the first lane and writes all.
	Convert
	Bitcast // between F32 and I32, or F64 and I64
	Splat   // the Int a in every lane of an I32 or I64
	First   // the first lane of an I32 or I64, as an Int

	// Shuffles of F32, F64, I32 and I64, on targets with vectors.
	Swap  // lane i is a[i^Imm]; Imm is a power of two below the lane count
	ZipLo // in each quad: a[0], b[0], a[1], b[1], ..., the first halves interleaved
	ZipHi // in each quad: the second halves interleaved

	// Shuffles of the same kinds, on targets whose vectors have several quads.
	EvenQuads // the quads 0, 2, ... of a, and then those of b
	OddQuads  // the quads 1, 3, ... of a, and then those of b

	// Memory ops touch only the bytes of the lanes that they name. Elem is the
	// lane's own type, or a narrower one:
	//
	//	Elem        Kind          a load               a store
	//	U8          any integer   fills with zeros     keeps the low bits
	//	I8          Int, I32      fills with the sign  keeps the low bits
	//	I32         Int           fills with the sign  keeps the low bits
	//	BF16, F16   Int, I32      fills with zeros     keeps the low bits
	//	BF16        F32           widens               keeps the high bits
	//	F16         F32           widens               rounds as RoundF16 does
	Load      // Lanes elements from Addr; the other lanes are 0
	Broadcast // the one element at Addr in every lane of a vector; Elem is narrower only for F32
	Gather    // F32 or I32: lane i, below Lanes, is the element at Addr + 4*a[i]; the others are 0
	LoadPairs // I32: like Load, but each lane takes two U8s or I8s, as numbers of 16 bits
	Store     // the first Lanes lanes of a to Addr
	Prefetch  // a hint that Addr, which need not be valid, will be read

	// Flush with Imm 1 lets the arithmetic that follows take subnormal operands and
	// results for zero, until a Flush with Imm 0. An instruction whose arguments
	// never change may be hoisted past it.
	Flush

	// Control flow.
	For  // runs Body with the Int Dst counting up from 0: a times if a is given, else Imm times
	If   // runs Body if the Int a is not 0
	Fail // ends the kernel with the status Imm if the Int a is not 0, or any lane of the mask a is true
)

// MaxI7 is the largest weight at which two products with bytes always sum to 16 bits.
const MaxI7 = 64
