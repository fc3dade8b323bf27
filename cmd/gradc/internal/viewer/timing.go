package viewer

import (
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime"
)

// A Profile is what some calls of a function spent in its kernels.
type Profile struct {
	Backend string
	Calls   int
	Kernels []runtime.KernelTime
}

type timing struct {
	Backend string `json:"backend"`
	Calls   int    `json:"calls"`
	Kernels []cost `json:"kernels,omitempty"`
}

// A cost is that of one call.
type cost struct {
	Name  string  `json:"name"`
	Place place   `json:"place"`
	Nanos float64 `json:"nanos"`
	FLOPs float64 `json:"flops"`
	Bytes float64 `json:"bytes"`
}

func (p *page) timing(profile Profile, fused *ir.Func) *timing {
	lines := map[string]diag.Pos{}
	for n := range fused.Body.All() {
		if n.Op == ir.Kernel {
			lines[n.Pos.String()] = n.Pos
		}
	}
	t, calls := &timing{Backend: profile.Backend, Calls: profile.Calls}, float64(profile.Calls)
	for _, k := range profile.Kernels {
		t.Kernels = append(t.Kernels, cost{k.Kernel, p.place(lines[k.Pos]), float64(k.Time) / calls, float64(k.FLOPs) / calls, float64(k.Bytes) / calls})
	}
	return t
}
