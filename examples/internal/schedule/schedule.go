// Package schedule has the learning-rate schedule that the larger examples share.
package schedule

import "github.com/gradc/gradc/optim"

// WarmCosine raises the rate in a line over the first tenth of the steps, and
// lowers it to zero along half a cosine over the rest.
func WarmCosine(steps int) optim.Schedule {
	warmUp := max(steps/10, 1)
	return optim.SequentialLR([]optim.Schedule{
		optim.LinearLR(0.05, 1, warmUp),
		optim.CosineAnnealingLR(max(steps-warmUp, 1), 0),
	}, warmUp)
}
