package train

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
)

func TestBatches(t *testing.T) {
	const examples = 103
	var x, y []int
	for i := range examples {
		x, y = append(x, i, -i), append(y, i)
	}
	b, err := NewBatches(x, y, examples, 10)
	if err != nil {
		t.Fatal(err)
	}
	order := func(batches func(func(x, y []int) bool)) (order []int) {
		n := 0
		for x, y := range batches {
			for i, label := range y {
				if len(x) != 2*len(y) || x[2*i] != label || x[2*i+1] != -label {
					t.Fatalf("the inputs %v came with the labels %v", x, y)
				}
			}
			order, n = append(order, y...), n+1
		}
		if n != b.Len() || n != 11 || !slices.Equal(slices.Sorted(slices.Values(order)), y) {
			t.Errorf("%d batches held %v", n, order)
		}
		return order
	}
	first := order(b.Shuffled(1, 0))
	if !slices.Equal(order(b.InOrder()), y) || !slices.Equal(first, order(b.Shuffled(1, 0))) ||
		slices.Equal(first, order(b.Shuffled(1, 1))) || slices.Equal(first, order(b.Shuffled(2, 0))) {
		t.Error("the order should depend on the seed and the epoch, and nothing else")
	}
	for range b.Shuffled(1, 0) {
		break // must not hang
	}
	for _, bad := range [][2]int{{0, 10}, {examples, 0}, {examples - 1, 10}} {
		if _, err := NewBatches(x, y, bad[0], bad[1]); err == nil {
			t.Errorf("%d examples in batches of %d were accepted", bad[0], bad[1])
		}
	}
}

func TestProgressInPlainLines(t *testing.T) {
	var out strings.Builder
	p := NewProgress(&out, "epoch 1", 3)
	p.Step(1)
	p.every = 0
	p.Step(2)
	want := regexp.MustCompile(`^(epoch 1: step 2/3, loss 1\.500, [\d.]+ steps/s\n){2}$`)
	if mean := p.Done(); mean != 1.5 || !want.MatchString(out.String()) {
		t.Errorf("got mean %v and\n%s", mean, &out)
	}
}

func TestRunSavesOnlyWhenInterrupted(t *testing.T) {
	prog, err := gradc.Compile(func(g *builder.Graph) { g.State("count", builder.Fill(1)) })
	if err != nil {
		t.Fatal(err)
	}
	path, failure := filepath.Join(t.TempDir(), "m.safetensors"), errors.New("failure")
	if err := Run(prog.Module, path, func(context.Context) error { return failure }); err != failure || prog.Load(path) == nil {
		t.Errorf("a failed loop gave %v, or left a checkpoint", err)
	}
	if err := Run(prog.Module, filepath.Join(path, "m"), nil); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a checkpoint in a missing folder gave %v", err)
	}
	err = Run(prog.Module, path, interrupted(t))
	if loadErr := prog.Load(path); !errors.Is(err, ErrInterrupted) || loadErr != nil {
		t.Errorf("an interrupted loop gave %v, and its checkpoint %v", err, loadErr)
	}
}

// interrupted returns a loop that gets a Ctrl-C.
func interrupted(t *testing.T) func(context.Context) error {
	return func(ctx context.Context) error {
		self, err := os.FindProcess(os.Getpid())
		if err != nil || self.Signal(os.Interrupt) != nil {
			t.Skip("this system cannot send an interrupt")
		}
		<-ctx.Done()
		return ctx.Err()
	}
}
