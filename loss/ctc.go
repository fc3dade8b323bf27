package loss

import (
	"math"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// never stands for the logarithm of 0 inside the recurrence, where an infinity
// would make every gradient NaN.
const never = -1e30

// CTC is connectionist temporal classification: the negative log-likelihood of
// each target, over all its alignments with scores [time, batch, classes].
// These may be logits or log-probabilities, since it normalises them.
//
// targets is [batch, longest], or a vector of all targets end to end. The lengths
// are integers [batch]. The mean first divides each loss by its target's length.
// It takes [Blank] and [ZeroInfinity].
func CTC(scores, targets, inputLengths, targetLengths builder.Value, opts ...Option) builder.Tensor {
	return define("CTC", "Blank", "ZeroInfinity").run(opts, func(c call, xs []builder.Tensor) builder.Tensor {
		scores, targets := xs[0], xs[1]
		if scores.Rank() != 3 || c.blank < 0 || c.blank >= scores.Dim(2) ||
			targets.Rank() != 1 && (targets.Rank() != 2 || targets.Dim(0) != scores.Dim(1)) {
			return c.g.Errorf("CTC takes scores [time, batch, classes] that include the blank, %d, and targets "+
				"[batch, longest] or [total], not %v and %v", c.blank, scores, targets)
		}
		frames := c.lengths(xs[2], "input length", scores, scores.Dim(0))
		lengths := c.lengths(xs[3], "target length", scores, targets.Dim(-1))
		labels := c.paddedLabels(targets, lengths, scores.Dim(2))
		if !frames.Valid() || !labels.Valid() {
			return frames.Add(labels)
		}

		ends := c.alignments(scores.Expect(c.name, builder.Logits()).LogSoftmax(2), labels, frames, lengths)
		impossible := ends.Amax(1).Lt(never / 2)
		var losses builder.Tensor
		if c.zeroInfinity {
			losses = builder.Where(impossible, 0, ends.LogSumExp(1).Neg())
		} else {
			losses = ends.Add(builder.Where(impossible.Unsqueeze(1), ends.FullLike(math.Inf(-1)), 0)).LogSumExp(1).Neg()
		}
		if c.reduction == 0 || c.reduction == Mean {
			losses = losses.Div(lengths.ClampMin(1).To(losses.DType()))
		}
		return c.reduce(losses)
	}, scores, targets, inputLengths, targetLengths)
}

// lengths returns checked lengths as I32s.
func (c call) lengths(x builder.Tensor, what string, scores builder.Tensor, longest int) builder.Tensor {
	if !x.DType().IsInt() {
		return c.g.Errorf("CTC: each %s must be an integer, not %v", what, x)
	}
	x = c.shaped(x, what, []int{scores.Dim(1)}, "one for each sequence in %v", scores)
	return x.To(ir.I64).Expect(c.name, builder.Within(what, 0, float64(longest))).To(ir.I32)
}

// paddedLabels returns the targets as checked I32s [batch, longest], with blanks after each.
func (c call) paddedLabels(targets, lengths builder.Tensor, classes int) builder.Tensor {
	places := c.g.Arange(ir.I32, targets.Dim(-1)).Unsqueeze(0)
	used := places.Lt(lengths.Unsqueeze(1))
	if targets.Rank() == 1 {
		starts := lengths.CumSum(0).Sub(lengths).Unsqueeze(1)
		targets = targets.IndexSelect(0, builder.Where(used, starts.Add(places), 0))
	}
	return builder.Where(used, targets, c.blank).Expect(c.name, builder.Classes(classes)).To(ir.I32)
}

// alignments returns the log-probabilities [batch, 2] of the alignments that
// end in a blank, and of those that end in the last label.
func (c call) alignments(logP, labels, frames, lengths builder.Tensor) builder.Tensor {
	// The states are the labels, with blanks between and around them.
	states := builder.Stack(2, labels.FullLike(c.blank), labels).Flatten(1).Pad(float64(c.blank), 0, 1)
	count := states.Dim(1)
	back := func(x builder.Tensor, by int, fill float64) builder.Tensor {
		return x.Pad(fill, by, 0).Narrow(1, 0, count)
	}
	maySkip := states.Ne(back(states, 2, float64(c.blank)))
	emissions := logP.Gather(2, states.Expand(logP.Dim(0), -1, -1)).ClampMin(never)

	// Before the first frame, all the probability is in the first blank.
	first := c.g.WithType(logP.DType()).Const(0.0, states.Dim(0), 1).Pad(never, 0, count-1)
	last, _ := builder.Scan(first, []builder.Tensor{emissions, c.g.Arange(ir.I32, logP.Dim(0))},
		func(alpha builder.Tensor, row []builder.Tensor) (builder.Tensor, []builder.Tensor) {
			ways := builder.Stack(0, alpha, back(alpha, 1, never), builder.Where(maySkip, back(alpha, 2, never), never))
			return builder.Where(frames.Gt(row[1]).Unsqueeze(1), ways.LogSumExp(0).Add(row[0]), alpha), nil
		})
	final := lengths.Mul(2)
	return last.Pad(never, 1, 0).Gather(1, builder.Stack(1, final.Add(1), final))
}
