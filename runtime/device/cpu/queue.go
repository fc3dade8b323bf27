package cpu

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/device/cpu/pool"
	"github.com/gradc/gradc/runtime/program"
)

// A queue is a team of threads with their scratch, and the addresses of one call's memory.
// All of it grows to fit, and is kept for the next call.
type queue struct {
	threads  int
	team     *pool.Team
	scratch  int              // bytes for each thread
	operands []unsafe.Pointer // the table that a kernel gets

	call       *device.Call
	code       *code
	spaces     [program.InKey + 1][]unsafe.Pointer // by space and index: where operands start
	iterations []int                               // how many each enclosing loop has finished
	pending    []pendingCall
	routine    routineCall
}

func (p processor) NewQueue() device.Queue {
	q := &queue{threads: p.threads, team: pool.NewTeam(p.threads)}
	q.spaces[program.InArena] = make([]unsafe.Pointer, 1)
	q.spaces[program.InKey] = make([]unsafe.Pointer, 1)
	return q
}

func (q *queue) Begin(call *device.Call) error {
	c := call.Code.(*code)
	if q.scratch < c.Scratch || len(q.operands) < c.operands {
		if err := q.equip(c); err != nil {
			return fmt.Errorf("%s: no room for the threads' scratch: %w", c.Name, err)
		}
	}
	q.call = call
	q.code = c
	q.iterations = q.iterations[:0]
	q.team.Policy = c.tuner.Begin()

	q.spaces[program.InArena][0] = addressOf(call.Arena)
	q.spaces[program.InKey][0] = unsafe.Pointer(&call.Key)
	q.spaces[program.InConstant] = c.constants
	inputs := q.resize(program.InInput, len(call.Inputs))
	for i, data := range call.Inputs {
		inputs[i] = memory.Address(data)
	}
	entries := q.resize(program.InCache, len(call.Entries))
	for i, b := range call.Entries {
		entries[i] = addressOf(b)
	}
	variables := q.resize(program.InVariable, c.variables)
	for _, v := range c.Reads {
		variables[v] = addressOf(call.Variable(v))
	}
	for _, v := range c.Writes {
		variables[v] = addressOf(call.Variable(v))
	}
	return nil
}

// equip gives each thread enough scratch, and a long enough table of operands, for c.
func (q *queue) equip(c *code) error {
	bytes := max(q.scratch, c.Scratch)
	scratch, err := memory.Obtain(slices.Repeat([]int{bytes}, q.threads)...)
	if err != nil {
		return err
	}
	q.scratch = bytes
	q.operands = make([]unsafe.Pointer, max(len(q.operands), c.operands))
	q.team.Equip(len(q.operands), func(thread int) unsafe.Pointer { return memory.Address(scratch[thread]) })
	return nil
}

// resize returns the table of a space, with n places.
func (q *queue) resize(space program.Space, n int) []unsafe.Pointer {
	if cap(q.spaces[space]) < n {
		q.spaces[space] = make([]unsafe.Pointer, n)
	}
	q.spaces[space] = q.spaces[space][:n]
	return q.spaces[space]
}

func (q *queue) Output(offset, bytes int) ([]byte, error) {
	return q.call.Arena.(buffer).Bytes[offset : offset+bytes], nil
}

func (q *queue) End() {
	q.code.tuner.End(q.team.Policy)
	q.team.Policy = pool.Policy{}
	q.team.Dismiss()
	q.call = nil
	q.code = nil
	q.spaces[program.InArena][0] = nil
	q.spaces[program.InKey][0] = nil
	q.spaces[program.InConstant] = nil // the table is the code's
	clear(q.spaces[program.InInput])
	clear(q.spaces[program.InCache])
	clear(q.spaces[program.InVariable])
	clear(q.operands)
}
