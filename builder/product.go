package builder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// MatMul returns the matrix product of the last two axes; the others broadcast.
// A vector counts as a row on the left and as a column on the right.
func (t Tensor) MatMul(other Value) Tensor {
	u := TensorOf(other)
	return op("MatMul", func(b *build) Tensor {
		if t.Rank() == 0 || u.Rank() == 0 {
			b.failf("takes vectors or matrices, not %v and %v", t, u)
		}
		if inner := u.Dim(max(u.Rank()-2, 0)); t.Dim(-1) != inner {
			b.mismatch(t, u, "%v has %d columns, but %v has %d rows", t, t.Dim(-1), u, inner)
		}
		tBatch, uBatch := t.val.Shape[:max(t.Rank()-2, 0)], u.val.Shape[:max(u.Rank()-2, 0)]
		shape, ok := broadcastShape(tBatch, uBatch)
		if !ok {
			b.mismatch(t, u, "the batch axes of %v and %v do not broadcast", t, u)
		}
		batch, rows, cols := batchLetters[:len(shape)], "m"[:min(t.Rank()-1, 1)], "n"[:min(u.Rank()-1, 1)]
		x, y := term{t, batch[len(shape)-len(tBatch):] + rows + "k"}, term{u, batch[len(shape)-len(uBatch):] + "k" + cols}
		return b.contract(x, y, batch+rows+cols).Tensor
	}, t, u)
}

// batchLetters name the axes that come before a matrix's m, k and n.
const batchLetters = "bcdefghijlopqrst"

// Linear returns the product of t [..., in] and the transpose of weight [out, in].
func (t Tensor) Linear(weight Value) Tensor {
	w := TensorOf(weight)
	return op("Linear", func(b *build) Tensor {
		if t.Rank() == 0 || w.Rank() != 2 {
			b.failf("takes an input [..., in] and a weight [out, in], not %v and %v", t, w)
		}
		if t.Dim(-1) != w.Dim(1) {
			b.mismatch(t, w, "the input %v has %d features, but the weight %v takes %d", t, t.Dim(-1), w, w.Dim(1))
		}
		rows := ("m" + batchLetters)[:t.Rank()-1]
		return b.emit(ir.Dot, ir.Attrs{Formula: ir.Formula{X: rows + "k", Y: "nk", Out: rows + "n"}}, t, w)
	}, t, w)
}

// A term is a tensor with a letter for each axis.
type term struct {
	Tensor
	letters string
}

// contract multiplies two terms, and sums over the letters that out lacks.
func (b *build) contract(x, y term, out string) term {
	x, y = x.unstretched(y), y.unstretched(x)
	x, y = x.keeping(y.letters+out), y.keeping(x.letters+out)
	return term{b.emit(ir.Dot, ir.Attrs{Formula: ir.Formula{X: x.letters, Y: y.letters, Out: out}}, x.Tensor, y.Tensor), out}
}

// unstretched returns x without the axes of size 1 that broadcast against y's.
func (x term) unstretched(y term) term {
	for axis := len(x.letters) - 1; axis >= 0; axis-- {
		if j := strings.IndexByte(y.letters, x.letters[axis]); j >= 0 && x.Dim(axis) == 1 && y.Dim(j) != 1 {
			x = term{x.Squeeze(axis), x.letters[:axis] + x.letters[axis+1:]}
		}
	}
	return x
}

// keeping sums x over the letters that are not needed.
func (x term) keeping(needed string) term {
	var summed []int
	for axis, letter := range x.letters {
		if !strings.ContainsRune(needed, letter) {
			summed = append(summed, axis)
		}
	}
	if summed == nil {
		return x
	}
	return term{x.Sum(summed...), among(x.letters, needed)}
}

// among returns those of letters that are in set, once each.
func among(letters, set string) string {
	var kept []rune
	for _, letter := range letters {
		if strings.ContainsRune(set, letter) && !slices.Contains(kept, letter) {
			kept = append(kept, letter)
		}
	}
	return string(kept)
}

// ConvGeometry says how a kernel moves over the spatial axes. Each list has an entry for each.
type ConvGeometry struct {
	Stride, Dilation []int
	Before, After    []int // zeros around the input
	Groups           int   // of channels that do not mix
}

func (c ConvGeometry) attrs() ir.Attrs {
	return ir.Attrs{
		Step: slices.Clone(c.Stride), Dilate: slices.Clone(c.Dilation),
		Low: slices.Clone(c.Before), High: slices.Clone(c.After), Groups: c.Groups,
	}
}

// Conv convolves t [batch, in, spatial...] with weight [out, in/groups, kernel...].
// Package nn has the usual way to call it.
func (t Tensor) Conv(weight Value, c ConvGeometry) Tensor {
	return op("Conv", func(b *build) Tensor { return b.emit(ir.Conv, c.attrs(), t, TensorOf(weight)) }, t, TensorOf(weight))
}

// ConvTranspose is the adjoint of [Tensor.Conv], with weight [in, out/groups, kernel...].
// A stride maps several sizes to one; extra chooses among them, for each spatial axis.
func (t Tensor) ConvTranspose(weight Value, c ConvGeometry, extra []int) Tensor {
	w := TensorOf(weight)
	return op("ConvTranspose", func(b *build) Tensor {
		if t.Rank() < 3 || w.Rank() != t.Rank() || t.Dim(1) != w.Dim(0) {
			b.mismatch(t, w, "takes an input [batch, in, spatial...] and a weight [in, out/groups, kernel...], not %v and %v", t, w)
		}
		for _, list := range [][]int{c.Stride, c.Dilation, c.Before, c.After, extra} {
			if len(list) != t.Rank()-2 {
				b.failf("%v does not have an entry for each spatial axis of %v", list, t)
			}
		}
		x, shape := t, []int{t.Dim(0), w.Dim(1) * c.Groups}
		for i, stride := range c.Stride {
			if stride < 1 || extra[i] < 0 || extra[i] >= max(stride, c.Dilation[i]) {
				b.failf("the output padding %v must be less than the stride %v or the dilation %v", extra, c.Stride, c.Dilation)
			}
			if places := extra[i] / stride; places > 0 { // the kernel fits in at these, and they add nothing
				x = b.padAxis(x, 2+i, 0, places, 0)
			}
			span := (w.Dim(2+i)-1)*c.Dilation[i] + 1
			shape = append(shape, (t.Dim(2+i)-1)*stride+span-c.Before[i]-c.After[i]+extra[i])
		}
		a := c.attrs()
		a.To = b.validType(t.DType(), shape)
		return b.emit(ir.ConvInput, a, x, w)
	}, t, w)
}

// mismatch ends the running op with a shape error that says where x and y come from.
func (b *build) mismatch(x, y Tensor, format string, args ...any) {
	b.fail(diag.Diagnostic{Code: diag.Shape, Message: b.call + ": " + fmt.Sprintf(format, args...), Related: b.origins(x, y)})
}
