package loss

import "github.com/gradc/gradc/builder"

// An Option changes a loss from PyTorch's default. Every loss takes [Reduce];
// giving another to a loss that does not take it is an error. The zero Option changes nothing.
type Option struct {
	name string
	set  func(*config)
}

func (o Option) parts() (string, func(*config)) { return o.name, o.set }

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
	Mean      Reduction = iota + 1 // average them
	Sum                            // add them up
	None                           // return them all
	BatchMean                      // add them up, and divide by the size of the first axis
)

// Reduce chooses a reduction other than the loss's default.
func Reduce(r Reduction) Option { return Option{"Reduce", func(c *config) { c.reduction = r }} }

// Weight scales the loss of each class, in a loss over classes, or else of each element.
func Weight(w builder.Value) Option { return Option{"Weight", func(c *config) { c.weight = w }} }

// PosWeight scales the loss of positive targets. It broadcasts to the logits.
func PosWeight(w builder.Value) Option {
	return Option{"PosWeight", func(c *config) { c.posWeight = w }}
}

// IgnoreIndex names the label that counts for nothing, in place of -100.
func IgnoreIndex(label int) Option {
	return Option{"IgnoreIndex", func(c *config) { c.ignore = label }}
}

// ClassAxis says along which axis the classes lie, such as -1 for [batch, time, classes].
func ClassAxis(axis int) Option {
	return Option{"ClassAxis", func(c *config) { c.classAxis = &axis }}
}

// LabelSmoothing spreads this share of each target evenly over the classes.
func LabelSmoothing(share float64) Option {
	return Option{"LabelSmoothing", func(c *config) { c.smoothing = share }}
}

// Margin sets by how much the right answer must win.
func Margin(m float64) Option { return Option{"Margin", func(c *config) { c.margin = m }} }

// Beta sets the error at which [SmoothL1] turns from a parabola into a line.
func Beta(b float64) Option { return Option{"Beta", func(c *config) { c.corner = b }} }

// Delta sets the error at which [Huber] turns from a parabola into a line.
func Delta(d float64) Option { return Option{"Delta", func(c *config) { c.corner = d }} }

// Eps sets the small number that keeps a logarithm or a distance away from zero.
func Eps(eps float64) Option { return Option{"Eps", func(c *config) { c.eps = eps }} }

// P sets the norm of [TripletMargin], or the power of [MultiMargin].
func P(p float64) Option { return Option{"P", func(c *config) { c.p = p }} }

// LogTarget says that the target of [KLDiv] holds log-probabilities too.
func LogTarget() Option { return Option{"LogTarget", func(c *config) { c.logTarget = true }} }

// Rates says that [PoissonNLL] is given rates, and not their logarithms.
func Rates() Option { return Option{"Rates", func(c *config) { c.rates = true }} }

// Full adds the term of a likelihood that does not depend on the prediction.
func Full() Option { return Option{"Full", func(c *config) { c.full = true }} }

// Swap lets the positive stand in for the anchor, if it is nearer to the negative.
func Swap() Option { return Option{"Swap", func(c *config) { c.swap = true }} }

// Distance replaces the distance of [TripletMargin].
func Distance(f func(a, b builder.Tensor) builder.Tensor) Option {
	return Option{"Distance", func(c *config) { c.distance = f }}
}

// Blank names the blank class of [CTC], in place of 0.
func Blank(class int) Option { return Option{"Blank", func(c *config) { c.blank = class }} }

// ZeroInfinity makes [CTC] count a target that its input is too short for as 0.
func ZeroInfinity() Option {
	return Option{"ZeroInfinity", func(c *config) { c.zeroInfinity = true }}
}
