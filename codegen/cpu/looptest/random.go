package looptest

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

const (
	tiles       = 3
	bufferBytes = 1024
)

// A generator writes a random kernel whose every bit is defined: it keeps
// denormals out of arithmetic, and NaNs' payloads out of results.
type generator struct {
	*loop.Builder
	*rand.Rand
	operands int
	regs     [loop.Mask64 + 1][]loop.Reg // what is visible, by kind
	vars     []loop.Reg
	indices  []loop.Reg // Ints that are written once and lie between 0 and 3
	depth    int
	budget   int
	slots    int // results stored in the last operand, which nothing overwrites
}

// randomKernel returns a kernel for t, and the size of its last operand. The
// others have bufferBytes.
func randomKernel(t loop.Target, r *rand.Rand) (k *loop.Kernel, results int) {
	g := &generator{Rand: r, operands: pick(r, 1, 3, 6, 30), budget: pick(r, 10, 60, 300)}
	g.Builder = loop.NewBuilder(t, g.operands+1)
	g.Reserve(bufferBytes)
	g.indices = []loop.Reg{g.Tile(), g.Builder.Int(2)}
	g.keep(g.Tile())
	for k := loop.Int; k <= loop.Mask64; k++ {
		g.keep(g.constant(k))
	}
	for k := loop.Int; k <= loop.I64; k++ {
		for range pick(r, 1, 3, 12) {
			g.keep(g.load(k))
		}
	}
	g.block(g.budget)
	return g.Kernel(), 64 * g.slots
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (g *generator) keep(r loop.Reg) { g.regs[r.Kind] = append(g.regs[r.Kind], r) }

// reg returns a visible register, a recent one as often as not.
func (g *generator) reg(k loop.Kind) loop.Reg {
	switch regs := g.regs[k]; g.IntN(8) {
	case 0:
		return g.constant(k)
	case 1:
		if !k.IsMask() {
			return g.load(k)
		}
		return g.Do(loop.Lt, g.reg(k.Bits()), g.reg(k.Bits()))
	case 2, 3, 4:
		return regs[max(0, len(regs)-1-g.IntN(3))]
	default:
		return pick(g.Rand, regs...)
	}
}

func (g *generator) constant(k loop.Kind) loop.Reg {
	switch {
	case k.IsMask():
		return g.Const(k, int64(g.IntN(g.Target.Lanes(k)+1)))
	case k.IsFloat():
		return g.Float(k, pick(g.Rand, 0, math.Copysign(0, -1), 1, -2.5, 0.5, math.Inf(1), math.NaN(), g.NormFloat64()))
	}
	bits := pick(g.Rand, 0, 1, -1, 7, 128, -129, 1<<31, math.MinInt64, int64(g.Uint64()))
	return g.Const(k, choose(k == loop.I32, int64(int32(bits)), bits))
}

var elems = [...][]dtype.DType{
	loop.Int: {dtype.I64, dtype.I32, dtype.U8, dtype.I8, dtype.BF16},
	loop.F32: {dtype.F32, dtype.BF16, dtype.F16},
	loop.F64: {dtype.F64},
	loop.I32: {dtype.I32, dtype.U8, dtype.I8, dtype.F16},
	loop.I64: {dtype.I64, dtype.U8},
}

// address returns room for 64 bytes, aligned to elem.
func (g *generator) address(elem dtype.DType) loop.Addr {
	size := elem.Size()
	at := loop.Addr{Operand: g.IntN(g.operands + 1), Offset: bufferBytes/2 + size*(g.IntN(33)-16)}
	for range g.IntN(4) {
		at = at.Indexed(pick(g.Rand, g.indices...), size*(g.IntN(9)-4))
	}
	if far := int64(1) << 40; g.IntN(16) == 0 && int64(int(far)) == far {
		// A term and an offset that need 64 bits, and cancel.
		one := g.Do(loop.Le, pick(g.Rand, g.indices...), g.Builder.Int(3))
		at = at.Indexed(one, int(far)).Plus(-int(far))
	}
	return at
}

func (g *generator) lanes(k loop.Kind) int {
	return pick(g.Rand, g.Target.Lanes(k), 1+g.IntN(g.Target.Lanes(k)))
}

func (g *generator) load(k loop.Kind) loop.Reg {
	elem := pick(g.Rand, elems[k][0], pick(g.Rand, elems[k]...))
	x := g.loadOf(k, elem)
	if elem.IsHalf() && k.IsFloat() { // half of an ordinary F32 may be any bits at all
		return g.Do(loop.Max, g.Do(loop.Min, g.tame(x), g.Float(k, 1e6)), g.Float(k, -1e6))
	}
	return x
}

// loadOf reads floats only from operand 1, which nothing writes.
func (g *generator) loadOf(k loop.Kind, elem dtype.DType) loop.Reg {
	at := g.address(elem)
	if k.IsFloat() {
		at.Operand = 1
	}
	switch choice := g.IntN(6); {
	case choice == 0 && k != loop.Int && elem.Widened().Size() == k.Size() && elem.IsFloat() == k.IsFloat():
		return g.Broadcast(k, elem, at)
	case choice == 2 && k == loop.I32 && elem.Size() == 1 && g.Target.Dots.Has(loop.DotI16):
		return g.LoadPairs(elem, at, g.lanes(k))
	case choice == 1 && elem.Size() == 4 && k != loop.Int:
		index := g.Do(loop.Sub, g.Do(loop.And, g.reg(loop.I32), g.Const(loop.I32, 15)), g.Const(loop.I32, 4))
		return g.Gather(k, elem, at, index, g.lanes(k))
	}
	return g.Load(k, elem, at, g.lanes(k))
}

func (g *generator) store(x loop.Reg) {
	elem := pick(g.Rand, elems[x.Kind]...)
	at := g.address(elem)
	if at.Operand == 1 {
		at.Operand = loop.Scratch
	}
	g.Store(elem, at, g.tame(x), g.lanes(x.Kind))
}

// tame replaces what differs between processors: NaNs, and numbers near the denormals.
func (g *generator) tame(x loop.Reg) loop.Reg {
	if !x.Kind.IsFloat() {
		return x
	}
	size := g.Do(loop.AndNot, x, g.Float(x.Kind, math.Copysign(0, -1)))
	return g.Do(loop.Select, g.Do(loop.Lt, g.Float(x.Kind, 1e-6), size), x, g.Float(x.Kind, 0.75))
}

// record stores x where the comparison will see it.
func (g *generator) record(x loop.Reg) {
	if k := x.Kind.Bits(); x.Kind.IsMask() {
		x = g.Do(loop.Select, x, g.Const(k, 1), g.Const(k, 2))
	} else if x.Kind.IsFloat() {
		x = g.Do(loop.Select, g.Do(loop.Eq, x, x), x, g.Float(x.Kind, 12345))
	}
	g.Store(elems[x.Kind][0], loop.Addr{Operand: g.operands + 1, Offset: 64 * g.slots}, x, g.Target.Lanes(x.Kind))
	g.slots++
}

// block writes about n statements, and records some of the registers that they made.
func (g *generator) block(n int) {
	outer, vars, indices := g.regs, g.vars, g.indices
	for ; n > 0 && g.budget > 0; n-- {
		g.budget--
		g.statement()
	}
	share := pick(g.Rand, 1, 1, 4)
	for k, regs := range g.regs {
		for _, r := range regs[choose(g.depth == 0, 0, len(outer[k])):] {
			if g.IntN(share) == 0 {
				g.record(r)
			}
		}
	}
	g.regs, g.vars, g.indices = outer, vars, indices
}

func (g *generator) statement() {
	k := loop.Kind(1 + g.IntN(int(loop.Mask64)))
	switch choice := g.IntN(40); {
	case choice < 3 && g.depth < 4:
		g.nested()
	case choice < 6 && !k.IsMask():
		g.store(g.reg(k))
	case choice < 9:
		g.vars = append(g.vars, g.Var(g.reg(k)))
		g.keep(g.vars[len(g.vars)-1])
	case choice < 16 && len(g.vars) > 0:
		g.update(pick(g.Rand, g.vars...))
	case choice == 16:
		g.indices = append(g.indices, g.Do(loop.And, g.reg(loop.Int), g.Builder.Int(3)))
	case choice == 17:
		g.Prefetch(g.address(dtype.U8).Plus(pick(g.Rand, 0, 1<<30)))
	case choice == 18 && g.IntN(8) == 0:
		bad := pick(g.Rand, loop.Int, loop.I32, loop.I64)
		low := g.Do(loop.And, g.reg(bad), g.Const(bad, 31))
		g.Fail(g.Do(loop.Eq, low, g.Const(bad, 5)), 1+g.IntN(1000))
	case choice < 26:
		g.keep(g.unusual(k))
	default:
		op, args := g.operation(k)
		g.keep(g.Do(op, args...))
	}
}

func (g *generator) nested() {
	g.depth++
	body := func(i loop.Reg) {
		if i.ID != 0 {
			g.indices = append(g.indices, i)
		}
		if i.ID != 0 && g.IntN(2) == 0 {
			g.regs[loop.Int] = append(slices.Clip(g.regs[loop.Int]), i)
		}
		g.block(pick(g.Rand, 2, 8, 40))
	}
	regs, indices := g.regs, g.indices
	switch g.IntN(3) {
	case 0:
		g.For(1+g.IntN(3), body)
	case 1:
		g.ForReg(g.Do(loop.Sub, pick(g.Rand, g.indices...), g.Builder.Int(g.IntN(2))), body)
	default:
		g.If(pick(g.Rand, g.reg(loop.Int), pick(g.Rand, g.indices...)), func() { body(loop.Reg{}) })
	}
	g.regs, g.indices = regs, indices
	g.depth--
}

// update overwrites v, which is often among the arguments.
func (g *generator) update(v loop.Reg) {
	op, args := g.operation(v.Kind)
	i := g.IntN(len(args))
	if args[i].Kind == v.Kind && (!v.Kind.IsFloat() || slices.Contains([]loop.Op{loop.Add, loop.Max, loop.Select}, op) || op == loop.FMA && i == 2) {
		args[i] = v
	}
	g.Update(v, op, args...)
}

var binaryOps = [...][]loop.Op{
	loop.Int:    {loop.Add, loop.Sub, loop.Mul, loop.Max, loop.Min, loop.Div, loop.Rem, loop.And, loop.Or, loop.Xor, loop.AndNot},
	loop.I32:    {loop.Add, loop.Sub, loop.Mul, loop.Max, loop.Min, loop.And, loop.Or, loop.Xor, loop.AndNot},
	loop.I64:    {loop.Add, loop.Sub, loop.And, loop.Or, loop.Xor, loop.AndNot},
	loop.F32:    {loop.Add, loop.Sub, loop.Max, loop.Min},
	loop.F64:    {loop.Add, loop.Sub, loop.Max, loop.Min},
	loop.Mask32: {loop.And, loop.Or, loop.Xor, loop.AndNot},
	loop.Mask64: {loop.And, loop.Or, loop.Xor, loop.AndNot},
}

// factor returns a float whose products and quotients are not denormal.
func (g *generator) factor(k loop.Kind) loop.Reg {
	switch g.IntN(3) {
	case 0:
		return g.constant(k)
	case 1:
		return g.load(k)
	}
	x := g.Do(loop.Min, g.tame(g.reg(k)), g.Float(k, 1e6))
	return g.Do(loop.Max, x, g.Float(k, -1e6))
}

// smallFloats returns whole numbers that a BF16 holds exactly. They are odd, so none is zero.
func (g *generator) smallFloats() loop.Reg {
	return g.To(loop.Convert, loop.F32, g.Do(loop.Or, g.DoImm(loop.Sar, g.reg(loop.I32), 25), g.Const(loop.I32, 1)))
}

// smallPairs returns words of two BF16s whose products and sums are exact.
func (g *generator) smallPairs() loop.Reg {
	if g.IntN(3) == 0 {
		return g.Const(loop.F32, 0x4040_C0A0) // 3 and -5
	}
	low := g.DoImm(loop.Shr, g.To(loop.Bitcast, loop.I32, g.smallFloats()), 16)
	return g.Do(loop.Or, g.smallFloats(), g.To(loop.Bitcast, loop.F32, low))
}

// operation returns an op without an immediate, and arguments, that give kind k.
func (g *generator) operation(k loop.Kind) (loop.Op, []loop.Reg) {
	dot := pick(g.Rand, loop.DotI16, loop.DotI8, loop.DotU8, loop.DotU8I8, loop.DotU8I7)
	switch choice := g.IntN(10); {
	case choice == 0:
		return loop.Move, []loop.Reg{g.reg(k)}
	case choice == 1 && !k.IsMask():
		return loop.Select, []loop.Reg{g.reg(k.Mask()), g.reg(k), g.reg(k)}
	case choice < 7 && k.IsMask() || choice == 2 && k == loop.Int:
		of := choose(k == loop.Int, k, pick(g.Rand, k.Bits(), floatLike(k)))
		return pick(g.Rand, loop.Eq, loop.Ne, loop.Lt, loop.Le), []loop.Reg{g.reg(of), g.reg(of)}
	case choice == 2 && g.Target.VectorBytes > loop.Quad && g.IntN(2) == 0:
		return pick(g.Rand, loop.EvenQuads, loop.OddQuads), []loop.Reg{g.reg(k), g.reg(k)}
	case choice == 2 && g.Target.VectorBytes > 0:
		return pick(g.Rand, loop.ZipLo, loop.ZipHi), []loop.Reg{g.reg(k), g.reg(k)}
	case choice == 5 && k == loop.F32 && g.Target.Dots.Has(loop.DotBF16):
		return loop.DotBF16, []loop.Reg{g.smallPairs(), g.smallPairs(), g.smallFloats()}
	case choice < 6 && k == loop.I32 && g.Target.Dots.Has(dot):
		b := g.reg(k)
		if dot == loop.DotU8I7 || g.IntN(4) == 0 {
			b = g.Do(loop.MinI8, g.Do(loop.MaxI8, b, g.Const(k, -0x3F3F_3F40)), g.Const(k, 0x4040_4040)) // ±64
		}
		return dot, []loop.Reg{g.reg(k), b, g.reg(k)}
	case choice == 3 && k == loop.F32 && g.IntN(4) == 0:
		return loop.RoundF16, []loop.Reg{g.reg(k)}
	case choice == 3 && k.IsFloat():
		return pick(g.Rand, loop.Sqrt, loop.Floor, loop.Trunc, loop.Round), []loop.Reg{g.reg(k)}
	case choice == 4 && k.IsFloat():
		return pick(g.Rand, loop.Mul, loop.Div), []loop.Reg{g.factor(k), g.factor(k)}
	case choice < 8 && k.IsFloat():
		return loop.FMA, []loop.Reg{g.factor(k), g.factor(k), g.reg(k)}
	}
	return pick(g.Rand, binaryOps[k]...), []loop.Reg{g.reg(k), g.reg(k)}
}

func floatLike(k loop.Kind) loop.Kind { return choose(k.Size() == 4, loop.F32, loop.F64) }

// unusual returns a register of kind k from an op that Update cannot write.
func (g *generator) unusual(k loop.Kind) loop.Reg {
	float := pick(g.Rand, loop.F32, loop.F64)
	finite := func(k loop.Kind) loop.Reg {
		return g.Do(loop.Max, g.Do(loop.Min, g.tame(g.reg(k)), g.Float(k, 1e9)), g.Float(k, -1e9))
	}
	switch choice := g.IntN(6); {
	case k.IsMask():
		return g.reg(k)
	case choice == 0 && k != loop.Int && g.Target.VectorBytes > 0:
		return g.DoImm(loop.Swap, g.reg(k), g.Target.Lanes(k)>>(1+g.IntN(int(math.Log2(float64(g.Target.Lanes(k)))))))
	case k.IsFloat() && choice == 1:
		return g.tame(g.To(loop.Bitcast, k, g.reg(k.Bits())))
	case k.IsFloat() && choice == 2:
		return g.tame(g.Do(pick(g.Rand, loop.And, loop.Or, loop.Xor, loop.AndNot), finite(k), finite(k)))
	case k.IsFloat():
		return g.To(loop.Convert, k, pick(g.Rand, g.reg(loop.Int), finite(float), g.reg(choose(k == loop.F32, loop.I32, loop.Int))))
	case choice < 3:
		return g.DoImm(pick(g.Rand, loop.Shl, loop.Shr, choose(k == loop.I64, loop.Shr, loop.Sar)), g.reg(k), g.IntN(8*k.Size()))
	case k == loop.Int:
		return pick(g.Rand, g.To(loop.Convert, k, finite(float)), g.Do(loop.First, g.reg(float.Bits())))
	case k == loop.I32 && choice == 3:
		return pick(g.Rand, g.Iota(), g.To(loop.Convert, k, finite(loop.F32)))
	}
	return pick(g.Rand, g.To(loop.Splat, k, g.reg(loop.Int)), g.To(loop.Bitcast, k, g.tame(g.reg(floatLike(k)))))
}
