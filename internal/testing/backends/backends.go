// Package backends names those that tests run on.
package backends

import (
	"os"
	"strings"

	"github.com/gradc/gradc/codegen"
)

// Compiled returns the back ends that make code for this processor, the best first. Where
// $GRADC_BACKEND names a GPU, as it does in .ci/gpu, it returns only that.
func Compiled() []string {
	if name := os.Getenv("GRADC_BACKEND"); strings.HasPrefix(name, "vulkan") {
		return []string{name}
	}
	return codegen.Targets()
}

// All returns those and the interpreter.
func All() []string { return append(Compiled(), "interpreter") }
