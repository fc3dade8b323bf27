package oracle

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
)

func TestOracleIndexing(t *testing.T) { runAll(t, "indexing", indexingOps, 47) }

var indexingOps = map[string]definition{
	"scatter_reduce": reducing(func(c *call, how builder.Reduction, opt builder.ReduceOption) T {
		index, src := c.in["index"], c.in["src"]
		if index.Rank() < src.Rank() {
			index = index.Unsqueeze(1).Expand(src.Shape()...)
		}
		return c.x.ScatterReduce(c.int("dim"), index, src, how, opt)
	}),
	"index_reduce": reducing(func(c *call, how builder.Reduction, opt builder.ReduceOption) T {
		return c.x.IndexReduce(c.int("dim"), c.in["index"], c.in["src"], how, opt)
	}),
	"segment_softmax": single(func(c *call) T { return c.x.SegmentSoftmax(c.int("dim"), c.in["index"], c.int("count")) }),
	"searchsorted": single(func(c *call) T {
		if c.text("side") == "right" {
			return c.x.SearchSortedRight(c.in["values"])
		}
		return c.x.SearchSorted(c.in["values"])
	}),

	"grid_sample": single(func(c *call) T {
		modes := map[string]nn.Interpolation{"nearest": nn.Nearest, "bilinear": nn.Bilinear, "bicubic": nn.Bicubic}
		paddings := map[string]nn.Option{"border": nn.BorderPadding(), "reflection": nn.ReflectionPadding()}
		aligned := when(c.is("align_corners"), nn.AlignCorners())
		return nn.GridSample(c.x, c.in["grid"], modes[c.text("mode")], paddings[c.text("padding_mode")], aligned)
	}),
	"affine_grid": single(func(c *call) T {
		return nn.AffineGrid(c.x, c.ints("size"), when(c.is("align_corners"), nn.AlignCorners()))
	}),

	"batch_norm": func(c *call) func() list {
		norm := nn.NewBatchNorm(c.g, c.shape("weight")[0], nn.NoRunningStats())
		return func() list { return list{norm.Apply(c.x)} }
	},
}

// reducing defines a scatter whose cases have its result, and the square of that.
func reducing(scatter func(*call, builder.Reduction, builder.ReduceOption) T) definition {
	reductions := map[string]builder.Reduction{
		"sum": builder.ReduceSum, "mean": builder.ReduceMean, "amax": builder.ReduceMax, "amin": builder.ReduceMin,
	}
	return func(c *call) func() list {
		return func() list {
			y := scatter(c, reductions[c.text("reduce")], when(!c.is("include_self"), builder.ExcludeSelf()))
			return list{y, y.Square()}
		}
	}
}
