package oracle

import (
	"slices"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/fft"
)

func TestOracleFourier(t *testing.T) {
	definitions := map[string]definition{}
	for name, f := range signals {
		definitions[name] = single(f)
	}
	runAll(t, "fourier", definitions, 32)
}

var signals = map[string]func(*call) T{
	"fft": sineOf(fft.FFT), "ifft": sineOf(fft.IFFT), "rfft": sineOf(fft.RFFT), "irfft": sineOf(fft.IRFFT),
	"fft2": sineOf(fft.FFT2), "ifft2": sineOf(fft.IFFT2), "rfft2": sineOf(fft.RFFT2), "irfft2": sineOf(fft.IRFFT2),
	"rfftn": sineOf(fft.RFFT),

	"stft":  func(c *call) T { return fft.STFT(c.x, c.int("n_fft"), c.framing()...) },
	"istft": func(c *call) T { return fft.ISTFT(c.x, c.int("n_fft"), c.framing()...) },

	"mul":       func(c *call) T { return fft.Mul(c.x, c.xs[1]) },
	"conj":      func(c *call) T { return fft.Conj(c.x) },
	"abs":       func(c *call) T { return fft.Abs(c.x) },
	"angle":     func(c *call) T { return fft.Angle(c.x) },
	"fftshift":  func(c *call) T { return fft.Shift(c.x, c.axes()[0], c.axes()[1:]...) },
	"ifftshift": func(c *call) T { return fft.IShift(c.x, c.axes()[0], c.axes()[1:]...) },
	"fftfreq":   func(c *call) T { return fft.Freq(c.g, c.int("n"), c.float("d")) },
	"rfftfreq":  func(c *call) T { return fft.RFreq(c.g, c.int("n"), c.float("d")) },

	"hann_window":     windowOf(fft.Hann),
	"hamming_window":  windowOf(fft.Hamming),
	"blackman_window": windowOf(fft.Blackman),
	"melscale_fbanks": func(c *call) T {
		return fft.MelFilters(c.g, c.int("n_fft"), c.int("n_mels"), c.float("rate"),
			fft.Band(c.float("f_min"), c.float("f_max")), when(c.is("slaney"), fft.Slaney()))
	},
}

// sineOf defines the sine of a transform. The transform alone is linear, and has no Hessian to compare.
func sineOf(transform func(builder.Value, ...fft.Option) T) func(*call) T {
	return func(c *call) T {
		norms := map[string]fft.Normalization{"forward": fft.Forward, "ortho": fft.Ortho}
		opts := []fft.Option{fft.Norm(norms[c.text("norm")])}
		if axes := c.axes(); axes != nil {
			opts = append(opts, fft.Axes(axes[0], axes[1:]...))
		}
		if sizes := slices.Concat(c.ints("s"), when(c.has("n"), []int{c.int("n")})); sizes != nil {
			opts = append(opts, fft.Size(sizes[0], sizes[1:]...))
		}
		return transform(c.x, opts...).Sin()
	}
}

func windowOf(window func(*builder.Graph, int, ...fft.Option) T) func(*call) T {
	return func(c *call) T { return window(c.g, c.int("n"), when(!c.is("periodic"), fft.Symmetric())) }
}

func (c *call) framing() []fft.Option {
	return []fft.Option{
		fft.Window(c.in["window"]),
		when(c.has("hop_length"), fft.Hop(c.int("hop_length"))),
		when(c.has("length"), fft.Length(c.int("length"))),
		when(c.has("center") && !c.is("center"), fft.Uncentered()),
		when(c.text("pad_mode") == "constant", fft.ZeroPadded()),
		when(c.is("normalized"), fft.Norm(fft.Ortho)),
	}
}
