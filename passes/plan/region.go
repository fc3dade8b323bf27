package plan

import (
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/program"
)

// A planner turns one region into tasks. It deals in roots: the values that
// have memory of their own, of which all others are aliases.
type planner struct {
	plan   *Plan
	region *ir.Region
	depth  int // of loops around the region
	tasks  []*Task

	roots   map[*ir.Value]*ir.Value
	lastUse map[*ir.Value]int // the index of the last node to read a root; past the end for a result
	places  map[*ir.Value]Place
	wanted  map[*ir.Value]Place // where a root must end up, and so had best be made
	owned   map[*Buffer]bool    // the buffers that this region made, and so may overwrite
	now     int                 // the index of the node being planned
}

func (p *Plan) newPlanner(r *ir.Region, params []Place, depth int) *planner {
	pl := &planner{
		plan: p, region: r, depth: depth,
		roots: map[*ir.Value]*ir.Value{}, lastUse: map[*ir.Value]int{},
		places: map[*ir.Value]Place{}, wanted: map[*ir.Value]Place{}, owned: map[*Buffer]bool{},
	}
	for i, v := range r.Params {
		pl.places[v] = params[i]
		pl.lastUse[v] = -1 // until a node reads it
	}
	for i, n := range r.Nodes {
		for j, v := range n.Results {
			isToken := n.Op == ir.HostStart && j == 0
			if n.Op == ir.Reshape || n.Op == ir.Barrier || n.Op == ir.HostWait || isToken {
				pl.roots[v] = pl.root(n.Args[j])
			}
		}
		pl.use(i, n.Args...)
	}
	pl.use(len(r.Nodes), r.Results...)
	return pl
}

func (pl *planner) root(v *ir.Value) *ir.Value {
	if root, ok := pl.roots[v]; ok {
		return root
	}
	return v
}

func (pl *planner) use(when int, values ...*ir.Value) {
	for _, v := range values {
		pl.lastUse[pl.root(v)] = when
	}
}

func (pl *planner) placesOf(values ...*ir.Value) []Place {
	places := make([]Place, len(values))
	for i, v := range values {
		places[i] = pl.places[pl.root(v)]
		places[i].Type = v.Type
	}
	return places
}

func (pl *planner) add(t *Task) { pl.tasks = append(pl.tasks, t) }

func (at Place) same(other Place) bool {
	return at.Buffer == other.Buffer && at.Start == other.Start && slices.Equal(at.Strides, other.Strides)
}

func (pl *planner) copy(to, from Place) Place {
	if !to.same(from) && from.Type.Bytes() > 0 {
		pl.add(&Task{Kind: program.Copy, In: []Place{from}, Out: []Place{to}})
	}
	return to
}

func (pl *planner) fresh(t ir.Type) Place {
	at := Place{Buffer: &Buffer{Space: program.InArena, Bytes: t.Bytes()}, Type: t}
	pl.owned[at.Buffer] = true
	return at
}

// nested returns the tasks that run r and leave its results in dests.
func (pl *planner) nested(r *ir.Region, params, dests []Place, depth int) []*Task {
	inner := pl.plan.newPlanner(r, params, depth)
	for i, v := range r.Results {
		inner.wanted[inner.root(v)] = dests[i]
	}
	for i, n := range r.Nodes {
		inner.now = i
		inner.node(n)
	}
	// A carry that moves to another carry's place must be saved before any is overwritten.
	results := inner.placesOf(r.Results...)
	for i, from := range results {
		overwritten := slices.ContainsFunc(dests, from.same) && slices.ContainsFunc(params, from.same)
		if overwritten && !from.same(dests[i]) && inner.root(r.Results[i]).Def == nil {
			results[i] = inner.copy(inner.fresh(from.Type), from)
		}
	}
	for i, from := range results {
		inner.copy(dests[i], from)
	}
	return inner.tasks
}

// allocate gives a result of the current node a place: the one where it is
// wanted, or that of an operand which dies here, or a new one. mayReplace says
// which operands the node could write this result over.
func (pl *planner) allocate(v *ir.Value, mayReplace func(arg int) bool) Place {
	n := v.Def
	// vacates reports whether nothing reads root after v is written.
	vacates := func(root *ir.Value) bool {
		for i, arg := range n.Args {
			if pl.root(arg) == root && !mayReplace(i) {
				return false
			}
		}
		return pl.lastUse[root] <= pl.now
	}
	at, ok := pl.wanted[v]
	occupies := func(param *ir.Value) bool { return pl.places[param].Buffer == at.Buffer && !vacates(param) }
	if !ok || slices.ContainsFunc(pl.region.Params, occupies) {
		at, ok = pl.dyingOperand(n, func(arg int) bool { return mayReplace(arg) && vacates(pl.root(n.Args[arg])) })
	}
	if !ok {
		at = pl.fresh(v.Type)
	}
	at.Type = v.Type
	pl.places[v] = at
	return at
}

