package check

import (
	"slices"

	"github.com/gradc/gradc/ir"
)

// This file holds what the facts about values share, and two of them: the exact values
// that labels take, and the input's axis that an axis runs with. Ranges are in span.go,
// and meanings in meaning.go. Each is a memoized recursion from a value to its
// operands, so all the questions together cost no more than one walk of the graph.

// facts remembers what has been worked out about values. Each kind of fact
// follows the data forwards, and is computed only when a check asks for it.
type facts struct {
	spans    memo[*ir.Value, span]
	meanings memo[*ir.Value, meaning]
	sets     memo[*ir.Value, valueSet]
	clamps   memo[*ir.Value, *ir.Node]
	axes     memo[axisOf, axisOf]
	routes   memo[*ir.Value, route]
}

type memo[K comparable, V any] map[K]V

func (m *memo[K, V]) get(key K, compute func(K) V) V {
	if *m == nil {
		*m = memo[K, V]{}
	}
	v, ok := (*m)[key]
	if !ok {
		v = compute(key)
		(*m)[key] = v
	}
	return v
}

// source returns the value whose elements v has, if v only hands them across
// the edge of a region, and otherwise v. Nothing is known of a loop's carries.
func (f *function) source(v *ir.Value) *ir.Value {
	for v.Def == nil || len(v.Def.Regions) > 0 {
		var from []*ir.Value
		for e := range f.graph.Into(v) {
			from = append(from, e.From)
		}
		if len(from) != 1 {
			break
		}
		v = from[0]
	}
	return v
}

// copied returns the operands of n if its result holds only copies of their elements.
func copied(n *ir.Node) []*ir.Value {
	switch n.Op {
	case ir.Gather, ir.Check, ir.CheckFinite, ir.Limit:
		return n.Args[:1]
	case ir.Concat, ir.Pad, ir.Padded:
		return n.Args
	case ir.Select:
		return n.Args[1:]
	case ir.ScatterSet:
		return []*ir.Value{n.Args[0], n.Args[2]}
	}
	if n.Op.Is(ir.View | ir.Marker) {
		return n.Args
	}
	return nil
}

// uniform returns the number in every element of v, if that is known.
func (f *function) uniform(v *ir.Value) (float64, bool) {
	s := f.span(v)
	return s.lo, s.lo == s.hi
}

// A valueSet lists the values that a tensor's elements are sure to take, or may
// take as its data decides. It is empty if they are not known exactly.
type valueSet struct {
	values   []float64
	from     *ir.Node
	constant bool
}

// values returns the set of v's elements.
func (f *function) values(v *ir.Value) valueSet { return f.sets.get(f.source(v), f.findValues) }

