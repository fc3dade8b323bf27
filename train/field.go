package train

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gradc/gradc/internal/bucket"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime"
)

// A Field is one part of every example, such as its picture or its label. A [Loader] makes a tensor
// of it for each batch. The data are not copied, and must not change while the Loader is in use.
// A mistake in making a Field is an error of [NewLoader].
type Field struct {
	examples int
	lengths  *lengths // nil unless the field is padded
	gather   gatherer
	err      error
}

// A gatherer returns the tensor of some examples. It may reuse the memory of old, which is nil
// or one of its earlier results.
type gatherer func(examples []int, old *runtime.Tensor) (*runtime.Tensor, error)

// Rows returns the field whose examples lie along t's first axis. A batch has t's type and its other axes.
func Rows(t *runtime.Tensor) Field {
	if t == nil || len(t.Shape()) == 0 {
		return Field{err: errors.New("Rows needs a tensor with an axis of examples, as from NewTensor(values, examples, width)")}
	}
	return rowsByType[t.DType()](t)
}

var rowsByType = map[runtime.DType]func(*runtime.Tensor) Field{
	runtime.F32:  rowsOf[float32],
	runtime.F64:  rowsOf[float64],
	runtime.BF16: rowsOf[runtime.BFloat16],
	runtime.F16:  rowsOf[runtime.Float16],
	runtime.I8:   rowsOf[int8],
	runtime.I32:  rowsOf[int32],
	runtime.I64:  rowsOf[int64],
	runtime.U8:   rowsOf[uint8],
	runtime.Bool: rowsOf[bool],
}

func rowsOf[T runtime.Elem](t *runtime.Tensor) Field {
	all := runtime.Values[T](t)
	if n, err := elementsIn(t.Shape()); err != nil || n != len(all) {
		return Field{err: fmt.Errorf("its %d elements do not fit the shape %v", len(all), t.Shape())}
	}
	count, shape := t.Shape()[0], slices.Clone(t.Shape()[1:])
	return Field{examples: count, gather: func(examples []int, old *runtime.Tensor) (*runtime.Tensor, error) {
		return fillRows(old, len(examples), shape, func(i int, row []T) {
			copy(row, all[examples[i]*len(row):])
		})
	}}
}

// Lazy returns a field that is too large for memory, or that changes with each epoch, as under
// augmentation. When a batch needs an example, read fills row, which has the given shape and starts
// as zeros. Several calls of read run at once, and while the loop's body runs.
func Lazy[T runtime.Elem](examples int, read func(example int, row []T) error, shape ...int) Field {
	shape = slices.Clone(shape)
	_, err := elementsIn(shape)
	return Field{examples: examples, err: err, gather: func(examples []int, old *runtime.Tensor) (*runtime.Tensor, error) {
		t, err := fillRows(old, len(examples), shape, func(_ int, row []T) { clear(row) })
		if err != nil {
			return nil, err
		}
		return t, inParallel(len(examples), func(i int) error {
			return read(examples[i], rows(runtime.Values[T](t), len(examples), i, i+1))
		})
	}}
}

