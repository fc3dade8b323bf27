package train

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/gradc/gradc/runtime"
)

// A Loader divides examples of any number of fields into batches. One batch may be short.
//
// A batch has a tensor for each field, ready to be an argument of a call. The next batch is
// gathered while the loop's body runs, so a batch is valid only until the body ends. If a batch
// cannot be gathered, the loop gets the error in its place, and ends.
type Loader struct {
	fields   []Field
	examples []int // in ascending order
	size     int
}

// NewLoader returns batches of the given size. All fields must have the same number of examples.
func NewLoader(size int, fields ...Field) (*Loader, error) {
	if size < 1 {
		return nil, fmt.Errorf("the batch size is %d, and must be at least 1", size)
	}
	if len(fields) == 0 {
		return nil, errors.New("a Loader needs at least one field")
	}
	for i, f := range fields {
		switch {
		case f.err != nil:
			return nil, fmt.Errorf("field %d: %w", i+1, f.err)
		case f.examples < 1:
			return nil, fmt.Errorf("field %d has no examples", i+1)
		case f.examples != fields[0].examples:
			return nil, fmt.Errorf("field 1 has %d examples, but field %d has %d", fields[0].examples, i+1, f.examples)
		}
	}
	examples := make([]int, fields[0].examples)
	for i := range examples {
		examples[i] = i
	}
	return &Loader{slices.Clone(fields), examples, min(size, len(examples))}, nil
}

// Len returns the number of batches.
func (l *Loader) Len() int { return (len(l.examples) + l.size - 1) / l.size }

// Split holds out a share of the examples, such as 0.1, for validation. The choice depends only on seed.
func (l *Loader) Split(share float64, seed int64) (training, heldOut *Loader, err error) {
	cut := math.Round(share * float64(len(l.examples)))
	if !(cut >= 1 && cut < float64(len(l.examples))) {
		return nil, nil, fmt.Errorf("a share of %v of %d examples leaves one part without any", share, len(l.examples))
	}
	order := slices.Clone(l.examples)
	shuffle(rand.New(rand.NewPCG(uint64(seed), math.MaxUint64)), order) // a stream that no epoch has
	part := func(examples []int) *Loader {
		slices.Sort(examples)
		return &Loader{l.fields, examples, l.size}
	}
	return part(order[int(cut):]), part(order[:int(cut)]), nil
}

// InOrder yields the examples in their own order, so that predictions line up with them.
func (l *Loader) InOrder() iter.Seq2[[]*runtime.Tensor, error] {
	return l.prefetch(slices.Collect(slices.Chunk(l.examples, l.size)))
}

// Shuffled yields every example once, in an order that depends only on seed and epoch. If there
// are [Padded] fields, examples of like length share a batch, and every epoch has the same shapes.
func (l *Loader) Shuffled(seed int64, epoch int) iter.Seq2[[]*runtime.Tensor, error] {
	random := rand.New(rand.NewPCG(uint64(seed), uint64(epoch)))
	order := slices.Clone(l.examples)
	shuffle(random, order)
	isPadded := false
	for _, f := range slices.Backward(l.fields) { // so that the first field counts most
		if f.lengths != nil {
			isPadded = true
			f.lengths.group(order)
		}
	}
	batches := slices.Collect(slices.Chunk(order, l.size))
	if isPadded {
		shuffle(random, batches)
	}
	return l.prefetch(batches)
}

func shuffle[T any](random *rand.Rand, list []T) {
	random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

// prefetch yields the batches of the given examples. Two sets of tensors take turns: one is
// gathered while the loop's body has the other.
func (l *Loader) prefetch(batches [][]int) iter.Seq2[[]*runtime.Tensor, error] {
	return func(yield func([]*runtime.Tensor, error) bool) {
		sets := [2][]*runtime.Tensor{make([]*runtime.Tensor, len(l.fields)), make([]*runtime.Tensor, len(l.fields))}
		var next sync.WaitGroup
		defer next.Wait()
		err := l.gather(batches[0], sets[0])
		for i := range batches {
			if err != nil {
				yield(nil, err)
				return
			}
			if i+1 < len(batches) {
				next.Go(func() { err = l.gather(batches[i+1], sets[(i+1)%2]) })
			}
			if !yield(slices.Clone(sets[i%2]), nil) {
				return
			}
			next.Wait()
		}
	}
}

func (l *Loader) gather(examples []int, tensors []*runtime.Tensor) error {
	for i, f := range l.fields {
		t, err := f.gather(examples, tensors[i])
		if err != nil {
			return err
		}
		tensors[i] = t
	}
	return nil
}
