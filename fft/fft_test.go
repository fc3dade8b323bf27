package fft_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/optim"
)

func noise[T float32 | float64](n int) []T {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	x := make([]T, n)
	for i := range x {
		x[i] = T(float32(random.NormFloat64()))
	}
	return x
}

// bin returns bin k of the transform of x, which has one part or two, by the definition.
func bin(x []float64, parts, k int) (sum complex128) {
	n := len(x) / parts
	for j := range n {
		z := complex(x[parts*j], float64(parts-1)*x[parts*j+parts-1])
		sin, cos := math.Sincos(-2 * math.Pi * float64(int64(j)*int64(k)%int64(n)) / float64(n))
		sum += z * complex(cos, sin)
	}
	return sum
}

// The lengths have one stage or several, odd radices, a dense prime, and primes that need Bluestein's algorithm.
func TestLengthsMatchTheDefinition(t *testing.T) {
	for _, n := range []int{1, 2, 3, 16, 17, 18, 74, 127, 131, 262, 400, 2187, 2 * 37 * 41, 10007, 1 << 16} {
		for dtype, eps := range map[ir.DType]float64{ir.F32: 0x1p-23, ir.F64: 0x1p-52} {
			t.Run(fmt.Sprint(dtype, "/", n), func(t *testing.T) {
				prog, err := gradc.Compile(func(g *builder.Graph) {
					g.Func("Run", func(f *builder.Func) {
						z := fft.FFT(f.Input("z", ir.F64, n, 2).To(dtype))
						x := fft.RFFT(f.Input("x", ir.F64, n).To(dtype))
						for i, y := range []builder.Tensor{z, x, fft.IFFT(z), fft.IRFFT(x, fft.Size(n))} {
							f.Output(fmt.Sprint("y", i), y.To(ir.F64))
						}
					})
				})
				if err != nil {
					t.Fatal(err)
				}
				signals := [][]float64{noise[float64](2 * n), noise[float64](n)}
				var spectra, again [2][]float64
				if err := prog.Func("Run").Call(signals[0], signals[1], &spectra[0], &spectra[1], &again[0], &again[1]); err != nil {
					t.Fatal(err)
				}
				for i, signal := range signals {
					parts, bins := 2-i, len(spectra[i])/2
					// The sum of the definition has a rounding error of its own, which grows as √n.
					tolerance := (32*eps + 0x1p-50*math.Sqrt(float64(n))) * math.Sqrt(float64(n))
					for k := bins - 1; k >= 0; k -= bins/9 + 1 {
						got, want := complex(spectra[i][2*k], spectra[i][2*k+1]), bin(signal, parts, k)
						if !(math.Hypot(real(got-want), imag(got-want)) <= tolerance) {
							t.Fatalf("with %d parts, bin %d is %v, want %v", parts, k, got, want)
						}
					}
					for j, want := range signal {
						if !(math.Abs(again[i][j]-want) <= 64*eps) {
							t.Fatalf("with %d parts, the inverse has %v at %d, want %v", parts, again[i][j], j, want)
						}
					}
				}
			})
		}
	}
}

// A few bins take one matmul, and more take the whole transform. Both must give what slicing and padding do.
func TestFirstBinsMatchTheWholeTransform(t *testing.T) {
	for _, c := range []struct{ batch, n, bins int }{
		{3, 300, 0}, {3, 300, 1}, {3, 300, 64}, {3, 300, 65}, {3, 301, 7}, {3, 301, 70}, {3, 8, 5}, {1, 40000, 2}, {16, 40000, 2},
	} {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("Run", func(f *builder.Func) {
				x := f.Input("x", ir.F64, c.batch, c.n)
				ortho := fft.Norm(fft.Ortho)
				want := fft.FFT(fft.Complex(x, 0), ortho).Narrow(1, 0, c.bins)
				f.Output("forward", fft.RFFT(x, fft.Bins(c.bins), ortho).Sub(want).Square().Sum())

				// The imaginary part of the first bin is not 0 here, and must be ignored.
				z := x.Narrow(1, 0, min(2*c.bins, c.n)).Pad(0, 0, max(2*c.bins-c.n, 0)).Reshape(c.batch, c.bins, 2)
				k := g.Arange(ir.F64, c.bins).Unsqueeze(-1)
				copies := k.Gt(0).And(k.Mul(2).Lt(c.n)).To(ir.F64).Add(1)
				want = fft.IFFT(z.Mul(copies), fft.Size(c.n), ortho).Index(-1, 0)
				f.Output("inverse", fft.IRFFT(z, fft.Size(c.n), ortho).Sub(want).Square().Sum())
			})
		})
		if err != nil {
			t.Fatal(c, err)
		}
		var forward, inverse float64
		err = prog.Func("Run").Call(noise[float64](c.batch*c.n), &forward, &inverse)
		if err != nil || !(forward < 1e-24 && inverse < 1e-24) {
			t.Errorf("%+v: the squared errors are %g forward and %g inverse, and the error is %v", c, forward, inverse, err)
		}
	}
}

