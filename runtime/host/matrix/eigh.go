package matrix

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// eigh makes the matrix tridiagonal by reflections, and then diagonal by rotations.
func eigh[T float](t *tile) {
	n := t.n
	a := loadTransposed(t.matrix(n, n), operand[T](t, 0))
	for i := range n {
		clear(a.row(i)[:i]) // the operand's upper triangle may hold anything
	}
	scale, ok := a.normalize()
	if !ok {
		giveUp[T](t)
		return
	}
	values, beside := t.vector(n), t.vector(n-1)
	vectors := t.tridiagonalize(a, values, beside).columns(t, n)
	if !t.diagonalize(values, beside, vectors) {
		giveUp[T](t)
		return
	}
	for i := range n {
		least := i + floats.MinIdx(values[i:])
		values[i], values[least] = values[least], values[i]
		swap(vectors.row(i), vectors.row(least))
		floats.Scale(leadingSign(vectors.row(i)), vectors.row(i))
	}
	floats.Scale(scale, values)
	store(operand[T](t, 1), values)
	if t.withVectors {
		storeTransposed(operand[T](t, 2), vectors)
	}
}

// tridiagonalize returns a Q for which Qᵀ·A·Q has d on its diagonal, e beside it, and zeros
// elsewhere. It reads and overwrites the upper triangle of the symmetric a.
func (t *tile) tridiagonalize(a dense, d, e []float64) reflectors {
	n := a.rows
	q := reflectors{vectors: a, taus: t.vector(n - 1), offset: 1}
	room := t.vector(n)
	for j := 0; j < n-1 && !t.cancelled(); j++ {
		e[j] = q.find(j)
		v, tau := q.vector(j), q.taus[j]
		rest := func(i int) []float64 { return a.row(j + 1 + i)[j+1+i:] } // a row of what remains, from the diagonal on

		// H·A·H = A - v·wᵀ - w·vᵀ, where p = τ·A·v and w = p - (τ·pᵀv/2)·v.
		w := room[:len(v)]
		clear(w)
		for i := range v {
			w[i] += dot(rest(i), v[i:])
			addScaled(w[i+1:], v[i], rest(i)[1:])
		}
		floats.Scale(tau, w)
		addScaled(w, -tau*dot(w, v)/2, v)
		for i := range v {
			addScaled(rest(i), -v[i], w[i:])
			addScaled(rest(i), -w[i], v[i:])
		}
	}
	for i := range d {
		d[i] = a.row(i)[i]
	}
	return q
}

const (
	roundoff = 0x1p-53
	// maxSweeps is LAPACK's bound on the sweeps for each eigenvalue. Two are usual.
	maxSweeps = 30
)

// diagonalize runs the implicit QR algorithm on a tridiagonal matrix whose norm is near 1. It
// leaves the eigenvalues in d, rotates the rows of vectors along, and reports whether it converged.
func (t *tile) diagonalize(d, e []float64, vectors dense) bool {
	negligible := func(i int) bool {
		return math.Abs(e[i]) <= roundoff*max(math.Sqrt(math.Abs(d[i]*d[i+1])), roundoff)
	}
	sweeps := 0
	for last := len(d) - 1; last > 0; {
		first := last
		for first > 0 && !negligible(first-1) {
			first--
		}
		if first > 0 {
			e[first-1] = 0
		}
		if first == last {
			last--
			continue
		}
		sweeps++
		if sweeps > maxSweeps*len(d) || t.cancelled() {
			return false
		}
		sweep(d, e, vectors, first, last)
	}
	return true
}

// sweep takes one QR step on the rows from first to last. Its first rotation is that of the
// shifted matrix, and makes a bulge outside the three diagonals, which the others chase off the end.
func sweep(d, e []float64, vectors dense, first, last int) {
	// Wilkinson's shift is that eigenvalue of the last 2×2 block which is nearer to its last element.
	half, corner := (d[last-1]-d[last])/2, e[last-1]
	shift := d[last] - corner*corner/(half+math.Copysign(math.Hypot(half, corner), half))

	kept, bulge := d[first]-shift, e[first]
	for k := first; k < last; k++ {
		c, s, length := lapack.Dlartg(kept, bulge)
		if k > first {
			e[k-1] = length
		}
		moved := s*(d[k+1]-d[k]) + 2*c*e[k]
		d[k] += s * moved
		d[k+1] -= s * moved
		e[k] = c*moved - e[k]
		if k+1 < last {
			kept, bulge = e[k], s*e[k+1]
			e[k+1] *= c
		}
		rotate(vectors.row(k), vectors.row(k+1), c, s)
	}
}
