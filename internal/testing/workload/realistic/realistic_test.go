package realistic

import (
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/passes/check"
)

// The workloads are right, so any finding in them is a false alarm.
func TestChecksFindNothing(t *testing.T) {
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			built, found := builder.Build(m.declare)
			if found = append(found, check.Run(built.Module)...); len(found) > 0 {
				t.Error(found)
			}
		})
	}
}
