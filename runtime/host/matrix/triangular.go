package matrix

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// This file has the routines of which a compiled function runs only small leaves: see passes/factor.

// cholesky finds each row of the factor from the rows above it.
func cholesky[T float](t *tile) {
	l := load(t.matrix(t.n, t.n), operand[T](t, 0))
	for i := 0; i < t.n && !t.cancelled(); i++ {
		row := l.row(i)
		for j := range i {
			above := l.row(j)
			row[j] = (row[j] - floats.Dot(row[:j], above[:j])) / above[j]
		}
		row[i] -= floats.Dot(row[:i], row[:i])
		if row[i] > 0 {
			row[i] = math.Sqrt(row[i])
		}
		clear(row[i+1:])
	}
	store(operand[T](t, 1), l.data)
}

// panelWidth is how many columns are solved for together. Their sums fit in registers.
const panelWidth = 8

// solveTriangle substitutes forward, or backward if the triangle is the upper one.
func solveTriangle[T float](t *tile) {
	a, b, result := operand[T](t, 0), operand[T](t, 1), operand[T](t, 2)
	n, columns := t.n, len(b)/t.n
	first := t.panel * panelWidth
	width := min(panelWidth, columns-first)
	x := t.matrix(n, panelWidth)
	for step := range n {
		i, start, end := step, 0, step // the row, and those that it depends on
		if t.reverse {
			i = n - 1 - step
			start, end = i+1, n
		}
		row, at := a[i*n:][:n], i*columns+first
		sums, solved := combine(row[start:end], x.data[start*panelWidth:]), x.row(i)
		for j, v := range b[at:][:width] {
			solved[j] = (float64(v) - sums[j]) / float64(row[i])
			result[at+j] = T(solved[j])
		}
	}
}

// combine returns the sum of a panel's first rows, each times its weight.
func combine[T float](weights []T, panel []float64) [panelWidth]float64 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float64 // Go keeps no array in registers
	for i, weight := range weights {
		w, row := float64(weight), (*[panelWidth]float64)(panel[i*panelWidth:])
		s0 += w * row[0]
		s1 += w * row[1]
		s2 += w * row[2]
		s3 += w * row[3]
		s4 += w * row[4]
		s5 += w * row[5]
		s6 += w * row[6]
		s7 += w * row[7]
	}
	return [...]float64{s0, s1, s2, s3, s4, s5, s6, s7}
}

// lu is Gaussian elimination with partial pivoting. A column that has no pivot is left as it is.
func lu[T float](t *tile) {
	columns := loadTransposed(t.matrix(t.n, t.m), operand[T](t, 0))
	order := operand[int32](t, 2)
	for i := range order {
		order[i] = int32(i)
	}
	for j := 0; j < t.n && !t.cancelled(); j++ {
		column := columns.row(j)
		pivot := j
		for i := j + 1; i < t.m; i++ {
			if math.Abs(column[i]) > math.Abs(column[pivot]) {
				pivot = i
			}
		}
		order[j], order[pivot] = order[pivot], order[j]
		for k := range t.n {
			other := columns.row(k)
			other[j], other[pivot] = other[pivot], other[j]
		}
		below := column[j+1:]
		if column[j] != 0 {
			for i := range below {
				below[i] /= column[j]
			}
		}
		for k := j + 1; k < t.n; k++ {
			other := columns.row(k)
			floats.AddScaled(other[j+1:], -other[j], below)
		}
	}
	storeTransposed(operand[T](t, 1), columns)
}
