package importer

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var layerOps = map[string]op{
	"BatchNormalization":           many(batchNorm).keeping(3, 4),
	"LayerNormalization":           many(layerNorm),
	"RMSNormalization":             one(rmsNorm),
	"SimplifiedLayerNormalization": one(rmsNorm), // onnxruntime's, which it writes in this domain
	"GroupNormalization":           one(groupNorm),
	"InstanceNormalization":        one(instanceNorm),
	"MeanVarianceNormalization":    one(meanVarianceNorm),
	"LpNormalization":              one(lpNorm),
	"LRN":                          one(localResponseNorm),
	"Dropout":                      many(dropout).fixing(1, 2),

	"NegativeLogLikelihoodLoss": one(func(c *call) tensor { return likelihoodLoss(c, c.in(0)) }),
	"SoftmaxCrossEntropyLoss": many(func(c *call) []tensor {
		logProbs := c.in(0).LogSoftmax(1)
		return []tensor{likelihoodLoss(c, logProbs), logProbs}
	}),
}

func (c *call) epsilon() float64 {
	c.ignore("stash_type") // nothing is computed with less than its default, F32
	return attr(c, "epsilon", 1e-5)
}

// perChannel lines the axes of v up with those of x, from the second.
func perChannel(v, x tensor) tensor {
	return v.Unsqueeze(span(v.Rank(), x.Rank()-1)...).Expand(x.Shape()...)
}

func batchNorm(c *call) []tensor {
	c.ignore("spatial") // the shapes of the weights say the same
	x, gain, bias, mean, variance := c.in(0), c.in(1), c.in(2), c.in(3), c.in(4)
	eps, momentum := c.epsilon(), attr(c, "momentum", 0.9)
	if training := c.flag("training_mode") || !c.since(14) && c.node.named > 1; !training {
		// These two depend on the weights alone, so they are computed once.
		scale := gain.To(x.DType()).Mul(variance.To(x.DType()).Add(eps).Rsqrt())
		shift := bias.To(x.DType()).Sub(mean.To(x.DType()).Mul(scale))
		return []tensor{x.Mul(perChannel(scale, x)).Add(perChannel(shift, x))}
	}
	y, batchMean, batchVariance := x.Standardize(eps, append(span(1+mean.Rank(), x.Rank()), 0)...)
	return []tensor{y.Mul(perChannel(gain, x)).Add(perChannel(bias, x)), batchMean.Lerp(mean, momentum), batchVariance.Lerp(variance, momentum)}
}

func layerNorm(c *call) []tensor {
	x, eps := c.in(0), c.epsilon()
	axes := span(c.axis(x, -1), x.Rank())
	y, mean, variance := x.Standardize(eps, axes...)
	if y = y.Mul(c.in(1).Expand(x.Shape()...)); c.has(2) {
		y = y.Add(c.in(2).Expand(x.Shape()...))
	}
	if !c.wants(1) && !c.wants(2) {
		return []tensor{y}
	}
	return []tensor{y, mean.Unsqueeze(axes...), variance.Add(eps).Rsqrt().Unsqueeze(axes...)}
}

func rmsNorm(c *call) tensor {
	x := c.in(0)
	axes := span(c.axis(x, -1), x.Rank())
	return x.Mul(x.Square().Mean(axes...).Add(c.epsilon()).Rsqrt().Unsqueeze(axes...)).Mul(c.in(1).Expand(x.Shape()...))
}

func groupNorm(c *call) tensor {
	x, gain, bias := c.in(0), c.in(1), c.in(2)
	groups := x.Unflatten(1, required[int](c, "num_groups"), -1)
	y, _, _ := groups.Standardize(c.epsilon(), span(2, groups.Rank())...)
	if gain.Dim(0) == x.Dim(1) { // before opset 21 there was one for each group
		y = y.Flatten(1, 2)
	}
	return y.Mul(perChannel(gain, y)).Add(perChannel(bias, y)).Reshape(x.Shape()...)
}

func instanceNorm(c *call) tensor {
	x := c.in(0)
	if x.Rank() < 3 {
		refuse("%v has no spatial axes", x)
	}
	y, _, _ := x.Standardize(c.epsilon(), span(2, x.Rank())...)
	return y.Mul(perChannel(c.in(1), x)).Add(perChannel(c.in(2), x))
}

func meanVarianceNorm(c *call) tensor {
	x := c.in(0)
	axes := axesOf(attr(c, "axes", []int{0, 2, 3}), x.Rank())
	return x.Sub(x.Mean(axes...).Unsqueeze(axes...)).Div(x.BiasedStd(axes...).Unsqueeze(axes...).Add(attr(c, "epsilon", 1e-9)))
}

func lpNorm(c *call) tensor {
	x := c.in(0)
	axis := c.axis(x, -1)
	norm := c.norm()(x, axis).Unsqueeze(axis)
	return x.Div(builder.Where(norm.Eq(0), 1, norm))
}

func localResponseNorm(c *call) tensor {
	x, size := c.in(0), required[int](c, "size")
	squares := x.Square().MoveAxis(1, -1).Pad(0, (size-1)/2, size/2).Windows([]int{size}, []int{1}, []int{1}).Mean(-1).MoveAxis(-1, 1)
	return x.Mul(squares.Mul(attr(c, "alpha", 1e-4)).Add(attr(c, "bias", 1.0)).Pow(-attr(c, "beta", 0.75)))
}

// dropout drops only if the file says that it trains, and then follows the layer's mode.
func dropout(c *call) []tensor {
	c.ignore("ratio", "seed")
	x := c.in(0)
	if c.intOr(2, 0) == 0 || c.floatOr(1, 0.5) == 0 {
		if !c.since(10) {
			return []tensor{x, x.FullLike(1)}
		}
		return []tensor{x, c.full(ir.Bool, 1, x.Shape()...)}
	}
	if c.g.Mode() != builder.Train {
		refuse("it draws at random, which is supported only in a function that trains; export the model for evaluation")
	}
	ratio := c.floatOr(1, 0.5)
	kept := x.RandLike().Ge(ratio)
	return []tensor{builder.Where(kept, x.Div(1-ratio), 0), kept}
}

func likelihoodLoss(c *call, logProbs tensor) tensor {
	labels := c.in(1)
	if !slices.Equal(labels.Shape(), logProbs.Index(1, 0).Shape()) {
		refuse("the labels %v do not fit %v", labels, logProbs)
	}
	counts := c.full(ir.Bool, 1, labels.Shape()...)
	if c.given("ignore_index") {
		counts = labels.Ne(attr(c, "ignore_index", 0))
	}
	labels = builder.Where(counts, labels, 0)
	weights := counts.To(logProbs.DType())
	if c.has(2) {
		weights = weights.Mul(c.in(2).IndexSelect(0, labels))
	}
	losses := builder.Where(counts, logProbs.Gather(1, labels.Unsqueeze(1)).Squeeze(1).Neg(), 0).Mul(weights)
	switch c.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return losses.Sum().Div(weights.Sum())
	case "sum":
		return losses.Sum()
	}
	return losses
}
