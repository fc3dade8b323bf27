package cpu

import (
	"unsafe"

	"github.com/gradc/gradc/runtime/device/cpu/pool"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A routineCall is what a team's threads need to run a routine as if it were a kernel.
type routineCall struct {
	host.Routine
	operands int
	done     <-chan struct{}
	kernel   program.Kernel // runTiles, bound once so that a call allocates nothing
}

func (c *routineCall) runTiles(table *unsafe.Pointer, first, last int) int {
	c.Run(unsafe.Slice(table, 1+c.operands)[1:], first, last, c.done)
	return 0
}

// runRoutine runs all tiles of a routine.
func (q *queue) runRoutine(done <-chan struct{}, s *program.Step) error {
	c := &q.routine
	if c.kernel == nil {
		c.kernel = c.runTiles
	}
	c.Routine = q.code.routines[s.Host]
	c.operands = len(s.Operands)
	c.done = done
	q.team.Run(&pool.Job{Kernel: c.kernel, Operands: q.resolve(s), Tiles: c.Tiles, Nanos: c.Nanos, Done: done})
	if pool.Closed(done) { // a tile may have stopped halfway
		return errCancelled
	}
	return nil
}
