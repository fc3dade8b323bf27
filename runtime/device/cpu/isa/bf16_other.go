//go:build !linux || !arm64

package isa

func neonHasBF16() bool { return false }
