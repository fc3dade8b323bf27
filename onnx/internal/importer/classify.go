package importer

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
)

// This file says which of a file's tensors become variables, and which of its
// inputs decide a shape.

// A Weight is a tensor that becomes a variable.
type Weight struct {
	Name    string
	Data    *ir.Array
	Block   *memory.Block // holds the data, or is nil
	Trained bool
	Use     Use

	value *value
}

// sources returns the values whose elements v's are computed from.
func (v *value) sources() []*value {
	var list []*value
	switch n := v.def; {
	case v.loop != nil:
		list = v.loop.carriedInto(v.index)
	case n != nil:
		for i, in := range n.in {
			if !slices.Contains(n.typeOnly, i) {
				list = append(list, in)
			}
		}
		for _, g := range n.graphs {
			if n.kind == "If" && v.index < len(g.results) {
				list = append(list, g.results[v.index])
			} else {
				list = append(list, g.results...)
			}
		}
	}
	return slices.DeleteFunc(list, func(v *value) bool { return v == nil })
}

// carriedInto returns what a loop passes to its body's i-th parameter.
func (n *node) carriedInto(i int) []*value {
	first, next := i, i
	switch scanned, _ := n.attrs["num_scan_inputs"].(int); {
	case n.kind == "Loop" && i < 2: // the iteration, and true
		return nil
	case n.kind == "Loop":
		next--
	case i >= len(n.graphs[0].params)-scanned:
		next = -1
	}
	if n.kind == "Scan" && n.opset < 9 {
		first++
	}
	return []*value{at(n.in, first), at(n.graphs[0].results, next)}
}

// at returns an entry of a list, or nil.
func at(list []*value, i int) *value {
	if i < 0 || i >= len(list) {
		return nil
	}
	return list[i]
}

func (v *value) isInput() bool { return v.data == nil && v.def == nil && v.loop == nil }

// reach returns the values that can be reached from roots by steps of next.
func reach(roots []*value, next func(*value) []*value) map[*value]bool {
	seen := map[*value]bool{}
	for stack := slices.Clone(roots); len(stack) > 0; {
		v := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; v != nil && !seen[v] {
			seen[v], stack = true, append(stack, next(v)...)
		}
	}
	return seen
}

func (l *linker) classify(p *Program) {
	var fixed, conditions []*value
	settings, states := map[*value]bool{}, map[*value]bool{}
	for _, n := range l.nodes {
		for i, v := range n.in {
			if slices.Contains(n.fixed, i) {
				fixed = append(fixed, v)
			}
			settings[v] = settings[v] || slices.Contains(n.settings, i)
			states[v] = states[v] || slices.Contains(n.states, i)
		}
		if n.kind == "If" {
			conditions = append(conditions, at(n.in, 0))
		}
	}
	states = reach(keysOf(states), func(v *value) []*value {
		if v.def != nil && v.def.kind == "Identity" { // with which PyTorch shares equal weights
			return v.def.in
		}
		return nil
	})

	users := map[*value][]*value{}
	for v := range reach(fixed, (*value).sources) {
		for _, source := range v.sources() {
			users[source] = append(users[source], v)
		}
		if v.isInput() {
			p.Inputs[v.index].Decides = true
		} else if v.loop != nil {
			v.loop.unroll = true
		}
	}
	for _, condition := range conditions {
		p.markSwitches(condition)
	}

	// A weight stays a variable if the shape would depend on an input anyway.
	open := reach(p.main.params, func(v *value) []*value { return users[v] })
	constants := reach(slices.DeleteFunc(fixed, func(v *value) bool { return open[v] }), (*value).sources)
	uses := l.matrixUses()
	taken := map[string]bool{"": true}
	for _, v := range l.data {
		a := v.data
		lone := a.Elements() == 1
		if !a.DType.IsFloat() || a.Elements() == 0 || constants[v] || lone && (settings[v] || v.literal && a.Rank() == 0) {
			if v.block != nil { // the passes hand a constant's bytes around, and would not keep their block
				v.data = ir.NewArray(a.Type)
				copy(v.data.Data, a.Data)
			}
			continue
		}
		name := v.name
		for i := 2; taken[name]; i++ { // graphs side by side may use one name
			name = fmt.Sprintf("%s#%d", v.name, i)
		}
		taken[name] = true
		// Exporters store an epsilon, or a mask of infinities, just as they store a weight.
		trained := !states[v] && (!lone || a.Rank() == 1) && isFinite(a)
		p.Weights = append(p.Weights, Weight{name, a, v.block, trained, uses[v], v})
	}
}

// markSwitches marks the inputs behind a condition, unless one of them is data: a float.
func (p *Program) markSwitches(condition *value) {
	var inputs []*Input
	for v := range reach([]*value{condition}, (*value).sources) {
		if v.isInput() {
			if t, _ := p.Inputs[v.index].Elem.DType(); t.IsFloat() {
				return
			}
			inputs = append(inputs, &p.Inputs[v.index])
		}
	}
	for _, in := range inputs {
		in.Decides = true
	}
}

func keysOf(set map[*value]bool) (list []*value) {
	for v, in := range set {
		if in {
			list = append(list, v)
		}
	}
	return list
}

func isFinite(a *ir.Array) bool {
	for i := range a.Elements() {
		if v := a.At(i); math.IsNaN(v) || math.IsInf(v, 0) {
			return false
		}
	}
	return true
}
