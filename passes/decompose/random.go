package decompose

import (
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/runtime/program"
)

// Random numbers are counter-based: each is a hash of where it is drawn, and no
// state passes from one to the next. So a draw gives the same numbers on any number
// of threads, and again when a checkpoint recomputes it.
//
//	key     = absorb(seed ^ function, calls, ordinal, loop counters...)
//	element = mix(mix(place ^ key[0]) + key[1])
//
// All is i32 arithmetic on the element's own index, so it fuses with its user.

// The first value of a key is arbitrary: these are the first 64 bits of pi's fraction.
const firstKey0, firstKey1 = 0x243f6a88, 0x85a308d3

// How many random bits make a float. A float64's 53 come from two hashes.
const (
	f32Bits     = 24
	f64HighBits = 27
	f64LowBits  = 26
)

// random defines [ir.Random].
func random(b *rewrite.Builder, n *ir.Node) []*ir.Value {
	h := hasher{b}
	to := n.Attrs.To
	k := h.keyOf(n)
	whole := to.Shape
	if len(n.Attrs.Size) > 0 {
		whole = n.Attrs.Size
	}

	// An i32 counts the places of the last axes. The indices along any axes
	// before those go into the key.
	counted := to.Rank()
	for places := 1; counted > 0 && places*whole[counted-1] <= limits.Size; counted-- {
		places *= max(1, whole[counted-1])
	}
	outer := to.Shape[:counted]
	k = h.repeat(k, outer)
	for axis := range outer {
		k = h.absorb(k, indexInDraw(b, n.Attrs, outer, axis))
	}
	place := rowMajorIndex(b, n.Attrs, whole, counted)

	// topBits is the top bits of the hash under a key, as a whole number.
	topBits := func(k drawKey, bits int) *ir.Value {
		k = h.repeat(k, to.Shape)
		hash := h.mix(b.Op(ir.Xor, place, k[0]))
		hash = h.mix(b.Add(hash, k[1]))
		return b.Convert(h.shr(hash, 32-bits), to.DType)
	}
	if to.DType == ir.F32 {
		return []*ir.Value{b.Scale(topBits(k, f32Bits), 1.0/(1<<f32Bits))}
	}
	high := topBits(k, f64HighBits)
	low := topBits(h.absorb(k, k[0]), f64LowBits)
	high = b.Scale(high, 1.0/(1<<f64HighBits))
	low = b.Scale(low, 1.0/(1<<(f64HighBits+f64LowBits)))
	return []*ir.Value{b.Add(high, low)}
}

// indexInDraw emits each element's index along an axis of the whole draw, for a part of the given shape.
func indexInDraw(b *rewrite.Builder, a *ir.Attrs, shape []int, axis int) *ir.Value {
	index := b.Iota(shape, axis)
	if len(a.Start) == 0 || a.Start[axis] == 0 {
		return index
	}
	return b.Shift(index, float64(a.Start[axis]))
}

// rowMajorIndex emits each element's place among the axes from first on, in a draw of the shape whole.
func rowMajorIndex(b *rewrite.Builder, a *ir.Attrs, whole []int, first int) *ir.Value {
	place := b.Full(ir.Type{DType: ir.I32, Shape: a.To.Shape}, 0)
	for axis := first; axis < len(whole); axis++ {
		index := indexInDraw(b, a, a.To.Shape, axis)
		if axis == first {
			place = index
		} else {
			place = b.Add(b.Scale(place, float64(whole[axis])), index)
		}
	}
	return place
}

// A drawKey is the two words that tell one draw from all others.
type drawKey [2]*ir.Value

// A hasher emits the steps of the hash.
type hasher struct{ b *rewrite.Builder }

// keyOf emits the key of the draw n.
func (h hasher) keyOf(n *ir.Node) drawKey {
	b := h.b
	k := drawKey{h.word(firstKey0), h.word(firstKey1)}
	// The operand holds the seed, which is made the function's own, and the count of calls.
	for i, mask := range []int64{program.Stream(n.Attrs.Name), 0} {
		number := b.Reshape(b.SliceAxis(n.Args[0], 0, i, 1, 1))
		low := b.Convert(number, ir.I32)
		k = h.absorb(k, h.flip(low, uint32(mask)))
		high := b.Convert(h.shr(number, 32), ir.I32)
		k = h.absorb(k, h.flip(high, uint32(mask>>32)))
	}
	k = h.absorb(k, h.word(uint32(n.Attrs.Count)))
	for _, iteration := range n.Args[1:] {
		k = h.absorb(k, iteration)
	}
	return k
}

func (h hasher) word(w uint32) *ir.Value { return h.b.Const(ir.Scalar(ir.I32, float64(int32(w)))) }

func (h hasher) shr(x *ir.Value, bits int) *ir.Value {
	return h.b.Emit(ir.Shr, ir.Attrs{Count: bits}, x)
}

// flip inverts the bits of x that the mask has.
func (h hasher) flip(x *ir.Value, mask uint32) *ir.Value {
	if mask == 0 {
		return x
	}
	return h.b.Op(ir.Xor, x, h.word(mask))
}

// mix is a bijection of 32 bits in which each bit changes about half of all.
// The constants are those of Chris Wellons's lowbias32.
func (h hasher) mix(x *ir.Value) *ir.Value {
	fold := func(bits int) *ir.Value { return h.b.Op(ir.Xor, x, h.shr(x, bits)) }
	x = h.b.Scale(fold(16), 0x7feb352d)
	x = h.b.Scale(fold(15), 0x846ca68b-1<<32)
	return fold(16)
}

// absorb stirs a word into both halves of k, and loses nothing of either.
func (h hasher) absorb(k drawKey, word *ir.Value) drawKey {
	first := h.mix(h.b.Add(h.b.Op(ir.Xor, k[0], word), k[1]))
	return drawKey{h.mix(h.b.Add(k[1], first)), first}
}

// repeat gives k the shape, of which its own is the beginning.
func (h hasher) repeat(k drawKey, shape []int) drawKey {
	axes := rewrite.OtherAxes(k[0].Rank(), nil)
	return drawKey{h.b.Broadcast(k[0], shape, axes), h.b.Broadcast(k[1], shape, axes)}
}
