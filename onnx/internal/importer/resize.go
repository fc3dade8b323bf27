package importer

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// A resizing is how Resize and Upsample fill their result, one axis at a time.
type resizing struct {
	mode, coordinates, rounding string
	cubic, fill                 float64
	antialias, excludeOutside   bool
}

// A stretch is what happens to one axis.
type stretch struct {
	axis, from, to int
	scale          float64
	start, end     float64 // of the region of interest, as fractions of the axis
}

// upsample is also the Resize of opset 10.
func upsample(c *call) tensor {
	x, r := c.in(0), resizing{mode: c.choice("mode", "nearest", "linear", "bilinear"), coordinates: "asymmetric"}
	return r.apply(c, x, byScales(x, span(0, x.Rank()), attr(c, "scales", c.floats(1))))
}

func resize(c *call) tensor {
	if !c.since(11) {
		return upsample(c)
	}
	x := c.in(0)
	r := resizing{
		mode: c.choice("mode", "nearest", "linear", "cubic"),
		coordinates: c.choice("coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
			"align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
		rounding:  c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		cubic:     attr(c, "cubic_coeff_a", -0.75),
		fill:      attr(c, "extrapolation_value", 0.0),
		antialias: c.flag("antialias"), excludeOutside: c.flag("exclude_outside"),
	}
	axes, policy := axesOf(c.list("axes"), x.Rank()), c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	var stretches []stretch
	if sizes := c.ints(3); len(sizes) > 0 {
		stretches = bySizes(x, axes, sizes, policy)
	} else {
		stretches = byScales(x, axes, c.floats(2))
	}
	if r.coordinates == "tf_crop_and_resize" {
		region := c.floats(1)
		if len(region) != 2*len(axes) {
			refuse("the region of interest %v needs a start and an end for each of %d axes", region, len(axes))
		}
		for i := range stretches {
			stretches[i].start, stretches[i].end = region[i], region[len(axes)+i]
		}
	}
	return r.apply(c, x, stretches)
}

func byScales(x tensor, axes []int, scales []float64) []stretch {
	if len(scales) != len(axes) || slices.ContainsFunc(scales, func(scale float64) bool { return !(scale > 0) }) {
		refuse("the scales %v must be positive, one for each of %d axes", scales, len(axes))
	}
	return generate(len(axes), func(i int) stretch {
		from := x.Dim(axes[i])
		return stretch{axes[i], from, int(min(float64(float32(from)*float32(scales[i])), limits.Size)), scales[i], 0, 1}
	})
}

func bySizes(x tensor, axes, sizes []int, policy string) []stretch {
	if len(sizes) != len(axes) {
		refuse("the sizes %v need an entry for each of %d axes", sizes, len(axes))
	}
	scales := generate(len(axes), func(i int) float64 { return float64(sizes[i]) / float64(x.Dim(axes[i])) })
	return generate(len(axes), func(i int) stretch {
		s := stretch{axes[i], x.Dim(axes[i]), sizes[i], scales[i], 0, 1}
		if policy != "stretch" {
			if s.scale = slices.Min(scales); policy == "not_smaller" {
				s.scale = slices.Max(scales)
			}
			s.to = int(math.Round(s.scale * float64(s.from)))
		}
		return s
	})
}

func (r resizing) apply(c *call, x tensor, stretches []stretch) tensor {
	if c.producer == "pytorch" {
		r.followPyTorch(x, stretches)
	}
	t := x.DType()
	stretches = slices.DeleteFunc(stretches, func(s stretch) bool {
		return s.from == s.to && s.scale == 1 && s.start == 0 && s.end == 1
	})
	if r.mode != "nearest" && t.IsInt() && len(stretches) > 0 {
		x = x.To(ir.F64) // integers are rounded once, after the last axis
	}
	var outside []tensor
	sources := make([][]int32, x.Rank())
	for _, s := range slices.Backward(stretches) { // the last axis, the dearest to gather along, while the tensor is small
		places := generate(s.to, func(i int) float64 { return r.source(s, float64(i)) })
		if r.mode == "nearest" {
			sources[s.axis] = r.nearest(s, places)
		} else {
			x = functional.Filter(x, s.axis, r.taps(c, x.DType(), s, places)...)
		}
		if r.coordinates == "tf_crop_and_resize" {
			mask := generate(s.to, func(i int) bool { return places[i] < 0 || places[i] > float64(s.from-1) })
			outside = append(outside, along(c.g.Const(mask), s.axis, x.Rank()))
		}
	}
	x = saturate(functional.Nearest(x, sources), t)
	for _, mask := range outside {
		x = builder.Where(mask, saturate(c.full(ir.F64, r.fill), t), x)
	}
	return x
}

// followPyTorch makes a node compute what the call that PyTorch exported did. PyTorch
// goes by the sizes, and not by a scale that gives no whole length, in more cases than
// the standard does. It also treats a result of one element as it does any other.
func (r *resizing) followPyTorch(x tensor, stretches []stretch) {
	if r.coordinates == "pytorch_half_pixel" {
		r.coordinates = "half_pixel"
	}
	shape := x.Shape()
	for _, s := range stretches {
		shape[s.axis] = s.to
	}
	for i, s := range stretches {
		var goesBySizes bool
		switch {
		case r.coordinates == "align_corners":
			goesBySizes = true
		case r.mode == "nearest":
			goesBySizes = r.coordinates == "asymmetric" && functional.IsSmallImage(shape) && functional.KeepsOrDoubles(s.from, s.to)
		case r.mode != "cubic" || r.antialias:
			goesBySizes = s.from == s.to
		}
		if goesBySizes && s.from > 0 {
			stretches[i].scale = float64(s.to) / float64(s.from)
		}
	}
}

// saturate converts x to the type t. A float becomes the nearest integer that t holds.
func saturate(x tensor, t ir.DType) tensor {
	if !x.DType().IsFloat() || !t.IsInt() {
		return x.To(t)
	}
	least, greatest := 0.0, float64(math.MaxUint8)
	switch t {
	case ir.I8:
		least, greatest = math.MinInt8, math.MaxInt8
	case ir.I32:
		least, greatest = math.MinInt32, math.MaxInt32
	case ir.I64:
		least, greatest = math.MinInt64, math.Nextafter(1<<63, 0)
	}
	return x.Round().Clamp(least, greatest).To(t)
}

// source returns where the result's element i lies in the input.
func (r resizing) source(s stretch, i float64) float64 {
	from := float64(s.from)
	length, centred := s.scale*from, (i+0.5)/s.scale-0.5
	switch {
	case r.coordinates == "asymmetric":
		return i / s.scale
	case r.coordinates == "tf_half_pixel_for_nn":
		return centred + 0.5
	case r.coordinates == "half_pixel_symmetric":
		return centred + from/2*(1-float64(s.to)/length)
	case r.coordinates == "half_pixel", r.coordinates == "pytorch_half_pixel" && s.to > 1:
		return centred
	case s.to > 1: // align_corners is a crop of everything
		return (s.start + (s.end-s.start)*i/(length-1)) * (from - 1)
	case r.coordinates == "tf_crop_and_resize":
		return (s.start + s.end) / 2 * (from - 1)
	}
	return 0
}

// nearest returns the element that each place copies.
func (r resizing) nearest(s stretch, places []float64) []int32 {
	return generate(s.to, func(i int) int32 {
		place := float64(float32(places[i])) // the scales have no more digits, so 2.9999999 is 3
		switch {
		case r.rounding == "round_prefer_floor":
			place = math.Ceil(place - 0.5)
		case r.rounding == "round_prefer_ceil":
			place += 0.5
		case r.rounding == "ceil", r.rounding == "" && s.scale < 1:
			place = math.Ceil(place)
		}
		return int32(min(max(place, 0), float64(s.from-1)))
	})
}

// taps returns the filter that makes each element a weighted sum of those around its place.
func (r resizing) taps(c *call, t ir.DType, s stretch, places []float64) []functional.Tap {
	radius, squeeze, kernel := 1.0, 1.0, func(d float64) float64 { return max(1-d, 0) }
	if r.mode == "cubic" {
		radius, kernel = 2, func(d float64) float64 { return cubicKernel(d, r.cubic) }
	}
	if r.antialias {
		squeeze = min(s.scale, 1)
	}
	taps := unrolled(int(min(2*math.Ceil(radius/squeeze), limits.Size)), "the taps of its filter")
	source := func(i, tap int) float64 { return math.Floor(places[i]) + float64(tap+1-taps/2) }
	weight := func(i, tap int) float64 {
		if at := source(i, tap); r.excludeOutside && (at < 0 || at >= float64(s.from)) {
			return 0
		}
		return kernel(math.Abs(source(i, tap)-places[i]) * squeeze)
	}
	totals := generate(s.to, func(i int) (sum float64) {
		for tap := range taps {
			sum += weight(i, tap)
		}
		return sum
	})
	return generate(taps, func(tap int) functional.Tap {
		return functional.Tap{
			Index:  c.table(ir.I32, []int{s.to}, func(i int) float64 { return min(max(source(i, tap), 0), float64(s.from-1)) }),
			Weight: c.table(t, []int{s.to}, func(i int) float64 { return weight(i, tap) / totals[i] }),
		}
	})
}

// cubicKernel is Keys's weight for an element at the distance d.
func cubicKernel(d, a float64) float64 {
	switch {
	case d <= 1:
		return ((a+2)*d-(a+3))*d*d + 1
	case d < 2:
		return a * (((d-5)*d+8)*d - 4)
	}
	return 0
}
