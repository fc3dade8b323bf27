package matrix

import (
	"slices"
	"testing"
)

// Small whole numbers make each result exact. The elements around a vector must stay as they are.
func TestVectorLoopsAtEachLength(t *testing.T) {
	for n := range 3*blockSize + 2 {
		x, y := make([]float64, n+2), make([]float64, n+2)
		for i := range x {
			x[i] = float64(i%7 + 1)
			y[i] = float64(i%5 - 9)
		}
		wantX, wantY, wantDot := slices.Clone(x), slices.Clone(y), 0.0
		for i := 1; i <= n; i++ {
			wantDot += x[i] * y[i]
			sum := y[i] + 3*x[i]
			wantX[i] = 2*x[i] + 5*sum
			wantY[i] = 2*sum - 5*x[i]
		}
		got := dot(x[1:][:n], y[1:][:n])
		addScaled(y[1:][:n], 3, x[1:][:n])
		rotate(x[1:][:n], y[1:][:n], 2, 5)
		if got != wantDot || !slices.Equal(x, wantX) || !slices.Equal(y, wantY) {
			t.Errorf("%d elements: got %v, %v and %v, want %v, %v and %v", n, got, x, y, wantDot, wantX, wantY)
		}
	}
}
