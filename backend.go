package gradc

import (
	"fmt"
	"strings"

	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/bridge"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
)

// A backend makes the functions of a module of primitives ready to run, in order.
type backend struct {
	name    string
	compile func(*compiler, *ir.Module) ([]bridge.Func, error)
}

// backends returns those that can run here, the fastest first.
func backends() []backend {
	var all []backend
	for _, target := range codegen.Targets() {
		all = append(all, backend{target, (*compiler).generate})
	}
	return append(all, backend{"interpreter", (*compiler).interpret})
}

// generate is the back end that makes machine code.
func (c *compiler) generate(m *ir.Module) ([]bridge.Func, error) {
	m, err := passes.Run(m, passes.Options{From: passes.Optimizing})
	if err != nil {
		return nil, err
	}
	loaded, err := codegen.Load(m, c.backend.name, c.threads)
	funcs := make([]bridge.Func, len(loaded))
	for i, f := range loaded {
		funcs[i].Func = f
	}
	return funcs, err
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
