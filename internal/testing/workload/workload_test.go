package workload

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/internal/testing/backends"
)

type reference struct{ Loss1, Loss5, RTol float64 }

func TestLossesMatchPyTorchOnAnyThreads(t *testing.T) {
	text, err := os.ReadFile("../../../bench/reference.json")
	if err != nil {
		t.Fatal(err)
	}
	var references map[string]reference
	if err := json.Unmarshal(text, &references); err != nil {
		t.Fatal(err)
	}
	for name, want := range references {
		for _, target := range backends.Compiled() {
			t.Run(name+"/"+target, func(t *testing.T) {
				one, two := fiveSteps(t, name, gradc.Backend(target), gradc.Threads(1)), fiveSteps(t, name, gradc.Backend(target), gradc.Threads(2))
				if one != two {
					t.Errorf("the losses are %v on one thread, but %v on two", one, two)
				}
				for step, want1 := range map[int]float64{1: want.Loss1, 5: want.Loss5} {
					if got := one[step-1]; !(math.Abs(got-want1) <= want.RTol*math.Abs(want1)) {
						t.Errorf("loss %d is %.9g, want %.9g", step, got, want1)
					}
				}
			})
		}
	}
}

func fiveSteps(t *testing.T, name string, opts ...gradc.Option) (losses [5]float64) {
	w, ok := New(name, Defined)
	if !ok {
		t.Fatal("there is no such workload")
	}
	r, err := w.Compile(opts...)
	if err != nil {
		t.Fatal(err)
	}
	if warnings := r.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	step := func() {
		if err := r.Step(); err != nil {
			t.Fatal(err)
		}
	}
	for i := range losses {
		step()
		losses[i] = r.Loss()
	}
	if n := testing.AllocsPerRun(3, step); n > 0 { // an average, since Go itself allocates now and then
		t.Errorf("a step allocates %v times", n)
	}
	return losses
}