// inParallel calls do for each i below n until one fails, and returns the error of the lowest i.
func inParallel(n int, do func(i int) error) error {
	errs := make([]error, n)
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(n, goruntime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(n); i = taken.Add(1) - 1 {
				errs[i] = do(int(i))
				if errs[i] != nil {
					taken.Store(int64(n))
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}

// Padded returns a field of sequences that differ in length. Each step of a sequence has the given
// shape: none for a token, or 80 for a frame of 80 numbers. A batch is [examples, length, shape...],
// with fill after the end of each sequence.
//
// Each new size of a function is compiled, so the length is one of few: 8, 16, 24, 32, 48, 64, and
// from there four to each doubling. It is never more than that of the longest sequence of all.
func Padded[T runtime.Elem](sequences [][]T, fill T, shape ...int) Field {
	width, err := elementsIn(shape)
	if err != nil || width == 0 {
		return Field{err: fmt.Errorf("a step cannot have the shape %v", shape)}
	}
	shape = slices.Clone(shape)
	l := &lengths{longest: 1}
	for i, s := range sequences {
		if len(s)%width != 0 {
			return Field{err: fmt.Errorf("sequence %d has %d elements, which do not divide into steps of the shape %v", i, len(s), shape)}
		}
		l.of = append(l.of, len(s)/width)
		l.longest = max(l.longest, len(s)/width)
	}
	return Field{examples: len(sequences), lengths: l, gather: func(examples []int, old *runtime.Tensor) (*runtime.Tensor, error) {
		return fillRows(old, len(examples), append([]int{l.padded(examples...)}, shape...), func(i int, row []T) {
			for at := copy(row, sequences[examples[i]]); at < len(row); at++ {
				row[at] = fill
			}
		})
	}}
}

// lengths holds the number of steps in each sequence of a field.
type lengths struct {
	of      []int
	longest int
}

// padded returns the length of a batch of these examples.
func (l *lengths) padded(examples ...int) int {
	longest := 0
	for _, e := range examples {
		longest = max(longest, l.of[e])
	}
	return min(bucket.Round(longest), l.longest)
}

// group sorts examples by the lengths that they are padded to, and otherwise keeps their order.
// Their own lengths would put the same examples together in every epoch, and save nothing.
func (l *lengths) group(examples []int) {
	groups := map[int][]int{}
	for _, e := range examples {
		length := l.padded(e)
		groups[length] = append(groups[length], e)
	}
	for _, length := range slices.Sorted(maps.Keys(groups)) {
		examples = examples[copy(examples, groups[length]):]
	}
}

// Mask returns a field for the padding of f, which must come from [Padded]. A batch is
// bool [examples, length], and is true where a sequence has a step and false after its end.
func (f Field) Mask() Field {
	if f.lengths == nil {
		return Field{err: cmp.Or(f.err, errors.New("only a field from Padded has a Mask"))}
	}
	return Field{examples: f.examples, lengths: f.lengths, gather: func(examples []int, old *runtime.Tensor) (*runtime.Tensor, error) {
		return fillRows(old, len(examples), []int{f.lengths.padded(examples...)}, func(i int, row []bool) {
			for at := range row {
				row[at] = at < f.lengths.of[examples[i]]
			}
		})
	}}
}

// Lengths returns a field for the number of steps in each sequence of f, which must come from
// [Padded]. A batch is i64 [examples].
func (f Field) Lengths() Field {
	if f.lengths == nil {
		return Field{err: cmp.Or(f.err, errors.New("only a field from Padded has Lengths"))}
	}
	steps := make([]int64, f.examples)
	for i, n := range f.lengths.of {
		steps[i] = int64(n)
	}
	return Rows(runtime.NewTensor(steps, len(steps)))
}

// fillRows returns a tensor [count, shape...] whose rows fill has set. It takes old's memory if that is enough.
func fillRows[T runtime.Elem](old *runtime.Tensor, count int, shape []int, fill func(i int, row []T)) (*runtime.Tensor, error) {
	shape = append([]int{count}, shape...)
	n, err := elementsIn(shape)
	if err != nil {
		return nil, err
	}
	var elems []T
	if old != nil {
		elems = runtime.Values[T](old)
	}
	if cap(elems) < n {
		size := runtime.NewTensor(elems).DType().Size()
		if err := memory.Claim(n*size, func() { elems = make([]T, n) }); err != nil {
			return nil, fmt.Errorf("a batch of the shape %v: %w", shape, err)
		}
	}
	elems = elems[:n]
	for i := range count {
		fill(i, rows(elems, count, i, i+1))
	}
	return runtime.NewTensor(elems, shape...), nil
}

// elementsIn returns the product of a shape's sizes.
func elementsIn(shape []int) (int, error) {
	const most = min(limits.Elements, memory.Limit/4) // on a 32-bit system, the bytes must still fit an int
	n := 1
	for _, size := range shape {
		if size < 0 || size > 0 && n > most/size {
			return 0, fmt.Errorf("the shape %v is negative or too large", shape)
		}
		n *= size
	}
	return n, nil
}
