package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var samplingOps = map[string]op{
	"Resize":     one(resize).fixing(1, 2, 3),
	"Upsample":   one(upsample).fixing(1),
	"GridSample": one(gridSample),
	"AffineGrid": one(affineGrid).fixing(1),
	"RoiAlign":   one(roiAlign),
}

// A tap is one of the elements, along one axis, that each sample is made of. Both
// tensors are floats of the shape [batch, samples].
type tap struct{ index, weight tensor }

func linearTaps(place tensor) []tap {
	below := place.Floor()
	past := place.Sub(below)
	return []tap{{below, past.Neg().Add(1)}, {below.Add(1), past}}
}

func cubicTaps(place tensor) []tap {
	const a = -0.75
	near := func(d tensor) tensor { return d.Mul(a + 2).Sub(a + 3).Mul(d.Square()).Add(1) }
	far := func(d tensor) tensor { return d.Sub(5).Mul(d).Add(8).Mul(d).Sub(4).Mul(a) }
	below := place.Floor()
	past := place.Sub(below)
	rest := past.Neg().Add(1)
	return []tap{{below.Sub(1), far(past.Add(1))}, {below, near(past)}, {below.Add(1), near(rest)}, {below.Add(2), far(rest.Add(1))}}
}

// zeroOutside gives no weight to what lies outside an axis of size n.
func zeroOutside(taps []tap, n int) []tap {
	for i, t := range taps {
		taps[i].weight = builder.Where(t.index.Lt(0).Or(t.index.Ge(n)), 0, t.weight)
	}
	return taps
}

// sample returns [batch, channels, samples] of x [batch, channels, spatial...],
// given the taps along each spatial axis. One outside the axis reads its end.
func sample(x tensor, axes [][]tap) tensor {
	var corners []tap
	for i, taps := range axes {
		unrolled(len(corners)*len(taps), "the corners around a sample")
		var next []tap
		for _, t := range taps {
			size := x.Dim(2 + i)
			if t.index = builder.Where(t.index.Gt(0), t.index, 0).ClampMax(size - 1).To(ir.I32); i == 0 {
				next = append(next, t)
			}
			for _, corner := range corners {
				next = append(next, tap{corner.index.Mul(size).Add(t.index), corner.weight.Mul(t.weight)})
			}
		}
		corners = next
	}
	pixels := x.Flatten(2)
	return sum(generate(len(corners), func(i int) tensor {
		t := corners[i]
		return pixels.Gather(2, t.index.Unsqueeze(1).Expand(-1, x.Dim(1), -1)).Mul(t.weight.Unsqueeze(1))
	}))
}

func sum(terms []tensor) tensor {
	total := terms[0]
	for _, term := range terms[1:] {
		total = total.Add(term)
	}
	return total
}

func gridSample(c *call) tensor {
	return inFloats(c.in(0), func(x tensor) tensor { return sampleGrid(c, x) })
}

func sampleGrid(c *call, x tensor) tensor {
	aligned := c.flag("align_corners")
	grid, spatial := ranked(c.in(1), x.Rank()).To(x.DType()), x.Rank()-2
	mode := c.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
	padding := c.choice("padding_mode", "zeros", "border", "reflection")
	if spatial < 1 || spatial > 4 || grid.Dim(-1) != spatial || grid.Dim(0) != x.Dim(0) {
		refuse("the grid %v does not fit %v", grid, x)
	}
	axes := generate(spatial, func(i int) (taps []tap) {
		n := x.Dim(2 + i)
		low, length := -0.5, float64(n)
		if aligned {
			low, length = 0, float64(n-1)
		}
		confine := func(place tensor) tensor {
			if padding == "reflection" && length > 0 {
				place = place.Sub(low).Remainder(2 * length).Sub(length).Abs().Neg().Add(length + low)
			}
			if padding == "zeros" {
				return place
			}
			return place.Clamp(0, n-1)
		}
		switch place := grid.Index(-1, spatial-1-i).Flatten(1).Add(1).Mul(length / 2).Add(low); mode {
		case "nearest":
			taps = []tap{{confine(place).Round(), place.FullLike(1)}}
		case "cubic", "bicubic":
			taps = cubicTaps(place)
			for k := range taps {
				taps[k].index = confine(taps[k].index).Round()
			}
		default:
			taps = linearTaps(confine(place))
		}
		return zeroOutside(taps, n)
	})
	return sample(x, axes).Unflatten(2, grid.Shape()[1:1+spatial]...)
}

func affineGrid(c *call) tensor {
	theta, aligned, sizes := ranked(c.in(0), 3), c.flag("align_corners"), c.sizes(1)
	if len(sizes) < 3 {
		refuse("the size %v has no spatial axes", sizes)
	}
	sizes = sizes[2:]
	coordinates := []tensor{c.full(theta.DType(), 1, sizes...)}
	for axis, n := range sizes {
		places := c.table(theta.DType(), []int{n}, func(i int) float64 {
			if aligned {
				return float64(2*i)/float64(max(n-1, 1)) - 1
			}
			return float64(2*i+1)/float64(n) - 1
		})
		coordinates = slices.Insert(coordinates, 0, along(places, axis, len(sizes)).Expand(sizes...))
	}
	var grid tensor
	c.g.WithoutAutocast(func() { grid = builder.Stack(-1, coordinates...).Reshape(-1, len(coordinates)).MatMul(theta.T()) })
	return grid.Unflatten(1, sizes...)
}

func roiAlign(c *call) tensor {
	boxes, ratio := ranked(c.in(1), 2).Mul(attr(c, "spatial_scale", 1.0)), attr(c, "sampling_ratio", 0)
	x, bins := ranked(c.in(0), 4).IndexSelect(0, c.in(2)), []int{attr(c, "output_height", 1), attr(c, "output_width", 1)}
	centred := c.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel" && c.since(16)
	if ratio < 1 {
		refuse("a sampling_ratio of 0 is not supported: the boxes would decide how many samples there are")
	}
	shape := []int{boxes.Dim(0), bins[0], ratio, bins[1], ratio}
	axes := generate(2, func(i int) []tap {
		n, points, start := x.Dim(2+i), bins[i]*ratio, boxes.Narrow(1, 1-i, 1)
		length := boxes.Narrow(1, 3-i, 1).Sub(start)
		if centred {
			start = start.Sub(0.5)
		} else {
			length = length.ClampMin(1)
		}
		place := c.g.Arange(x.DType(), points).Add(0.5).Div(points).Mul(length).Add(start)
		place = place.Unsqueeze(2-i).Expand(-1, bins[0]*ratio, bins[1]*ratio).Flatten(1)
		taps := linearTaps(place.Clamp(0, n-1))
		for k, t := range taps {
			taps[k].weight = builder.Where(place.Lt(-1).Or(place.Gt(n)), 0, t.weight)
		}
		return taps
	})
	if c.choice("mode", "avg", "max") == "avg" {
		return sample(x, axes).Unflatten(2, shape[1:]...).Mean(3, 5)
	}
	// The standard takes the greatest of a sample's four weighted corners, not their sum.
	corners := generate(4, func(k int) tensor { return sample(x, [][]tap{{axes[0][k/2]}, {axes[1][k%2]}}) })
	return builder.Stack(-1, corners...).Unflatten(2, shape[1:]...).Amax(3, 5, 6)
}
