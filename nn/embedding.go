package nn

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

// An Embedding is a table whose rows are looked up by index.
type Embedding struct {
	Weight  *builder.Variable // [rows, width]
	padding *int
	g       *builder.Graph
}

// NewEmbedding declares a table of standard normal values. It takes
// [WeightInit], [Tied] and [PaddingIndex]. The table follows [builder.Graph.WithPrecision].
func NewEmbedding(g *builder.Graph, rows, width int, opts ...Option) *Embedding {
	c := config{}.with(g, "NewEmbedding", opts, "WeightInit", "Tied", "PaddingIndex")
	e := &Embedding{g: g}
	if c.weightInit == nil {
		c.weightInit = new(builder.Normal(1))
	}
	if row := c.paddingIndex; row != nil && (*row < -rows || *row >= rows) {
		g.Errorf("NewEmbedding: the padding index %d is not one of the %d rows", *row, rows)
	} else if row != nil {
		e.padding = new((*row + rows) % rows)
		c.weightInit = new(c.weightInit.ZeroRow(*e.padding))
	}
	if c.tied != nil {
		e.Weight = c.weight(g, *c.weightInit, rows, width)
	} else {
		e.Weight = functional.Table(g, "weight", *c.weightInit, rows, width)
	}
	return e
}

// Apply turns integers [...] into their rows [..., width].
func (e *Embedding) Apply(indices builder.Value) builder.Tensor {
	return op(e.g, "Embedding", indices, func(t builder.Tensor) builder.Tensor {
		rows := functional.Rows(e.Weight, t)
		if e.padding == nil {
			return rows
		}
		return builder.Where(t.To(ir.I32).Eq(*e.padding).Unsqueeze(-1), rows.Detach(), rows)
	})
}
