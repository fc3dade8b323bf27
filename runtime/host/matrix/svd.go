package matrix

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
)

// svd makes the matrix bidiagonal by reflections, and then diagonal by rotations. It treats a
// wide matrix as its transpose, so below, the long vectors are the left ones.
func svd[T float](t *tile) {
	k, wide := min(t.m, t.n), t.m < t.n
	columns := t.matrix(k, max(t.m, t.n))
	if wide {
		load(columns, operand[T](t, 0))
	} else {
		loadTransposed(columns, operand[T](t, 0))
	}
	scale, ok := columns.normalize()
	if !ok {
		giveUp[T](t)
		return
	}
	d, e := t.vector(k), t.vector(k-1)
	left, right := t.bidiagonalize(columns, d, e)
	u, v := left.columns(t, k), right.columns(t, k)
	values, ok := t.singularValues(d, e, u, v)
	if !ok {
		giveUp[T](t)
		return
	}
	if wide {
		u, v = v, u
	}
	for i := range k {
		sign := leadingSign(u.row(i))
		floats.Scale(sign, u.row(i))
		floats.Scale(sign, v.row(i))
	}
	floats.Scale(scale, values)
	storeTransposed(operand[T](t, 1), u)
	store(operand[T](t, 2), values)
	store(operand[T](t, 3), v.data)
}

// bidiagonalize returns a Q and a P for which Qᵀ·A·P has d on its diagonal, e above it, and
// zeros elsewhere. It overwrites the columns of the tall A.
func (t *tile) bidiagonalize(columns dense, d, e []float64) (q, p reflectors) {
	k := columns.rows
	q = reflectors{vectors: columns, taus: t.vector(k)}
	p = reflectors{vectors: t.matrix(k-1, k), taus: t.vector(k - 1), offset: 1}
	room := t.vector(columns.columns)
	for j := 0; j < k && !t.cancelled(); j++ {
		d[j] = q.find(j)
		q.apply(j, columns, j+1)
		if j == k-1 {
			break
		}
		v := p.vector(j)
		for i := range v {
			v[i] = columns.row(j + 1 + i)[j]
		}
		e[j] = p.find(j)

		// A·H = A - τ·(A·v)·vᵀ, in the rows and columns after j.
		product := room[j+1:]
		clear(product)
		for i := range v {
			floats.AddScaled(product, v[i], columns.row(j + 1 + i)[j+1:])
		}
		for i := range v {
			floats.AddScaled(columns.row(j + 1 + i)[j+1:], -p.taus[j]*v[i], product)
		}
	}
	return q, p
}

// bandWidth is how many elements of each singular vector are rotated at a time. Finding the
// rotations takes about as long as applying them to 40.
const bandWidth = 256

// singularValues returns those of a bidiagonal matrix, and rotates the rows of u and v into the
// singular vectors. LAPACK's loop cannot be interrupted, so it runs once for each band of their
// columns. It finds the same rotations each time, and a band stays in the cache.
func (t *tile) singularValues(d, e []float64, u, v dense) (values []float64, ok bool) {
	k := len(d)
	values = t.vector(k)
	above, work := t.vector(k-1), t.vector(4*k)
	band := func(x dense, start int) (data []float64, width int) {
		start = min(start, x.columns)
		return x.data[start:], min(bandWidth, x.columns-start)
	}
	for start := 0; start < u.columns; start += bandWidth {
		copy(values, d)
		copy(above, e)
		uBand, uWidth := band(u, start)
		vBand, vWidth := band(v, start)
		if t.cancelled() || !lapack.Dbdsqr(blas.Upper, k, vWidth, 0, uWidth, values, above, vBand, v.columns, nil, 1, uBand, u.columns, work) {
			return nil, false
		}
	}
	return values, true
}
