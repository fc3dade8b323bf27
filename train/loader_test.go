package train

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/runtime"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

// counting returns a field in which each example is its own index.
func counting(n int) Field {
	return Lazy(n, func(i int, row []int64) error {
		row[0] += int64(i) // which shows whether it started as zero
		return nil
	})
}

func orderOf(batches iter.Seq2[[]*runtime.Tensor, error]) (order []int64) {
	for batch, err := range batches {
		order = append(order, runtime.Values[int64](must(batch, err)[0])...)
	}
	return order
}

func TestLoaderKeepsFieldsTogether(t *testing.T) {
	const n = 1003
	var pairs []float32
	var sequences [][]int32
	for i := range n {
		pairs = append(pairs, float32(i), float32(-i))
		sequences = append(sequences, slices.Repeat([]int32{int32(i)}, 2*(i*37%101)))
	}
	padded := Padded(sequences, -1, 2)
	l := must(NewLoader(16, counting(n), Rows(runtime.NewTensor(pairs, n, 2)), padded, padded.Mask(), padded.Lengths()))
	var firstShapes map[string]int
	for epoch := range 3 {
		shapes := map[string]int{}
		var steps, room int
		for batch, err := range l.Shuffled(1, epoch) {
			length := must(batch, err)[2].Shape()[1]
			shapes[fmt.Sprint(batch[2].Shape())]++
			for row, i := range runtime.Values[int64](batch[0]) {
				own := len(sequences[i]) / 2
				want := append(slices.Clone(sequences[i]), slices.Repeat([]int32{-1}, 2*(length-own))...)
				mask := append(slices.Repeat([]bool{true}, own), make([]bool, length-own)...)
				if runtime.Values[float32](batch[1])[2*row+1] != float32(-i) || runtime.Values[int64](batch[4])[row] != int64(own) ||
					!slices.Equal(runtime.Values[int32](batch[2])[2*row*length:][:2*length], want) ||
					!slices.Equal(runtime.Values[bool](batch[3])[row*length:][:length], mask) {
					t.Fatalf("row %d is not example %d in %v", row, i, batch)
				}
				steps += own
				room += length
			}
		}
		if epoch == 0 {
			firstShapes = shapes
		}
		if len(shapes) > 10 || shapes["[16 100 2]"] == 0 || !maps.Equal(shapes, firstShapes) || room > steps*5/4 {
			t.Errorf("epoch %d has room for %d steps to hold %d, in the shapes %v", epoch, room, steps, shapes)
		}
	}

	all := orderOf(l.InOrder())
	first, again, second := orderOf(l.Shuffled(1, 0)), orderOf(l.Shuffled(1, 0)), orderOf(l.Shuffled(1, 1))
	if !slices.Equal(first, again) || slices.Equal(first, second) || slices.Equal(first, orderOf(l.Shuffled(2, 0))) {
		t.Error("the order does not follow from the seed and the epoch")
	}
	if len(all) != n || !slices.Equal(slices.Sorted(slices.Values(first)), all) || l.Len() != 63 {
		t.Errorf("%d batches do not have each example once", l.Len())
	}
}

func TestSplit(t *testing.T) {
	l := must(NewLoader(4, counting(50)))
	training, heldOut, err := l.Split(0.2, 1)
	a, b := orderOf(must(training, err).Shuffled(1, 0)), orderOf(heldOut.InOrder())
	if len(b) != 10 || b[9]-b[0] == 9 || !slices.Equal(slices.Sorted(slices.Values(slices.Concat(a, b))), orderOf(l.InOrder())) {
		t.Errorf("the parts are %v and %v", a, b)
	}
	_, _, err = l.Split(0.001, 1)
	wantError(t, err, "one part without any")
}

func TestAFailedReadEndsTheLoop(t *testing.T) {
	l := must(NewLoader(2, Lazy(9, func(i int, _ []uint8) error {
		if i >= 4 {
			return errors.New(fmt.Sprint("example ", i))
		}
		return nil
	})))
	var errs []error
	for _, err := range l.InOrder() {
		errs = append(errs, err)
	}
	if got := fmt.Sprint(errs); got != "[<nil> <nil> example 4]" {
		t.Error(got)
	}
}

func TestBadFields(t *testing.T) {
	for want, fields := range map[string][]Field{
		"at least one field":              nil,
		"field 1 has no examples":         {{}},
		"3 examples, but field 2 has 4":   {counting(3), counting(4)},
		"an axis of examples":             {Rows(runtime.NewTensor([]int32{1, 2}))},
		"2 elements do not fit the shape": {Rows(runtime.NewTensor([]int32{1, 2}, 3))},
		"sequence 1 has 3 elements":       {Padded([][]int32{{1, 2}, {1, 2, 3}}, 0, 2).Mask()},
		"only a field from Padded":        {counting(3).Lengths()},
		"negative or too large":           {Lazy[uint8](1, nil, 1<<30, 1<<30)},
	} {
		_, err := NewLoader(2, fields...)
		wantError(t, err, want)
	}
}
