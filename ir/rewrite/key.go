package rewrite

import (
	"encoding/binary"
	"hash/fnv"
	"unsafe"

	"github.com/gradc/gradc/ir"
)

// A key is bytes that identify a computation. Keys find common subexpressions within
// a region, and equal regions within a module.
type key []byte

// smallConst is the size in bytes up to which constants are compared by content. Larger
// ones are compared by address, since a pass must not take time in proportion to the weights.
const smallConst = 256

// canShare reports whether two equal nodes like n may become one. Equal checks
// may: they fail together.
func canShare(n *ir.Node) bool {
	return len(n.Regions) == 0 && n.Op != ir.Barrier && n.Op != ir.HostStart && n.Op != ir.HostWait
}

// node adds what only nodes that compute the same have in common. That includes
// addresses, so the key is good only while the node is alive.
func (k key) node(n *ir.Node) key {
	k = k.int(len(n.Args))
	for _, arg := range n.Args {
		k = k.address(unsafe.Pointer(arg))
	}
	return k.op(n, n.Attrs).data(n.Attrs.Data)
}

// Key returns a string that two regions have in common only if they compute the
// same, whatever their checks say when they fail. It is good while they are alive.
func Key(r *ir.Region) string {
	return string(key(nil).region(r, func(k key, n *ir.Node) key {
		attrs := n.Attrs
		if n.Op.Is(ir.Effect) {
			attrs = new(*attrs)
			attrs.Code, attrs.Message = "", ""
		}
		return k.op(n, attrs).data(attrs.Data)
	}))
}

// Digest returns a hash of all that r computes, but not of where it was written. Unlike
// a [Key], it is the same in every process.
func Digest(r *ir.Region) uint64 {
	sum := fnv.New64a()
	sum.Write(key(nil).region(r, func(k key, n *ir.Node) key {
		if n.Attrs.Data != nil {
			sum.Write(n.Attrs.Data.Data)
		}
		return k.op(n, n.Attrs)
	}))
	return sum.Sum64()
}

// region adds how r's nodes are connected, and what describe says of each.
func (k key) region(r *ir.Region, describe func(key, *ir.Node) key) key {
	numbers := make(map[*ir.Value]int, len(r.Params)+len(r.Nodes))
	define := func(values []*ir.Value) {
		for _, v := range values {
			numbers[v] = len(numbers)
		}
	}
	use := func(values []*ir.Value) {
		k = k.int(len(values))
		for _, v := range values {
			k = k.int(numbers[v])
		}
	}
	k = k.types(r.Params).int(len(r.Nodes))
	define(r.Params)
	for _, n := range r.Nodes {
		use(n.Args)
		k = describe(k, n)
		for _, inner := range n.Regions {
			k = k.region(inner, describe)
		}
		define(n.Results)
	}
	use(r.Results)
	return k
}

// op adds n's op, its results' types, and the attributes given.
func (k key) op(n *ir.Node, attrs *ir.Attrs) key {
	k = append(k.int(len(n.Op)), n.Op...)
	if n.Autocast != 0 && n.Op.Autocasts() {
		k = k.int(-int(n.Autocast)) // negative, unlike the count of results
	}
	return attrs.AppendKey(k.types(n.Results))
}

func (k key) data(a *ir.Array) key {
	switch {
	case a == nil:
		return k
	case len(a.Data) <= smallConst:
		return append(k, a.Data...)
	}
	return k.address(unsafe.Pointer(unsafe.SliceData(a.Data)))
}

func (k key) types(values []*ir.Value) key {
	k = k.int(len(values))
	for _, v := range values {
		k = k.typ(v.Type)
	}
	return k
}

func (k key) typ(t ir.Type) key {
	k = k.int(int(t.DType)).int(t.Rank())
	for _, size := range t.Shape {
		k = k.int(size)
	}
	return k
}

func (k key) int(v int) key                { return binary.AppendVarint(k, int64(v)) }
func (k key) address(p unsafe.Pointer) key { return binary.AppendUvarint(k, uint64(uintptr(p))) }
