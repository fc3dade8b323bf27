package ir

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// An Op is what a node computes. Its value is its name in the text form.
type Op string

// A Trait is a fact about an op that passes rely on.
type Trait uint16

// The traits.
const (
	// Elementwise ops have operands and a result of one shape, and compute each
	// element from the operands' elements at the same place.
	Elementwise Trait = 1 << iota
	// View ops only choose and arrange the elements of their one operand.
	View
	// Reduction ops combine elements along Axes, which the result lacks.
	Reduction
	// Composite ops are defined by others, into which they decompose.
	Composite
	// Marker ops return their first operand. They mean something only to the
	// passes up to autodiff.
	Marker
	// Saves is for ops whose derivative needs an operand or the result.
	Saves
	// Flat is for ops whose derivative is zero wherever it exists.
	Flat
	// Effect is for ops that must run even if nothing uses their results.
	Effect
	// Routine ops are computed by Go code on the host, and never by a kernel.
	Routine
)

// A row is an op's entry in the table.
type row struct {
	args   int // how many operands, or -n for at least n-1
	infer  func(n *Node) ([]Type, error)
	traits Trait
}

// atLeast is the operand count of an op that takes n or more.
func atLeast(n int) int { return -n - 1 }

var table = merge(primitives, composites, matrices, markers, control, bounding)

func merge(parts ...map[Op]row) map[Op]row {
	all := map[Op]row{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// Ops returns all ops, sorted by name.
func Ops() []Op { return slices.Sorted(maps.Keys(table)) }

// Is reports whether op has any of the traits in t.
func (op Op) Is(t Trait) bool {
	if op == "" {
		return false
	}
	for i := op.slot(); ; i++ {
		if e := &traitsBySlot[i]; e.op == op || e.op == "" {
			return e.traits&t != 0
		}
	}
}

// traitsBySlot repeats the table's traits, each in the first free place from its op's
// slot on. The passes ask for them so often that a map's hashing would be a twentieth of their time.
var traitsBySlot = func() (slots [1 << 8]struct {
	op     Op
	traits Trait
}) {
	if len(table) >= len(slots) {
		panic("ir: too many ops for their slots")
	}
	for op, r := range table {
		i := op.slot()
		for slots[i].op != "" {
			i++
		}
		slots[i].op = op
		slots[i].traits = r.traits
	}
	return slots
}()

func (op Op) slot() uint8 { return op[0]*31 + op[len(op)/2]*7 + op[len(op)-1] + uint8(len(op))*67 }

// Infer returns the types that n's results must have, given its op, operands,
// attributes and regions, or says why these do not fit together. With
// [ErrTooLarge] it returns the types too.
func Infer(n *Node) ([]Type, error) {
	r, ok := table[n.Op]
	switch {
	case !ok:
		return nil, fmt.Errorf("unknown op %q", n.Op)
	case r.args >= 0 && len(n.Args) != r.args:
		return nil, fmt.Errorf("takes %d operands, not %d", r.args, len(n.Args))
	case r.args < 0 && len(n.Args) < atLeast(r.args):
		return nil, fmt.Errorf("takes at least %d operands, not %d", atLeast(r.args), len(n.Args))
	}
	types, err := r.infer(n)
	if err != nil {
		return nil, err
	}
	for _, t := range types {
		if err := t.Validate(); errors.Is(err, ErrTooLarge) {
			return types, err
		} else if err != nil {
			return nil, err
		}
	}
	return types, inferBounds(n, types)
}

// IsScatter reports whether op returns its first operand with a few elements changed.
//
// It is for gradc's own packages, and may change in any release.
func (op Op) IsScatter() bool {
	return op == ScatterAdd || op == ScatterSet || op == ScatterMax || op == ScatterMin || op == ScatterDrop
}
