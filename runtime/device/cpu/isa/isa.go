// Package isa says which of gradc's instruction sets this processor has.
//
// This package is gradc's own, and may change in any release.
package isa

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Native names the instruction sets that this processor runs, best first.
// GODEBUG=cpu.avx512f=off and the like take them away.
func Native() []string {
	switch x := &cpu.X86; {
	case runtime.GOARCH == "arm64":
		return []string{"neon"}
	case runtime.GOARCH != "amd64" || !x.HasAVX || !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512 && x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return []string{"avx512", "avx2"}
	}
	return []string{"avx2"}
}

// Variants names the forms of a native instruction set that this processor runs, best first.
// They differ only in their dot products of narrow numbers. Each has all that those after
// it have, and the last is the name itself.
func Variants(name string) []string {
	var hasBytes, hasBF16 bool
	bytes := "vnni"
	switch name {
	case "avx512":
		hasBytes, hasBF16 = cpu.X86.HasAVX512VNNI, cpu.X86.HasAVX512BF16
	case "avx2":
		hasBytes = cpu.X86.HasAVXVNNI
	case "neon":
		hasBytes, hasBF16 = cpu.ARM64.HasASIMDDP, neonHasBF16()
		bytes = "dot"
	}
	switch {
	case hasBytes && hasBF16:
		return []string{name + "bf16", name + bytes, name}
	case hasBytes:
		return []string{name + bytes, name}
	}
	return []string{name}
}
