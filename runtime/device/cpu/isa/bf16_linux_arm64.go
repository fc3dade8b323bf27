package isa

import (
	"slices"

	"golang.org/x/sys/unix"
)

// neonHasBF16 asks the auxiliary vector, since package cpu has no flag for this extension.
func neonHasBF16() bool {
	const (
		atHWCap2   = 26
		hwCap2BF16 = 1 << 14
	)
	entries, _ := unix.Auxv() // without them, the answer is no
	return slices.ContainsFunc(entries, func(e [2]uintptr) bool { return e[0] == atHWCap2 && e[1]&hwCap2BF16 != 0 })
}