// This is the layer of a Fourier neural operator in two dimensions, written in the fast way and in the plain way.
func TestSpectralConvolution(t *testing.T) {
	model := func(g *builder.Graph) {
		g.Func("Run", func(f *builder.Func) {
			x, w := f.Input("x", ir.F64, 2, 3, 4, 10), f.Input("w", ir.F64, 3, 5, 4, 3, 2)
			fast := fft.Einsum("bixy,ioxy->boxy", fft.RFFT2(x, fft.Bins(3)), w)
			plain := fft.Mul(fft.RFFT2(x).Narrow(3, 0, 3).Unsqueeze(2), w).Sum(1).Pad(0, 0, 0, 0, 3)
			y := fft.IRFFT2(fast, fft.Size(4, 10))
			f.Output("error", y.Sub(fft.IRFFT2(plain)).Square().Sum())
			f.Output("y", y)
		})
	}
	prog, err := gradc.Compile(model)
	if err != nil {
		t.Fatal(err)
	}
	var squared float64
	if err := prog.Func("Run").Call(noise[float64](240), noise[float64](360), &squared, nil); err != nil || !(squared < 1e-24) {
		t.Errorf("the squared error is %g, and the error is %v", squared, err)
	}
	gradtest.Gradients(t, model)
}

func TestGradientsThroughStages(t *testing.T) {
	gradtest.Gradients(t, func(g *builder.Graph) {
		g.Func("Run", func(f *builder.Func) {
			for _, n := range []int{130, 135} {
				x := f.Input(fmt.Sprint("x", n), ir.F64, n)
				f.Output(fmt.Sprint("y", n), fft.IRFFT(fft.RFFT(x).Sin(), fft.Size(n)))
			}
		})
	})
}

func TestMistakesAreReportedAtTheirLine(t *testing.T) {
	type T = builder.Tensor
	for want, mistake := range map[string]func(x T) T{
		"use RFFT":                       func(x T) T { return fft.FFT(x) },
		"takes floats":                   func(x T) T { return fft.RFFT(x.To(ir.I64)) },
		"has no axis -3":                 func(x T) T { return fft.RFFT(x, fft.Axes(-3)) },
		"given twice":                    func(x T) T { return fft.RFFT(x, fft.Axes(1, -1)) },
		"a length for each":              func(x T) T { return fft.RFFT2(x, fft.Size(4)) },
		"must be positive, not 0":        func(x T) T { return fft.RFFT(x, fft.Size(0)) },
		"so Bins cannot be 10":           func(x T) T { return fft.RFFT(x, fft.Bins(10)) },
		"IRFFT has no option Bins":       func(x T) T { return fft.IRFFT(fft.RFFT(x), fft.Bins(2)) },
		"a letter to each axis":          func(x T) T { return fft.Einsum("ijc,jkc->ikc", fft.RFFT(x), fft.RFFT(x)) },
		"RFFT has no option Hop":         func(x T) T { return fft.RFFT(x, fft.Hop(2)) },
		"shorter than a frame":           func(x T) T { return fft.STFT(x, 32, fft.Uncentered()) },
		"too short to reflect":           func(x T) T { return fft.STFT(x, 32) },
		"at most 8 elements":             func(x T) T { return fft.STFT(x, 8, fft.Window(fft.Hann(x.Graph(), 9))) },
		"the hop must be positive":       func(x T) T { return fft.STFT(x, 8, fft.Hop(0)) },
		"[..., 9, frames, 2]":            func(x T) T { return fft.ISTFT(fft.STFT(x, 8), 16) },
		"to 4000 Hz at most":             func(x T) T { return fft.MelFilters(x.Graph(), 8, 2, 8000, fft.Band(0, 8000)) },
		"the windows must cover every s": func(x T) T { return fft.ISTFT(fft.STFT(x, 8), 8, fft.Hop(9)) },
	} {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("Run", func(f *builder.Func) { f.Output("y", mistake(f.Input("x", ir.F32, 3, 16))) })
		})
		if err == nil {
			err = prog.Func("Run").Call(noise[float32](48), nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "fft_test.go:") {
			t.Errorf("got %v, want %q at the model's line", err, want)
		}
		if findings, ok := errors.AsType[diag.List](err); ok && len(findings) > 1 {
			t.Errorf("one mistake has several findings:\n%v", findings)
		}
	}
}

func TestMixedPrecisionLeavesTransformsAlone(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Autocast(ir.BF16)
		g.Func("Run", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 256)
			f.Output("error", fft.IRFFT(fft.RFFT(x)).Sub(x).Abs().Amax())
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	var worst float32
	if err := prog.Func("Run").Call(noise[float32](256), &worst); err != nil || worst > 1e-5 {
		t.Errorf("a round trip is out by %v, with the error %v", worst, err)
	}
}

