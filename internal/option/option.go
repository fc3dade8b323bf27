// Package option applies the variadic options of layers, losses and optimizers.
package option

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
)

// Apply lets each option change c. An option returns its own name. One that the
// function what does not accept is reported, since ignoring it would be silent.
func Apply[C any, O ~func(*C) string](g *builder.Graph, what string, c *C, opts []O, accepted ...string) {
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if name := opt(c); len(accepted) == 0 {
			g.Errorf("%s takes no options, but is given %s", what, name)
		} else if !slices.Contains(accepted, name) {
			g.Errorf("%s has no option %s; it takes %s", what, name, strings.Join(accepted, ", "))
		}
	}
}
