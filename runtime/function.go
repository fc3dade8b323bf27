package runtime

import (
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gradc/gradc/internal/bridge"
	"github.com/gradc/gradc/internal/host"
	"github.com/gradc/gradc/internal/memory"
	"github.com/gradc/gradc/internal/program"
)

// A function exists along two axes, its sizes and the module that calls it:
//
//	              any module    one module
//	any sizes     definition    function
//	one choice    code          instance

type definition struct {
	name   string
	index  int            // among the module's functions
	ports  []program.Port // the inputs and then the outputs, as declared
	inputs int
	sums   []program.Port // the operands of its all-reduces, which are the same at all sizes

	sizeNames []string
	sizeMax   []int   // 0 for no limit
	sizeOf    [][]int // by input and axis: an index into sizeNames, or -1; nil for a fixed input

	permanent []*code // those that came with the program, the declared one first
	frames    frames
}

type function struct {
	*definition
	module    *Module
	origin    *function // from which a fork takes code and, if it can, caches
	instances instances
}

type code struct {
	bridge.Func
	sizes     []int
	constants []unsafe.Pointer
	hosts     map[*program.Host]host.Start
	operands  int // the most of any step, and the scratch
	sums      int // how many all-reduces there are, at any depth
}

type instance struct {
	*code
	reads, writes guards // disjoint
	cache         *cache
	lastUse       atomic.Int64
}

// A cache holds what Prepare has computed from one version of some variables.
type cache struct {
	stamp   atomic.Uint64 // of that version, or 0
	filling mutex
	data    unsafe.Pointer
}

func define(index int, f *program.Func) *definition {
	d := &definition{name: f.Name, index: index, ports: slices.Concat(f.Inputs, f.Outputs), inputs: len(f.Inputs)}
	d.sums, d.sizeOf = sumsOf(f.Compute), make([][]int, d.inputs)
	for i, p := range f.Inputs {
		for _, a := range p.Varying {
			s := slices.Index(d.sizeNames, a.Name)
			if s < 0 {
				s = len(d.sizeNames)
				d.sizeNames, d.sizeMax = append(d.sizeNames, a.Name), append(d.sizeMax, 0)
			}
			if a.Max > 0 && (d.sizeMax[s] == 0 || a.Max < d.sizeMax[s]) {
				d.sizeMax[s] = a.Max
			}
			if d.sizeOf[i] == nil {
				d.sizeOf[i] = slices.Repeat([]int{-1}, len(p.Shape))
			}
			d.sizeOf[i][a.Index] = s
		}
	}
	return d
}

func (d *definition) portName(p int) string {
	if p < d.inputs {
		return "input " + d.ports[p].Name
	}
	return "output " + d.ports[p].Name
}

func (d *definition) portError(p int, err error) error {
	return fmt.Errorf("%s: %s: %w", d.name, d.portName(p), err)
}

// load makes a compiled function ready to run.
func (d *definition) load(f bridge.Func) (_ *code, err error) {
	same := func(a, b program.Port) bool { return a.Name == b.Name && a.DType == b.DType }
	sameInput := func(a, b program.Port) bool { return same(a, b) && len(a.Shape) == len(b.Shape) }
	if !slices.EqualFunc(f.Inputs, d.ports[:d.inputs], sameInput) || !slices.EqualFunc(f.Outputs, d.ports[d.inputs:], same) {
		return nil, fmt.Errorf("its inputs and outputs are not those that it has at its declared sizes")
	}
	if need := max(f.Arena, f.Cache, f.Scratch); need > memory.Limit {
		return nil, fmt.Errorf("a call would need %v of memory, and the limit is %v", memory.Bytes(need), memory.Bytes(memory.Limit))
	}
	c := &code{Func: f, sizes: make([]int, len(d.sizeNames)), hosts: map[*program.Host]host.Start{}}
	for i, axes := range d.sizeOf {
		for axis, s := range axes {
			if s >= 0 {
				c.sizes[s] = f.Inputs[i].Shape[axis]
			}
		}
	}
	for _, data := range f.Constants {
		if uintptr(address(data))%program.Align != 0 {
			if data, err = alignedCopy(data); err != nil {
				return nil, fmt.Errorf("no room for its constants: %w", err)
			}
		}
		c.constants = append(c.constants, address(data))
	}
	if err := c.link(f.Prepare, f.Compute, f.Commit); err != nil {
		return nil, err
	}
	return c, d.checkSums(c)
}

func (c *code) interpreted() bool { return c.Eval != nil }

// link resolves the host calls among the steps, and counts their operands.
func (c *code) link(lists ...[]program.Step) (err error) {
	for _, s := range slices.Concat(lists...) {
		c.operands = max(c.operands, 1+len(s.Operands))
		if s.Kind == program.Start {
			if s.Host.Name == host.AllReduce {
				c.sums++
			}
			if c.hosts[s.Host], err = host.Resolve(s.Host); err != nil {
				return err
			}
		}
		if err := c.link(s.Body, s.Else); err != nil {
			return err
		}
	}
	return nil
}

func (m *Module) instantiate(c *code) *instance {
	in := &instance{code: c, writes: m.guardsOf(c.Writes), cache: &cache{filling: newMutex()}}
	in.reads = slices.DeleteFunc(m.guardsOf(c.Reads, c.Cached), func(g *guard) bool {
		return slices.Contains(in.writes, g)
	})
	return in
}

// shares reports whether m and other have the very same variables at these indices.
func (m *Module) shares(other *Module, variables []int) bool {
	return !slices.ContainsFunc(variables, func(i int) bool { return m.vars[i] != other.vars[i] })
}

// fork returns fn as a function of m. Its origin is the oldest module whose cache it
// can use, or else the first of all, so that forks of forks do not keep each other alive.
func (fn *function) fork(m *Module) *function {
	cached := fn.permanent[0].Cached
	origin := fn
	for origin.origin != nil && (m.shares(origin.origin.module, cached) || !m.shares(origin.module, cached)) {
		origin = origin.origin
	}
	return &function{definition: fn.definition, module: m, origin: origin}
}
