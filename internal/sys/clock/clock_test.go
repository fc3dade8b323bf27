package clock

import (
	"testing"
	"time"
)

func TestItMovesInSmallSteps(t *testing.T) {
	least := time.Hour
	for range 100 {
		start := Now()
		step := Since(start)
		for step == 0 {
			step = Since(start)
		}
		least = min(least, step)
	}
	if least < 0 || least > 100*time.Microsecond {
		t.Errorf("the least step is %v", least)
	}
	if n := testing.AllocsPerRun(10, func() { Now() }); n > 0 {
		t.Errorf("a reading allocates %v times", n)
	}
}

func TestItKeepsPaceWithTheSystem(t *testing.T) {
	const coarsestStep = 16 * time.Millisecond
	before := time.Now()
	start := Now()
	time.Sleep(3 * coarsestStep)
	got := Since(start)
	if most := time.Since(before) + 2*coarsestStep; got < 2*coarsestStep || got > most {
		t.Errorf("a sleep of %v to %v takes %v", 3*coarsestStep, most, got)
	}
}
