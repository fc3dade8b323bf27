package passes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
)

const slope = `func F {
  %x: f32[2] = input x
  %y: f32[2] = softmax %x
  %pass: bool[] = backward %y, %x
  %dx: f32[2] = grad %pass, %x
  output dx = %dx
}`

func TestEachStageCanBeKept(t *testing.T) {
	m := irtest.Parse(t, slope)
	before := m.String()
	var names []string
	stages := map[string]*ir.Region{}
	_, err := passes.Lower(passes.Checked{Module: m}, passes.Without("attention", "bypass", "flash"), passes.Verify(), passes.Observe(func(pass string, m *ir.Module) {
		names, stages[pass] = append(names, pass), m.Funcs[0].Body
	}))
	if want := []string{"pad", "stabilize", "crop", "promote", "autodiff", "prune", "decompose", "autocast"}; err != nil || !slices.Equal(names, want) {
		t.Fatalf("ran %v, want %v; %v", names, want, err)
	}
	if m.String() != before || irtest.Count(stages["autodiff"], ir.Grad) != 0 ||
		irtest.Count(stages["prune"], ir.Softmax) != 1 || irtest.Count(stages["decompose"], ir.Softmax) != 0 {
		t.Error("a pass changed an earlier stage, or left its work undone")
	}
}

func TestBadOptions(t *testing.T) {
	for without, want := range map[string]string{"nonesuch": "there is no pass", "autodiff": "cannot be left out"} {
		if _, err := passes.Lower(passes.Checked{Module: irtest.Parse(t, slope)}, passes.Without(without)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAGradientBeyondTheLimitsIsAnError(t *testing.T) {
	m := irtest.Parse(t, `func F {
  %x: f32[1000000] = input x
  %y: f32[1000000] = scan %x count=2000000 carries=1 (%a: f32[1000000]) {
    %b: f32[1000000] = tanh %a
    return %b
  }
  %pass: bool[] = backward %y, %x
  %dx: f32[1000000] = grad %pass, %x
  output dx = %dx
}`)
	if _, err := passes.Lower(passes.Checked{Module: m}); err == nil || !strings.Contains(err.Error(), "too large: f32[2000000,1000000]") {
		t.Errorf("got %v", err)
	}
}

func TestALateStageCanBeCompiledAgain(t *testing.T) {
	m := irtest.Parse(t, slope)
	x := ir.ArrayOf([]float32{1, 2}, 2)
	want := irtest.Compile(t, m)(x)[0]
	for _, pass := range []string{"hoist", "fuse"} {
		late := &ir.Module{Funcs: []*ir.Func{irtest.After(t, pass, m)}}
		irtest.After(t, "schedule", late)
		irtest.Near(t, irtest.Compile(t, late)(x)[0], want.At(0), want.At(1))
	}
}
