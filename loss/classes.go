package loss

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var classOptions = []string{"Weight", "IgnoreIndex", "ClassAxis"}

// CrossEntropy compares softmax(logits) with the target. As in PyTorch, the
// classes lie along axis 1, or 0 of a vector. The target holds integer labels, and
// lacks that axis; or it holds probabilities, and has the logits' shape. It takes
// [Weight], [IgnoreIndex], [ClassAxis] and [LabelSmoothing].
func CrossEntropy(logits, target builder.Value, opts ...Option) builder.Tensor {
	s := define("CrossEntropy", append([]string{"LabelSmoothing"}, classOptions...)...).with(config{ignore: -100})
	return s.run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		if !(0 <= c.smoothing && c.smoothing <= 1) {
			return c.g.Errorf("CrossEntropy: the label smoothing must be between 0 and 1, not %v", c.smoothing)
		}
		axis := c.axis(xs[0])
		logP := xs[0].Expect(c.name, builder.Logits()).LogSoftmax(axis)
		if !xs[1].DType().IsFloat() || xs[1].Rank() < xs[0].Rank() {
			return c.likelihood(logP, xs[1], axis)
		}
		y := c.target(xs[1], xs[0])
		if c.smoothing > 0 {
			y = y.Lerp(1/float64(logP.Dim(axis)), c.smoothing)
		}
		return c.reduce(c.byClass(logP, axis).Mul(y).Sum(axis).Neg())
	}, logits, target)
}

// NLL is the negative log-likelihood of integer labels, given log-probabilities.
// It takes [Weight], [IgnoreIndex] and [ClassAxis].
func NLL(logProbs, labels builder.Value, opts ...Option) builder.Tensor {
	return define("NLL", classOptions...).with(config{ignore: -100}).run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		axis := c.axis(xs[0])
		return c.likelihood(xs[0].Expect(c.name, builder.LogProbs(axis)), xs[1], axis)
	}, logProbs, labels)
}

// axis returns the axis of scores along which the classes lie.
func (c call) axis(scores builder.Tensor) int {
	if c.classAxis != nil {
		return *c.classAxis
	}
	return max(min(scores.Rank()-1, 1), 0)
}

// classes returns a vector with an element for each class, spread over x.
func classes(v, x builder.Tensor, axis int) builder.Tensor {
	return v.Expand(x.MoveAxis(axis, -1).Shape()...).MoveAxis(-1, axis)
}

// byClass multiplies x by any Weight of the classes along axis.
func (c call) byClass(x builder.Tensor, axis int) builder.Tensor {
	if c.weight == nil {
		return x
	}
	w := c.shaped(builder.TensorOf(c.weight), "weight", []int{x.Dim(axis)}, "an element for each class of %v", x)
	return x.Mul(classes(w, x, axis))
}

// labels returns the checked labels for scores, as I32s.
func (c call) labels(y, scores builder.Tensor, axis int, ignored ...int) builder.Tensor {
	if scores.Rank() == 0 {
		return c.g.Errorf("%s: the scores, %v, have no axis of classes", c.name, scores)
	}
	n := scores.Dim(axis)
	axis = max(axis+scores.Rank(), 0) % scores.Rank()
	reason := "one class for each row of scores in %v"
	if axis < scores.Rank()-1 {
		reason = fmt.Sprintf("since the classes lie along axis %d of %%v (ClassAxis chooses another)", axis)
	}
	y = c.shaped(y, "labels", slices.Delete(scores.Shape(), axis, axis+1), reason, scores)
	return y.Expect(c.name, builder.Classes(n, ignored...)).To(ir.I32)
}

// hits reports where the classes of scores are the labels. Summing what these
// select fuses with the softmax, which a gather would not.
func hits(labels, scores builder.Tensor, axis int) builder.Tensor {
	return labels.Unsqueeze(axis).Eq(classes(scores.Graph().Arange(ir.I32, scores.Dim(axis)), scores, axis))
}

