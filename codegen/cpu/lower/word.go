package lower

import (
	"math"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/ir/view"
)

// A dot product instruction takes two or four K indices at a time, side by side in each 32-bit
// lane. Such a lane is a word, and the K indices in it are the matmul's depth:
//
//	               one word
//	DotBF16        │ k+1     │ k       │
//	DotI16         │ k+1     │ k       │     bytes, each widened to 16 bits
//	DotU8I8 etc.   │k+3 │k+2 │k+1 │ k  │
//
// In words the matmul is just like one of F32, which has a depth of 1: the micro-kernel broadcasts
// a word of A, and packing transposes words. An operand whose K indices lie side by side is words
// already. Any other is interleaved as it is packed. Zeros fill up the last word of the innermost K axis.
//
// An instruction for bytes fixes their signs. If A's is not the one that it takes, each byte of A has its
// top bit flipped, which adds 128 to an I8 or takes 128 from a U8. That is the value of the byte 0x80
// in its new sign. So what a row of 0x80s makes of B is taken from each sum, which is exact.
//
// AVX2 can sum pairs of byte products only in 16 bits, which may overflow. A model rules that out
// by clamping B to ±[loop.MaxI7] in its prologue, and is then a quarter faster than with DotI16.

// A format is how a matmul multiplies.
type format struct {
	op     loop.Op // adds the products of two vectors of words to a third
	depth  int
	swaps  bool // whether op takes B first
	flipsA bool
	clamp  clamp // of B
}

// A clamp is the least and the greatest value that a prologue lets an I8 have.
type clamp struct{ low, high int8 }

var noClamp = clamp{math.MinInt8, math.MaxInt8}

// topBits has the top bit of each byte of a word.
var topBits = everyByte(math.MinInt8)

func everyByte(v int8) int64 { return int64(int32(uint32(uint8(v)) * 0x01010101)) }

// Multiplication returns the op that multiplies in the kernel of a dot, for a target.
func Multiplication(dot *ir.Node, t loop.Target) loop.Op { return formatOf(dot, t).op }

// formatOf returns the deepest format that a target has for a dot within a kernel.
func formatOf(dot *ir.Node, t loop.Target) format {
	a, clampOfA := narrowForm(dot.Args[operandA])
	b, clampOfB := narrowForm(dot.Args[operandB])
	sums := dot.Results[0].DType
	bytes := sums == ir.I32 && a.IsInt() && a.Size() == 1 && b.IsInt() && b.Size() == 1 && clampOfA == noClamp
	quads := func(op loop.Op, flipsA bool) format { return format{op: op, depth: 4, flipsA: flipsA, clamp: clampOfB} }
	f := format{op: loop.FMA, depth: 1, clamp: noClamp}
	switch {
	case sums == ir.F32 && a == ir.BF16 && b == ir.BF16 && t.Dots.Has(loop.DotBF16):
		f.op, f.depth = loop.DotBF16, 2
	case bytes && t.Dots.Has(loop.DotU8I8):
		f = quads(loop.DotU8I8, a == b)
		f.swaps = b == ir.U8
	case bytes && b == ir.I8 && t.Dots.Has(loop.DotI8):
		f = quads(loop.DotI8, a != b)
	case bytes && b == ir.U8 && t.Dots.Has(loop.DotU8):
		f = quads(loop.DotU8, a != b)
	case bytes && -loop.MaxI7 <= clampOfB.low && clampOfB.high <= loop.MaxI7 && t.Dots.Has(loop.DotU8I7):
		f = quads(loop.DotU8I7, a == b)
	case bytes && clampOfB == noClamp && t.Dots.Has(loop.DotI16):
		f.op, f.depth = loop.DotI16, 2
	case sums == ir.I32:
		f.op = loop.Mul
	}
	return f
}

// narrowForm returns the type in memory of an operand whose prologue is one conversion, and otherwise its
// own. I8s may first be clamped, if that leaves a zero as it is.
func narrowForm(v *ir.Value) (ir.DType, clamp) {
	if v.Op() != ir.Convert {
		return v.DType, noClamp
	}
	x, c := v.Def.Args[0], noClamp
	for x.DType == ir.I8 && (x.Op() == ir.Max || x.Op() == ir.Min) {
		switch limit, known := rewrite.Uniform(view.Base(x.Def.Args[1])); {
		case known && x.Op() == ir.Max && limit <= 0:
			c.low = max(c.low, int8(limit))
		case known && x.Op() == ir.Min && limit >= 0:
			c.high = min(c.high, int8(limit))
		default:
			return v.DType, noClamp
		}
		x = x.Def.Args[0]
	}
	if view.Base(x).Def != nil {
		return v.DType, noClamp
	}
	return x.DType, c
}

// wordsPerRun is the most words of the axis that [matmul.chooseWordAxis] makes: one step of the unrolled K loop.
const wordsPerRun = maxKUnroll

// chooseWordAxis makes a part of an outer K axis innermost, if both operands have to be interleaved and the innermost axis
// suits words badly. For a convolution's weight gradient, a word then spans images and not pixels.
// So no zeros fill up a row of odd length, and the padding can be skipped.
func (mm *matmul) chooseWordAxis(depth int) {
	first := len(mm.a.strides) - len(mm.kAxes)
	suits := func(i int) bool {
		crosses := func(m margin) bool { return m.steps[first+i] != 0 }
		return mm.kAxes[i].Size%depth == 0 && !slices.ContainsFunc(mm.margins, crosses)
	}
	if depth == 1 || mm.kStride(operandA) == 1 || mm.kStride(operandB) == 1 || suits(len(mm.kAxes)-1) {
		return
	}
	for i, outer := range mm.kAxes {
		if !suits(i) {
			continue
		}
		size := wordsPerRun * depth
		for outer.Size%size != 0 {
			size -= depth
		}
		mm.kAxes = append(slices.Clone(mm.kAxes), kernel.SummedAxis{Size: size, Strides: outer.Strides})
		mm.kAxes[i].Size /= size
		for which, stride := range outer.Strides {
			o := mm.operand(which)
			o.strides = append(o.strides, stride)
			o.strides[first+i] *= size
			mm.kAxes[i].Strides[which] *= size
		}
		for j := range mm.margins {
			mm.margins[j].steps = append(mm.margins[j].steps, 0)
		}
		return
	}
}

