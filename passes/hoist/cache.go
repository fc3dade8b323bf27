package hoist

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/unpack"
)

// This file chooses the entries of the module's cache. Each is a Once node that
// keeps the results of one invariant node, and reads only what that needs. So the same
// work is the same entry in every function, and a write leaves other entries as they are.
//
// What is computed from variables is kept only if it is no larger than what it reads.
// An expansion, such as a dequantized weight or a bias for each pair of positions, is
// computed in each call, from the nearest values that are kept.
//
// A table that reads no variable is a constant that happens to be computed. It is kept,
// unless a few instructions make each element and the call reads all of them, as with a mask.

// maxCheapOps is the most simple ops of which a mask is made. A causal mask with a window
// takes about six.
const maxCheapOps = 8

// A cacher has what is known about the invariant values of a function's body.
type cacher struct {
	invariant set
	unpacked  set // computed wherever they are read, and so never kept
	facts     map[*ir.Value]facts
	kept      map[*ir.Node]bool
}

// facts describe all the work behind a value.
type facts struct {
	ops           int  // for each element; above maxCheapOps if there are more, or if one is not simple
	readsVariable bool // or else it is a table
	largestSource int  // in bytes, among the variables and constants that it reads
}

// outOfCall returns r with Once nodes at its start. Its parameters that are listed as
// fixed are variables.
func outOfCall(r *ir.Region, fixed []int) *ir.Region {
	c := cacher{invariant: invariants(r, fixed, anyNode), facts: map[*ir.Value]facts{}, kept: map[*ir.Node]bool{}}
	c.unpacked = unpack.Trees{}.Inside(r)
	for _, p := range rewrite.Pick(r.Params, fixed) {
		c.facts[p] = facts{readsVariable: true, largestSource: p.Bytes()}
	}
	for _, n := range r.Nodes {
		if c.invariant.computes(n) {
			c.learn(n)
		}
	}
	c.keepForCall(r)
	if len(c.kept) == 0 {
		return r
	}
	c.keepShared(r)

	b, m := rewrite.Begin(r)
	for _, n := range r.Nodes {
		switch {
		case n.Op == ir.Const:
			m.Set(n.Results, b.Copy(n))
		case c.kept[n]:
			recipe, sources := c.extract(n)
			b.Origin = n.Origin
			m.Set(n.Results, b.EmitNode(ir.Once, ir.Attrs{}, []*ir.Region{recipe}, m.Get(sources)...))
		}
	}
	for _, old := range r.Nodes {
		if old.Op != ir.Const && !c.kept[old] {
			m.Set(old.Results, b.Keep(rewrite.Like(old, m.Get(old.Args))))
		}
	}
	return b.Return(m.Get(r.Results)...)
}

// learn records the facts of n's results.
func (c *cacher) learn(n *ir.Node) {
	var f facts
	for _, arg := range n.Args {
		of := c.facts[arg]
		f.ops += of.ops
		f.readsVariable = f.readsVariable || of.readsVariable
		f.largestSource = max(f.largestSource, of.largestSource)
	}
	switch {
	case n.Op == ir.Const:
		f.largestSource = n.Results[0].Bytes()
	case isRematerializable(n.Results[0]):
	case isSimple(n.Op):
		f.ops = min(f.ops, maxCheapOps) + 1
	default:
		f.ops = maxCheapOps + 1
	}
	for _, v := range n.Results {
		c.facts[v] = f
	}
}

// isSimple reports whether op takes about one instruction for each element.
func isSimple(op ir.Op) bool {
	switch op {
	case ir.Neg, ir.Abs, ir.Add, ir.Sub, ir.Mul, ir.Max, ir.Min, ir.Not, ir.And, ir.Or, ir.Xor,
		ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Select, ir.Convert:
		return true
	}
	return false
}

