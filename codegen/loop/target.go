package loop

// A Target describes a processor to the code that shapes loops for it.
type Target struct {
	Name        string
	Extension   string // what it needs beyond the instruction set of that name, if anything
	Dots        OpSet  // the dot products that it has
	VectorBytes int    // 0 if there are no vectors: each register then has one lane
	Registers   int    // vector registers
	L1, L2      int    // bytes of data cache for one core
	Threads     int    // how many are expected to share a kernel; it never changes a result
	Limits      Limits
}

// Limits are the sizes at which work is cut up. Any positive values give right results,
// though the rounding of long sums may differ. So a test can make them tiny, and reach
// with small tensors the code that large ones need.
type Limits struct {
	TileCycles    int // the work that a tile of a map-reduce kernel should have
	MaxTileCycles int // a row that takes longer is split in parts, or taken in waves
	SharedPoints  int // a map-reduce kernel with more points is split if its rows are too few for the threads
	ChunkSteps    int // the most terms that an accumulator takes between two compensations
	MatvecBytes   int // a matrix times a vector is read in bands if the matrix is so large

	KBlock    int // the usual length of a matmul's K block; at least 2
	PartK     int // a K of more than twice this is split in parts of about this length
	LargeSide int // a matmul whose M, N and K all reach this is blocked for operands that outgrow L2

	SortBlock int // the most indices that one tile sorts
	SmallPad  int // a pad with no more elements fills its whole result, and not each border
}

var limits = Limits{
	TileCycles:    4000,    // enough to dwarf finding a tile's place, and few enough to share well
	MaxTileCycles: 1 << 21, // under a millisecond: a tile can be neither cancelled nor preempted
	SharedPoints:  1 << 15, // some microseconds of work, below which a second stage costs more than threads save
	ChunkSteps:    32,      // equal terms, the worst case, then drift by at most 4ε
	MatvecBytes:   1 << 14, // a smaller one stays in L1, or is not worth the code
	KBlock:        256,     // a panel of two AVX2 vectors then takes half of L1
	PartK:         1024,    // a part's operands stay in the cache, and threads share the work of a small result
	LargeSide:     768,     // each f32 operand then has over 2 MiB
	SortBlock:     1 << 14, // which takes a millisecond or two
	SmallPad:      1 << 12, // filling it all costs less than a stage for each border
}

// The profile of each instruction set.
var (
	AVX512 = Target{Name: "avx512", Dots: 1<<DotI16 | 1<<DotU8I7, VectorBytes: 64, Registers: 32, L1: 32 << 10, L2: 1 << 20, Threads: 8, Limits: limits}
	AVX2   = Target{Name: "avx2", Dots: 1<<DotI16 | 1<<DotU8I7, VectorBytes: 32, Registers: 16, L1: 32 << 10, L2: 512 << 10, Threads: 8, Limits: limits}
	NEON   = Target{Name: "neon", VectorBytes: 16, Registers: 32, L1: 64 << 10, L2: 1 << 20, Threads: 8, Limits: limits}
	Go     = Target{Name: "go", Registers: 15, L1: 32 << 10, L2: 512 << 10, Threads: 8, Limits: limits}
)

// The same, for processors with more dot products.
var (
	AVX512VNNI = AVX512.extended("vnni", 1<<DotU8I8)
	AVX512BF16 = AVX512VNNI.extended("bf16", 1<<DotBF16)
	AVX2VNNI   = AVX2.extended("vnni", 1<<DotU8I8)
	NEONDot    = NEON.extended("dot", 1<<DotI8|1<<DotU8)
	NEONBF16   = NEONDot.extended("bf16", 1<<DotBF16)
)

// Native lists the targets that are machine code. Each extension follows what it extends.
var Native = []Target{AVX512, AVX512VNNI, AVX512BF16, AVX2, AVX2VNNI, NEON, NEONDot, NEONBF16}

func (t Target) extended(extension string, dots OpSet) Target {
	t.Extension = extension
	t.Dots |= dots
	return t
}

// FullName returns the name with the extension, such as avx512bf16.
func (t Target) FullName() string { return t.Name + t.Extension }

// An OpSet has a bit for each [Op].
type OpSet uint64

// Has reports whether op is in the set.
func (s OpSet) Has(op Op) bool { return s>>op&1 != 0 }

const (
	// Quad is the bytes in a part of a vector within which shuffles are cheap.
	Quad = 16

	// CacheLine is the bytes in a line of the data caches.
	CacheLine = 64
)

// Lanes returns how many lanes a register of kind k has.
func (t Target) Lanes(k Kind) int {
	if k == Int {
		return 1
	}
	return max(1, t.VectorBytes/k.Size())
}
