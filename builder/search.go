package builder

import (
	"slices"

	"github.com/gradc/gradc/ir"
)

// SearchSorted returns, for each of values, the first I64 place along t's last axis at which
// it could be inserted in order. t must ascend as [Tensor.Sort] leaves it, with any NaNs last.
// If t is a vector, values may have any shape. Otherwise the two differ only in their last axes.
func (t Tensor) SearchSorted(values Operand) Tensor {
	return t.search("SearchSorted", values, func(element, value Tensor) Tensor {
		return element.Ge(value).Or(element.IsNaN()).Not()
	})
}

// SearchSortedRight is like [Tensor.SearchSorted], but returns the last such place.
func (t Tensor) SearchSortedRight(values Operand) Tensor {
	return t.search("SearchSortedRight", values, func(element, value Tensor) Tensor {
		return element.Le(value).Or(value.IsNaN())
	})
}

// search counts the elements of t that precede each value, by bisection.
func (t Tensor) search(name string, operand Operand, precedes func(element, value Tensor) Tensor) Tensor {
	return op(name, func(b *build) Tensor {
		last, values := b.axis(t, -1), b.tensors(t, operand)[1]
		if last > 0 && (values.Rank() != t.Rank() || !slices.Equal(values.val.Shape[:last], t.val.Shape[:last])) {
			b.mismatch(t, values, "the values for %v need the same leading axes, but are %v", t, values)
		}
		// Each answer lies from low to low+span. All spans shrink alike, so no step branches.
		low := b.boundLike(b.expand(b.scalar(ir.I32, 0), values.val.Shape), values)
		for span := t.Dim(last); span > 0; span /= 2 {
			middle := b.emit(ir.Gather, ir.Attrs{Axis: last, Batch: last}, t, low.Add(span/2))
			low = Where(precedes(middle, values), low.Add(span-span/2), low)
		}
		return low.To(ir.I64)
	}, t, operand)
}
