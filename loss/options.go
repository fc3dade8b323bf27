package loss

import "github.com/gradc/gradc/builder"

// An Option changes a loss from PyTorch's default. Every loss takes [Reduce];
// giving another to a loss that does not take it is an error.
type Option func(*config) (name string)

type config struct {
	reduction         Reduction // 0 for the loss's default
	weight, posWeight builder.Value
	distance          func(a, b builder.Tensor) builder.Tensor

	ignore, blank                     int
	classAxis                         *int
	smoothing, margin, corner, eps, p float64

	logTarget, rates, full, swap, zeroInfinity bool
}

// A Reduction says how the losses of elements become the result.
type Reduction int

// The reductions.
const (
	Mean      Reduction = iota + 1
	Sum                 // add them up
	None                // return them all
	BatchMean           // add them up, and divide by the size of the first axis
)

// Reduce chooses a reduction other than the loss's default.
func Reduce(r Reduction) Option { return func(c *config) string { c.reduction = r; return "Reduce" } }

// Weight scales the loss of each class, in a loss over classes, or else of each element.
func Weight(w builder.Value) Option { return func(c *config) string { c.weight = w; return "Weight" } }

// PosWeight scales the loss of positive targets. It broadcasts to the logits.
func PosWeight(w builder.Value) Option {
	return func(c *config) string { c.posWeight = w; return "PosWeight" }
}

// IgnoreIndex names the label that counts for nothing, in place of -100.
func IgnoreIndex(label int) Option {
	return func(c *config) string { c.ignore = label; return "IgnoreIndex" }
}

// ClassAxis says along which axis the classes lie, such as -1 for [batch, time, classes].
func ClassAxis(axis int) Option {
	return func(c *config) string { c.classAxis = &axis; return "ClassAxis" }
}

// LabelSmoothing spreads this share of each target evenly over the classes.
func LabelSmoothing(share float64) Option {
	return func(c *config) string { c.smoothing = share; return "LabelSmoothing" }
}

// Margin sets by how much the right answer must win.
func Margin(m float64) Option { return func(c *config) string { c.margin = m; return "Margin" } }

// Beta sets the error at which [SmoothL1] turns from a parabola into a line.
func Beta(b float64) Option { return func(c *config) string { c.corner = b; return "Beta" } }

// Delta sets the error at which [Huber] turns from a parabola into a line.
func Delta(d float64) Option { return func(c *config) string { c.corner = d; return "Delta" } }

// Eps sets the small number that keeps a logarithm or a distance away from zero.
func Eps(eps float64) Option { return func(c *config) string { c.eps = eps; return "Eps" } }

// P sets the norm of [TripletMargin], or the power of [MultiMargin].
func P(p float64) Option { return func(c *config) string { c.p = p; return "P" } }

// LogTarget says that the target of [KLDiv] holds log-probabilities too.
func LogTarget() Option { return func(c *config) string { c.logTarget = true; return "LogTarget" } }

// Rates says that [PoissonNLL] is given rates, and not their logarithms.
func Rates() Option { return func(c *config) string { c.rates = true; return "Rates" } }

// Full adds the term of a likelihood that does not depend on the prediction.
func Full() Option { return func(c *config) string { c.full = true; return "Full" } }

// Swap lets the positive stand in for the anchor, if it is nearer to the negative.
func Swap() Option { return func(c *config) string { c.swap = true; return "Swap" } }

// Distance replaces the distance of [TripletMargin].
func Distance(f func(a, b builder.Tensor) builder.Tensor) Option {
	return func(c *config) string { c.distance = f; return "Distance" }
}

// Blank names the blank class of [CTC], in place of 0.
func Blank(class int) Option { return func(c *config) string { c.blank = class; return "Blank" } }

// ZeroInfinity makes [CTC] count a target that its input is too short for as 0.
func ZeroInfinity() Option {
	return func(c *config) string { c.zeroInfinity = true; return "ZeroInfinity" }
}
