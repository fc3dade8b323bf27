package postmortem

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/gradc/gradc/ir"
)

// A class is a kind of float. Non-finite elements of different classes often have different causes.
type class uint8

const (
	finite class = iota
	notANumber
	plusInfinity
	minusInfinity
)

func classOf(x float64) class {
	switch {
	case math.IsNaN(x):
		return notANumber
	case x > math.MaxFloat64:
		return plusInfinity
	case x < -math.MaxFloat64:
		return minusInfinity
	}
	return finite
}

// firstNotFinite returns the index of the first NaN or infinity in x[from:], or -1.
// It is the inner loop of a replay, so it tests the exponents of 64 bytes at a time.
func firstNotFinite(x *ir.Array, from int) int {
	// Adding one to an exponent that is all ones carries into the sign.
	var exponents uint64
	switch x.DType {
	case ir.F32:
		exponents = 0x7f800000_7f800000
	case ir.F64:
		exponents = 0x7ff00000_00000000
	case ir.BF16:
		exponents = 0x7f80_7f80_7f80_7f80
	case ir.F16:
		exponents = 0x7c00_7c00_7c00_7c00
	default:
		return -1
	}
	ones := exponents &^ (exponents << 1)
	signs := exponents + ones
	size := x.DType.Size()
	rest := x.Data[from*size:]
	for ; len(rest) >= 64; rest = rest[64:] {
		line := (*[64]byte)(rest)
		carry := func(i int) uint64 { return binary.LittleEndian.Uint64(line[8*i:])&exponents + ones }
		if (carry(0)|carry(1)|carry(2)|carry(3)|carry(4)|carry(5)|carry(6)|carry(7))&signs != 0 {
			break
		}
	}
	for i := (len(x.Data) - len(rest)) / size; i*size < len(x.Data); i++ {
		if classOf(x.At(i)) != finite {
			return i
		}
	}
	return -1
}

// scanShare is the fewest bytes that are worth a goroutine.
const scanShare = 512 << 10

// firstNotFiniteOn is firstNotFinite on as many threads as the kernels have.
func firstNotFiniteOn(threads int, x ir.Array) int {
	shares := min(threads, len(x.Data)/scanShare)
	if shares <= 1 {
		return firstNotFinite(&x, 0)
	}
	found := make([]int, shares)
	t, data, each := x.Type, x.Data, x.Elements()/shares+1
	scan := func(share int) {
		end := min((share+1)*each*t.DType.Size(), len(data))
		found[share] = firstNotFinite(&ir.Array{Type: t, Data: data[:end]}, share*each)
	}
	var scanners sync.WaitGroup
	for share := 1; share < shares; share++ {
		scanners.Go(func() { scan(share) })
	}
	scan(0)
	scanners.Wait()
	return found[max(slices.IndexFunc(found, func(i int) bool { return i >= 0 }), 0)]
}

// firstOfEachClass appends the indices of x's first NaN, and of the first infinity of each
// sign that comes before it. first is the index of x's first non-finite element.
func firstOfEachClass(indices []int, x *ir.Array, first int) []int {
	switch x.DType {
	case ir.F32:
		return firstOfEach(indices, ir.Elems[float32](x), first)
	case ir.F64:
		return firstOfEach(indices, ir.Elems[float64](x), first)
	}
	wide := make([]float32, x.Elements())
	for i := first; i < len(wide); i++ {
		wide[i] = float32(x.At(i))
	}
	return firstOfEach(indices, wide, first)
}

func firstOfEach[T float32 | float64](indices []int, elems []T, first int) []int {
	// Once an infinity has been seen, it is replaced by a NaN, which nothing equals.
	wanted := [2]T{T(math.Inf(1)), T(math.Inf(-1))}
	for i := first; i < len(elems); i++ {
		switch x := elems[i]; {
		case x != x:
			return append(indices, i)
		case x == wanted[0]:
			indices = append(indices, i)
			wanted[0] = T(math.NaN())
		case x == wanted[1]:
			indices = append(indices, i)
			wanted[1] = T(math.NaN())
		}
	}
	return indices
}
