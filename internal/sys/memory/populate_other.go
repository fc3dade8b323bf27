//go:build !linux

package memory

func populate([]byte, int) {}

func preferHugePages([]byte) {}
