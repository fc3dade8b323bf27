package interp

import (
	"slices"

	"github.com/gradc/gradc/ir"
)

// This file has the kernels that move elements about.

func constant(_ ir.Type, a task, _ []*ir.Array) *ir.Array { return a.Data }

func indices(t ir.Type, a task, _ []*ir.Array) *ir.Array {
	result := ir.NewArray(t)
	out := ir.Elems[int32](result)
	inner := product(t.Shape[a.Axis+1:])
	for i := range out {
		out[i] = int32(i / inner % t.Shape[a.Axis])
	}
	return result
}

func reshape(t ir.Type, _ task, args []*ir.Array) *ir.Array {
	return &ir.Array{Type: t, Data: args[0].Data}
}

// viewing returns the kernel of a view op, given how it finds a result of some
// shape in its operand x.
func viewing[T number](find func(x view, shape []int, a task) view) kernel {
	return func(t ir.Type, a task, args []*ir.Array) *ir.Array {
		result := ir.NewArray(t)
		read(ir.Elems[T](result), ir.Elems[T](args[0]), find(dense(args[0].Shape), t.Shape, a))
		return result
	}
}

func broadcast(x view, shape []int, a task) view {
	strides := make([]int, len(shape))
	for i, axis := range a.Axes {
		strides[axis] = x.strides[i]
	}
	return view{x.offset, shape, strides}
}

func transpose(x view, _ []int, a task) view { return x.permute(a.Axes) }

func slice(x view, shape []int, a task) view { return x.slice(a.Start, shape, a.Step) }

func window(x view, shape []int, a task) view {
	strides := slices.Clone(x.strides)
	for i, axis := range a.Axes {
		strides[axis] *= a.Step[i]
		strides = append(strides, x.strides[axis]*a.Dilate[i])
	}
	return view{x.offset, shape, strides}
}

func unwindow[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	result := ir.NewArray(t)
	accumulate(ir.Elems[T](result), ir.Elems[T](args[0]), window(dense(t.Shape), args[0].Shape, a))
	return result
}

func pad[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	result := ir.NewArray(t)
	out, fill := ir.Elems[T](result), ir.Elems[T](args[1])[0]
	for i := range out {
		out[i] = fill
	}
	write(out, ir.Elems[T](args[0]), dense(t.Shape).slice(a.Low, args[0].Shape, a.Step))
	return result
}

func concat(t ir.Type, a task, args []*ir.Array) *ir.Array {
	result := ir.NewArray(t)
	out := result.Data[:0]
	outer := product(t.Shape[:a.Axis])
	for i := range outer {
		for _, x := range args {
			n := len(x.Data) / outer
			out = append(out, x.Data[i*n:][:n]...)
		}
	}
	return result
}

// picks calls f for each block of a gather's result, in order, with its number
// and that of the block of x which it comes from. A block is what follows Axis.
func picks(x, index *ir.Array, a task, f func(block, source int)) {
	batches := product(x.Shape[:a.Batch])
	between := product(x.Shape[a.Batch:a.Axis])
	size := x.Shape[a.Axis]
	all := ir.Elems[int32](index)
	each := product(index.Shape[a.Batch:]) // indices in a batch
	block := 0
	for outer := range batches * between {
		for _, i := range all[outer/between*each:][:each] {
			f(block, outer*size+min(max(int(i), 0), size-1))
			block++
		}
	}
}

func gather(t ir.Type, a task, args []*ir.Array) *ir.Array {
	x, result := args[0], ir.NewArray(t)
	n := product(x.Shape[a.Axis+1:]) * t.DType.Size()
	picks(x, args[1], a, func(block, source int) { copy(result.Data[block*n:][:n], x.Data[source*n:]) })
	return result
}

func scatter[T number](combine func(dst, src []T)) kernel {
	return func(t ir.Type, a task, args []*ir.Array) *ir.Array {
		result := clone(args[0])
		out, update := ir.Elems[T](result), ir.Elems[T](args[2])
		n := product(t.Shape[a.Axis+1:])
		picks(result, args[1], a, func(block, target int) { combine(out[target*n:][:n], update[block*n:][:n]) })
		return result
	}
}

func maxInto[T number](dst, src []T) {
	for i, x := range src {
		dst[i] = max(dst[i], x)
	}
}

func minInto[T number](dst, src []T) {
	for i, x := range src {
		dst[i] = min(dst[i], x)
	}
}

func scatterDrop[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	result := clone(args[0])
	out, update, index := ir.Elems[T](result), ir.Elems[T](args[2]), ir.Elems[int32](args[1])
	n := product(t.Shape[a.Axis+1:])
	each, between := product(args[1].Shape[a.Batch:]), product(t.Shape[a.Batch:a.Axis])
	picks(result, args[1], a, func(block, target int) {
		if i := index[block/(between*each)*each+block%each]; 0 <= i && int(i) < t.Shape[a.Axis] {
			addTo(out[target*n:][:n], update[block*n:][:n])
		}
	})
	return result
}

func lastOccurrence(t ir.Type, a task, args []*ir.Array) *ir.Array {
	result := ir.NewArray(t)
	out, length := ir.Elems[int32](result)[:0], t.Shape[t.Rank()-1]
	clamped := func(index int32) int { return min(max(int(index), 0), a.Count-1) }
	for line := range slices.Chunk(ir.Elems[int32](args[0]), length) {
		last := map[int]int32{}
		for place, index := range line {
			last[clamped(index)] = int32(place)
		}
		for _, index := range line {
			out = append(out, last[clamped(index)])
		}
	}
	return result
}

func addTo[T number](dst, src []T) {
	for i, x := range src {
		dst[i] += x
	}
}
