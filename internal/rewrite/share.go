package rewrite

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/gradc/gradc/ir"
)

// smallConst is the size in bytes up to which constants are compared by content.
const smallConst = 256

// canShare reports whether two equal nodes like n may become one. Equal checks
// may: they fail together.
func canShare(n *ir.Node) bool {
	return len(n.Regions) == 0 && n.Op != ir.Barrier && n.Op != ir.HostStart && n.Op != ir.HostWait
}

// keyOf returns a string that only nodes which compute the same have in common.
// It holds addresses, so it is good only while the node is alive.
func keyOf(n *ir.Node) string {
	a := &n.Attrs
	k := make(key, 0, 96).text(string(n.Op)).int(len(n.Args))
	for _, arg := range n.Args {
		k = k.address(unsafe.Pointer(arg))
	}
	for _, t := range n.Results {
		k = k.int(int(t.DType)).ints(t.Shape)
	}
	for _, list := range [...][]int{a.Axes, a.Start, a.Size, a.Step, a.Dilate, a.Low, a.High} {
		k = k.ints(list)
	}
	k = k.ints([]int{a.Axis, a.Batch, a.Groups, a.Count})
	for _, s := range [...]string{a.Formula.X, a.Formula.Y, a.Formula.Out, a.Name, string(a.Code), a.Message} {
		k = k.text(s)
	}
	k = binary.AppendUvarint(k, math.Float64bits(a.Number))
	if a.Reverse {
		k = append(k, 1)
	}
	switch {
	case a.Data == nil:
	case len(a.Data.Data) <= smallConst:
		k = append(k, a.Data.Data...)
	default:
		k = k.address(unsafe.Pointer(unsafe.SliceData(a.Data.Data)))
	}
	return string(k)
}

type key []byte

func (k key) int(v int) key                { return binary.AppendVarint(k, int64(v)) }
func (k key) text(s string) key            { return append(k.int(len(s)), s...) }
func (k key) address(p unsafe.Pointer) key { return binary.AppendUvarint(k, uint64(uintptr(p))) }

func (k key) ints(list []int) key {
	k = k.int(len(list))
	for _, v := range list {
		k = k.int(v)
	}
	return k
}