func TestEmptyBatch(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Run", func(f *builder.Func) { f.Output("y", fft.IRFFT(fft.RFFT(f.Input("x", ir.F32, 0, 262)))) })
	})
	if err != nil {
		t.Fatal(err)
	}
	var y gradc.Tensor
	if err := prog.Func("Run").Call([]float32{}, &y); err != nil || fmt.Sprint(y.Shape()) != "[0 262]" {
		t.Errorf("got the shape %v, and the error %v", y.Shape(), err)
	}
}

func TestAbsAtExtremeScales(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			z := f.Input("z", ir.F32, 2)
			f.Output("abs", fft.Abs(z))
			f.Output("slope", builder.Grad(fft.Abs(z), z)[0])
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, scale := range []float32{0, 0x1p-100, 1, 0x1p100} {
		var abs float32
		var slope, want [2]float32
		if scale > 0 {
			want = [2]float32{0.6, -0.8}
		}
		err := prog.Func("F").Call([]float32{3 * scale, -4 * scale}, &abs, slope[:])
		if off := math.Hypot(float64(slope[0]-want[0]), float64(slope[1]-want[1])); err != nil || abs != 5*scale || !(off < 1e-6) {
			t.Errorf("at the scale %v: got %v with the gradient %v, and the error %v", scale, abs, slope, err)
		}
	}
}

// A Fourier neural operator mixes channels by broadcasting. Here the batch is as large as the output's channels.
func TestMulSeesAnUnsqueeze(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			z := fft.RFFT(f.Input("x", ir.F32, 4, 3, 8))
			w := f.Input("w", ir.F32, 3, 4, 5, 2)
			f.Output("y", fft.Mul(z.Unsqueeze(2), w).Sum(1))
			f.Output("pairs", fft.Mul(f.Input("column", ir.F32, 4, 1, 2), f.Input("row", ir.F32, 4, 2))) // WARNING outer-broadcast "Mul"
		})
	})
}

func TestPartwiseProducts(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x, k := fft.RFFT(f.Input("x", ir.F32, 4, 3, 200)), fft.RFFT(f.Input("k", ir.F32, 3, 200))
			f.Output("convolution", fft.IRFFT(x.Mul(k).Div(2)))                        // WARNING partwise-product "fft.Mul"
			f.Output("correlation", fft.IRFFT(x.Mul(fft.Conj(k).Unsqueeze(0)).Sum(1))) // WARNING partwise-product "fft.Mul"

			f.Output("complex", fft.IRFFT(fft.Mul(x, k)))
			f.Output("masked", fft.IRFFT(x.Mul(k.Sigmoid())))
			f.Output("filtered", fft.IRFFT(x.Mul(fft.Abs(k).Unsqueeze(-1))))
			f.Output("by_real_part", fft.IRFFT(x.Mul(k.Narrow(-1, 0, 1))))
			f.Output("autocorrelation", fft.IRFFT(fft.Complex(x.Mul(x).Sum(-1), 0)))
			f.Output("allowed", fft.IRFFT(x.Mul(k).Allow(diag.PartwiseProduct)))
		})
	})
}

// torchaudio warns of the first too. The second is Whisper's.
func TestEmptyBands(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		outside := fft.MelFilters(g.WithType(ir.F64), 400, 128, 16000) // WARNING empty-band "4 of these 128"
		g.Func("F", func(f *builder.Func) {
			f.Output("htk", outside)
			f.Output("slaney", fft.MelFilters(g, 400, 128, 16000, fft.Slaney()))
			f.Output("allowed", fft.MelFilters(g, 400, 128, 16000).Allow(diag.EmptyBand))
		})
	})
}

func TestWindowOfAnotherType(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			fft.STFT(f.Input("x", ir.F64, 100), 16, fft.Window(fft.Hann(g, 16))) // ERROR shape "the window f32[16] must have the element type of f64[100]"
		})
	})
}

// A mask on a spectrogram is trained through both transforms, with no finding.
func TestTrainsThroughTheInverse(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		mask := g.Param("mask", builder.Fill(0.3), 33, 1, 1)
		opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.05))
		window := fft.Window(fft.Hann(g, 64))
		g.TrainFunc("Step", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 4, 256)
			y := fft.ISTFT(fft.STFT(x, 64, window).Mul(mask), 64, window)
			l := loss.MSE(y, x).Add(loss.L1(fft.Abs(fft.RFFT(y)), fft.Abs(fft.RFFT(x))).Mul(0.01))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	})
	if err != nil || len(prog.Warnings()) > 0 {
		t.Fatal(err, prog.Warnings())
	}
	var l float32
	for range 100 {
		if err := prog.Func("Step").Call(noise[float32](1024), &l); err != nil {
			t.Fatal(err)
		}
	}
	if l > 0.01 || len(prog.Warnings()) > 0 {
		t.Errorf("the loss is still %v, and the warnings are %v", l, prog.Warnings())
	}
}
