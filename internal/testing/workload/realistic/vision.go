package realistic

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
)

// convBN is Sequential(Conv2d, BatchNorm2d).
func convBN(g *builder.Graph, in, out, kernel, stride, groups int) nn.Layer {
	return nn.Sequential{
		nn.NewConv2d(g.Scope("0"), in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.Groups(groups), nn.NoBias()),
		nn.NewBatchNorm(g.Scope("1"), out),
	}
}

// classify trains the features, pooled, with a head of 1000 classes.
func classify(g *builder.Graph, features nn.Layer, width, batch, size int) {
	fc := nn.NewLinear(g.Scope("fc"), width, 1000)
	opt := optim.NewSGD(g.Scope("opt"), g.Params(), optim.LR(1e-3), optim.Momentum(0.9), optim.WeightDecay(1e-4))
	train(g, opt, func(f *builder.Func) builder.Tensor {
		h := features.Apply(f.Input("x", ir.F32, batch, 3, size, size))
		return loss.CrossEntropy(fc.Apply(nn.AdaptiveAvgPool2d(h, 1).Flatten(1)), f.Input("y", ir.I64, batch))
	})
}

func resnet(g *builder.Graph) {
	net := nn.Sequential{convBN(g.Scope("stem"), 3, 64, 7, 2, 1), relu,
		nn.Func(func(x builder.Tensor) builder.Tensor { return nn.MaxPool2d(x, 3, nn.Stride(2), nn.Padding(1)) })}
	in := 64
	for i, out := range []int{64, 64, 128, 128, 256, 256, 512, 512} {
		g, stride := nth(g, "blocks", i), out/in
		body := nn.Sequential{convBN(g.Scope("a"), in, out, 3, stride, 1), relu, convBN(g.Scope("b"), out, out, 3, 1, 1)}
		skip := identity
		if stride > 1 {
			skip = convBN(g.Scope("skip"), in, out, 1, stride, 1)
		}
		net = append(net, nn.Func(func(x builder.Tensor) builder.Tensor { return body.Apply(x).Add(skip.Apply(x)).ReLU() }))
		in = out
	}
	classify(g, net, 512, 8, 112)
}

func mobile(g *builder.Graph) {
	relu6 := nn.Func(builder.Tensor.ReLU6)
	net := nn.Sequential{convBN(g.Scope("stem"), 3, 32, 3, 2, 1), relu6}
	in, blocks := 32, 0
	for _, s := range []struct{ expand, out, count, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range s.count {
			g, hidden := nth(g, "blocks", blocks), in*s.expand
			var body nn.Sequential
			if s.expand > 1 {
				body = append(body, convBN(g.Scope("expand"), in, hidden, 1, 1, 1), relu6)
			}
			body = append(body, convBN(g.Scope("depthwise"), hidden, hidden, 3, s.stride, hidden), relu6,
				convBN(g.Scope("project"), hidden, s.out, 1, 1, 1))
			if s.stride == 1 && in == s.out {
				net = append(net, nn.Func(func(x builder.Tensor) builder.Tensor { return x.Add(body.Apply(x)) }))
			} else {
				net = append(net, body)
			}
			in, s.stride = s.out, 1
			blocks++
		}
	}
	net = append(net, convBN(g.Scope("last"), in, 1280, 1, 1, 1), relu6)
	classify(g, net, 1280, 16, 96)
}
