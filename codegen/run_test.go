package codegen

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/cpu/looptest"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

const (
	guardBytes = 2 * program.Align
	guardByte  = 0xff // a NaN as a float, so that a stray read shows too
)

// A runner follows a function's steps without the runtime, in memory that it
// can watch. It runs each step's tiles in a random order.
type runner struct {
	*program.Func
	unit    *unit
	spaces  map[program.Space]map[int][]byte
	scratch []byte
	guards  [][]byte
	order   func(tiles int) []int
}

// guarded returns a copy of data with guard bytes on both sides.
func (r *runner) guarded(data []byte) []byte {
	block := bytes.Repeat([]byte{guardByte}, len(data)+2*guardBytes+program.Align)
	start := guardBytes + int(-uintptr(unsafe.Pointer(&block[0]))%program.Align)
	r.guards = append(r.guards, block[:start], block[start+len(data):])
	copy(block[start:], data)
	return block[start : start+len(data)]
}

func unset(n int) []byte { return bytes.Repeat([]byte{guardByte}, n) }

// spread gives each buffer of p memory of its own, with room for guards after it.
func spread(p *plan.Plan) {
	p.Arena = 0
	for _, b := range p.Buffers {
		b.Offset, p.Arena = p.Arena, p.Arena+(b.Bytes+guardBytes)&^(program.Align-1)
	}
}

// planOf plans the one function of m afresh, so that the caller may change the plan.
func planOf(m *ir.Module) *plan.Plan { return plan.Make(m.Funcs[0], target.CPU()) }

// newRunner compiles p, the plan of m's one function: to machine code, or for the evaluator of loops
// if this processor lacks the target. With apart set, no buffers share memory, and each has guards.
func newRunner(m *ir.Module, p *plan.Plan, target loop.Target, args map[string]*ir.Array, apart bool) (*runner, error) {
	u := newUnit(m, target)
	if apart {
		spread(p)
	}
	if err := u.add(p); err != nil {
		return nil, err
	}
	r := &runner{Func: u.funcs[0], unit: u, order: rand.New(rand.NewPCG(1, 1)).Perm}
	if len(runnable()) == 0 || !exec.Runs(target) {
		for _, k := range u.kernels {
			r.Scratch = max(r.Scratch, k.Scratch)
		}
	} else if err := u.load(); err != nil {
		return nil, err
	}
	arena := r.guarded(unset(r.Arena))
	r.scratch = r.guarded(unset(r.Scratch))
	r.spaces = map[program.Space]map[int][]byte{
		program.InArena: {0: arena}, program.InCache: {},
		program.InInput: {}, program.InVariable: {}, program.InConstant: {},
	}
	for i, port := range r.Inputs {
		r.spaces[program.InInput][i] = r.guarded(args[port.Name].Data)
	}
	for i, v := range m.Variables {
		r.spaces[program.InVariable][i] = r.guarded(args[v.Name].Data)
	}
	for i, e := range r.Entries {
		r.spaces[program.InCache][i] = r.guarded(unset(e.Bytes))
	}
	for i, data := range r.Constants {
		r.spaces[program.InConstant][i] = r.guarded(data)
	}
	for _, b := range p.Buffers {
		if end := b.Offset + b.Bytes; apart {
			r.guards = append(r.guards, arena[end:end+program.Align])
		}
	}
	return r, nil
}

// execute calls the one function of m, on which all passes have run, with a [newRunner].
func execute(m *ir.Module, target loop.Target, args map[string]*ir.Array, apart bool) ([]*ir.Array, error) {
	f, p := m.Funcs[0], planOf(m)
	r, err := newRunner(m, p, target, args, apart)
	if err != nil {
		return nil, err
	}
	for _, steps := range r.Steps() {
		if err := r.run(steps, nil); err != nil {
			return nil, err
		}
	}
	for _, guard := range r.guards {
		if bytes.Count(guard, []byte{guardByte}) != len(guard) {
			return nil, fmt.Errorf("a guard was overwritten")
		}
	}
	results := make([]*ir.Array, len(f.Results))
	for i, port := range f.Results {
		results[i] = ir.NewArray(f.Body.Results[i].Type)
		if port.Role == ir.RoleVariable {
			copy(results[i].Data, r.spaces[program.InVariable][r.unit.variables[port.Var]])
		} else {
			copy(results[i].Data, r.spaces[program.InArena][0][p.Results[i].Offset:])
		}
	}
	return results, nil
}

func (r *runner) run(steps []program.Step, iterations []int) (err error) {
	for _, s := range steps {
		memory := [][]byte{r.scratch}
		for _, o := range s.Operands {
			for depth, stride := range o.Strides {
				o.Offset += stride * iterations[depth]
			}
			memory = append(memory, r.spaces[o.Space][o.Index][o.Offset:])
		}
		switch s.Kind {
		case program.Run:
			err = r.kernel(s, memory)
		case program.Routine:
			err = r.routine(s, memory[1:])
		case program.Copy:
			copy(memory[1][:s.Count], memory[2][:s.Count])
		case program.Branch:
			if memory[1][0] == 0 {
				s.Body = s.Else
			}
			err = r.run(s.Body, iterations)
		case program.Repeat, program.While:
			for i := 0; err == nil && (i < s.Count || s.Kind == program.While && memory[1][0] != 0); i++ {
				err = r.run(s.Body, append(iterations, i))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func addresses(memory [][]byte) []unsafe.Pointer {
	table := make([]unsafe.Pointer, len(memory))
	for i, m := range memory {
		table[i] = unsafe.Pointer(unsafe.SliceData(m))
	}
	return table
}

func (r *runner) routine(s program.Step, memory [][]byte) error {
	routine, err := host.ResolveRoutine(s.Host)
	for _, tile := range r.order(routine.Tiles) {
		routine.Run(addresses(memory), tile, tile+1, nil)
	}
	return err
}

func (r *runner) kernel(s program.Step, memory [][]byte) error {
	table := addresses(memory)
	var tiles []int
	for wave := range s.Waves {
		for _, tile := range r.order(s.Tiles) {
			tiles = append(tiles, wave*s.Tiles+tile)
		}
	}
	for _, tile := range tiles {
		var status int
		if r.Kernels != nil {
			status = r.Kernels[s.Kernel](&table[0], tile, tile+1)
		} else {
			status = looptest.Eval(r.unit.kernels[s.Kernel], r.unit.target, memory, tile, tile+1)
		}
		if status != 0 {
			return fmt.Errorf("check failed: %s", r.Failures[s.Failures[status-1]].Message)
		}
	}
	return nil
}
