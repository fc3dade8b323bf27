package fft_test

import (
	"fmt"
	"log"
	"math"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/ir"
)

// This finds the pitch of a tone.
func Example() {
	const rate, samples = 8000, 2000
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Pitch", func(f *builder.Func) {
			power := fft.Power(fft.RFFT(f.Input("sound", ir.F32, samples)))
			f.Output("hertz", fft.RFreq(g, samples, 1.0/rate).IndexSelect(0, power.ArgMax(0)))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	sound := make([]float32, samples)
	for i := range sound {
		sound[i] = float32(math.Sin(2 * math.Pi * 440 * float64(i) / rate))
	}
	var hertz float32
	if err := prog.Func("Pitch").Call(sound, &hertz); err != nil {
		log.Fatal(err)
	}
	fmt.Println(hertz)
	// Output: 440
}

// A second of speech becomes a log-mel spectrogram, of 101 frames with 80 bands.
func ExampleSTFT() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Features", func(f *builder.Func) {
			sound := f.Input("sound", ir.F32, 16000)
			power := fft.Power(fft.STFT(sound, 400, fft.Hop(160), fft.Window(fft.Hann(g, 400))))
			logMel := power.T().MatMul(fft.MelFilters(g, 400, 80, 16000, fft.Slaney())).ClampMin(1e-10).Log10()
			f.Output("features", logMel)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var features gradc.Tensor
	if err := prog.Func("Features").Call(make([]float32, 16000), &features); err != nil {
		log.Fatal(err)
	}
	fmt.Println(features.Shape())
	// Output: [101 80]
}
