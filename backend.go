package gradc

import (
	"fmt"
	"strings"

	"github.com/gradc/gradc/internal/bridge"
	"github.com/gradc/gradc/ir"
)

// A backend makes the functions of a module of primitives ready to run, in order.
type backend struct {
	name    string
	compile func(*compiler, *ir.Module) ([]bridge.Func, error)
}

// backends returns those that can run here, the fastest first.
func backends() []backend {
	return []backend{{"interpreter", (*compiler).interpret}}
}

func chooseBackend(name string) (backend, error) {
	var names []string
	for _, b := range backends() {
		if name == "" || name == b.name {
			return b, nil
		}
		names = append(names, b.name)
	}
	return backend{}, fmt.Errorf("no back end named %q runs here; the Backend option and $GRADC_BACKEND may name %s",
		name, strings.Join(names, ", "))
}
