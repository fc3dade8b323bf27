//go:build amd64 || arm64

package vk

import "golang.org/x/sys/windows"

// symbol finds a function in the library that drivers install.
func symbol(name string) (uintptr, error) {
	function := windows.NewLazySystemDLL("vulkan-1.dll").NewProc(name)
	if err := function.Find(); err != nil {
		return 0, err
	}
	return function.Addr(), nil
}