func (f *function) findValues(v *ir.Value) valueSet {
	n := v.Def
	if n == nil {
		return valueSet{}
	}
	of := func(i int) valueSet { return f.values(n.Args[i]) }
	switch {
	case n.Op == ir.Const:
		all := make([]float64, v.Elements())
		for i := range all {
			all[i] = n.Attrs.Data.At(i)
		}
		slices.Sort(all)
		return valueSet{slices.Compact(all), n, true}
	case n.Op == ir.Iota && v.Elements() > 0:
		return valueSet{[]float64{0, float64(v.Shape[n.Attrs.Axis] - 1)}, n, true}
	case v.DType == ir.Bool:
		return valueSet{[]float64{0, 1}, n, false}
	case n.Op == ir.Convert && n.Args[0].DType == ir.Bool && len(of(0).values) == 0:
		return valueSet{[]float64{0, 1}, n, false}
	case n.Op == ir.Convert:
		return of(0).mapped(func(x float64) float64 { return ir.Scalar(v.DType, x).At(0) })
	case n.Op == ir.Select:
		if x, y := of(1), of(2); len(x.values) == 1 && len(y.values) == 1 && !of(0).constant {
			return valueSet{slices.Concat(x.values, y.values), n, false}
		}
	case n.Op == ir.Concat:
		all := valueSet{from: n, constant: true}
		for i := range n.Args {
			if len(of(i).values) == 0 {
				return valueSet{}
			}
			all.values = append(all.values, of(i).values...)
		}
		slices.Sort(all.values)
		all.values = slices.Compact(all.values)
		return all
	case n.Op == ir.Neg:
		return of(0).mapped(func(x float64) float64 { return -x })
	case arithmetic[n.Op] != nil && (v.DType.IsFloat() || n.Op != ir.Div):
		apply := func(x, y float64) float64 { return ir.Scalar(v.DType, arithmetic[n.Op](x, y)).At(0) }
		x, y := of(0), of(1)
		if len(y.values) == 1 {
			return x.mapped(func(x float64) float64 { return apply(x, y.values[0]) })
		}
		if len(x.values) == 1 {
			return y.mapped(func(y float64) float64 { return apply(x.values[0], y) })
		}
	case len(copied(n)) == 1:
		// A part of a constant may leave out the very values that are wrong.
		x := of(0)
		if parts := copiedParts(n); len(parts) == 1 {
			x = f.values(parts[0])
		}
		takesPart := n.Op == ir.Slice || n.Op == ir.Gather || n.Op == ir.Window
		if !x.constant || len(x.values) == 1 || !takesPart {
			return x
		}
	}
	return valueSet{}
}

func (s valueSet) mapped(f func(float64) float64) valueSet {
	s.values = each(s.values, f)
	return s
}

var arithmetic = map[ir.Op]func(x, y float64) float64{
	ir.Add: func(x, y float64) float64 { return x + y },
	ir.Sub: func(x, y float64) float64 { return x - y },
	ir.Mul: func(x, y float64) float64 { return x * y },
	ir.Div: func(x, y float64) float64 { return x / y },
	ir.Max: func(x, y float64) float64 { return max(x, y) },
	ir.Min: func(x, y float64) float64 { return min(x, y) },
}

// An axisOf is one axis of a value.
type axisOf struct {
	v    *ir.Value
	axis int
}

// axisOrigin returns the axis of an input, or else of a variable, that runs with
// a. It returns the zero axisOf if there is none.
func (f *function) axisOrigin(a axisOf) axisOf { return f.axes.get(a, f.findAxisOrigin) }

func (f *function) findAxisOrigin(a axisOf) (found axisOf) {
	if outer := f.source(a.v); outer != a.v { // a loop adds or takes a leading axis
		a.axis += outer.Rank() - a.v.Rank()
		if a.axis < 0 {
			return axisOf{}
		}
		a.v = outer
	}
	n := a.v.Def
	if f.ports[a.v] != nil {
		return a
	}
	if n == nil || a.v.Index > 0 {
		return axisOf{}
	}
	for i, arg := range n.Args {
		for axis := range arg.Rank() {
			merged := n.Op == ir.Reshape && axis == 0 && a.axis == 0 && arg.Shape[0] > 1 && a.v.Shape[0]%arg.Shape[0] == 0
			if n.ResultAxis(i, axis) != a.axis && !merged {
				continue
			}
			if origin := f.axisOrigin(axisOf{arg, axis}); origin.v != nil {
				found = origin
				if f.ports[origin.v].Role == ir.RoleArgument {
					return origin
				}
			}
		}
	}
	return found
}

// isBatch reports whether a is the batch axis of an input: the one that varies
// under that name, or else the first.
func (f *function) isBatch(a axisOf) bool {
	port := f.ports[a.v]
	if port == nil || port.Role != ir.RoleArgument {
		return false
	}
	if i := slices.IndexFunc(port.Varying, func(axis ir.Axis) bool { return axis.Name == "batch" }); i >= 0 {
		return port.Varying[i].Index == a.axis
	}
	return a.axis == 0
}
