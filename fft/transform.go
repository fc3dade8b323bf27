package fft

import (
	"math"
	"math/cmplx"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// This file has the algorithms. Each takes a batch of sequences, [batch, n, 2] or [batch, n].
//
// The transform is Stockham's form of Cooley and Tukey's. A length n = radix·rest is split by
// j = j₁·rest + j₂ and k = k₁ + radix·k₂, so that
//
//	X[k] = Σ(j₂) ω_rest^(j₂·k₂) · ω_n^(j₂·k₁) · Σ(j₁) ω_radix^(j₁·k₁) · x[j]
//
// A stage computes the inner sum as a matmul with a small dense matrix, multiplies by the
// twiddle factors in the middle, and leaves transforms of the length rest. It writes k₁ in
// front of the digits that earlier stages made, so the result needs no reordering:
//
//	[batch, part, (j₁ j₂), done]  →  [batch, part, j₂, (k₁ done)]
//
// Dense matrices take more arithmetic than butterflies, but it runs at a matmul's speed, in few
// passes over memory. And the graph is ordinary ops, which have derivatives and exporters.

const (
	// maxRadix is the most that a stage takes of a length that has small factors.
	// On a Zen 3, 32 was up to 40% slower.
	maxRadix = 16

	// maxPrime is the largest prime factor that gets a dense stage. Beyond it, the three
	// longer transforms of [plan.bluestein] take less arithmetic.
	maxPrime = 127

	// maxDenseBins is the most bins that a real transform computes by its definition, in one
	// matmul. On a Zen 3, that many take about as long as the stages of a whole transform.
	maxDenseBins = 64

	// smallTable is a number of constants that is no burden, however small the operand.
	smallTable = 1 << 16
)

// A direction is the sign of the transform's exponent.
type direction int

const (
	forward direction = -1
	inverse direction = +1
)

// A plan emits the transforms of one direction, which it multiplies by scale.
type plan struct {
	g *builder.Graph // of the type to compute in
	direction
	scale float64
}

// root returns exp(±2πi·k/n). Whole quarter turns are taken out first, which makes them exact.
func (d direction) root(k, n int) complex128 {
	quarters, rest := 4*int64(k%n)/int64(n), 4*int64(k%n)%int64(n)
	sin, cos := math.Sincos(math.Pi / 2 * float64(rest) / float64(n))
	z := complex(cos, sin) * [4]complex128{1, 1i, -1, -1i}[quarters]
	return complex(real(z), float64(d)*imag(z))
}

// table returns a constant of g's type, with f(i) at the flat index i.
func table(g *builder.Graph, f func(i int) float64, dims ...int) builder.Tensor {
	n := elements(dims)
	if g.DType() == ir.F64 {
		return g.Const(tabulate[float64](n, f), dims...)
	}
	return g.Const(tabulate[float32](n, f), dims...).To(g.DType())
}

func tabulate[T float32 | float64](n int, f func(i int) float64) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(f(i))
	}
	return values
}

func elements(dims []int) int {
	n := 1
	for _, size := range dims {
		n *= size
	}
	return n
}

// factors returns n complex constants in the planar form, [1, 2, n].
func (p plan) factors(n int, f func(i int) complex128) builder.Tensor {
	parts := make([]float64, 2*n)
	for i := range n {
		z := f(i)
		parts[i], parts[n+i] = real(z), imag(z)
	}
	return table(p.g, func(i int) float64 { return parts[i] }, 1, 2, n)
}

// times multiplies complex numbers in the planar form, whose parts lie along axis 1.
func (p plan) times(z, w builder.Tensor) builder.Tensor {
	re, im := w.Narrow(1, 0, 1), w.Narrow(1, 1, 1)
	return z.Mul(re).Add(z.Flip(1).Mul(builder.Cat(1, im.Neg(), im)))
}

// transform takes z [batch, parts, n], which has 1 part if it is real, to [batch, 2, n].
func (p plan) transform(z builder.Tensor) builder.Tensor {
	batch, n := z.Dim(0), z.Dim(2)
	radices, ok := factorize(n)
	if !ok {
		return p.bluestein(z)
	}
	done, scale := 1, p.scale
	for _, radix := range radices {
		parts, rest := z.Dim(1), n/done/radix
		z = builder.Einsum("dkcj,bcjrm->bdrkm", p.matrix(radix, parts, scale), z.Reshape(batch, parts, radix, rest, done))
		if rest > 1 {
			twiddles := p.factors(rest*radix, func(i int) complex128 { return p.root((i/radix)*(i%radix), rest*radix) })
			z = p.times(z, twiddles.Reshape(1, 2, rest, radix, 1))
		}
		done *= radix
		scale = 1
	}
	return z.Reshape(batch, 2, n)
}

// matrix returns the transform of length n as real numbers: [part of the result, k, part of the operand, j].
func (p plan) matrix(n, parts int, scale float64) builder.Tensor {
	return table(p.g, func(i int) float64 {
		to, k, from, j := i/n/parts/n, i/n/parts%n, i/n%parts, i%n
		w := p.root(j*k, n)
		return scale * [2][2]float64{{real(w), -imag(w)}, {imag(w), real(w)}}[to][from]
	}, 2, n, parts, n)
}

// factorize returns the radices of n's stages: as few as can be, and about equal.
// It fails if n has a prime factor above maxPrime.
func factorize(n int) (radices []int, ok bool) {
	for n > maxRadix {
		stages := math.Ceil(math.Log2(float64(n)) / math.Log2(maxRadix))
		radix := 0
		for r := 2; r <= maxPrime; r++ {
			if n%r == 0 && (r <= maxRadix || radix == 0) {
				radix = r
			}
			if math.Pow(float64(radix), stages) >= float64(n) {
				break
			}
		}
		if radix == 0 {
			return nil, false
		}
		radices = append(radices, radix)
		n /= radix
	}
	if n > 1 || len(radices) == 0 {
		radices = append(radices, n)
	}
	return radices, true
}

