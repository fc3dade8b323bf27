// Package option applies the variadic options of layers, losses and optimizers.
package option

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
)

// Apply lets each option change c. parts gives an option's name and its change. One
// that the function what does not accept is reported, since ignoring it would be silent.
func Apply[C, O any](g *builder.Graph, what string, c *C, opts []O, parts func(O) (string, func(*C)), accepted ...string) {
	for _, opt := range opts {
		switch name, set := parts(opt); {
		case set == nil:
		case slices.Contains(accepted, name):
			set(c)
		case len(accepted) == 0:
			g.Errorf("%s takes no options, but is given %s", what, name)
		default:
			g.Errorf("%s has no option %s; it takes %s", what, name, strings.Join(accepted, ", "))
		}
	}
}
