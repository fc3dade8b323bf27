//go:build (linux || darwin || windows) && (amd64 || arm64)

package vk

import "github.com/ebitengine/purego"

func register(function any, address uintptr) { purego.RegisterFunc(function, address) }

func invoke(address uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(address, args...)
	return result
}
