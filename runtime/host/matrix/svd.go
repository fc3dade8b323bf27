package matrix

import (
	"math"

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
	if !t.singularValues(d, e, u, v) {
		giveUp[T](t)
		return
	}
	if wide {
		u, v = v, u
	}
	for i := range k {
		floats.Scale(math.Copysign(1, d[i]), v.row(i))
		d[i] = math.Abs(d[i]) * scale
	}
	for i := range k {
		greatest := i + floats.MaxIdx(d[i:])
		d[i], d[greatest] = d[greatest], d[i]
		swap(u.row(i), u.row(greatest))
		swap(v.row(i), v.row(greatest))
		sign := leadingSign(u.row(i))
		floats.Scale(sign, u.row(i))
		floats.Scale(sign, v.row(i))
	}
	if !t.withVectors {
		store(operand[T](t, 1), d)
		return
	}
	storeTransposed(operand[T](t, 1), u)
	store(operand[T](t, 2), d)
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
		if j == k-1 {
			break
		}
		v := p.vector(j)
		for i := range v {
			column := columns.row(j + 1 + i)
			q.apply(j, column)
			v[i] = column[j]
		}
		e[j] = p.find(j)

		// A·H = A - τ·(A·v)·vᵀ, in the rows and columns after j.
		product := room[j+1:]
		clear(product)
		for i := range v {
			addScaled(product, v[i], columns.row(j + 1 + i)[j+1:])
		}
		for i := range v {
			addScaled(columns.row(j + 1 + i)[j+1:], -p.taus[j]*v[i], product)
		}
	}
	return q, p
}
