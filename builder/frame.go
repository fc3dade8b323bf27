package builder

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// A frame is a region that is being built: what lies outside any function, a
// function's body, or a region inside that. Tensors of the frames around it may
// be used in it, and those of any other may not.
type frame struct {
	b      *build
	parent *frame
	fn     *Func // nil outside any function
	region *ir.Region
	pos    diag.Pos
	what   string // for messages: "the function Step"
	closed bool

	// loops holds the counters of the loops around the frame, for random draws.
	// A loop appends its own, an i32 scalar, before its body runs.
	loops []Tensor
	token Tensor // of the last host call

	selections map[Tensor]selection // by mask

	local    map[*ir.Value]*ir.Value // what stands here for a value of an outer frame
	source   map[*ir.Value]Tensor    // the outer tensor that a parameter stands for
	pending  map[*ir.Value]bool      // those among source that nothing has used yet
	ports    map[*ir.Value]*ir.Port  // of parameters that are inputs or variables
	captured []*ir.Value             // the parameters among source that are in use, in order
	carried  map[*ir.Value]bool      // those among source that change between iterations of a loop
	finished []*frame                // the bodies inside that wait for [build.settleCaptures]

	before   map[*Variable]Tensor   // what each variable read as when the frame opened
	versions map[*Variable][]Tensor // what it has read as in the frame, oldest first
	assigned []*Variable            // in the order of their first assignments
}

func (b *build) newFrame(what string) *frame {
	fr := &frame{
		b: b, parent: b.frame, fn: b.fn, region: &ir.Region{}, pos: diag.Here(), what: what,
		local:    map[*ir.Value]*ir.Value{},
		source:   map[*ir.Value]Tensor{},
		pending:  map[*ir.Value]bool{},
		carried:  map[*ir.Value]bool{},
		ports:    map[*ir.Value]*ir.Port{},
		before:   map[*Variable]Tensor{},
		versions: map[*Variable][]Tensor{},
	}
	if fr.parent != nil {
		fr.loops = slices.Clip(fr.parent.loops)
	}
	return fr
}

// isBody reports whether fr is the outermost frame of a function.
func (fr *frame) isBody() bool { return fr.fn != nil && fr.fn.body == fr }

// param adds a parameter to the frame's region.
func (fr *frame) param(t ir.Type) Tensor {
	v := &ir.Value{Type: ir.Type{DType: t.DType, Shape: t.Shape}}
	fr.region.Params = append(fr.region.Params, v)
	return Tensor{v, fr}
}

// A nested is a finished region, with what its node must pass to it and take from it.
type nested struct {
	// region's parameters are the declared ones, then one for each of assigned,
	// then one for each of captures. Its results are the body's, then the last
	// value of each of assigned.
	region *ir.Region
	// assigned holds the variables that the body assigned. They read as they did
	// before it, which is what to pass; give the node's results to [build.rebind].
	assigned []*Variable
	captures []Tensor
}

// nest builds a region with parameters of the given types. body runs inside the
// op, so it wraps the user's code in [build.callback].
func (b *build) nest(params []ir.Type, body func(params []Tensor) []Tensor) nested {
	fr := b.newFrame("the body of this " + b.call)
	args := make([]Tensor, len(params))
	for i, t := range params {
		args[i] = fr.param(t)
	}
	// A variable gets a parameter of its own, apart from any snapshot of it,
	// since in a loop it may turn out to be a carry.
	for _, v := range b.variables {
		if v.whole != nil {
			continue // a part of a narrow weight, which nothing assigns
		}
		fr.before[v] = v.Tensor
		if v.Valid() {
			p := &ir.Value{Type: v.val.Type}
			fr.source[p], fr.pending[p] = v.Tensor, true
			v.Tensor = Tensor{p, fr}
		}
		fr.versions[v] = []Tensor{v.Tensor}
	}
	b.frame = fr
	defer fr.close()

	for _, t := range body(args) {
		if t.typ().Bound != nil {
			b.refusePadding(fmt.Errorf("its function returns the selection %v, and has %w", t, ir.ErrPadding))
		}
		fr.region.Results = append(fr.region.Results, b.use(t))
	}
	n := nested{region: fr.region, assigned: fr.assigned}
	passed := map[*ir.Value]bool{}
	for _, v := range fr.assigned {
		first := b.use(fr.history(v)[0])
		passed[first] = true
		fr.region.Params = append(fr.region.Params, first)
		fr.region.Results = append(fr.region.Results, b.use(v.Tensor))
	}
	for _, p := range fr.captured {
		if !passed[p] {
			fr.region.Params = append(fr.region.Params, p)
			n.captures = append(n.captures, fr.source[p])
		}
	}
	return n
}

// close ends the frame, and makes the variables read as they did before it.
func (fr *frame) close() {
	fr.closed, fr.b.frame = true, fr.parent
	for v, t := range fr.before {
		v.Tensor = t
	}
}

