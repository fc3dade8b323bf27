package importer

import (
	"math"

	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/ir"
)

var signalOps = map[string]op{
	"DFT":             one(dft).fixing(1, 2),
	"STFT":            one(stft).fixing(1, 3).keeping(2),
	"HannWindow":      cosineWindow(0.5, 0.5, 0),
	"HammingWindow":   one(hammingWindow).fixing(0),
	"BlackmanWindow":  cosineWindow(0.42, 0.5, 0.08),
	"MelWeightMatrix": one(melWeightMatrix).fixing(0, 1, 2, 3, 4),
}

func hammingWindow(c *call) tensor {
	alpha, beta := 25.0/46, 21.0/46
	if c.since(29) {
		alpha, beta = attr(c, "alpha", 0.54), attr(c, "beta", 0.46)
	}
	return cosineWindow(alpha, beta, 0).build(c)[0]
}

func cosineWindow(a0, a1, a2 float64) op {
	return one(func(c *call) tensor {
		n := c.int(0)
		period := float64(n - 1)
		if c.unless("periodic") {
			period++
		}
		return c.table(c.dtype("output_datatype", ir.F32), []int{n}, func(i int) float64 {
			angle := 2 * math.Pi * float64(i) / period
			return a0 - a1*math.Cos(angle) + a2*math.Cos(2*angle)
		})
	}).fixing(0)
}

// tableBytes bounds the constants of a transform, for each element of its length. A prime
// length in F64 needs the most: a chirp, its convolution kernel, and three sets of twiddle factors.
const tableBytes = 256

// signal returns x [..., time, parts] as complex numbers, once a transform of the length n is known to be affordable.
func signal(c *call, x tensor, n int) tensor {
	parts := x.Dim(-1)
	if n < 1 || parts != 1 && parts != 2 {
		refuse("it takes a positive length, and a last axis of real or of real and imaginary parts, not %d and %v", n, x)
	}
	if err := c.spend(float64(n) * tableBytes); err != nil {
		refuse("it needs tables for a length of %d, and %w", n, err)
	}
	return x.Pad(0, 0, 2-parts)
}

// fourier returns the transform, of length n, of x [..., time, parts].
func fourier(c *call, x tensor, n int, oneSided bool) tensor {
	z := signal(c, x, n)
	switch {
	case !oneSided:
		return fft.FFT(z, fft.Size(n))
	case x.Dim(-1) == 1:
		return fft.RFFT(x.Squeeze(-1), fft.Size(n))
	}
	return fft.FFT(z, fft.Size(n)).Narrow(-2, 0, n/2+1)
}

func dft(c *call) tensor {
	x, inverse, oneSided := c.in(0), c.flag("inverse"), c.flag("onesided")
	axis := c.intOr(2, -2)
	if !c.since(20) {
		axis = attr(c, "axis", 1)
	}
	if axis = axisOf(axis, x.Rank()); axis == x.Rank()-1 {
		refuse("the last axis holds the parts of complex numbers")
	}
	x = x.MoveAxis(axis, -2)
	switch n := c.intOr(1, x.Dim(-2)); {
	case inverse && oneSided: // each bin stands for its mirror image too, and the result is real
		n = c.intOr(1, 2*x.Dim(-2)-2)
		x = fft.IRFFT(signal(c, x, n), fft.Size(n)).Unsqueeze(-1)
	case inverse:
		x = fft.IFFT(signal(c, x, n), fft.Size(n))
	default:
		x = fourier(c, x, n, oneSided)
	}
	return x.MoveAxis(-2, axis)
}

func stft(c *call) tensor {
	x := ranked(c.in(0), 2, 3)
	if x.Rank() == 2 {
		x = x.Unsqueeze(2)
	}
	n := x.Dim(1)
	if c.has(2) {
		n = c.in(2).Dim(0)
	}
	n = c.intOr(3, n)
	frames := x.T().Windows([]int{n}, []int{c.int(1)}, []int{1})
	if c.has(2) {
		frames = frames.Mul(c.in(2))
	}
	return fourier(c, frames.MoveAxis(1, 3), n, c.unless("onesided"))
}

// melWeightMatrix has a triangle for each band, whose corners are evenly spaced in mels.
func melWeightMatrix(c *call) tensor {
	bands, n, rate := c.int(0), c.int(1), float64(c.int(2))
	mel := func(i int) float64 { return 2595 * math.Log10(1+c.floatOr(i, 0)/700) }
	low, step := mel(3), (mel(4)-mel(3))/float64(bands+2)
	corners := generate(bands+2, func(i int) float64 {
		return math.Floor(float64(n+1) * 700 * (math.Pow(10, (low+float64(i)*step)/2595) - 1) / rate)
	})
	return c.table(c.dtype("output_datatype", ir.F32), []int{n/2 + 1, bands}, func(i int) float64 {
		bin, left, peak, right := float64(i/bands), corners[i%bands], corners[i%bands+1], corners[i%bands+2]
		switch {
		case bin == peak:
			return 1
		case left < bin && bin < peak:
			return (bin - left) / (peak - left)
		case peak < bin && bin < right:
			return (right - bin) / (right - peak)
		}
		return 0
	})
}
