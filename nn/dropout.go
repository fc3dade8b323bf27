package nn

import "github.com/gradc/gradc/builder"

// A Dropout zeroes random elements in training, and scales up the rest. In
// evaluation it does nothing.
type Dropout struct {
	g *builder.Graph
	p float64
}

// NewDropout returns a layer that drops each element with the probability p.
// It follows the mode of the scope g.
func NewDropout(g *builder.Graph, p float64, opts ...Option) *Dropout {
	config{}.with(g, "NewDropout", opts)
	if !(0 <= p && p <= 1) {
		g.Errorf("the dropout probability must be between 0 and 1, not %v", p)
	}
	return &Dropout{g, p}
}

// Apply drops elements of x, which differ in each call and each use.
func (d *Dropout) Apply(x builder.Value) builder.Tensor {
	return op(d.g, "Dropout", x, func(t builder.Tensor) builder.Tensor {
		if d.p == 0 || d.g.Mode() != builder.Train {
			return t
		}
		kept := t
		if d.p < 1 {
			kept = t.Mul(1 / (1 - d.p))
		}
		return builder.Where(widened(t).RandLike().Ge(d.p), kept, 0) // a draw of 16 bits would round p
	})
}
