package runtime

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	goruntime "runtime"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/program"
)

// The explicit float64 conversions in this file keep the compiler from fusing a
// product with a sum, which would give other bits on other processors.

// initializeVariables gives each variable its buffer: the one that was loaded, or
// one with the first value that the model declares.
func (m *Module) initializeVariables(seed int64, loaded staging) error {
	needed := 0
	for i, v := range m.vars {
		if loaded[i] == nil && !v.borrowed {
			needed += v.bytes()
		}
	}
	if err := memory.Expect(needed); err != nil {
		return fmt.Errorf("no room for the variables: %w", err)
	}
	for i, v := range m.vars {
		var err error
		switch {
		case loaded[i] != nil:
			v.buffer = loaded[i]
			v.borrowed = false
		case v.borrowed:
			v.buffer, err = m.device.Upload(v.Init.Data)
			v.lender = program.BlockOf(v.Init)
		case v.Init.Kind == program.Fill && math.Float64bits(v.Init.A) == 0:
			v.buffer, err = m.device.Zeros(v.bytes())
			v.blank = true
		default:
			v.buffer, err = m.device.Allocate(v.bytes())
		}
		if err != nil {
			return fmt.Errorf("no room for the variables: %w", err)
		}
	}
	// Backwards, so that a quantized matrix is written over its parts' own first values.
	for i, v := range slices.Backward(m.vars) {
		var err error
		switch {
		case loaded[i] != nil || v.borrowed:
		case v.drawsFloats():
			err = m.drawQuantized(i, seed)
		case !v.blank:
			err = v.initialize(seed)
		}
		if err != nil {
			return err
		}
		v.Init = program.Init{} // its data may be as large as the variable
	}
	return nil
}

// drawnBlock is how many bytes are drawn before they go to the device. They stay in L2.
const drawnBlock = 128 << 10

// initialize writes v's first value. It draws on the host, so that the value is the same for every device.
func (v *variable) initialize(seed int64) error {
	if v.Init.Kind == program.Data {
		defer goruntime.KeepAlive(program.BlockOf(v.Init))
		return v.buffer.CopyIn(0, v.Init.Data)
	}
	next, err := v.drawer(seed)
	if err != nil {
		return err
	}
	size := v.bytes()
	room := memory.Allocate(min(size, drawnBlock))
	for offset := 0; offset < size; offset += drawnBlock {
		block := room[:min(size-offset, drawnBlock)]
		fill(block, v.DType, next)
		if err := v.buffer.CopyIn(offset, block); err != nil {
			return err
		}
	}
	for _, row := range v.Init.ZeroRows {
		zeros := make([]byte, size/v.Shape[0])
		if err := v.buffer.CopyIn(row*len(zeros), zeros); err != nil {
			return err
		}
	}
	return nil
}

// drawer returns a function that yields the elements of v's first value. They depend only
// on the seed and on the variable itself: adding a layer leaves the others as they were.
func (v *variable) drawer(seed int64) (func() float64, error) {
	name := fnv.New64a()
	name.Write([]byte(v.Name))
	r := random{bits: rand.NewPCG(mix(uint64(seed)), mix(name.Sum64()))}
	a, b := v.Init.A, v.Init.B
	next := func() float64 { return a }
	switch v.Init.Kind {
	case program.Normal:
		next = func() float64 { return a + float64(b*r.normal()) }
	case program.Uniform:
		next = func() float64 { return a + float64((b-a)*r.uniform()) }
	case program.Orthogonal:
		elements := elements(v.Shape)
		if err := memory.Claim(elements*F64.Size(), func() { next = r.orthogonal(v.Shape[0], elements, a) }); err != nil {
			return nil, fmt.Errorf("no room to draw the first value of %s: %w", v.Name, err)
		}
	}
	return next, nil
}

// fill gives data the next elements, as the type t.
func fill(data []byte, t DType, next func() float64) {
	for i := range len(data) / t.Size() {
		v := next()
		if t.IsInt() {
			v = math.Floor(v)
		}
		dtype.Set(t, data, i, v)
	}
}

// mix is SplitMix64's step: it makes near numbers unrelated.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

type random struct {
	bits  *rand.PCG
	spare float64 // the second of a pair of normals, or 0
}

func (r *random) uniform() float64 { return float64(float64(r.bits.Uint64()>>11) / (1 << 53)) }

// normal uses Marsaglia's polar method.
func (r *random) normal() (z float64) {
	if r.spare != 0 {
		z, r.spare = r.spare, 0
		return z
	}
	for {
		x, y := 2*(r.uniform()-0.5), 2*(r.uniform()-0.5)
		if s := float64(x*x) + float64(y*y); 0 < s && s < 1 {
			scale := math.Sqrt(-2 * portableLog(s) / s)
			r.spare = y * scale
			return x * scale
		}
	}
}

// orthogonal draws a matrix whose rows, or whose columns if those are fewer, are at
// right angles and have the length gain. It returns a function that yields the elements.
func (r *random) orthogonal(rows, elements int, gain float64) func() float64 {
	cols := elements / max(rows, 1)
	basis := make([][]float64, min(rows, cols))
	for k := range basis { // by the Gram-Schmidt process
		v := make([]float64, max(rows, cols))
		for i := range v {
			v[i] = r.normal()
		}
		for _, u := range basis[:k] {
			along := dot(u, v)
			for i := range v {
				v[i] -= float64(along * u[i])
			}
		}
		length := math.Sqrt(dot(v, v))
		for i := range v {
			v[i] /= length
		}
		basis[k] = v
	}
	at := -1
	return func() float64 {
		if at++; rows > cols {
			return gain * basis[at%cols][at/cols]
		}
		return gain * basis[at/cols][at%cols]
	}
}

func dot(u, v []float64) (sum float64) {
	for i := range u {
		sum += float64(u[i] * v[i])
	}
	return sum
}

// portableLog is math.Log, except that its last bit is the same on every processor.
func portableLog(x float64) float64 {
	m, e := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, e = 2*m, e-1
	}
	t := (m - 1) / (m + 1)
	sum := 0.0 // of the series of atanh(t)/t
	for k := 21.0; k > 0; k -= 2 {
		sum = float64(sum*t*t) + 1/k
	}
	return float64(2*t*sum) + float64(float64(e)*math.Ln2)
}