// bluestein is [plan.transform] for any length. Since 2jk = j² + k² - (k-j)², the transform is a
// convolution with the chirp ω^(-j²/2), which transforms of any longer length can compute.
func (p plan) bluestein(z builder.Tensor) builder.Tensor {
	n := z.Dim(2)
	long := smoothFrom(2*n - 1)
	chirp := func(j int) complex128 { return p.root(int(int64(j)*int64(j)%int64(2*n)), 2*n) }
	kernel := p.factors(long, func(j int) complex128 {
		if j = min(j, long-j); j < n {
			return cmplx.Conj(chirp(j))
		}
		return 0
	})
	there, back := plan{p.g, forward, 1}, plan{p.g, inverse, p.scale / float64(long)}
	chirps := p.factors(n, chirp)

	z = p.times(z.Pad(0, 0, 0, 0, 2-z.Dim(1)), chirps).Pad(0, 0, long-n)
	z = back.transform(p.times(there.transform(z), there.transform(kernel)))
	return p.times(z.Narrow(2, 0, n), chirps)
}

// smoothFrom returns the least of 4, 5, 6 and 7 times a power of two that is n or more.
// Such lengths waste at most a quarter, and have stages that fill whole vectors.
func smoothFrom(n int) int {
	unit := 1
	for 8*unit < n {
		unit *= 2
	}
	return (n + unit - 1) / unit * unit
}

// isDense reports whether a batch of real transforms of length n, with so many bins, is one matmul.
// Unless its matrix is small, it must be well below the signals' size, or reading it would be most of the work.
func isDense(batch, n, bins int) bool {
	return bins <= maxDenseBins && 2*bins <= max(smallTable/n, batch/4)
}

// sinusoids returns the first rows of the transform of length n, as [2·bins, n]: the real parts, and
// then the imaginary ones. As an axis of their own, the parts might become a matmul's columns.
func (p plan) sinusoids(bins, n int) builder.Tensor {
	roots := make([]complex128, n)
	for i := range roots {
		roots[i] = p.root(i, n)
	}
	return table(p.g, func(i int) float64 {
		part, k, j := i/n/bins, i/n%bins, i%n
		w := roots[int64(j)*int64(k)%int64(n)]
		return p.scale * [2]float64{real(w), imag(w)}[part]
	}, 2*bins, n)
}

// The other real transforms of an even length take the even and the odd elements for the parts of
// a complex sequence of half the length. Its transform Z, and the real one X, are related by
//
//	X[k] = (1 - iω^k)/2 · Z[k] + (1 + iω^k)/2 · conj(Z[half-k])
//
// and the inverse has the same form, with the signs of i and of the exponent changed.

// untangle applies the relation above to z [batch, 2, half+1], and multiplies by gain.
func (p plan) untangle(z builder.Tensor, gain complex128) builder.Tensor {
	bins := z.Dim(2)
	weights := func(sign float64) builder.Tensor {
		return p.factors(bins, func(k int) complex128 {
			return gain * (1 + complex(0, sign*float64(p.direction))*p.root(k, 2*(bins-1)))
		})
	}
	mirror := z.Flip(2).Mul(p.factors(1, func(int) complex128 { return 1 - 1i }))
	return p.times(z, weights(+1)).Add(p.times(mirror, weights(-1)))
}

// fromReal takes x [batch, n] to the first bins of its transform, [batch, 2, bins].
func (p plan) fromReal(x builder.Tensor, bins int) builder.Tensor {
	batch, n := x.Dim(0), x.Dim(1)
	switch {
	case isDense(batch, n, bins):
		return x.Linear(p.sinusoids(bins, n)).Reshape(batch, 2, bins)
	case n%2 == 1:
		return p.transform(x.Unsqueeze(1)).Narrow(2, 0, bins)
	}
	z := p.transform(x.Reshape(batch, n/2, 2).T())
	return p.untangle(builder.Cat(2, z, z.Narrow(2, 0, 1)), 0.5).Narrow(2, 0, bins)
}

// toReal takes the first bins of a spectrum, z [batch, 2, at most n/2+1], to a real [batch, n]. It ignores
// the imaginary parts of the bins that are their own mirror images.
func (p plan) toReal(z builder.Tensor, n int) builder.Tensor {
	batch, bins := z.Dim(0), z.Dim(2)
	weights := func(paired complex128) builder.Tensor {
		return p.factors(bins, func(k int) complex128 {
			if k == 0 || 2*k == n {
				return 1
			}
			return paired
		})
	}
	// A bin and its mirror image add up to twice the real part of either.
	switch {
	case isDense(batch, n, bins):
		return z.Mul(weights(2 - 2i)).Flatten(1).MatMul(p.sinusoids(bins, n))
	case n%2 == 1:
		return p.transform(inMemory(z).Mul(weights(2+2i)).Pad(0, 0, n-bins)).Index(1, 0)
	}
	z = p.untangle(inMemory(z).Mul(weights(1+1i)).Pad(0, 0, n/2+1-bins), 1)
	return inMemory(p.transform(z.Narrow(2, 0, n/2)).T()).Reshape(batch, n)
}

// inMemory returns x, stored with its axes in the order as written. Other ops keep their operands'
// order, and where that interleaves the parts of complex numbers, they work on two elements at a time.
func inMemory(x builder.Tensor) builder.Tensor { return builder.Emit(ir.Copy, ir.Attrs{}, 1, x)[0] }
