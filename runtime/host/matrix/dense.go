package matrix

import (
	"math"
	"sync"
)

// tiles keeps the workspaces, so that a call in steady state allocates nothing.
var tiles = sync.Pool{New: func() any { return new(tile) }}

// A workspace lends vectors. A routine asks for the same ones for each matrix, and gets the same memory.
type workspace struct {
	vectors [][]float64
	lent    int
}

func (w *workspace) reset() { w.lent = 0 }

// vector returns n zeros.
func (w *workspace) vector(n int) []float64 {
	if w.lent == len(w.vectors) {
		w.vectors = append(w.vectors, nil)
	}
	v := &w.vectors[w.lent]
	w.lent++
	if len(*v) < n {
		*v = make([]float64, n)
	}
	clear((*v)[:n])
	return (*v)[:n]
}

// matrix returns a matrix of zeros.
func (w *workspace) matrix(rows, columns int) dense {
	return dense{w.vector(rows * columns), rows, columns}
}

// A dense is a row-major matrix. Routines that work on columns hold the transpose, so
// that all their inner loops run along memory.
type dense struct {
	data          []float64
	rows, columns int
}

func (d dense) row(i int) []float64 { return d.data[i*d.columns:][:d.columns] }

// load copies x into d.
func load[T float](d dense, x []T) dense {
	for i, v := range x {
		d.data[i] = float64(v)
	}
	return d
}

// loadTransposed copies x's columns into d's rows.
func loadTransposed[T float](d dense, x []T) dense {
	transpose(d.data, x, d.columns, d.rows)
	return d
}

func store[T float](x []T, data []float64) {
	for i, v := range data {
		x[i] = T(v)
	}
}

// storeTransposed copies d's rows into x's columns.
func storeTransposed[T float](x []T, d dense) { transpose(x, d.data, d.rows, d.columns) }

// transpose takes a band of from's rows at a time, so that it writes whole cache lines.
func transpose[To, From float](to []To, from []From, rows, columns int) {
	const band = 8
	for top := 0; top < rows; top += band {
		for j := range columns {
			for i := top; i < min(top+band, rows); i++ {
				to[j*rows+i] = To(from[i*columns+j])
			}
		}
	}
}

// normalize divides d by a power of two, which it returns, so that its largest element is
// near 1 and no square overflows. It fails if an element is not finite.
func (d dense) normalize() (scale float64, ok bool) {
	largest := 0.0
	for _, v := range d.data {
		largest = max(largest, math.Abs(v))
	}
	if math.IsNaN(largest) || math.IsInf(largest, 0) {
		return 0, false
	}
	_, exponent := math.Frexp(largest)
	scale = math.Ldexp(1, exponent-1)
	for i := range d.data {
		d.data[i] /= scale
	}
	return scale, true
}

// leadingSign returns the sign of v's first element of the greatest magnitude. Making that
// positive settles the sign of an eigenvector, which then changes smoothly with the matrix.
func leadingSign(v []float64) float64 {
	leading := 0.0
	for _, x := range v {
		if math.Abs(x) > math.Abs(leading) {
			leading = x
		}
	}
	return math.Copysign(1, leading)
}

func swap(x, y []float64) {
	for i := range x {
		x[i], y[i] = y[i], x[i]
	}
}
