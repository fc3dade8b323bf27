package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradc/gradc/runtime/program"
)

// Check proves that no two live buffers of p overlap, and that variables change
// only in the commit. It does not trust the lifetimes that the planner found:
// it plays the tasks on a map of the arena, in which a write evicts whatever it
// touches, and demands that each buffer read is still there.
func Check(p *Plan) error {
	c := checker{plan: p}
	for i, e := range p.Entries {
		if err := checkEntry(i, e); err != nil {
			return fmt.Errorf("the plan of %s: entry %d of the cache %w", p.Func.Name, i, err)
		}
	}
	for _, phase := range []struct {
		tasks  []*Task
		writes program.Space
	}{{p.Prepare, program.InCache}, {p.Compute, program.InArena}, {p.Commit, program.InVariable}} {
		c.writable = phase.writes
		if err := c.play(phase.tasks); err != nil {
			return fmt.Errorf("the plan of %s: %w", p.Func.Name, err)
		}
	}
	if err := c.read(p.Results); err != nil {
		return fmt.Errorf("the plan of %s: at the end, %w", p.Func.Name, err)
	}
	return nil
}

// checkEntry proves that an entry can be filled alone: it writes no other, and reads
// nothing that its key leaves out.
func checkEntry(index int, e *Entry) (err error) {
	outside := func(at Place) bool {
		return at.Space != program.InArena && (at.Space != program.InCache || at.Entry != index)
	}
	sources := map[*Buffer]bool{}
	for _, at := range e.Sources {
		sources[at.Buffer] = true
	}
	unlisted := func(at Place) bool {
		return outside(at) && at.Space != program.InConstant && !sources[at.Buffer] // the recipe spells out other constants
	}
	walkTasks(func(t *Task) bool {
		switch {
		case slices.ContainsFunc(t.Out, outside):
			err = fmt.Errorf("writes outside itself in task %d", t.Time)
		case slices.ContainsFunc(t.In, unlisted):
			err = fmt.Errorf("reads what is not among its sources in task %d", t.Time)
		}
		return err == nil
	}, e.Tasks)
	return err
}

type checker struct {
	plan     *Plan
	writable program.Space // besides the arena
	resident []*Buffer     // by offset; they do not overlap
}

func (c *checker) play(tasks []*Task) error {
	for _, t := range tasks {
		if err := c.task(t); err != nil {
			return fmt.Errorf("task %d: %w", t.Time, err)
		}
	}
	return nil
}

func (c *checker) task(t *Task) error {
	// Reading again after the writes shows that they spared the operands and each other.
	if err := cmp.Or(c.read(t.In), c.write(t.Out), c.read(t.In), c.read(t.Out), c.inPlace(t)); err != nil {
		return err
	}
	iterations := 1
	if t.Kind == program.Repeat || t.Kind == program.While {
		iterations = 2 // the second shows what the first destroyed
	}
	for range iterations {
		if err := cmp.Or(c.play(t.Body), c.play(t.Else)); err != nil {
			return err
		}
	}
	return c.read(t.Out)
}

// inPlace checks that a kernel writes over an operand only if it can, and a routine never.
func (c *checker) inPlace(t *Task) error {
	for i, out := range t.Out {
		for j, in := range t.In {
			if in.Buffer != out.Buffer {
				continue
			}
			if t.Kind == program.Routine || t.Kernel != nil && !(in.same(out) && t.Kernel.CanOverwrite(i, j)) {
				return fmt.Errorf("result %d overwrites operand %d too early", i, j)
			}
		}
	}
	return nil
}

// find returns the first resident buffer that ends after offset.
func (c *checker) find(offset int) int {
	i, _ := slices.BinarySearchFunc(c.resident, offset, func(b *Buffer, offset int) int {
		return cmp.Compare(b.Offset+b.Bytes-1, offset)
	})
	return i
}

func tracked(at Place) bool { return at.Space == program.InArena && at.Bytes > 0 }

func (c *checker) read(places []Place) error {
	for _, at := range places {
		if i := c.find(at.Offset); tracked(at) && (i == len(c.resident) || c.resident[i] != at.Buffer) {
			return fmt.Errorf("the %v at %d was overwritten, or never written", at.Type, at.Offset)
		}
	}
	return nil
}

func (c *checker) write(places []Place) error {
	for _, at := range places {
		switch {
		case at.Space != program.InArena && at.Space != c.writable:
			return fmt.Errorf("the %v is written outside the memory of this phase", at.Type)
		case !tracked(at):
			continue
		case at.Offset < 0 || at.Offset%c.plan.align != 0 || at.Offset+at.Bytes > c.plan.Arena || at.Start+at.Type.Bytes() > at.Bytes:
			return fmt.Errorf("the %v at %d is out of bounds or not aligned", at.Type, at.Offset)
		case len(at.Strides) > 0: // one row: the others must still be there
			if err := c.read([]Place{at}); err != nil {
				return err
			}
		}
		first := c.find(at.Offset)
		end := first
		for end < len(c.resident) && c.resident[end].Offset < at.Offset+at.Bytes {
			end++
		}
		c.resident = slices.Replace(c.resident, first, end, at.Buffer)
	}
	return nil
}
