package machine

import (
	"cmp"
	"slices"
	"sync"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

// One walk over the kernel does three classic optimisations:
//
//	for i in 0..n {                     s = sqrt c          hoisted, and computed once
//	  x = load A + 32*i                 p = A               an induction variable
//	  y = add x, (sqrt c)          →    count = n
//	  z = mul y, (sqrt c)               for count {
//	  store A + 32*i, z                   x = load p
//	}                                     y = add x, s
//	                                      z = mul y, s
//	                                      store p, z
//	                                      p += 32
//	                                    } count -= 1
//
// Each open body has a list of nodes, which joins its parent's only once it is complete.
// So appending to an outer list puts a node before the loop: that is all that hoisting takes.

// A simplifier flattens a kernel.
type simplifier struct {
	function
	writes []int32 // how many instructions write each loop register
	ids    []id    // the value of each loop register
	open   []body  // by depth: what precedes the tiles, a tile, and the bodies within
	bodies int32   // how many have been opened
	known  map[expression]id
}

// A body is that of a loop or a branch, while it is being written.
type body struct {
	serial int32 // tells it from earlier bodies at its depth
	branch bool
	nodes  []node
	steps  []node // what advances the counters and pointers after each iteration
}

// An expression identifies a value that can be shared.
type expression struct {
	imm  int64
	args [3]id
	op   loop.Op
	kind loop.Kind
}

// tileDepth is the depth of the loop over tiles, out of which nothing is hoisted.
const tileDepth = 1

// pointerBytes is the size of an entry in the table of operands.
const pointerBytes = 8

// simplifiers holds those that are not in use. Growing their lists afresh for each kernel would double their time.
var simplifiers = sync.Pool{New: func() any { return &simplifier{known: map[expression]id{}} }}

// simplify returns k as a function, which is good until s is used again.
func (s *simplifier) simplify(k *loop.Kernel, p *Processor) *function {
	s.function = function{Processor: p, values: zeros(s.values, int(lastTile)+1)}
	s.writes = zeros(s.writes, k.Regs)
	s.ids = zeros(s.ids, k.Regs)
	s.open = slices.Grow(s.open[:0], 1)[:1]
	s.open[0].nodes = s.open[0].nodes[:0]
	s.bodies = 0
	clear(s.known)
	for v := range s.values {
		s.values[v].kind = loop.Int
	}
	s.countWrites(k.Body)

	// From here on lastTile holds the number of tiles, and is their loop's count.
	s.append(0, node{op: loop.Sub, kind: loop.Int, argKind: loop.Int, dst: lastTile, args: [3]id{lastTile, firstTile}})
	s.nest(node{op: loop.For, args: [3]id{lastTile}}, func() {
		s.ids[k.Tile.ID] = s.induction(tileDepth, firstTile, 1)
		s.walk(k.Body)
	})
	s.nodes = s.open[0].nodes
	return &s.function
}

// zeros returns n of them, in old's memory if that is large enough.
func zeros[T any](old []T, n int) []T { return append(old[:0], make([]T, n)...) }

func (s *simplifier) countWrites(body []loop.Instr) {
	for i := range body {
		s.writes[body[i].Dst.ID]++
		s.countWrites(body[i].Body)
	}
}

func (s *simplifier) depth() int32 { return int32(len(s.open) - 1) }

func (s *simplifier) append(depth int32, n node) {
	s.open[depth].nodes = append(s.open[depth].nodes, n)
}

func (s *simplifier) newValue(k loop.Kind, depth int32) id {
	s.values = append(s.values, value{kind: k, depth: depth, body: s.open[depth].serial})
	return id(len(s.values) - 1)
}

// nest appends head, the body that fill writes, and their End.
func (s *simplifier) nest(head node, fill func()) {
	s.bodies++
	depth := len(s.open)
	s.open = slices.Grow(s.open, 1)[:depth+1]
	previous := s.open[depth] // at this depth, whose memory serves again
	s.open[depth] = body{serial: s.bodies, branch: head.op == loop.If, nodes: previous.nodes[:0], steps: previous.steps[:0]}

	fill()

	end := node{op: End, args: head.args}
	if head.op == loop.For {
		end.dst = head.args[0] // it decrements the count
	}
	inner, outer := &s.open[depth], &s.open[depth-1]
	outer.nodes = slices.Grow(outer.nodes, len(inner.nodes)+len(inner.steps)+2)
	outer.nodes = append(outer.nodes, head)
	outer.nodes = append(outer.nodes, inner.nodes...)
	outer.nodes = append(outer.nodes, inner.steps...)
	outer.nodes = append(outer.nodes, end)
	s.open = s.open[:depth]
}

func (s *simplifier) walk(body []loop.Instr) {
	for i := range body {
		switch in := &body[i]; in.Op {
		case loop.For:
			s.loop(in)
		case loop.If:
			s.nest(node{op: loop.If, args: [3]id{s.ids[in.Args[0].ID]}}, func() { s.walk(in.Body) })
		default:
			s.instr(in)
		}
	}
}

// loop counts down to zero. The counter that the body sees is one more
// induction variable, which is dead if only addresses use it.
func (s *simplifier) loop(in *loop.Instr) {
	trips := s.ids[in.Args[0].ID]
	if trips == none {
		trips = s.constant(loop.Int, in.Imm)
	}
	count := s.newValue(loop.Int, s.depth())
	s.append(s.depth(), s.move(count, trips))
	knownTrips := max(0, s.values[trips].bits) // 0 unless it is a positive constant
	head := node{op: loop.For, imm: knownTrips, args: [3]id{count}}
	s.nest(head, func() {
		counter := s.induction(s.depth(), s.constant(loop.Int, 0), 1)
		s.values[counter].counter = true
		s.ids[in.Dst.ID] = counter
		s.walk(in.Body)
	})
}

// translate returns in as a node with no dst. It is pure if it touches no memory, and
// reads only values that are written once.
func (s *simplifier) translate(in *loop.Instr) (n node, pure bool) {
	n = node{op: in.Op, kind: in.Dst.Kind, elem: in.Elem, lanes: int32(in.Lanes), imm: in.Imm}
	pure = true
	for i, r := range in.Args {
		if r.ID != 0 {
			n.args[i] = s.ids[r.ID]
			n.argKind = r.Kind
			pure = pure && !s.values[n.args[i]].varies
		}
	}
	switch in.Op {
	case loop.Const:
		n.op = loop.Move
		n.args[0] = s.constant(n.kind, in.Imm)
	case loop.Bitcast:
		n.op = loop.Move
	case loop.Convert:
		if n.kind == n.argKind && !n.kind.IsFloat() {
			n.op = loop.Move
		}
	case loop.Load, loop.Broadcast, loop.Gather, loop.LoadPairs, loop.Store, loop.Prefetch:
		n.base, n.offset = s.address(in.Addr)
		pure = false
	}
	return n, pure
}

// instr appends an instruction that has no body, or finds that its value is known.
func (s *simplifier) instr(in *loop.Instr) {
	n, pure := s.translate(in)
	dst := &s.ids[in.Dst.ID]
	varies := s.writes[in.Dst.ID] > 1
	switch {
	case in.Dst.ID == 0:
		s.append(s.depth(), n)
		return
	case pure && !varies:
		*dst = s.pure(n)
		return
	case *dst == none:
		*dst = s.newValue(n.kind, s.depth())
		s.values[*dst].varies = varies
	}
	n.dst = *dst
	if n.op == loop.Gather && n.dst == n.args[0] { // which x86 forbids
		n.args[0] = s.newValue(loop.I32, s.depth())
		s.append(s.depth(), s.move(n.args[0], n.dst))
	}
	s.append(s.depth(), s.inlineConstant(n))
}

func (s *simplifier) move(dst, src id) node {
	k := s.values[dst].kind
	return s.inlineConstant(node{op: loop.Move, kind: k, argKind: k, dst: dst, args: [3]id{src}})
}

// inlineConstant takes out of n's arguments a constant that needs no register.
func (s *simplifier) inlineConstant(n node) node {
	var i uint8 // the argument that may be an immediate
	isBinary := n.args[1] != none && n.args[2] == none
	switch {
	case n.op == loop.Move:
		i = 0
	case n.argKind == loop.Int && isBinary:
		if (n.op == loop.Add || n.op == loop.Mul) && s.values[n.args[0]].constant {
			n.args[0], n.args[1] = n.args[1], n.args[0]
		}
		i = 1
	default:
		return n
	}
	if v := &s.values[n.args[i]]; v.constant {
		n.args[i] = none
		n.inline = Constant
		n.inlineArg = i
		n.imm = v.bits
	}
	return n
}

// lookup returns the value of e, if a body that is still open has computed it.
func (s *simplifier) lookup(e expression) (id, bool) {
	x, ok := s.known[e]
	v := &s.values[x]
	return x, ok && v.depth <= s.depth() && s.open[v.depth].serial == v.body
}

func (s *simplifier) constant(k loop.Kind, bits int64) id {
	e := expression{op: loop.Const, kind: k, imm: bits}
	x, ok := s.known[e]
	if !ok {
		x = s.newValue(k, 0)
		s.values[x].constant = true
		s.values[x].bits = bits
		s.known[e] = x
	}
	return x
}

// pure returns the result of n, computed once and outside as many loops as
// it can be. If registers run short there, it costs a memory operand like a constant.
func (s *simplifier) pure(n node) id {
	if n.op == loop.Move {
		return n.args[0]
	}
	e := expression{op: n.op, kind: n.kind, args: n.args, imm: n.imm + n.offset}
	if x, ok := s.lookup(e); ok {
		return x
	}
	depth := int32(tileDepth)
	for _, arg := range n.args {
		depth = max(depth, s.values[arg].depth)
	}
	// To leave only a branch saves nothing, and would make every iteration pay for a rare path.
	for depth < s.depth() && s.open[depth+1].branch {
		depth++
	}
	n.dst = s.newValue(n.kind, depth)
	s.append(depth, s.inlineConstant(n))
	s.known[e] = n.dst
	return n.dst
}

// induction returns a value that is start in the first iteration of the loop at
// depth, and grows by step with each iteration.
func (s *simplifier) induction(depth int32, start id, step int64) id {
	e := expression{op: loop.For, args: [3]id{start, id(s.open[depth].serial)}, imm: step}
	if x, ok := s.known[e]; ok {
		return x
	}
	x := s.newValue(loop.Int, depth)
	s.append(depth-1, s.move(x, start))
	s.open[depth].steps = append(s.open[depth].steps, node{
		op: loop.Add, kind: loop.Int, argKind: loop.Int, dst: x, args: [3]id{x},
		inline: Constant, inlineArg: 1, imm: step,
	})
	s.known[e] = x
	return x
}

// address returns a as a pointer and a displacement. It adds the terms from the
// outermost in, so that addresses share the pointers for the terms they share.
func (s *simplifier) address(a loop.Addr) (pointer id, offset int64) {
	type term struct {
		index id
		scale int64
	}
	terms := make([]term, 0, 8)
	offset = int64(a.Offset)
	for _, t := range a.Terms {
		x := s.ids[t.Reg.ID]
		earlier := slices.IndexFunc(terms, func(t term) bool { return t.index == x })
		switch v := &s.values[x]; {
		case v.constant:
			offset += v.bits * int64(t.Scale)
		case earlier >= 0:
			terms[earlier].scale += int64(t.Scale)
		default:
			terms = append(terms, term{x, int64(t.Scale)})
		}
	}
	// A counter is the first value of its body, so it sorts before the others.
	slices.SortFunc(terms, func(a, b term) int {
		return cmp.Or(cmp.Compare(s.values[a.index].depth, s.values[b.index].depth), cmp.Compare(a.index, b.index))
	})

	pointer = scratchPointer
	if a.Operand != loop.Scratch {
		pointer = s.pure(node{op: loop.Load, kind: loop.Int, elem: dtype.I64, lanes: 1, base: tablePointer, offset: pointerBytes * int64(a.Operand)})
	}
	for _, t := range terms {
		if v := &s.values[t.index]; v.counter {
			pointer = s.induction(v.depth, pointer, t.scale)
			continue
		}
		if t.scale != 1 {
			t.index = s.integer(loop.Mul, t.index, s.constant(loop.Int, t.scale))
		}
		pointer = s.integer(loop.Add, pointer, t.index)
	}
	return pointer, offset
}

func (s *simplifier) integer(op loop.Op, a, b id) id {
	return s.pure(node{op: op, kind: loop.Int, argKind: loop.Int, args: [3]id{a, b}})
}
