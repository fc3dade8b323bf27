package matrix

import "gonum.org/v1/gonum/floats"

// This file has the loops in which QR, Eigh and SVD spend their time. Where the processor has AVX2,
// assembly takes the whole blocks of a vector, and Go the rest.

// blockSize is how many elements one iteration of the assembly takes.
const blockSize = 16

// inBlocks returns how many of n elements the assembly takes.
func inBlocks(n int) int {
	if !hasAVX2 {
		return 0
	}
	return n - n%blockSize
}

// dot returns xᵀ·y.
func dot(x, y []float64) float64 {
	y = y[:len(x)]
	n := inBlocks(len(x))
	sum := floats.Dot(x[n:], y[n:])
	if n > 0 {
		sum += dotBlocks(&x[0], &y[0], n)
	}
	return sum
}

// addScaled adds alpha·x to y.
func addScaled(y []float64, alpha float64, x []float64) {
	x = x[:len(y)]
	n := inBlocks(len(y))
	if n > 0 {
		addScaledBlocks(&x[0], &y[0], n, alpha)
	}
	floats.AddScaled(y[n:], alpha, x[n:])
}

// rotate replaces x and y by c·x + s·y and c·y - s·x.
func rotate(x, y []float64, c, s float64) {
	y = y[:len(x)]
	n := inBlocks(len(x))
	if n > 0 {
		rotateBlocks(&x[0], &y[0], n, c, s)
	}
	for i := n; i < len(x); i++ {
		x[i], y[i] = c*x[i]+s*y[i], c*y[i]-s*x[i]
	}
}