// keepForCall walks back from what each call computes, to the first values that are worth keeping.
func (c *cacher) keepForCall(r *ir.Region) {
	needed, readInPart := set{}, set{}
	for _, v := range r.Results {
		needed[v] = true
	}
	for _, n := range slices.Backward(r.Nodes) {
		inPart := false // whether the call reads only some elements of n's operands
		if c.invariant.computes(n) {
			v := n.Results[0]
			if !slices.ContainsFunc(n.Results, func(v *ir.Value) bool { return needed[v] }) {
				continue
			}
			if !isRematerializable(v) && c.isWorthKeeping(n, readInPart[v]) {
				c.kept[n] = true
				continue
			}
			inPart = readInPart[v]
		}
		for i, arg := range n.Args {
			needed[arg] = true
			if inPart || i == 0 && picks(n) {
				readInPart[arg] = true
			}
		}
	}
}

// picks reports whether n may read only some elements of its first operand.
func picks(n *ir.Node) bool { return n.Op == ir.Slice || n.Op == ir.Gather }

func (c *cacher) isWorthKeeping(n *ir.Node, readInPart bool) bool {
	if c.unpacked[n.Results[0]] {
		return false
	}
	f := c.facts[n.Results[0]]
	if !f.readsVariable && (readInPart || f.ops > maxCheapOps) {
		return true
	}
	return c.readsAsMuchAsItHolds(n)
}

// readsAsMuchAsItHolds compares n's results with the variables and constants behind them.
func (c *cacher) readsAsMuchAsItHolds(n *ir.Node) bool {
	missing := 0
	for _, v := range n.Results {
		missing += v.Bytes()
	}
	if missing <= c.facts[n.Results[0]].largestSource {
		return true // the usual case, which needs no search
	}
	seen, queue := set{}, slices.Clone(n.Args)
	for len(queue) > 0 && missing > 0 {
		v := queue[0]
		queue = queue[1:]
		switch {
		case seen[v]:
		case v.Def == nil || v.Op() == ir.Const:
			missing -= v.Bytes()
		default:
			queue = append(queue, v.Def.Args...)
		}
		seen[v] = true
	}
	return missing <= 0
}

// keepShared makes entries of the costly work that several entries need, which would
// otherwise be compiled and run once for each: an encoder before each layer's keys, say.
func (c *cacher) keepShared(r *ir.Region) {
	several := new(ir.Node)
	neededBy := map[*ir.Node]*ir.Node{} // an entry, or several
	for _, n := range slices.Backward(r.Nodes) {
		entry := neededBy[n]
		if entry == several && !isRematerializable(n.Results[0]) && c.facts[n.Results[0]].ops > maxCheapOps && c.isWorthKeeping(n, false) {
			c.kept[n] = true
		}
		if c.kept[n] {
			entry = n
		}
		for _, arg := range n.Args {
			switch other := neededBy[arg.Def]; {
			case entry == nil || arg.Def == nil:
			case other == nil || other == entry:
				neededBy[arg.Def] = entry
			default:
				neededBy[arg.Def] = several
			}
		}
	}
}

// extract returns a region that computes n's results, and its operands: variables, stored
// constants and other entries. The order of both follows from the work alone, and not
// from where the function has it.
func (c *cacher) extract(n *ir.Node) (recipe *ir.Region, sources []*ir.Value) {
	b, inner := rewrite.New(), rewrite.Mapping{}
	var fetch func(values []*ir.Value) []*ir.Value
	fetch = func(values []*ir.Value) []*ir.Value {
		for _, v := range values {
			switch {
			case inner[v] != nil:
			case v.Def == nil || c.kept[v.Def] || v.Op() == ir.Const && v.Elements() > 1:
				inner[v] = b.Param(v.Type)
				sources = append(sources, v)
			default:
				inner.Set(v.Def.Results, b.Copy(v.Def, fetch(v.Def.Args)...))
			}
		}
		return inner.Get(values)
	}
	recipe = b.Return(b.Copy(n, fetch(n.Args)...)...)
	return recipe, sources
}
