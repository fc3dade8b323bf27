package nn

import (
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var normOptions = []string{"Eps", "Affine", "NoBias", "WeightInit", "BiasInit"}

// gain declares the weight and the bias with which a norm ends. Either may be nil.
func (c config) gain(g *builder.Graph, dims ...int) (weight, bias *builder.Variable) {
	if !(c.eps >= 0) {
		g.Errorf("a norm's Eps cannot be %v", c.eps)
	}
	if !c.affine {
		return nil, nil
	}
	return c.weight(g, builder.Fill(1), dims...), c.bias(g, builder.Fill(0), dims...)
}

// gainLast applies a gain along the last axes of x.
func gainLast(x builder.Tensor, weight, bias *builder.Variable) builder.Tensor {
	if weight != nil {
		x = x.Mul(weight)
	}
	return addBias(x, bias)
}

// gainChannels applies a gain along axis 1 of x.
func gainChannels(x builder.Tensor, weight, bias *builder.Variable) builder.Tensor {
	if weight != nil {
		x = x.Mul(along(weight, x, 1))
	}
	if bias != nil {
		x = x.Add(along(bias, x, 1))
	}
	return x
}

// withChannels returns t, poisoned unless it is [batch, channels, ...].
func withChannels(what string, t builder.Tensor, channels int) builder.Tensor {
	if t.Rank() < 2 || t.Dim(1) != channels {
		return t.Graph().Errorf("this %s takes [batch, %d, ...], not %v", what, channels, t)
	}
	return t
}

// endingIn returns t, poisoned unless its last axes have the given shape, and those axes.
func endingIn(what string, t builder.Tensor, shape []int) (builder.Tensor, []int) {
	first := t.Rank() - len(shape)
	if first < 0 || !slices.Equal(t.Shape()[first:], shape) {
		return t.Graph().Errorf("this %s takes tensors whose last axes are %v, not %v", what, shape, t), nil
	}
	return t, axesFrom(t, first)
}

// A LayerNorm gives the last axes of its input a mean of 0 and a variance of 1.
type LayerNorm struct {
	Weight, Bias *builder.Variable // nil if it has none

	shape []int
	eps   float64
	g     *builder.Graph
}

// NewLayerNorm declares a norm of last axes with the given sizes. It takes [Eps],
// [Affine], [NoBias], [WeightInit] and [BiasInit], as all norms do.
func NewLayerNorm[S Sizes](g *builder.Graph, shape S, opts ...Option) *LayerNorm {
	c := config{eps: 1e-5, affine: true}.with(g, "NewLayerNorm", opts, normOptions...)
	weight, bias := c.gain(g, list(shape)...)
	return &LayerNorm{weight, bias, list(shape), c.eps, g}
}

// Apply normalises x.
func (n *LayerNorm) Apply(x builder.Value) builder.Tensor {
	return op(n.g, "LayerNorm", x, func(t builder.Tensor) builder.Tensor {
		t, axes := endingIn("LayerNorm", t, n.shape)
		y, _, _ := t.Standardize(n.eps, axes...)
		return gainLast(y, n.Weight, n.Bias)
	})
}

// An RMSNorm gives the last axes of its input a mean square of 1. It has no bias.
type RMSNorm struct {
	Weight *builder.Variable // nil with Affine(false)

	shape []int
	eps   float64
	g     *builder.Graph
}

// NewRMSNorm declares a norm of last axes with the given sizes. By default, [Eps]
// is the precision of the scope's type, or that of F32 for a 16-bit float.
func NewRMSNorm[S Sizes](g *builder.Graph, shape S, opts ...Option) *RMSNorm {
	precision := map[ir.DType]float64{ir.F32: 0x1p-23, ir.F64: 0x1p-52}[g.DType().Widened()]
	c := config{eps: precision, affine: true, noBias: true}.with(g, "NewRMSNorm", opts, "Eps", "Affine", "WeightInit")
	weight, _ := c.gain(g, list(shape)...)
	return &RMSNorm{weight, list(shape), c.eps, g}
}

// Apply normalises x.
func (n *RMSNorm) Apply(x builder.Value) builder.Tensor {
	return op(n.g, "RMSNorm", x, func(t builder.Tensor) builder.Tensor {
		t, axes := endingIn("RMSNorm", t, n.shape)
		wide := widened(t) // the squares would overflow an F16
		y := wide.Mul(wide.Square().Mean(axes...).Add(n.eps).Rsqrt().Unsqueeze(axes...))
		return gainLast(y.To(t.DType()), n.Weight, nil)
	})
}

// A GroupNorm normalises each group of channels in each sample.
type GroupNorm struct {
	Weight, Bias *builder.Variable // nil if it has none

	name         string // as the user knows it
	groups, size int
	eps          float64
	g            *builder.Graph
}

// NewGroupNorm declares a norm of [batch, channels, ...].
func NewGroupNorm(g *builder.Graph, groups, channels int, opts ...Option) *GroupNorm {
	c := config{eps: 1e-5, affine: true}.with(g, "NewGroupNorm", opts, normOptions...)
	if groups < 1 || channels%groups != 0 {
		g.Errorf("NewGroupNorm: %d channels do not divide into %d groups", channels, groups)
		groups = 1
	}
	weight, bias := c.gain(g, channels)
	return &GroupNorm{weight, bias, "GroupNorm", groups, channels, c.eps, g}
}

// NewInstanceNorm declares a [GroupNorm] with one channel in each group. As in
// PyTorch, it has a weight and a bias only with Affine(true).
func NewInstanceNorm(g *builder.Graph, channels int, opts ...Option) *GroupNorm {
	c := config{eps: 1e-5}.with(g, "NewInstanceNorm", opts, normOptions...)
	weight, bias := c.gain(g, channels)
	return &GroupNorm{weight, bias, "InstanceNorm", max(channels, 1), channels, c.eps, g}
}

// Apply normalises x.
func (n *GroupNorm) Apply(x builder.Value) builder.Tensor {
	return op(n.g, n.name, x, func(t builder.Tensor) builder.Tensor {
		t = withChannels(n.name, t, n.size)
		grouped := t.Unflatten(1, n.groups, n.size/n.groups)
		y, _, _ := grouped.Standardize(n.eps, axesFrom(grouped, 2)...)
		return gainChannels(y.Flatten(1, 2), n.Weight, n.Bias)
	})
}

// A BatchNorm normalises each channel: by the batch's statistics in training,
// and by running averages of those in evaluation.
type BatchNorm struct {
	Weight, Bias            *builder.Variable // nil if it has none
	RunningMean, RunningVar *builder.Variable // nil with NoRunningStats

	batches       *builder.Variable
	g             *builder.Graph
	size          int
	eps, momentum float64
}

// NewBatchNorm declares a norm of [batch, channels, ...], which follows the mode
// of the scope g. It also takes [Momentum], which is 0.1 by default, and [NoRunningStats].
func NewBatchNorm(g *builder.Graph, channels int, opts ...Option) *BatchNorm {
	accepted := append([]string{"Momentum", "NoRunningStats"}, normOptions...)
	c := config{eps: 1e-5, momentum: 0.1, affine: true}.with(g, "NewBatchNorm", opts, accepted...)
	n := &BatchNorm{g: g, size: channels, eps: c.eps, momentum: c.momentum}
	n.Weight, n.Bias = c.gain(g, channels)
	if !c.noRunningStats {
		n.RunningMean = g.State("running_mean", builder.Fill(0), channels)
		n.RunningVar = g.State("running_var", builder.Fill(1), channels)
		n.batches = g.WithType(ir.I64).State("num_batches_tracked", builder.Fill(0))
	}
	return n
}

// Apply normalises x, and in training updates the running statistics.
func (n *BatchNorm) Apply(x builder.Value) builder.Tensor {
	return op(n.g, "BatchNorm", x, func(t builder.Tensor) builder.Tensor {
		t = withChannels("BatchNorm", t, n.size)
		tracks := n.RunningMean != nil
		if tracks && n.g.Mode() != builder.Train {
			return n.evaluate(t)
		}
		axes := append([]int{0}, axesFrom(t, 2)...)
		if values := product(t.Shape()); 0 < values && values < 2*n.size {
			return t.Graph().Errorf("BatchNorm needs more than one value in each channel to train, but is given %v", t)
		}
		y, mean, variance := t.Standardize(n.eps, axes...)
		if !tracks {
			return gainChannels(y, n.Weight, n.Bias)
		}
		count := widened(t).Count(axes...)
		unbiased := variance.Mul(count.Div(count.Sub(1)).To(t.DType()))
		// An empty batch has no statistics, and leaves the running ones as they are.
		track := func(running *builder.Variable, batch builder.Tensor) {
			running.Assign(builder.Where(count.Gt(1), running.Lerp(batch, n.momentum), running).Detach())
		}
		track(n.RunningMean, mean)
		track(n.RunningVar, unbiased)
		n.batches.Assign(n.batches.Add(1))
		return gainChannels(y, n.Weight, n.Bias)
	})
}

// evaluate works per channel as far as it can, so that a frozen layer folds to
// one product and one sum.
func (n *BatchNorm) evaluate(x builder.Tensor) builder.Tensor {
	scale := n.RunningVar.Add(n.eps).Rsqrt()
	if n.Weight != nil {
		scale = scale.Mul(n.Weight)
	}
	shift := addBias(n.RunningMean.Mul(scale).Neg(), n.Bias)
	return x.Mul(along(scale, x, 1)).Add(along(shift, x, 1))
}
