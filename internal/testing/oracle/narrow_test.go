package oracle

import (
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
)

func TestOracleNarrowTypes(t *testing.T) {
	all := maps.Clone(ops)
	maps.Copy(all, losses)
	runAll(t, "narrow", all, 261)
}

// An autocastCase is a network of testdata/autocast.py. For each seed and parameter it has the
// norm of the gradient in float64, and that of the error which PyTorch's autocast adds.
type autocastCase struct {
	Network string
	Input   []int
	Runs    []map[string]struct{ Norm, Error float64 }
}

const classes = 10

// A network declares layer i of PyTorch's Sequential in the scope at(i).
type network func(at func(int) *builder.Graph) nn.Sequential

func mlp(first nn.Func) network {
	return func(at func(int) *builder.Graph) nn.Sequential {
		return nn.Sequential{nn.NewLinear(at(0), 96, 128), first, nn.NewLinear(at(2), 128, 128), nn.Func(T.GELU), nn.NewLinear(at(4), 128, classes)}
	}
}

var networks = map[string]network{
	"mlp":        mlp(T.ReLU),
	"smooth mlp": mlp(T.GELU),
	"cnn": func(at func(int) *builder.Graph) nn.Sequential {
		return nn.Sequential{
			nn.NewConv2d(at(0), 3, 16, 3, nn.Padding(1), nn.NoBias()), nn.NewBatchNorm(at(1), 16),
			nn.Func(func(x T) T { return nn.MaxPool2d(x.ReLU(), 2) }),
			nn.NewConv2d(at(4), 16, 32, 3, nn.Stride(2), nn.Padding(1)),
			nn.Func(func(x T) T { return x.ReLU().Flatten(1) }),
			nn.NewLinear(at(7), 32*4*4, classes),
		}
	},
	"transformer": func(at func(int) *builder.Graph) nn.Sequential {
		block := func(i int) nn.Layer {
			return nn.NewTransformerEncoderLayer(at(i), 64, 4, 128, nn.DropRate(0), nn.Activation(nn.Func(T.GELU)), nn.BatchFirst(), nn.NormFirst())
		}
		return nn.Sequential{block(0), block(1), nn.Func(func(x T) T { return x.Mean(1) }), nn.NewLinear(at(3), 64, classes)}
	},
}

// A seed's error is the root mean square of its parameters', each relative to that gradient, so
// that a small one counts as much as a large one.
//
// Most of a ReLU network's error comes from the few units whose sign the rounding flips, which
// makes two equally good methods differ by a tenth either way. So the test pairs the seeds, and
// fails if gradc's mean error exceeds PyTorch's by more than twice the standard error.
func TestMixedPrecisionIsAsCloseAsPyTorchs(t *testing.T) {
	if generated != nil {
		t.Skip("its programs are not generated")
	}
	backend := settings()[0].backend
	for _, c := range load[autocastCase](t, "autocast") {
		exact := c.gradients(t, setting{backend, ir.F64})
		var ours, theirs, excess []float64
		for seed, grads := range c.gradients(t, setting{backend, ir.F32}) {
			var own, torch []float64
			for name, recorded := range c.Runs[seed] {
				want := exact[seed][name]
				if got := floats.Norm(want, 2); !(math.Abs(got-recorded.Norm) <= 1e-9*recorded.Norm) {
					t.Fatalf("%s is not PyTorch's network: the gradient of %s has the norm %v, want %v", c.Network, name, got, recorded.Norm)
				}
				own = append(own, floats.Distance(grads[name], want, 2)/recorded.Norm)
				torch = append(torch, recorded.Error/recorded.Norm)
			}
			ours = append(ours, rootMeanSquare(own))
			theirs = append(theirs, rootMeanSquare(torch))
			excess = append(excess, ours[seed]-theirs[seed])
		}
		mean, deviation := stat.MeanStdDev(excess, nil)
		noise := stat.StdErr(deviation, float64(len(excess)))
		t.Logf("%s on %s: the error is %.2f%%, and PyTorch's %.2f%%; their difference has a standard error of %.3f%%",
			c.Network, backend, 100*stat.Mean(ours, nil), 100*stat.Mean(theirs, nil), 100*noise)
		if !(mean <= 2*noise) {
			t.Errorf("%s is further from float64 than PyTorch is", c.Network)
		}
		if slices.Min(ours) < 0x1p-12 {
			t.Errorf("%s is too close to have been rounded to bfloat16", c.Network)
		}
	}
}

// gradients returns each parameter's gradient for each seed. Autocast leaves F64 as it is.
func (c autocastCase) gradients(t *testing.T, s setting) (runs []map[string][]float64) {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Autocast(ir.BF16)
		net := networks[c.Network](func(i int) *builder.Graph { return g.WithType(s.float).Scope(fmt.Sprint(i)) })
		g.TrainFunc("Run", func(f *builder.Func) {
			logits := net.Apply(f.Input("x", s.float, c.Input...))
			grads := loss.CrossEntropy(logits, g.Arange(ir.I64, c.Input[0]).Remainder(classes)).Backward()
			for _, p := range g.Params() {
				f.Output(p.Name(), grads.Of(p))
			}
		})
	}, gradc.Backend(s.backend))
	must(t, err)
	_, params := prog.Func("Run").Signature()
	for seed := range c.Runs {
		weights := map[string]any{}
		for _, p := range params {
			weights[p.Name] = weight(p.Name, seed, p.Shape).host(s.float)
		}
		must(t, prog.Set(weights))
		grads := map[string][]float64{}
		for i, grad := range s.call(t, prog.Module, []*tensor{noise("x", seed, c.Input)}) {
			grads[params[i].Name] = elements(grad)
		}
		runs = append(runs, grads)
	}
	return runs
}

// noise and weight are those of autocast.py.
func noise(name string, seed int, shape []int) *tensor {
	t := &tensor{DType: "float32", Shape: shape, Data: make([]number, ir.Type{Shape: shape}.Elements())}
	stream := uint64(crc32.ChecksumIEEE(fmt.Append(nil, name, " ", seed))) << 32
	for i := range t.Data {
		x := (stream + uint64(i) + 1) * 0x9e3779b97f4a7c15
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		t.Data[i] = number(x>>40)/(1<<23) - 1
	}
	return t
}

func weight(name string, seed int, shape []int) *tensor {
	t := noise(name, seed, shape)
	scale, offset := 1.0/8, 0.0
	if len(shape) > 1 {
		scale = math.Sqrt(3 / float64(len(t.Data)/shape[0]))
	} else if strings.HasSuffix(name, "weight") {
		offset = 1
	}
	for i, x := range t.Data {
		t.Data[i] = number(float32(float64(x)*scale + offset))
	}
	return t
}

func rootMeanSquare(x []float64) float64 { return floats.Norm(x, 2) / math.Sqrt(float64(len(x))) }
