package builder

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// FunctionalCall returns the results of body, inside which the variables that weights names
// read as those tensors. Layers then run on other weights, and gradients pass to the tensors.
// The names are as seen from the scope g, such as "fc1.weight". Calls may nest.
//
// If body assigns such a variable, as batch norm does its running statistics, the
// variable stays as it was, and its entry in weights takes the new value.
func FunctionalCall[Y Tensors](g *Graph, weights map[string]Tensor, body func() Y) Y {
	var results Y
	finished := false
	poison := g.op("FunctionalCall", func(b *build) Tensor {
		if body == nil {
			b.misusef("the function is nil")
		}
		for _, name := range slices.Sorted(maps.Keys(weights)) {
			v, t := b.variableIn(g, name), weights[name]
			b.requireStandIn(v, t)
			restore := b.substitute(v, t)
			defer func() {
				if last, assigned := restore(); assigned {
					weights[name] = last
				}
			}()
		}
		b.callback(func() { results = body() })
		finished = true
		return Tensor{}
	})
	if !finished {
		return fromList[Y]([]Tensor{trainsWith(poison)})
	}
	return results
}

// ByName returns weights for a [FunctionalCall] in the scope g, in which ts[i] stands for vs[i].
func (g *Graph) ByName(vs []*Variable, ts []Tensor) map[string]Tensor {
	weights := make(map[string]Tensor, len(vs))
	poison := g.op("ByName", func(b *build) Tensor {
		if len(vs) != len(ts) {
			b.misusef("there are %d variables, but %d tensors", len(vs), len(ts))
		}
		for i, v := range vs {
			b.admitVariable(v)
			if !within(v.Name(), g.name) {
				b.misusef("%s is not in the scope %s", v.Name(), g.name)
			}
			name := g.local(v)
			if earlier, ok := weights[name]; ok && earlier != ts[i] {
				b.misusef("%s is given two tensors; a tied weight is one variable", v.Name())
			}
			weights[name] = ts[i]
		}
		return Tensor{}
	})
	if poison.in != nil { // so that the call is poisoned too
		for _, v := range g.Variables() {
			weights[g.local(v)] = poison
		}
	}
	return weights
}

// local returns the name of v, a variable in the scope, as seen from there.
func (g *Graph) local(v *Variable) string {
	if g.name == "" {
		return v.Name()
	}
	return strings.TrimPrefix(v.Name()[len(g.name):], ".")
}

// variableIn returns the variable that the scope g knows as name.
func (b *build) variableIn(g *Graph, name string) *Variable {
	if v := b.byName[g.qualify(name)]; v != nil && b.declared(v) {
		return v
	}
	const listed = 8
	var names []string
	for _, v := range g.Variables() {
		names = append(names, g.local(v))
	}
	if len(names) > listed {
		names = append(names[:listed], "...")
	}
	b.fail(diag.Diagnostic{
		Code:    diag.Misuse,
		Message: fmt.Sprintf("%s: there is no variable %s", b.call, g.qualify(name)),
		Fixes: []string{
			fmt.Sprintf("name it as seen from the scope, which has %v", names),
			"give a tied weight once, under the name of the layer that declares it",
		},
	})
	return nil
}

func (b *build) requireStandIn(v *Variable, t Tensor) {
	if v.whole != nil {
		b.misusef("%s is stored as %v, and its layer reads that form; keep it in builder.Float32", v.whole.Name(), v.whole.narrow.Precision)
	}
	b.admit(t)
	if t.val.Bound != nil {
		b.refusePadding(fmt.Errorf("%v is a selection, and a variable has %w", t, ir.ErrPadding))
	}
	if !t.val.Equal(v.decl.Type) {
		b.fail(diag.Diagnostic{
			Code:    diag.Shape,
			Message: fmt.Sprintf("%s: %s is %v, but is given %v", b.call, v.Name(), v.decl.Type, t),
			Related: []diag.Related{{Pos: v.decl.Pos, Message: v.Name() + " is declared here"}, b.origin(t, "the tensor")},
		})
	}
}

// substitute gives v a history of its own in the current frame, which starts with t.
// restore ends that, and returns its last value.
func (b *build) substitute(v *Variable, t Tensor) (restore func() (last Tensor, assigned bool)) {
	fr, outer := b.frame, *v
	history, earlier := fr.history(v), len(fr.assigned)
	if _, ok := fr.before[v]; !ok {
		fr.before[v] = v.Tensor // or an assignment would note t there
	}
	// The alias gives v a gradient of its own, even if t stands for another variable too.
	v.Tensor = b.emit(ir.Alias, ir.Attrs{}, t)
	v.substituted = true
	fr.versions[v] = []Tensor{v.Tensor}
	return func() (Tensor, bool) {
		last, assigned := v.Tensor, len(fr.versions[v]) > 1
		*v = outer
		fr.versions[v] = history
		others := slices.DeleteFunc(fr.assigned[earlier:], func(u *Variable) bool { return u == v })
		fr.assigned = fr.assigned[:earlier+len(others)]
		return last, assigned
	}
}
