package fft

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// STFT returns the short-time transform of the real x [..., samples], in frames of n samples:
// a complex [..., n/2+1, frames, 2]. As in PyTorch, frame t is centred on sample t·hop, and the
// signal is reflected at its ends. It takes [Hop], [Window], [Uncentered], [ZeroPadded] and [Norm].
func STFT(x builder.Value, n int, opts ...Option) builder.Tensor {
	return op("STFT", func() builder.Tensor {
		x := floats("STFT", builder.TensorOf(x))
		c := configure(x.Graph(), "STFT", opts, "Hop", "Window", "Uncentered", "ZeroPadded", "Norm")
		f := c.framing("STFT", x, n)
		if !f.window.Valid() {
			return f.window
		}
		switch samples := x.Dim(-1); {
		case samples+2*f.margin < n:
			return x.Graph().Errorf("STFT: %v is shorter than a frame of %d samples", x, n)
		case c.zeroPadded || f.margin == 0:
			x = x.Pad(0, f.margin, f.margin)
		case samples <= f.margin:
			return x.Graph().Errorf("STFT: %v is too short to reflect %d samples at each end; use ZeroPadded", x, f.margin)
		default:
			x = x.PadReflect(f.margin, f.margin)
		}
		return RFFT(f.frames(x).Mul(f.window), Norm(c.norm)).Transpose(-3, -2)
	}, x)
}

// ISTFT is the inverse of [STFT], and needs the same n and options, but for ZeroPadded. For a z
// [..., n/2+1, frames, 2] that is no signal's transform, it returns the signal whose frames are nearest.
// [Length] restores the last samples of a signal whose length is no multiple of the hop.
// The call fails if the windows leave a sample uncovered.
func ISTFT(z builder.Value, n int, opts ...Option) builder.Tensor {
	return op("ISTFT", func() builder.Tensor {
		z := complexes("ISTFT", builder.TensorOf(z))
		c := configure(z.Graph(), "ISTFT", opts, "Hop", "Window", "Uncentered", "Length", "Norm")
		f := c.framing("ISTFT", z, n)
		if !f.window.Valid() {
			return f.window
		}
		if z.Rank() < 3 || z.Dim(-3) != n/2+1 || z.Dim(-2) == 0 {
			return z.Graph().Errorf("ISTFT: frames of %d samples need a tensor [..., %d, frames, 2], not %v", n, n/2+1, z)
		}
		signal := f.overlapAdd(IRFFT(z.Transpose(-3, -2), Size(n), Norm(c.norm)).Mul(f.window))
		envelope := f.overlapAdd(f.window.Square().Expand(z.Dim(-2), n))

		length := signal.Dim(-1) - 2*f.margin
		if c.length != nil {
			length = *c.length
		}
		if length < 0 {
			return z.Graph().Errorf("ISTFT: Length cannot be %d", length)
		}
		const leastEnvelope = 1e-11 // as in PyTorch
		envelope = envelope.Slice(-1, f.margin, f.margin+length).Expect("ISTFT", builder.Satisfies(
			"the windows must cover every sample, by overlapping where they are 0",
			func(e builder.Tensor) builder.Tensor { return e.Ge(leastEnvelope) }))
		signal = signal.Slice(-1, f.margin, f.margin+length).Div(envelope)
		return signal.Pad(0, 0, length-signal.Dim(-1))
	}, z)
}

// A framing says how a signal is cut into frames.
type framing struct {
	n, hop int
	margin int            // the padding at each end
	window builder.Tensor // of n elements; poisoned if the options are wrong
}

// framing returns the framing for frames of n samples, whose type is x's.
func (c config) framing(name string, x builder.Tensor, n int) framing {
	if !x.Valid() {
		return framing{window: x}
	}
	g := x.Graph().WithType(x.DType())
	f := framing{n: n, hop: max(n/4, 1), margin: n / 2}
	if c.hop != nil {
		f.hop = *c.hop
	}
	if c.uncentered {
		f.margin = 0
	}
	switch w := builder.TensorOf(c.window); {
	case n < 1 || f.hop < 1:
		f.window = g.Errorf("%s: the frame's length and the hop must be positive, not %d and %d", name, n, f.hop)
	case c.window == nil:
		f.window = g.Const(1.0, n)
	case w.Rank() != 1 || w.Dim(0) > n:
		f.window = g.Errorf("%s: the window must be a vector of at most %d elements, not %v", name, n, w)
	case w.DType() != x.DType():
		f.window = g.Errorf("%s: the window %v must have the element type of %v; convert it with To", name, w, x)
	default:
		spare := n - w.Dim(0)
		f.window = w.Pad(0, spare/2, spare-spare/2)
	}
	return f
}

// frames takes x [..., samples] to [..., frames, n].
func (f framing) frames(x builder.Tensor) builder.Tensor {
	return x.Windows([]int{f.n}, []int{f.hop}, []int{1})
}

// overlapAdd adds each frame to its place in a signal. That is the adjoint of cutting the frames out.
func (f framing) overlapAdd(frames builder.Tensor) builder.Tensor {
	if !frames.Valid() {
		return frames
	}
	shape := append(frames.Shape()[:frames.Rank()-2], f.n+f.hop*(frames.Dim(-2)-1))
	_, signal := builder.VJP(f.frames, frames.Graph().WithType(frames.DType()).Const(0.0, shape...), frames)
	return signal
}

// Hann returns the Hann window of n samples, in the scope's type. Like the other
// windows it is periodic, as a transform needs, unless it is given [Symmetric].
func Hann(g *builder.Graph, n int, opts ...Option) builder.Tensor {
	return cosineWindow(g, "Hann", n, opts, 0.5, 0.5, 0)
}

// Hamming returns the Hamming window of n samples.
func Hamming(g *builder.Graph, n int, opts ...Option) builder.Tensor {
	return cosineWindow(g, "Hamming", n, opts, 0.54, 0.46, 0)
}

// Blackman returns the Blackman window of n samples.
func Blackman(g *builder.Graph, n int, opts ...Option) builder.Tensor {
	return cosineWindow(g, "Blackman", n, opts, 0.42, 0.5, 0.08)
}

func cosineWindow(g *builder.Graph, name string, n int, opts []Option, a0, a1, a2 float64) builder.Tensor {
	return g.Op(name, func() builder.Tensor {
		period := n
		if configure(g, name, opts, "Symmetric").symmetric {
			period--
		}
		if ones := g.Const(1.0, n); n < 2 || !ones.Valid() {
			return ones
		}
		return table(g, func(i int) float64 {
			angle := 2 * math.Pi * float64(i) / float64(period)
			return max(a0-a1*math.Cos(angle)+a2*math.Cos(2*angle), 0)
		}, n)
	})
}
