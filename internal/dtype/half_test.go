package dtype

import (
	"math"
	"testing"
)

// Between each two neighbours, the test tries both, their midpoint, and the float32 on each side of that.
func TestHalvesRoundToNearestEven(t *testing.T) {
	for _, half := range []struct {
		name     string
		inf      uint16
		overflow float64 // what the infinity's bits would mean if they were a number
		widen    func(uint16) float32
		narrow   func(float32) uint16
	}{
		{"bf16", 0x7f80, 0x1p128, func(b uint16) float32 { return BFloat16{b}.Float32() }, func(x float32) uint16 { return NewBFloat16(x).Bits }},
		{"f16", 0x7c00, 0x1p16, func(b uint16) float32 { return Float16{b}.Float32() }, func(x float32) uint16 { return NewFloat16(x).Bits }},
	} {
		expect := func(x float32, want uint16) {
			if got, negated := half.narrow(x), half.narrow(-x); got != want || negated != want|0x8000 {
				t.Fatalf("%s of ±%v = %#x and %#x, want %#x", half.name, x, got, negated, want)
			}
		}
		for bits := range half.inf {
			low, high := half.widen(bits), half.widen(bits+1)
			middle := float32((float64(low) + min(float64(high), half.overflow)) / 2)
			expect(low, bits)
			expect(math.Nextafter32(middle, low), bits)
			expect(middle, bits+bits&1)
			expect(math.Nextafter32(middle, high), bits+1)
		}
		expect(math.MaxFloat32, half.inf)
		expect(float32(math.Inf(1)), half.inf)
		for _, nan := range []uint32{0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff} {
			if got := half.widen(half.narrow(math.Float32frombits(nan))); !math.IsNaN(float64(got)) {
				t.Errorf("%s of the NaN %#x = %v", half.name, nan, got)
			}
		}
	}
}

func TestHalvesPrintTheirValues(t *testing.T) {
	for want, got := range map[string]string{
		"1.5":           BFloat16{0x3fc0}.String(),
		"-2":            Float16{0xc000}.String(),
		"65504":         Float16{0x7bff}.String(),
		"5.9604645e-08": Float16{1}.String(),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