// dyingOperand returns the place of an operand that dies in n, and that no other result has taken.
func (pl *planner) dyingOperand(n *ir.Node, dies func(arg int) bool) (Place, bool) {
	for i, arg := range n.Args {
		at := pl.places[pl.root(arg)]
		hasTaken := func(result *ir.Value) bool { return pl.places[result].Buffer == at.Buffer }
		if pl.owned[at.Buffer] && dies(i) && !slices.ContainsFunc(n.Results, hasTaken) {
			return at, true
		}
	}
	return Place{}, false
}

func never(int) bool { return false }

// startingAs gives a result a place that holds a copy of an operand, which is
// free if the operand dies here.
func (pl *planner) startingAs(v *ir.Value, arg int) Place {
	return pl.copy(pl.allocate(v, func(i int) bool { return i == arg }), pl.placesOf(v.Def.Args[arg])[0])
}

func (pl *planner) node(n *ir.Node) {
	t := &Task{Node: n, In: pl.placesOf(n.Args...)}
	switch n.Op {
	case ir.Reshape, ir.Barrier:
		return
	case ir.Const:
		data := n.Attrs.Data
		pl.places[n.Results[0]] = Place{Buffer: &Buffer{Space: program.InConstant, Data: data, Value: n.Results[0], Bytes: data.Bytes()}}
		return
	case ir.Once:
		pl.once(n, t.In)
		return
	case ir.Kernel:
		t.Kind = program.Run
		t.Kernel = kernel.Of(n.Regions[0])
		for i, v := range n.Results {
			t.Out = append(t.Out, pl.allocate(v, func(arg int) bool { return t.Kernel.CanOverwrite(i, arg) }))
		}
	case ir.Scan, ir.While:
		pl.loop(t)
	case ir.Cond:
		for _, v := range n.Results {
			t.Out = append(t.Out, pl.allocate(v, never))
		}
		t.Kind = program.Branch
		t.Body = pl.nested(n.Regions[0], t.In[1:], t.Out, pl.depth)
		t.Else = pl.nested(n.Regions[1], t.In[1:], t.Out, pl.depth)
	case ir.HostStart:
		for i, v := range n.Results[1:] {
			t.Out = append(t.Out, pl.startingAs(v, 1+i))
		}
		t.Kind = program.Start
		t.In = t.Out // the call works on its own copies
	case ir.HostWait:
		t.Kind = program.Wait
		t.In = t.In[1:] // all but the token
	default:
		if !n.Op.Is(ir.Routine) {
			panic("gradc: internal error: " + string(n.Op) + " was not fused")
		}
		t.Kind = program.Routine
		for _, v := range n.Results {
			t.Out = append(t.Out, pl.allocate(v, never))
		}
	}
	pl.add(t)
}

// loop plans a scan or a while. Each carry has one place for all iterations, and each
// iteration reads and writes its own row of the stacked tensors where they lie.
func (pl *planner) loop(t *Task) {
	n, a := t.Node, t.Node.Attrs
	for i, v := range n.Results {
		if i < a.Carries {
			t.In[i] = pl.startingAs(v, i)
			t.Out = append(t.Out, t.In[i])
		} else {
			t.Out = append(t.Out, pl.allocate(v, never))
		}
	}
	params, dests := slices.Clone(t.In), slices.Clone(t.Out)
	for _, stacked := range [][]Place{params[a.Carries : a.Carries+a.Scanned], dests[a.Carries:]} {
		for i, at := range stacked {
			stacked[i] = at.row(pl.depth, a.Reverse)
		}
	}
	t.Body = pl.nested(n.Regions[0], params, dests, pl.depth+1)
	t.Kind = program.Repeat
	if n.Op == ir.While {
		t.Kind = program.While
	}
}

// row returns the place of the row that belongs to each iteration of the loop at depth.
func (at Place) row(depth int, reverse bool) Place {
	rows := at.Type.Shape[0]
	at.Type.Shape = at.Type.Shape[1:]
	stride := at.Type.Bytes()
	if reverse {
		at.Start += max(rows-1, 0) * stride
		stride = -stride
	}
	strides := make([]int, depth+1)
	copy(strides, at.Strides)
	strides[depth] = stride
	at.Strides = strides
	return at
}
