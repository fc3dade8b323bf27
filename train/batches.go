package train

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
)

// Batches divides examples and their labels into batches. The last may be short.
// A [Loader] does the same for any number of arrays.
type Batches[X, Y any] struct {
	x        []X
	y        []Y
	examples int
	size     int
}

// NewBatches returns batches of the given size. x and y each hold that many examples'
// rows, one after another, and are not copied. y may be empty.
func NewBatches[X, Y any](x []X, y []Y, examples, size int) (*Batches[X, Y], error) {
	switch {
	case examples < 1:
		return nil, fmt.Errorf("there are %d examples", examples)
	case size < 1:
		return nil, fmt.Errorf("the batch size is %d, and must be at least 1", size)
	case len(x) == 0 || len(x)%examples != 0 || len(y)%examples != 0:
		return nil, fmt.Errorf("%d inputs and %d labels do not divide among %d examples", len(x), len(y), examples)
	}
	return &Batches[X, Y]{x, y, examples, min(size, examples)}, nil
}

// Len returns the number of batches.
func (b *Batches[X, Y]) Len() int { return (b.examples + b.size - 1) / b.size }

// InOrder yields the batches as parts of the original slices.
func (b *Batches[X, Y]) InOrder() iter.Seq2[[]X, []Y] {
	return func(yield func([]X, []Y) bool) {
		for i := 0; i < b.examples; i += b.size {
			end := min(i+b.size, b.examples)
			if !yield(rows(b.x, b.examples, i, end), rows(b.y, b.examples, i, end)) {
				return
			}
		}
	}
}

func rows[T any](all []T, examples, first, last int) []T {
	width := len(all) / examples
	return all[first*width : last*width : last*width]
}

// Shuffled yields every example once, in an order that depends only on seed and epoch.
// The next batch is gathered while the loop's body runs, so a batch is valid only until
// the body ends.
func (b *Batches[X, Y]) Shuffled(seed int64, epoch int) iter.Seq2[[]X, []Y] {
	type batch struct {
		x []X
		y []Y
	}
	return func(yield func([]X, []Y) bool) {
		ready, stop := make(chan batch), make(chan struct{})
		var gatherer sync.WaitGroup
		defer gatherer.Wait()
		defer close(stop)
		gatherer.Go(func() {
			defer close(ready)
			order := rand.New(rand.NewPCG(uint64(seed), uint64(epoch))).Perm(b.examples)
			// Once one batch has been received, the body is done with the other.
			for next, other := (batch{}), (batch{}); len(order) > 0; next, other = other, next {
				next.x, next.y = next.x[:0], next.y[:0]
				n := min(b.size, len(order))
				for _, i := range order[:n] {
					next.x = append(next.x, rows(b.x, b.examples, i, i+1)...)
					next.y = append(next.y, rows(b.y, b.examples, i, i+1)...)
				}
				select {
				case ready <- next:
					order = order[n:]
				case <-stop:
					return
				}
			}
		})
		for next := range ready {
			if !yield(next.x, next.y) {
				return
			}
		}
	}
}
