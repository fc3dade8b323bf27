package quant

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/dtype"
)

// written returns the parts of m, if its floats arrive so many at a time.
func written(m Matrix, floats []float32, piece int) (parts [][]byte, err error) {
	for _, p := range Parts(m) {
		size := p.DType.Size()
		for _, n := range p.Shape {
			size *= n
		}
		parts = append(parts, slices.Repeat([]byte{0xff}, size))
	}
	w := NewWriter(m, func(part, offset int, data []byte) error {
		copy(parts[part][offset:][:len(data)], data)
		return nil
	})
	for next := range slices.Chunk(floats, piece) {
		if err := w.Write(next); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// element follows the formulas of the package's comment. It also returns the step between two codes.
func element(m Matrix, parts [][]byte, n, k int) (value, step float64) {
	if m.Bits > 4 {
		step = float64(dtype.View[float32](parts[Scale])[n])
		return float64(int8(parts[Codes][n*m.Inputs+k])) * step, step
	}
	group := n/32*((m.Inputs+31)/32) + k/32
	code := dtype.View[int32](parts[Codes])[(group*4+k%32/8)*32+n%32] >> (k % 8 * 4) & 15
	step = float64(dtype.View[dtype.BFloat16](parts[Scale])[group*32+n%32].Float32())
	return float64(code)*step + float64(dtype.View[dtype.BFloat16](parts[Offset])[group*32+n%32].Float32()), step
}

func TestEachElementIsNearItsFloat(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, m := range []Matrix{
		{8, 1, 1, false}, {8, 70, 33, false}, {7, 70, 33, true},
		{4, 1, 1, false}, {4, 64, 96, false}, {4, 70, 45, false}, {4, 70, 45, true},
	} {
		at := func(n, k int) int { return n*m.Inputs + k }
		if m.Transposed {
			at = func(n, k int) int { return k*m.Outputs + n }
		}
		floats := make([]float32, m.Outputs*m.Inputs)
		for n := range m.Outputs {
			size := []float64{1, 0, 1e-20, 1e30, 0.02}[n%5]
			for k := range m.Inputs {
				floats[at(n, k)] = float32(size * r.NormFloat64())
			}
		}
		parts, err := written(m, floats, len(floats))
		if err != nil {
			t.Fatal(err)
		}
		for _, piece := range []int{1, 37, Block*m.Inputs + 1} {
			if again, _ := written(m, floats, piece); !reflect.DeepEqual(again, parts) {
				t.Errorf("%v: pieces of %d give other parts", m, piece)
			}
		}
		for n := range m.Outputs {
			for k := range m.Inputs {
				want := float64(floats[at(n, k)])
				got, step := element(m, parts, n, k)
				limit := 0.5001 * step
				if m.Bits == 4 { // the fitted grid may end short of a group's extremes
					limit = 0.8*step + math.Abs(want)/256
				}
				if !(math.Abs(got-want) <= limit) {
					t.Fatalf("%v: [%d,%d] is %v, want %v, with steps of %v", m, n, k, got, want, step)
				}
			}
		}
	}
}

func TestWhatIsNotFiniteIsRefused(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		for _, bits := range []int{4, 8} {
			if _, err := written(Matrix{bits, 1, 3, false}, []float32{1, float32(bad), 2}, 3); !errors.Is(err, ErrNotFinite) {
				t.Errorf("%v in int%d gives %v", bad, bits, err)
			}
		}
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]Precision{"f32": Float32, "Float16": Float16, " bfloat16\r": BFloat16, "INT4": Int4, "int8-dynamic": Int8Dynamic} {
		got := Int8
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
	if err := new(Precision).UnmarshalText([]byte("int3")); err == nil {
		t.Error("int3 is accepted")
	}
}
