package runtime

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"unsafe"

	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/runtime/device/cpu"
	"github.com/gradc/gradc/runtime/device/cpu/isa"
	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

// Generated is the entry point of the packages that gradc gen writes. Other code has
// no use for it. data is the encoded program, which begins with its format's version;
// any other than this release's is refused. checksum is its CRC-32, as the kernels' source has it,
// and kernels holds the code of each back end that has been linked.
//
// If the module cannot be made, as when an option is wrong, its methods return the reason.
func Generated(data string, checksum uint32, kernels map[string][]func(operands *unsafe.Pointer, first, last int) int, opts ...Option) *Module {
	m, err := New(func(backend string, threads int, _ io.Writer) (*executable.Program, error) {
		if PrecisionOf(opts) != quant.Float32 {
			return nil, errors.New("the option Precision needs the compiler: use WithPrecision in the model, and run go generate")
		}
		if crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(data), len(data))) != checksum {
			return nil, errors.New("its data file does not belong with its code: run go generate")
		}
		backend, err := chooseLinked(backend, kernels)
		if err != nil {
			return nil, err
		}
		variant := linkedVariant(backend, kernels)
		p, err := program.Decode(data, variant)
		if err != nil {
			return nil, fmt.Errorf("its data file cannot be read: %w", err)
		}
		linked := withKernels(p, backend, kernels[variant])
		linked.Device = cpu.New(threads)
		return linked, nil
	}, opts...)
	if err != nil {
		return &Module{model: &model{err: fmt.Errorf("the generated model did not start: %w", err)}}
	}
	return m
}

// chooseLinked returns the back end that is asked for, or else the best that runs here.
func chooseLinked(name string, kernels map[string][]program.Kernel) (string, error) {
	usable := slices.DeleteFunc(append(isa.Native(), "go"), func(name string) bool {
		_, linked := kernels[name]
		return !linked
	})
	if name == "interpreter" {
		name = "go" // it too means "no machine code", so one $GRADC_BACKEND serves both kinds of program
	}
	for _, backend := range usable {
		if name == "" || name == backend {
			return backend, nil
		}
	}
	return "", fmt.Errorf("no back end named %q runs here; the Backend option and $GRADC_BACKEND may name %s", name, list(usable))
}

// linkedVariant returns the best form of a back end that runs here. A package has only those that its model gains by.
func linkedVariant(backend string, kernels map[string][]program.Kernel) string {
	for _, variant := range isa.Variants(backend) {
		if _, linked := kernels[variant]; linked {
			return variant
		}
	}
	return backend
}

func withKernels(p *program.Program, backend string, kernels []program.Kernel) *executable.Program {
	linked := &executable.Program{Backend: backend, Variables: p.Variables}
	for _, f := range p.Funcs {
		f.Kernels = kernels
		linked.Funcs = append(linked.Funcs, executable.Func{Func: f})
	}
	return linked
}

// chooseGenerated settles the sizes that flat inputs leave open, if the inputs fit
// the function at just one of the sizes that it was generated for.
func (fn *function) chooseGenerated(fr *frame) error {
	var found *code
next:
	for _, c := range fn.permanent {
		for i := range fr.inputs {
			if in, shape := &fr.inputs[i], c.Inputs[i].Shape; in.len != elements(shape) || in.shaped && !slices.Equal(in.shape, shape) {
				continue next
			}
		}
		if found != nil {
			return fn.ambiguous(fr.sizes, "call the method whose name ends in Sized, or pass a *Tensor to Call")
		}
		found = c
	}
	if found == nil {
		return fmt.Errorf("%s: no code was generated for inputs of these lengths: add -size to gradc gen, for %s", fn.name, list(fn.sizeNames))
	}
	copy(fr.sizes, found.sizes)
	return nil
}
