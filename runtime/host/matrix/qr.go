package matrix

import "gonum.org/v1/gonum/lapack/gonum"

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

// apply multiplies a vector by Hⱼ.
func (r reflectors) apply(j int, x []float64) {
	v := r.vector(j)
	x = x[j+r.offset:]
	addScaled(x, -r.taus[j]*dot(x, v), v)
}

// panelElements is the size of the reflectors that are applied to one vector before the next
// vector is read. They stay in L2, so a larger matrix is read once for each panel, and not for each reflector.
const panelElements = 16 << 10

// panel returns the number of reflectors in a panel.
func (r reflectors) panel() int { return max(panelElements/r.vectors.columns, 1) }

// columns returns the first k columns of the product, as rows. If the op returns no vectors, the rows are empty.
func (r reflectors) columns(t *tile, k int) dense {
	if !t.withVectors {
		return dense{rows: k}
	}
	q := t.matrix(k, r.vectors.columns)
	for i := range k {
		q.row(i)[i] = 1
	}
	// In this order, each reflector leaves the unit vectors before its own as they are.
	for end := len(r.taus); end > 0 && !t.cancelled(); end -= r.panel() {
		start := max(end-r.panel(), 0)
		for i := start + r.offset; i < k; i++ {
			for j := min(end-1, i-r.offset); j >= start; j-- {
				r.apply(j, q.row(i))
			}
		}
	}
	return q
}

// qr is Householder's method, with LAPACK's signs.
func qr[T float](t *tile) {
	columns := loadTransposed(t.matrix(t.n, t.m), operand[T](t, 0))
	k := min(t.m, t.n)
	q := reflectors{vectors: columns, taus: t.vector(k)}
	r := operand[T](t, len(t.operands)-1)
	clear(r)
	for start := 0; start < k && !t.cancelled(); start += q.panel() {
		end := min(start+q.panel(), k)
		for i := start; i < t.n; i++ {
			column := columns.row(i)
			for j := start; j < min(end, i); j++ {
				q.apply(j, column)
				r[j*t.n+i] = T(column[j])
			}
			if i < end {
				r[i*t.n+i] = T(q.find(i))
			}
		}
	}
	if t.withVectors {
		storeTransposed(operand[T](t, 1), q.columns(t, k))
	}
}
