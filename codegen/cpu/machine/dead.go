package machine

import (
	"slices"

	"github.com/gradc/gradc/codegen/loop"
)

// removeDead drops the instructions on which no store, check or branch depends.
// It walks backward, and again if a loop turns out to read a value that it writes later.
func (f *function) removeDead() {
	needed := make([]bool, len(f.values))
	skipped := make([]bool, len(f.values)) // a write to it was taken for dead
	needed[none] = true                    // so an instruction with no result is an effect
	for again := true; again; {
		again = false
		for i := len(f.nodes) - 1; i >= 0; i-- {
			n := &f.nodes[i]
			if !needed[n.dst] && n.op != End {
				skipped[n.dst] = true
				continue
			}
			for _, x := range n.reads() {
				again = again || skipped[x] && !needed[x]
				needed[x] = true
			}
		}
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(n node) bool { return !needed[n.dst] })
}

// foldLoads turns a load that is used once into a memory operand of its user.
func (f *function) foldLoads() {
	touches := make([]int32, len(f.values))
	for i := range f.nodes {
		for _, x := range f.nodes[i].touches() {
			touches[x]++
		}
	}
	loadAt := make([]int32, len(f.values))
	var barrier int32 // no load moves past this position
	for i := range f.nodes {
		n := &f.nodes[i]
		switch n.op {
		case loop.Store, loop.For, loop.If, End:
			barrier = int32(i)
		case loop.Load, loop.Broadcast:
			usedOnce := touches[n.dst] == 2 // by this write, and one read
			if usedOnce && f.placeOf(n) != 0 {
				loadAt[n.dst] = int32(i)
			}
		default:
			for j, x := range n.args {
				if loadAt[x] > barrier && n.inline == 0 && f.MemoryArgs(n.op, n.argKind)>>j&1 != 0 {
					f.fold(&f.nodes[loadAt[x]], n, j)
				}
			}
		}
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(n node) bool { return n.op == folded })
}

// folded is the op of a load that is about to be deleted.
const folded loop.Op = 0

// fold has the user read its argument arg from where load does.
func (f *function) fold(load, user *node, arg int) {
	user.args[arg] = none
	user.inline = f.placeOf(load)
	user.inlineArg = uint8(arg)
	user.base, user.offset = load.base, load.offset
	load.op = folded
}

// placeOf returns the place of the operand that can stand for a load, or 0.
func (f *function) placeOf(load *node) Place {
	switch {
	case load.op == loop.Broadcast && f.Elements && load.elem.Size() == load.kind.Size():
		return Element
	case load.op == loop.Load && int(load.lanes)*load.elem.Size() == f.VectorBytes:
		return Memory
	}
	return 0
}
