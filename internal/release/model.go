// Package release holds what each release of gradc wrote, for every later one to open and run.
//
// The folder of a release, such as v1, has a checkpoint of [Model], a file of IR text, and
// the values that both gave. From v2 on, its folder narrow has the same for [Narrow]. The
// folders count releases, and not the versions of formats. Nothing in it may ever change: if a test here fails, gradc
// has broken its users' files. v1 is a generated package too, whose format the runtime refuses.
//
// For a new release, run
//
//	go test ./internal/release -run Freeze -freeze v3
//
// api.txt is the promised API: see internal/cmd/api.
package release

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// Model is small, but has every kind of variable, of first value and of step. The
// checkpoints are of it, so it may not change either.
func Model(g *builder.Graph) {
	embed := nn.NewEmbedding(g.Scope("embed"), 3, 4)
	norm, drop := nn.NewBatchNorm(g.Scope("norm"), 4), nn.NewDropout(g.Scope("drop"), 0.5)
	head := nn.NewLinear(g.Scope("head"), 4, 3)
	scale := g.Param("scale", builder.Data([]float32{0.5, 1, 1.5, 2}), 4)
	scale.Freeze()
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.05))
	logits := func(x, words builder.Tensor) builder.Tensor {
		return head.Apply(drop.Apply(norm.Apply(x.Mul(scale.Exp()).Add(embed.Apply(words)))))
	}

	g.TrainFunc("Step", func(f *builder.Func) {
		z := logits(f.Input("x", ir.F32, 4, 4), f.Input("words", ir.I64, 4))
		l := loss.CrossEntropy(z, f.Input("labels", ir.I64, 4))
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
	g.Func("Predict", func(f *builder.Func) {
		z := logits(f.Input("x", ir.F32, 1, 4).Vary(0, "batch", builder.Max(8)), f.Input("words", ir.I64, 1).Vary(0, "batch"))
		f.Output("logits", z)
	})

	total := g.WithType(ir.F64).State("total", builder.Fill(1))
	g.Func("Flow", func(f *builder.Func) {
		type tensor = builder.Tensor
		x := f.Input("x", ir.F64, 5)
		f.Check(x.Abs().Le(1), "x is too large")
		sum, sums := builder.Scan(total.Tensor, x, func(sum, x tensor) (tensor, tensor) { return sum.Add(x), sum })
		grown := builder.While(sum, func(s tensor) tensor { return s.Lt(10) }, func(s tensor) tensor { return s.Abs().Mul(2).Add(1) })
		total.Assign(builder.Cond(x.Sum().Gt(0), func() tensor { return grown }, grown.Neg))
		f.Output("sums", sums.Mul(g.Const([]float64{1, 2, 3, 4, 5}, 5)))
		f.Output("positive", x.Select(x.Gt(0)))
	})
}

// Narrow has what the second release added to a checkpoint: each narrow type and precision,
// an adapter, a cache, and the states of accumulation. Like [Model], it may not change.
func Narrow(g *builder.Graph) {
	const width = 40 // one group of int4 weights, and a part of another
	embed := nn.NewEmbedding(g.WithPrecision(builder.Int8).Scope("embed"), 3, width)
	var layers []*nn.Linear
	for _, p := range []builder.Precision{builder.BFloat16, builder.Float16, builder.Int8, builder.Int8Dynamic, builder.Int4} {
		layers = append(layers, nn.NewLinear(g.WithPrecision(p).Scope(p.String()), width, 2))
	}
	adapted := nn.WithLoRA(g.WithPrecision(builder.Int4), func(*nn.Linear) nn.LoRA { return nn.LoRA{Rank: 2, Scale: 2} })
	layers = append(layers, nn.NewLinear(adapted.Scope("adapted"), width, 2, nn.Transposed()))
	g.FreezeExcept("*.bias", "*.lora_?")
	gain := g.WithType(ir.BF16).Param("gain", builder.Fill(1), 2)
	mixed := g.Scope("mixed")
	mixed.Autocast(ir.BF16)
	head := nn.NewLinear(mixed, 2, 3)
	cache := nn.NewKVCache(g.Scope("cache"), 1, 1, 4, 2)
	last := g.WithType(ir.F16).State("last", builder.Fill(0), 4, 3)
	seen := g.WithType(ir.I8).State("seen", builder.Fill(-2))
	sums := optim.NewAccumulator(g.Scope("sums"), g.Params())
	opt := optim.NewAdam(g.Scope("adam"), g.Params(), optim.LR(0.05), optim.Watch())
	hidden := func(words builder.Tensor) builder.Tensor {
		x := embed.Apply(words)
		y := g.Const(0.0)
		for _, layer := range layers {
			y = y.Add(layer.Apply(x))
		}
		return y.Mul(gain.To(ir.F32))
	}

	g.Func("Update", func(*builder.Func) { opt.Step(sums.Take()) })
	g.TrainFunc("Gather", func(f *builder.Func) {
		z := head.Apply(hidden(f.Input("words", ir.I64, 4)))
		l := loss.CrossEntropy(z.Add(z.RandnLike()), f.Input("labels", ir.I64, 4))
		sums.Add(l.Backward(), 4)
		f.Output("loss", l)
		f.Output("before", last.To(ir.F32))
		f.Output("seen", seen.To(ir.I32))
		last.Assign(z.Detach().To(ir.F16))
		seen.Assign(seen.To(ir.I32).Add(1).To(ir.I8))
	})
	g.Func("Attend", func(f *builder.Func) {
		x := hidden(f.Input("word", ir.I64, 1)).Reshape(1, 1, 1, 2)
		f.Output("y", nn.Attention(x, x, x, nn.Cached(cache, f.Input("start", ir.I32))))
	})
}
