//go:build (linux || darwin) && (amd64 || arm64)

package vk

import (
	"cmp"
	"runtime"

	"github.com/ebitengine/purego"
)

// symbol finds a function in the first of the libraries that is there.
func symbol(name string) (uintptr, error) {
	libraries := []string{"libvulkan.so.1"}
	if runtime.GOOS == "darwin" {
		// The system looks in neither the SDK's folder nor Homebrew's. MoltenVK also works without a loader.
		libraries = nil
		for _, file := range []string{"libvulkan.1.dylib", "libMoltenVK.dylib"} {
			libraries = append(libraries, file, "/usr/local/lib/"+file, "/opt/homebrew/lib/"+file)
		}
	}
	var first error
	for _, path := range libraries {
		library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err == nil {
			return purego.Dlsym(library, name)
		}
		first = cmp.Or(first, err)
	}
	return 0, first
}