// history returns what v has read as in the frame, oldest first.
func (fr *frame) history(v *Variable) []Tensor {
	if versions, ok := fr.versions[v]; ok {
		return versions
	}
	return []Tensor{v.initial}
}

// rebind makes v read as t from now on.
func (b *build) rebind(v *Variable, t Tensor) {
	fr := b.frame
	if _, ok := fr.before[v]; !ok {
		fr.before[v] = v.Tensor
	}
	if len(fr.history(v)) == 1 {
		fr.assigned = append(fr.assigned, v)
	}
	fr.versions[v] = append(fr.history(v), t)
	v.Tensor = t
}

// admit ends the running op unless t may be used in the current frame.
func (b *build) admit(t Tensor) {
	switch {
	case t.in == nil || t.in.b.orphan:
		b.misusef("an operand is nil, or comes from a zero Tensor")
	case t.in.b != b:
		b.fail(diag.Diagnostic{
			Code:    diag.ForeignValue,
			Message: fmt.Sprintf("foreign value: %s is given a tensor of another graph", b.call),
			Fixes:   []string{"make the tensor, or the layer that holds it, inside this model's function"},
		})
	case t.val == nil:
		panic(bailout{})
	case t.in.closed:
		t.in.excuse(t.val, diag.DroppedResult)
		b.fail(b.leak(t))
	}
}

// excuse keeps the checks from a finding at v that would only follow from one
// which has been reported.
func (fr *frame) excuse(v *ir.Value, code diag.Code) {
	if fr.b.built || fr.pending[v] {
		return
	}
	notes := rewrite.Builder{Region: fr.region}
	notes.Emit(ir.Allow, ir.Attrs{Code: code}, v)
}

// leak describes the use of t after its frame has closed.
func (b *build) leak(t Tensor) diag.Diagnostic {
	d := diag.Diagnostic{Code: diag.ForeignValue, Related: []diag.Related{b.origin(t, "the tensor")}}
	const keep = "keep it in a State: declare one with g.State, read that, and store the new value with Carry"
	switch from := t.in.fn; {
	case from == b.fn:
		d.Message = fmt.Sprintf("foreign value: %s uses a tensor outside the body that made it", b.call)
		d.Related = append(d.Related, diag.Related{Pos: t.in.pos, Message: "it exists only in " + t.in.what})
		d.Fixes = []string{"return it from that body"}
	case from != nil && b.fn != nil && from.entry == b.fn.entry:
		d.Message = fmt.Sprintf("foreign value: %s uses a tensor from an earlier run of %s; "+
			"a Go variable cannot carry a value from one call to the next", b.call, from.ir.Name)
		d.Fixes = []string{keep, "declare the Go variable inside the function, if each call starts afresh"}
	default:
		d.Message = fmt.Sprintf("foreign value: %s uses a tensor outside %s, which made it", b.call, t.in.what)
		d.Fixes = []string{"compute it again here", keep}
	}
	return d
}

// use returns the value that stands for t in the current frame.
func (b *build) use(t Tensor) *ir.Value {
	b.admit(t)
	return b.frame.resolve(t)
}

func (fr *frame) resolve(t Tensor) *ir.Value {
	if t.in == fr {
		if fr.pending[t.val] {
			delete(fr.pending, t.val)
			fr.captured = append(fr.captured, t.val)
		}
		return t.val
	}
	if fr.isBody() {
		if t.in != fr.b.outside {
			fr.b.misusef("%v exists only in %s", t, t.in.what)
		}
		fr.fn.noteHoisted(t)
		return fr.inline(t.val)
	}
	if fr.parent == nil {
		fr.b.misusef("%v exists only in %s", t, t.in.what)
	}
	if t.val.Bound != nil {
		fr.b.refusePadding(fmt.Errorf("%v is a selection, and %s has %w", t, fr.what, ir.ErrPadding))
	}
	p, ok := fr.local[t.val]
	if !ok {
		p = &ir.Value{Type: ir.Type{DType: t.DType(), Shape: t.val.Shape}}
		fr.local[t.val], fr.source[p] = p, t
		fr.captured = append(fr.captured, p)
	}
	return p
}

// inline copies an expression from outside any function into a function's body.
func (fr *frame) inline(v *ir.Value) *ir.Value {
	if local, ok := fr.local[v]; ok {
		return local
	}
	if v.Def == nil {
		p := fr.param(v.Type).val
		fr.local[v], fr.ports[p] = p, fr.b.outside.ports[v]
		return p
	}
	args := make([]*ir.Value, len(v.Def.Args))
	for i, arg := range v.Def.Args {
		args[i] = fr.inline(arg)
	}
	copier := rewrite.Builder{Region: fr.region}
	rewrite.Mapping(fr.local).Set(v.Def.Results, copier.Copy(v.Def, args...))
	return fr.local[v]
}

// find returns the value that stands for t in the frame, or nil if t has not been used there.
func (fr *frame) find(t Tensor) *ir.Value {
	if t.in == fr {
		return t.val
	}
	return fr.local[t.val]
}
