package optim

import (
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
)

// A Schedule gives the learning rate of an update, in the graph. It takes the
// base rate and the number of updates so far, both as F64 scalars.
type Schedule func(base, step builder.Tensor) builder.Tensor

// StepLR multiplies the rate by gamma after every size steps.
func StepLR(size int, gamma float64) Schedule { return Every(size, ExponentialLR(gamma)) }

// ExponentialLR multiplies the rate by gamma after each step.
func ExponentialLR(gamma float64) Schedule {
	return func(base, step builder.Tensor) builder.Tensor { return base.Mul(step.FullLike(gamma).Pow(step)) }
}

// MultiStepLR multiplies the rate by gamma at each of the milestones.
func MultiStepLR(milestones []int, gamma float64) Schedule {
	milestones = slices.Clone(milestones)
	return func(rate, step builder.Tensor) builder.Tensor {
		for _, at := range milestones {
			rate = builder.Where(step.Ge(at), rate.Mul(gamma), rate)
		}
		return rate
	}
}

// LinearLR moves the rate in a line from start times the base to end times the
// base, over some steps, and then keeps it there.
func LinearLR(start, end float64, steps int) Schedule {
	return func(base, step builder.Tensor) builder.Tensor {
		return base.Mul(periods(step, steps).ClampMax(1).Mul(end - start).Add(start))
	}
}

// CosineAnnealingLR lowers the rate to floor over some steps, along half a cosine.
// As in PyTorch, it then rises again.
func CosineAnnealingLR(steps int, floor float64) Schedule {
	return func(base, step builder.Tensor) builder.Tensor {
		return base.Sub(floor).Mul(periods(step, steps).Mul(math.Pi).Cos().Add(1).Mul(0.5)).Add(floor)
	}
}

// SequentialLR changes to the next schedule at each milestone. Each starts from its own step 0.
func SequentialLR(schedules []Schedule, milestones ...int) Schedule {
	schedules, milestones = slices.Clone(schedules), slices.Clone(milestones)
	return func(base, step builder.Tensor) builder.Tensor {
		if len(schedules) != len(milestones)+1 || !slices.IsSorted(milestones) {
			return step.Graph().Errorf("SequentialLR needs a rising milestone between each two of its %d schedules, not %v",
				len(schedules), milestones)
		}
		rate := schedules[0](base, step)
		for i, at := range milestones {
			rate = builder.Where(step.Ge(at), schedules[i+1](base, step.Sub(at)), rate)
		}
		return rate
	}
}

// Every advances s once in so many steps: once an epoch, say.
func Every(steps int, s Schedule) Schedule {
	return func(base, step builder.Tensor) builder.Tensor { return s(base, periods(step, steps).Floor()) }
}

// periods returns how many periods of a length have passed at step.
func periods(step builder.Tensor, length int) builder.Tensor {
	if length < 1 {
		return step.Graph().Errorf("a schedule needs at least one step, not %d", length)
	}
	return step.Div(length)
}
