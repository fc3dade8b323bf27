package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/codegen/cpu/gosrc"
	"github.com/gradc/gradc/codegen/cpu/lower"
	"github.com/gradc/gradc/codegen/gopkg"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/runtime/program"
)

// Source compiles the functions of m for every target,
// and returns the files of a Go package with the given name. A function whose name
// comes again is the same function at other sizes.
func Source(m passes.Planned, name string) (map[string][]byte, error) {
	p := &gopkg.Package{Name: name}
	p.Variables, _ = signature.Of(m.Module)
	for _, target := range targetsFor(m) {
		u := newUnit(m.Module, target)
		for _, plan := range m.Plans {
			if err := u.add(plan); err != nil {
				return nil, err
			}
		}
		t, err := u.source()
		if err != nil {
			return nil, err
		}
		p.Targets = append(p.Targets, t)
	}
	return p.Files()
}

// targetsFor returns every target, but an extension only if one of m's matmuls would use what it adds.
func targetsFor(m passes.Planned) (targets []loop.Target) {
	var dots loop.OpSet // that the latest of the targets uses
	for _, t := range loop.Native {
		var used loop.OpSet
		for _, f := range m.Funcs {
			for n := range f.Body.All() {
				if n.Op == ir.Dot {
					used |= 1 << lower.Multiplication(n, t)
				}
			}
		}
		if t.Extension == "" || used != dots {
			targets = append(targets, t)
		}
		dots = used
	}
	return append(targets, loop.Go)
}

// source returns the unit's kernels as machine code or, for the target Go, as Go functions.
func (u *unit) source() (gopkg.Target, error) {
	t := gopkg.Target{Name: u.target.FullName(), Funcs: u.funcs, Kernels: u.nameKernels()}
	if u.target != loop.Go {
		for i, code := range u.emit() {
			t.Kernels[i].Code = code
		}
		return t, nil
	}
	scratch := make([]int, len(u.kernels))
	for i, k := range u.kernels {
		code, imports, err := gosrc.Emit(t.Kernels[i].Name, k)
		if err != nil {
			return t, err
		}
		t.Kernels[i].Code = code
		t.Imports = append(t.Imports, imports...)
		scratch[i] = k.Scratch
	}
	t.Imports = slices.Compact(slices.Sorted(slices.Values(t.Imports)))
	u.setScratch(scratch)
	return t, nil
}

// nameKernels names each kernel after its first use, for profiles: avx2_Step_model_41_2
// is the second kernel that the function Step has for model.go:41.
func (u *unit) nameKernels() []gopkg.Kernel {
	kernels := make([]gopkg.Kernel, len(u.kernels))
	taken := map[string]bool{}
	repeats := map[string]int{} // of each stem
	for _, f := range u.funcs {
		eachRun(f.Steps(), func(s *program.Step) {
			if kernels[s.Kernel].Name != "" {
				return
			}
			stem := gopkg.Symbol(u.target.FullName() + "_" + f.Name + "_" + strings.Replace(s.Pos, ".go:", "_", 1))
			name := stem
			for taken[name] {
				repeats[stem]++
				name = fmt.Sprint(stem, "_", repeats[stem]+1)
			}
			taken[name] = true
			kernels[s.Kernel] = gopkg.Kernel{Name: name, Pos: s.Pos}
		})
	}
	return kernels
}
