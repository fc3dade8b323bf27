// Package nn has the layers of neural networks, and the functions that they are
// made of. It is written on the builder's public API, as a user's layers would be.
//
// A layer's constructor declares its variables in the scope that it is given.
// They have PyTorch's names, layouts and first values, so that a state dict loads
// unchanged. Images are [batch, channels, height, width].
package nn

import "github.com/gradc/gradc/builder"

// A Layer turns one tensor into another.
type Layer interface {
	Apply(x builder.Value) builder.Tensor
}

// A Func is a function used as a layer, such as Func(builder.Tensor.ReLU).
type Func func(builder.Tensor) builder.Tensor

// Apply calls f.
func (f Func) Apply(x builder.Value) builder.Tensor { return f(builder.TensorOf(x)) }

// Sequential is a layer that applies others in turn.
type Sequential []Layer

// Apply passes x through each layer.
func (s Sequential) Apply(x builder.Value) builder.Tensor {
	y := builder.TensorOf(x)
	for _, layer := range s {
		y = layer.Apply(y)
	}
	return y
}

// op runs body on x as one op called name, in the scope g, which may be nil.
// body does not run if x or another operand is poisoned.
func op(g *builder.Graph, name string, x builder.Value, body Func, others ...builder.Value) builder.Tensor {
	return g.Op(name, func() builder.Tensor { return body(builder.TensorOf(x)) }, append([]builder.Value{x}, others...)...)
}

// widened returns t in the type in which its ops compute: F32, if t is a 16-bit float.
func widened(t builder.Tensor) builder.Tensor { return t.To(t.DType().Widened()) }

// axesFrom returns the axes of x from first to the last.
func axesFrom(x builder.Tensor, first int) []int {
	var axes []int
	for axis := first; axis < x.Rank(); axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// along gives the vector v as many axes as x, with its elements along axis.
func along(v builder.Value, x builder.Tensor, axis int) builder.Tensor {
	t := builder.TensorOf(v)
	for a := range x.Rank() {
		if a != axis {
			t = t.Unsqueeze(a)
		}
	}
	return t
}
