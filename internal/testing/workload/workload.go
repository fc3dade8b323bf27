// Package workload holds the ten benchmark workloads that bench/WORKLOADS.md
// defines, written on the public API as a user would write them.
package workload

import (
	"maps"
	"math"
	"slices"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
)

// A Workload is a model with a function "Step", and the batch for it.
type Workload struct {
	Model func(*builder.Graph)
	Batch []any
	Turns [][]any // in place of a Batch, those that the steps take in turn

	// Round is the number of steps in a timed round, which starts from the first weights.
	// With none, each step is timed by itself, and training goes on.
	Round int

	// Weights, if any, are set before the first step, and those of a Checkpoint are loaded.
	Weights    map[string]any
	Checkpoint string

	// Setup, if not nil, may add to the batch once the model is compiled.
	Setup func(call func(name string, args ...any) error) ([]any, error)
	// Score, if not nil, makes the number to report of Step's output, which is otherwise the loss.
	Score func(turn int, output []float32) float64
}

// A Resize changes the batch size and the widths of mlp, cnn and gpt, to look for cliffs in speed.
type Resize func(size int) int

// Defined leaves the sizes as they are defined.
func Defined(size int) int { return size }

var workloads = map[string]func(*tensors, Resize) Workload{
	"tiny": tiny, "mlp": mlp, "cnn": cnn, "gpt": gpt, "lstm": lstm,
	"cosine": cosine, "patch": patch, "partial": partial, "infer1": infer1, "gemm": gemm,
}

// Names returns the names of the workloads.
func Names() []string { return slices.Sorted(maps.Keys(workloads)) }

// New makes a workload's data. It reports whether there is one of that name.
func New(name string, resize Resize) (Workload, bool) { return new(tensors).workload(name, resize) }

// Parallel is like [New], with the gradients averaged over the ranks of a job.
func Parallel(name string) (Workload, bool) {
	return (&tensors{parallel: true}).workload(name, Defined)
}

func (t *tensors) workload(name string, resize Resize) (Workload, bool) {
	if define, ok := workloads[name]; ok {
		return define(t, resize), true
	}
	return Workload{}, false
}

// tensors makes a workload's data, numbering each tensor in turn.
type tensors struct {
	next     uint64
	parallel bool
}

func fill[T any](t *tensors, n int, value func(hash uint64) T) []T {
	values := make([]T, n)
	for i := range values {
		z := t.next<<32 + uint64(i) + 0x9E3779B97F4A7C15
		z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
		z = (z ^ z>>27) * 0x94D049BB133111EB
		values[i] = value((z ^ z>>31) >> 40)
	}
	t.next++
	return values
}

func (t *tensors) uniform(scale float64, n int) []float32 {
	return fill(t, n, func(h uint64) float32 { return float32((float64(h)/(1<<23) - 1) * scale) })
}

func (t *tensors) integers(below, n int) []int64 {
	return fill(t, n, func(h uint64) int64 { return int64(h % uint64(below)) })
}

// A layer declares itself in a scope, with data that was made beforehand.
type layer func(*builder.Graph) nn.Layer

func (t *tensors) linear(in, out int) layer {
	scale := 1 / math.Sqrt(float64(in))
	weight, bias := builder.Data(t.uniform(scale, out*in)), builder.Data(t.uniform(scale, out))
	return func(g *builder.Graph) nn.Layer {
		return nn.NewLinear(g, in, out, nn.WeightInit(weight), nn.BiasInit(bias))
	}
}

func (t *tensors) conv(in, out, stride int, biased bool) layer {
	weight, bias := builder.Data(t.uniform(math.Sqrt(6/float64(9*in)), out*in*9)), nn.NoBias()
	if biased {
		bias = nn.BiasInit(builder.Data(t.uniform(0.1, out)))
	}
	return func(g *builder.Graph) nn.Layer {
		return nn.NewConv2d(g, in, out, 3, nn.Stride(stride), nn.Padding(1), nn.WeightInit(weight), bias)
	}
}