func (c call) likelihood(logP, y builder.Tensor, axis int) builder.Tensor {
	labels := c.labels(y, logP, axis, c.ignore)
	counts, hit := labels.Ne(c.ignore), hits(labels, logP, axis)
	if 0 <= c.ignore && c.ignore < logP.Dim(axis) {
		hit = hit.And(counts.Unsqueeze(axis))
	}
	pick := func(x builder.Tensor) builder.Tensor { return builder.Where(hit, x, 0).Sum(axis) }

	weighted := c.byClass(logP, axis)
	logLikelihood := pick(weighted)
	if c.smoothing > 0 {
		logLikelihood = logLikelihood.Lerp(builder.Where(counts, weighted.Mean(axis), 0), c.smoothing)
	}
	return c.reduceOver(logLikelihood.Neg(), func() builder.Tensor {
		if c.weight == nil {
			return counts.To(logP.DType())
		}
		return pick(c.byClass(logP.FullLike(1), axis))
	})
}

// KLDiv is the divergence of the target's probabilities from the predicted
// log-probabilities. By default it sums over the classes, along the last axis or
// [ClassAxis], and averages over the rest. It also takes [LogTarget].
func KLDiv(logProbs, target builder.Value, opts ...Option) builder.Tensor {
	return define("KLDiv", "ClassAxis", "LogTarget").with(config{classAxis: new(-1)}).run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		logP, y := xs[0].Expect(c.name, builder.LogProbs(*c.classAxis)), c.target(xs[1], xs[0])
		var losses builder.Tensor
		if c.logTarget {
			y = y.Expect(c.name, builder.LogProbs(*c.classAxis))
			losses = y.Exp().Mul(y.Sub(logP))
		} else {
			y = y.Expect(c.name, builder.Within("target probability", 0, math.Inf(1)))
			// A class that both sides rule out costs nothing.
			losses = y.XLogY(y).Sub(y.Mul(logP.MaskedFill(y.Eq(0).And(logP.IsInf()), 0)))
		}
		if c.reduction == 0 {
			losses = losses.Sum(*c.classAxis)
		}
		return c.reduce(losses)
	}, logProbs, target)
}

// MultiMargin is the hinge loss of scores [batch, classes]: how far each wrong
// class comes within [Margin], 1 by default, of the label's. It also takes [P] and [Weight].
func MultiMargin(scores, labels builder.Value, opts ...Option) builder.Tensor {
	return define("MultiMargin", "Margin", "P", "Weight").with(config{margin: 1, p: 1}).run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		x := xs[0]
		hit := hits(c.labels(xs[1], x, -1), x, -1)
		pick := func(x builder.Tensor) builder.Tensor { return builder.Where(hit, x, 0).Sum(-1) }
		hinges := x.Sub(pick(x).Unsqueeze(-1)).Add(c.margin).ReLU()
		if c.p != 1 {
			hinges = hinges.Pow(c.p)
		}
		losses := builder.Where(hit, 0, hinges).Mean(-1)
		if c.weight != nil {
			losses = losses.Mul(pick(c.byClass(x.FullLike(1), -1)))
		}
		return c.reduce(losses)
	}, scores, labels)
}

// MultiLabelMargin is the hinge loss of scores [batch, classes] with several right
// classes. labels has the scores' shape; each row lists them up to its first -1.
func MultiLabelMargin(scores, labels builder.Value, opts ...Option) builder.Tensor {
	return define("MultiLabelMargin").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		x, n := xs[0], xs[0].Dim(-1)
		y := xs[1].Expect(c.name, builder.Like(x), builder.Classes(n, -1)).To(ir.I32)
		listed := y.Lt(0).CumSum(-1).Eq(0).Unsqueeze(-1)

		// The last two axes are the places in a list, and the classes.
		pairs := builder.Broadcast(y.Unsqueeze(-1), c.g.Arange(ir.I32, n))
		right := pairs[0].Eq(pairs[1]).And(listed).Any(-2).Unsqueeze(-2)
		hinges := x.Unsqueeze(-2).Sub(x.Gather(-1, y.ReLU()).Unsqueeze(-1)).Add(1).ReLU()
		return c.reduce(builder.Where(listed.And(right.Not()), hinges, 0).Sum(-2).Mean(-1))
	}, scores, labels)
}
