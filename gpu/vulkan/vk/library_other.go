//go:build !((linux || darwin || windows) && (amd64 || arm64))

package vk

import "errors"

func symbol(string) (uintptr, error) {
	return 0, errors.New("gradc loads it only on Linux, Windows and macOS, on amd64 and arm64")
}

func register(any, uintptr) { panic("gradc: internal error: no library was loaded") }

func invoke(uintptr, []uintptr) uintptr { panic("gradc: internal error: no library was loaded") }
