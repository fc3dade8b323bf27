package importer

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn/functional"
)

var samplingOps = map[string]op{
	"Resize":     one(resize).fixing(1, 2, 3),
	"Upsample":   one(upsample).fixing(1),
	"GridSample": one(gridSample),
	"AffineGrid": one(affineGrid).fixing(1),
	"RoiAlign":   one(roiAlign),
}

// sample is [functional.Sample], within the limit on what is unrolled.
func sample(x tensor, axes [][]functional.Tap) tensor {
	corners := 1
	for _, taps := range axes {
		corners = unrolled(corners*len(taps), "the corners around a sample")
	}
	return functional.Sample(x, axes)
}

func gridSample(c *call) tensor {
	return inFloats(c.in(0), func(x tensor) tensor { return sampleGrid(c, x) })
}

var (
	gridKernels = map[string]functional.Kernel{
		"nearest": functional.NearestKernel,
		"linear":  functional.LinearKernel, "bilinear": functional.LinearKernel,
		"cubic": functional.CubicKernel, "bicubic": functional.CubicKernel,
	}
	gridPaddings = map[string]functional.Padding{"zeros": functional.Zeros, "border": functional.Border, "reflection": functional.Reflection}
)

func sampleGrid(c *call, x tensor) tensor {
	s := functional.Sampler{
		Kernel:       gridKernels[c.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")],
		Padding:      gridPaddings[c.choice("padding_mode", "zeros", "border", "reflection")],
		AlignCorners: c.flag("align_corners"),
	}
	grid, spatial := ranked(c.in(1), x.Rank()).To(x.DType()), x.Rank()-2
	if spatial < 1 || spatial > 4 || grid.Dim(-1) != spatial || grid.Dim(0) != x.Dim(0) {
		refuse("the grid %v does not fit %v", grid, x)
	}
	return s.Grid(x, grid)
}

func affineGrid(c *call) tensor {
	theta, aligned, sizes := ranked(c.in(0), 3), c.flag("align_corners"), c.sizes(1)
	if len(sizes) < 3 {
		refuse("the size %v has no spatial axes", sizes)
	}
	return functional.AffineGrid(theta, generate(len(sizes)-2, func(axis int) tensor {
		n := sizes[2+axis]
		return c.table(theta.DType(), []int{n}, func(i int) float64 {
			if aligned {
				return float64(2*i)/float64(max(n-1, 1)) - 1
			}
			return float64(2*i+1)/float64(n) - 1
		})
	}))
}

func roiAlign(c *call) tensor {
	boxes, ratio := ranked(c.in(1), 2).Mul(attr(c, "spatial_scale", 1.0)), attr(c, "sampling_ratio", 0)
	x, bins := ranked(c.in(0), 4).IndexSelect(0, c.in(2)), []int{attr(c, "output_height", 1), attr(c, "output_width", 1)}
	centred := c.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel" && c.since(16)
	if ratio < 1 {
		refuse("a sampling_ratio of 0 is not supported: the boxes would decide how many samples there are")
	}
	shape := []int{boxes.Dim(0), bins[0], ratio, bins[1], ratio}
	axes := generate(2, func(i int) []functional.Tap {
		n, points, start := x.Dim(2+i), bins[i]*ratio, boxes.Narrow(1, 1-i, 1)
		length := boxes.Narrow(1, 3-i, 1).Sub(start)
		if centred {
			start = start.Sub(0.5)
		} else {
			length = length.ClampMin(1)
		}
		place := c.g.Arange(x.DType(), points).Add(0.5).Div(points).Mul(length).Add(start)
		place = place.Unsqueeze(2-i).Expand(-1, bins[0]*ratio, bins[1]*ratio).Flatten(1)
		taps := functional.LinearTaps(place.Clamp(0, n-1))
		for k, t := range taps {
			taps[k].Weight = builder.Where(place.Lt(-1).Or(place.Gt(n)), 0, t.Weight)
		}
		return taps
	})
	if c.choice("mode", "avg", "max") == "avg" {
		return sample(x, axes).Unflatten(2, shape[1:]...).Mean(3, 5)
	}
	// The standard takes the greatest of a sample's four weighted corners, not their sum.
	corners := generate(4, func(k int) tensor { return sample(x, [][]functional.Tap{{axes[0][k/2]}, {axes[1][k%2]}}) })
	return builder.Stack(-1, corners...).Unflatten(2, shape[1:]...).Amax(3, 5, 6)
}
