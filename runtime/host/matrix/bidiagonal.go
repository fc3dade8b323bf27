package matrix

import (
	"math"
	"slices"
)

// This file finds the singular values of a bidiagonal matrix by Demmel and Kahan's implicit QR
// algorithm, as LAPACK's dbdsqr does. Even the smallest come out with nearly all their digits.

const (
	// tolerance is the relative change in a singular value that dropping an element may cause, as in LAPACK.
	tolerance = 100 * roundoff
	// underflow is the size below which an element is dropped in any case.
	underflow = 0x1p-1000
)

// A bidiagonal is a block of the matrix, with d on its diagonal and e above it. Its row i
// belongs to the singular vectors in the row origin+i·step of left and right.
type bidiagonal struct {
	d, e         []float64
	left, right  dense
	origin, step int
}

// singularValues leaves those of a bidiagonal matrix in d, with any signs and in any order.
// It rotates the rows of u and v along, and reports whether it converged.
func (t *tile) singularValues(d, e []float64, u, v dense) bool {
	sweeps := 0
	top := len(d) // the first row of the block that was swept last
	upward := false
	for last := len(d) - 1; last > 0; {
		first := last
		for first > 0 && math.Abs(e[first-1]) > underflow {
			first--
		}
		if first == last {
			last--
			continue
		}
		sweeps++
		if sweeps > maxSweeps*len(d) || t.cancelled() {
			return false
		}
		// A sweep should run from the large end to the small one, and keep its direction within a block.
		if last < top {
			upward = math.Abs(d[first]) < math.Abs(d[last])
		}
		top = first
		b := bidiagonal{d[first : last+1], e[first:last], u, v, first, 1}
		if upward {
			b = b.flip()
		}
		b.improve()
		if upward {
			b.flip()
		}
	}
	return true
}

// flip transposes b and reverses its rows and columns, in place. That is bidiagonal again.
func (b bidiagonal) flip() bidiagonal {
	slices.Reverse(b.d)
	slices.Reverse(b.e)
	return bidiagonal{b.d, b.e, b.right, b.left, b.origin + len(b.e)*b.step, -b.step}
}

// rotate applies a rotation of the rows or columns i and i+1 to their singular vectors.
func (b *bidiagonal) rotate(vectors dense, i int, c, s float64) {
	at := b.origin + i*b.step
	rotate(vectors.row(at), vectors.row(at+b.step), c, s)
}

// improve drops an element of e that is negligible, or else takes a step toward making the last one so.
func (b *bidiagonal) improve() {
	d, e, last := b.d, b.e, len(b.e)
	if last == 1 {
		small, large, sinRight, cosRight, sinLeft, cosLeft := lapack.Dlasv2(d[0], e[0], d[1])
		d[0], d[1], e[0] = large, small, 0
		b.rotate(b.right, 0, cosRight, sinRight)
		b.rotate(b.left, 0, cosLeft, sinLeft)
		return
	}
	if math.Abs(e[last-1]) <= tolerance*math.Abs(d[last]) {
		e[last-1] = 0
		return
	}
	// bound estimates the least singular value of the rows so far.
	bound := math.Abs(d[0])
	least, greatest := bound, bound
	for i := range e {
		above := math.Abs(e[i])
		if above <= tolerance*bound {
			e[i] = 0
			return
		}
		bound = math.Abs(d[i+1]) * (bound / (bound + above))
		least = min(least, bound)
		greatest = max(greatest, above, math.Abs(d[i+1]))
	}
	// A shift converges faster, but its rounding would swamp a value that is far below the greatest.
	if float64(len(d))*tolerance*least <= roundoff*greatest {
		b.sweepWithoutShift()
		return
	}
	shift, _ := lapack.Dlas2(d[last-1], e[last-1], d[last])
	b.sweep(shift)
}

// sweep takes one QR step. Each rotation of two columns makes a bulge below the diagonal, and the
// rotation of two rows that removes it makes one above e, until the bulge leaves at the end.
func (b *bidiagonal) sweep(shift float64) {
	d, e := b.d, b.e
	kept := (math.Abs(d[0]) - shift) * (math.Copysign(1, d[0]) + shift/d[0])
	bulge := e[0]
	for i := range e {
		c, s, length := lapack.Dlartg(kept, bulge)
		if i > 0 {
			e[i-1] = length
		}
		kept, e[i] = c*d[i]+s*e[i], c*e[i]-s*d[i]
		bulge = s * d[i+1]
		d[i+1] *= c
		b.rotate(b.right, i, c, s)

		c, s, d[i] = lapack.Dlartg(kept, bulge)
		kept, d[i+1] = c*e[i]+s*d[i+1], c*d[i+1]-s*e[i]
		if i+1 < len(e) {
			bulge = s * e[i+1]
			e[i+1] *= c
		}
		b.rotate(b.left, i, c, s)
	}
	e[len(e)-1] = kept
}

// sweepWithoutShift is sweep(0), arranged so that it subtracts nothing. It also moves a zero in d to the end.
func (b *bidiagonal) sweepWithoutShift() {
	d, e, last := b.d, b.e, len(b.e)
	cosRight, cosLeft := 1.0, 1.0
	var sinRight, sinLeft, length float64
	for i := range e {
		cosRight, sinRight, length = lapack.Dlartg(d[i]*cosRight, e[i])
		if i > 0 {
			e[i-1] = sinLeft * length
		}
		cosLeft, sinLeft, d[i] = lapack.Dlartg(cosLeft*length, d[i+1]*sinRight)
		b.rotate(b.right, i, cosRight, sinRight)
		b.rotate(b.left, i, cosLeft, sinLeft)
	}
	corner := d[last] * cosRight
	d[last], e[last-1] = corner*cosLeft, corner*sinLeft
}
