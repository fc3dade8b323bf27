package matrix

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/gonum"
)

var lapack gonum.Implementation

// reflectors is an orthogonal matrix as a product H₀·H₁···, where Hⱼ = I - τⱼ·vⱼ·vⱼᵀ.
// Row j of vectors holds vⱼ from the column j+offset on. Before that column vⱼ is zero.
type reflectors struct {
	vectors dense
	taus    []float64
	offset  int
}

func (r reflectors) vector(j int) []float64 { return r.vectors.row(j)[j+r.offset:] }

// find replaces what stands in vⱼ's place by vⱼ, such that Hⱼ maps the old vector to a
// multiple of the first unit vector. It returns that multiple.
func (r reflectors) find(j int) float64 {
	v := r.vector(j)
	beta, tau := lapack.Dlarfg(len(v), v[0], v[1:], 1)
	v[0] = 1
	r.taus[j] = tau
	return beta
}

// apply multiplies x's rows, from first on, by Hⱼ.
func (r reflectors) apply(j int, x dense, first int) {
	v := r.vector(j)
	for i := first; i < x.rows; i++ {
		row := x.row(i)[j+r.offset:]
		floats.AddScaled(row, -r.taus[j]*floats.Dot(row, v), v)
	}
}

// columns returns the first k columns of the product, as rows.
func (r reflectors) columns(t *tile, k int) dense {
	q := t.matrix(k, r.vectors.columns)
	for i := range k {
		q.row(i)[i] = 1
	}
	// In this order, each reflector leaves the unit vectors before its own as they are.
	for j := len(r.taus) - 1; j >= 0 && !t.cancelled(); j-- {
		r.apply(j, q, j+r.offset)
	}
	return q
}

// qr is Householder's method, with LAPACK's signs.
func qr[T float](t *tile) {
	columns := loadTransposed(t.matrix(t.n, t.m), operand[T](t, 0))
	k := min(t.m, t.n)
	q := reflectors{vectors: columns, taus: t.vector(k)}
	r := operand[T](t, 2)
	clear(r)
	for j := 0; j < k && !t.cancelled(); j++ {
		r[j*t.n+j] = T(q.find(j))
		q.apply(j, columns, j+1)
		for i := j + 1; i < t.n; i++ {
			r[j*t.n+i] = T(columns.row(i)[j])
		}
	}
	storeTransposed(operand[T](t, 1), q.columns(t, k))
}
