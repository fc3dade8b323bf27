package vulkan

import (
	"cmp"
	"math"
	"slices"

	"github.com/gradc/gradc/runtime/program"
)

// Dispatches overlap unless a barrier parts them, and a barrier drains the whole GPU. So each
// command gets a level: one more than that of any earlier command which writes what it uses, or
// uses what it writes. A batch is recorded level by level, with one barrier between two levels.
//
//	h  = x·w         level 1
//	dh = f(h)        level 2
//	dw = xᵀ·dh       level 3 ┐
//	db = sum(dh)     level 3 ├ side by side
//	dx = dh·wᵀ       level 3 ┘
//
// The validation layers cannot check this, since they do not see what a shader does with an address.
// Within a level the commands are therefore put in reverse order. A software driver runs them one
// after another, and so gives a wrong result if a barrier is missing, where it would otherwise hide that.

// An access is the memory of one argument of a command.
type access struct {
	buffer bufferKey
	span
	writes bool
}

type bufferKey struct {
	space program.Space
	index int
}

// accesses returns those of a command, in every iteration of the loops that the host drives.
func (c *command) accesses(driven []bool) []access {
	var list []access
	for _, arg := range c.kernel.args {
		o := &c.step.Operands[arg.Operand]
		start := o.At(c.iterations)
		a := access{bufferKey{o.Space, o.Index}, span{start, start + arg.Bytes}, arg.Writes}
		if movesWith(*o, driven) {
			a.span = span{0, math.MaxInt}
		}
		if arg.Bytes > 0 {
			list = append(list, a)
		}
	}
	return list
}

// A history has the highest levels that have touched each byte of a buffer. A cell reaches to the start of the next.
type history []cell

type cell struct{ start, written, used int }

// cut makes a cell start at the offset, and returns its index.
func (h *history) cut(offset int) int {
	i, found := slices.BinarySearchFunc(*h, offset, func(c cell, offset int) int { return cmp.Compare(c.start, offset) })
	if found {
		return i
	}
	c := cell{start: offset}
	if i > 0 {
		c.written, c.used = (*h)[i-1].written, (*h)[i-1].used
	}
	*h = slices.Insert(*h, i, c)
	return i
}

type histories map[bufferKey]*history

// cells returns those that make up the memory of a. They are valid until the next call.
func (hs histories) cells(a access) []cell {
	if hs[a.buffer] == nil {
		hs[a.buffer] = new(history)
	}
	h := hs[a.buffer]
	from := h.cut(a.start)
	to := h.cut(a.end)
	return (*h)[from:to]
}

// place returns the lowest level for some accesses, and notes them at that level.
func (hs histories) place(accesses []access) int {
	after := 0
	for _, a := range accesses {
		for _, c := range hs.cells(a) {
			after = max(after, c.written)
			if a.writes {
				after = max(after, c.used)
			}
		}
	}
	level := after + 1
	for _, a := range accesses {
		cells := hs.cells(a)
		for i := range cells {
			cells[i].used = max(cells[i].used, level)
			if a.writes {
				cells[i].written = level
			}
		}
	}
	return level
}

// level gives commands their levels, and puts them in the order of recording.
func level(commands []command, driven []bool) {
	hs := histories{}
	for first := 0; first < len(commands); {
		// Concurrent stages write different parts of one result, and count as one command.
		accesses := commands[first].accesses(driven)
		end := first + 1
		for ; end < len(commands) && commands[end].kernel.concurrent; end++ {
			accesses = append(accesses, commands[end].accesses(driven)...)
		}
		level := hs.place(accesses)
		for i := first; i < end; i++ {
			commands[i].level = level
		}
		first = end
	}
	slices.Reverse(commands)
	slices.SortStableFunc(commands, func(a, b command) int { return cmp.Compare(a.level, b.level) })
}
