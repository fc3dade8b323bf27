package fft

import (
	"math"

	"github.com/gradc/gradc/builder"
)

// MelFilters returns the matrix [n/2+1, mels] that takes the bins of a transform of n samples to mel
// bands, for a sample rate in hertz. Each band is a triangle whose corners are its neighbours' peaks.
// By default it is torchaudio's: HTK's scale, and peaks of 1. It takes [Band] and [Slaney].
// A band that falls between two bins gets the warning empty-band.
func MelFilters(g *builder.Graph, n, mels int, rate float64, opts ...Option) builder.Tensor {
	return g.Op("MelFilters", func() builder.Tensor {
		c := configure(g, "MelFilters", opts, "Band", "Slaney")
		lo, hi := 0.0, rate/2
		if c.band != nil {
			lo, hi = c.band[0], c.band[1]
		}
		switch {
		case n < 1 || mels < 1 || !(rate > 0) || math.IsInf(rate, 0):
			return g.Errorf("MelFilters: the length, the number of bands and the rate must be positive, not %d, %d and %v", n, mels, rate)
		case !(0 <= lo && lo < hi && hi <= rate/2):
			return g.Errorf("MelFilters: the band must rise, from 0 Hz at least to %v Hz at most, not go from %v to %v", rate/2, lo, hi)
		}
		toMel, toHertz := htkMel, htkHertz
		if c.slaney {
			toMel, toHertz = slaneyMel, slaneyHertz
		}
		corners := tabulate[float64](mels+2, func(i int) float64 {
			return toHertz(toMel(lo) + (toMel(hi)-toMel(lo))*float64(i)/float64(mels+1))
		})
		return table(g, func(i int) float64 {
			hertz := float64(i/mels) * rate / float64(n)
			left, peak, right := corners[i%mels], corners[i%mels+1], corners[i%mels+2]
			weight := max(0, min((hertz-left)/(peak-left), (right-hertz)/(right-peak)))
			if c.slaney {
				weight *= 2 / (right - left)
			}
			return weight
		}, n/2+1, mels)
	})
}

func htkMel(hertz float64) float64 { return 2595 * math.Log10(1+hertz/700) }
func htkHertz(mel float64) float64 { return 700 * (math.Pow(10, mel/2595) - 1) }

// Slaney's scale is linear up to a knee. Above that, 27 mels multiply the frequency by 6.4.
const kneeHertz, kneeMel = 1000, 15

func slaneyMel(hertz float64) float64 {
	if hertz < kneeHertz {
		return hertz * kneeMel / kneeHertz
	}
	return kneeMel + 27*math.Log(hertz/kneeHertz)/math.Log(6.4)
}

func slaneyHertz(mel float64) float64 {
	if mel < kneeMel {
		return mel * kneeHertz / kneeMel
	}
	return kneeHertz * math.Pow(6.4, (mel-kneeMel)/27)
}
