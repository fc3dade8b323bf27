package fft_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/ir"
)

var profile = flag.Bool("profile", false, "print where each benchmark's time goes")

func BenchmarkFFT(b *testing.B)  { benchmark(b, fft.FFT, 2) }
func BenchmarkRFFT(b *testing.B) { benchmark(b, fft.RFFT) }

func benchmark(b *testing.B, transform func(builder.Value, ...fft.Option) builder.Tensor, parts ...int) {
	for _, size := range [][2]int{{1, 1 << 16}, {1, 1<<16 + 1}, {64, 1024}, {256, 400}, {1024, 126}, {1024, 128}} {
		shape := append(size[:], parts...)
		n := ir.Type{Shape: shape}.Elements()
		for _, x := range []*gradc.Tensor{gradc.NewTensor(noise[float32](n), shape...), gradc.NewTensor(noise[float64](n), shape...)} {
			b.Run(fmt.Sprintf("%v/%dx%d", x.DType(), size[0], size[1]), func(b *testing.B) {
				opts := []gradc.Option{gradc.Threads(1)}
				if *profile {
					p := new(gradc.Profile)
					opts = append(opts, gradc.Profiling(p))
					defer b.Log(p)
				}
				prog, err := gradc.Compile(func(g *builder.Graph) {
					g.Func("Run", func(f *builder.Func) { f.Output("y", transform(f.Input("x", x.DType(), shape...))) })
				}, opts...)
				if err != nil {
					b.Fatal(err)
				}
				run, y := prog.Func("Run"), new(gradc.Tensor)
				for b.Loop() {
					if err := run.Call(x, y); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
