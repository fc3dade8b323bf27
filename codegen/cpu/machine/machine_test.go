package machine

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// These tests show what Compile chooses. That the code computes the right values is tested beside each emitter.

// processor has registers to spare, and lets a vector op take its second argument from memory.
var processor = Processor{
	VectorBytes: 32, Registers: [classes]uint32{General: 0xff, Vector: 0xff}, Table: 0, First: 1, Last: 2, Scratch: 8,
	MemoryArgs: func(op loop.Op, k loop.Kind) uint8 {
		if k.IsFloat() && op != loop.Store {
			return 0b10
		}
		return 0
	},
}

// A program writes a kernel that works on vectors in its one operand.
type program struct{ *loop.Builder }

func (p program) at(i loop.Reg) loop.Addr { return loop.Addr{Operand: 1}.Indexed(i, 32) }

func (p program) load() loop.Reg { return p.Load(loop.F32, dtype.F32, p.at(loop.Reg{}), 8) }

func (p program) store(x loop.Reg) { p.Store(dtype.F32, p.at(loop.Reg{}), x, 8) }

// compile returns a program's vector instructions, with braces around each body within
// the loop over tiles. An op with an argument in memory ends in "[]".
func compile(write func(p program)) string {
	p := program{loop.NewBuilder(loop.AVX2, 1)}
	write(p)
	var words []string
	Compile(p.Kernel(), &processor, func(in *Instr) {
		switch {
		case in.Op == loop.For:
			words = append(words, "{")
		case in.Op == loop.If:
			words = append(words, "if {")
		case in.Op == End:
			words = append(words, "}")
		case in.Args[1].Place == Memory:
			words = append(words, in.Op.String()+"[]")
		case in.Kind.IsFloat() || in.Op == loop.Store || in.Op == loop.Mul:
			words = append(words, in.Op.String())
		}
	})
	withoutTiles := strings.Replace(strings.Join(words, " "), "{ ", "", 1)
	return strings.TrimSuffix(withoutTiles, " }")
}

func TestDecisions(t *testing.T) {
	for _, c := range []struct {
		name, want string
		write      func(p program)
	}{
		{"a load with one user is folded", "load add[] store", func(p program) {
			p.store(p.Do(loop.Add, p.load(), p.load()))
		}},
		{"a load with two users is not", "load load add sub store", func(p program) {
			x, y := p.load(), p.load()
			p.store(p.Do(loop.Sub, p.Do(loop.Add, x, y), y))
		}},
		{"a load does not move past a store", "load load store add store", func(p program) {
			x, y := p.load(), p.load()
			p.store(x)
			p.store(p.Do(loop.Add, x, y))
		}},
		{"a common subexpression is computed once", "load sqrt add store", func(p program) {
			x := p.load()
			p.store(p.Do(loop.Add, p.Do(loop.Sqrt, x), p.Do(loop.Sqrt, x)))
		}},
		{"an invariant is hoisted", "load sqrt { store }", func(p program) {
			x := p.load()
			p.For(4, func(loop.Reg) { p.store(p.Do(loop.Sqrt, x)) })
		}},
		{"an invariant leaves a loop, and stays in its branch", "load if { sqrt { store } }", func(p program) {
			x := p.load()
			p.If(p.Tile(), func() { p.For(4, func(loop.Reg) { p.store(p.Do(loop.Sqrt, x)) }) })
		}},
		{"a load is not hoisted", "{ load sqrt store }", func(p program) {
			p.For(4, func(loop.Reg) { p.store(p.Do(loop.Sqrt, p.load())) })
		}},
		{"dead code is removed, accumulators too", "load { } store", func(p program) {
			x := p.load()
			unused := p.Var(p.Do(loop.Sqrt, x))
			p.For(4, func(loop.Reg) { p.Update(unused, loop.Add, unused, x) })
			p.store(x)
		}},
		{"an address advances without a multiplication", "load { store }", func(p program) {
			x := p.load()
			p.For(4, func(i loop.Reg) { p.Store(dtype.F32, p.at(i), x, 8) })
		}},
		{"a constant is loaded before the loop", "move { store }", func(p program) {
			p.For(4, func(loop.Reg) { p.store(p.Float(loop.F32, 1)) })
		}},
	} {
		if got := compile(c.write); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