// multiply adds the products of two vectors of words to sum.
func (m *matmulWriter) multiply(sum, a, b loop.Reg) {
	switch f := m.plan.format; {
	case f.op == loop.Mul:
		m.Update(sum, loop.Add, sum, m.Do(loop.Mul, a, b))
	case f.swaps:
		m.Update(sum, f.op, b, a, sum)
	default:
		m.Update(sum, f.op, a, b, sum)
	}
}

// multiplying runs body, which multiplies. On Intel's processors an FMA that meets a subnormal
// number takes over a hundred cycles, and the gradient of a confident softmax is full of them,
// so here alone they count as zero.
func (m *matmulWriter) multiplying(body func()) {
	if m.plan.op == loop.FMA {
		m.Flushing(body)
	} else {
		body()
	}
}

// aIsWords reports whether the micro-kernel can read A's words where they are, at any K index that starts one.
func (b *blocking) aIsWords() bool {
	o, innermost := &b.mm.a, b.mm.kAxes[len(b.mm.kAxes)-1]
	if b.depth == 1 {
		return !o.hasPrologue()
	}
	fills := b.depth*o.elem.Size() == b.sums.Size() && innermost.Size%b.depth == 0
	return fills && innermost.Strides[operandA] == 1 && !b.flipsA
}

// loadWords returns the words of count elements that lie side by side at an address.
func (m *matmulWriter) loadWords(o *operand, at loop.Addr, count int) loop.Reg {
	depth := m.plan.depth
	whole := count / depth
	var words loop.Reg
	switch {
	case whole == 0:
		words = m.Const(loop.I32, 0)
	case m.plan.op == loop.DotI16:
		words = m.LoadPairs(o.elem, at, whole)
	default:
		words = m.Load(loop.I32, ir.I32, at, whole)
	}
	if count%depth == 0 {
		return words
	}
	last := m.interleave(o, at.Plus(whole*depth*o.elem.Size()), 1, 1, count%depth)
	last = m.To(loop.Splat, loop.I32, m.Do(loop.First, last))
	return m.Do(loop.Select, m.Do(loop.Eq, m.Iota(), m.Const(loop.I32, int64(whole))), last, words)
}

// interleave returns a word for each of some rows or columns, which start at an address and lie
// stride apart. Each word has count K indices, and then zeros.
func (m *matmulWriter) interleave(o *operand, at loop.Addr, stride, lanes, count int) (words loop.Reg) {
	bits, elem := 32/m.plan.depth, o.elem
	if bits == 8 {
		elem = ir.U8 // no sign is to spread
	}
	for k := range count {
		part := m.strided(loop.I32, elem, at.Plus(k*o.strides[m.innermostK()]*elem.Size()), stride, lanes)
		switch {
		case k > 0:
			words = m.Do(loop.Or, words, m.DoImm(loop.Shl, part, k*bits))
		case elem == ir.I8:
			words = m.Do(loop.And, part, m.Const(loop.I32, math.MaxUint16))
		default:
			words = part
		}
	}
	return words
}

// asWords returns the bits of an operand's words as the instruction takes them.
func (m *matmulWriter) asWords(o *operand, bits loop.Reg) loop.Reg {
	switch {
	case m.plan.sums == loop.F32:
		return m.To(loop.Bitcast, loop.F32, bits)
	case m.plan.flipsA && o == &m.mm.a:
		return m.Do(loop.Xor, bits, m.Const(loop.I32, topBits))
	case m.plan.clamp != noClamp && o == &m.mm.b:
		raised := m.Do(loop.MaxI8, bits, m.Const(loop.I32, everyByte(m.plan.clamp.low)))
		return m.Do(loop.MinI8, raised, m.Const(loop.I32, everyByte(m.plan.clamp.high)))
	}
	return bits
}

// sumExcess finds, for each column of the packed B, by how much flipping A raises its sums over this K block.
func (m *matmulWriter) sumExcess(blockColumns int) {
	m.eachPanel(blockColumns, func(columns int) {
		slots := slotsOf(columns, m.plan.lanes)
		excess := m.zeros(1, len(slots))[0]
		m.eachWord(1, func() {}, func() {
			for i, s := range slots {
				m.multiply(excess[i], m.Const(loop.I32, topBits), m.loadB(s))
			}
		})
		for i, s := range slots {
			m.Store(m.dtype, m.inExcess(s), excess[i], m.plan.lanes)
		}
	})
}

// dropExcess corrects a register tile's sums for a flipped A.
func (m *matmulWriter) dropExcess(acc registerTile, slots []slot) {
	for i, s := range slots {
		excess := m.Load(loop.I32, m.dtype, m.inExcess(s), m.plan.lanes)
		for _, row := range acc {
			m.Update(row[i], loop.Sub, row[i], excess)
		}
	}
}

func (m *matmulWriter) inExcess(s slot) loop.Addr {
	column := m.at[m.plan.columns.axis].since(m.columnStart)
	return column.from(m.excess, m.dtype.Size()).Plus(s.offset * m.dtype.Size())
}
