package runtime

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gradc/gradc/runtime/program"
)

// A Func is a function of a module. Its methods are safe for concurrent use.
type Func struct {
	fn  *function
	err error // why there is no such function

	// Ports are numbered from the first input to the last output.
	ports     []int // by argument
	arguments []int // by port; -1 for an output that is not wanted

	sized *instance // nil if the arguments choose the sizes
}

func newFunc(fn *function) *Func {
	order := make([]int, len(fn.ports))
	for i := range order {
		order[i] = i
	}
	return &Func{fn: fn, ports: order, arguments: order}
}

// Call runs the function. Its arguments are the inputs in order, and then a
// destination for each output.
//
// An input is a slice of the input's element type in row-major order, one such
// element, or a [*Tensor]. An untyped constant takes the input's type. Inputs are read
// in place, and must not change during the call. Their lengths choose the varying
// sizes; where they leave several open, pass a *Tensor or use [Func.Sized]. An input that
// the model declares with Size is an int.
//
// A destination is a slice of the right length, a pointer to one element, a pointer
// to a slice or a *Tensor, which are resized to fit, or nil to drop the output.
//
// If Call returns an error, it has changed nothing. A failed check is an [*Error].
func (f *Func) Call(args ...any) error { return f.CallContext(context.Background(), args...) }

// CallContext is like [Func.Call], but if ctx ends before the call begins to commit,
// it stops and returns ctx's error. That holds too while it waits for other calls,
// or for a compilation, which then finishes for the next call's benefit.
func (f *Func) CallContext(ctx context.Context, args ...any) error {
	return f.callAt(ctx, nil, args)
}

// CallSized is like [Func.Call], but it is given the varying sizes, in the order in which
// the inputs first name them. The methods of a generated package use it.
func (f *Func) CallSized(sizes []int, args ...any) error {
	if f.err == nil && len(sizes) != len(f.fn.sizeNames) {
		return fmt.Errorf("%s: got %d sizes, want %d: %s", f.fn.name, len(sizes), len(f.fn.sizeNames), list(f.fn.sizeNames))
	}
	return f.callAt(context.Background(), sizes, args)
}

// callAt runs the function at the given sizes or, with none, at those that f or the arguments have.
func (f *Func) callAt(ctx context.Context, sizes []int, args []any) error {
	if f.err != nil {
		return f.err
	}
	fr := f.fn.frames.get(f.fn)
	defer f.fn.frames.put(fr)
	if err := fr.begin(f.fn); err != nil {
		return err
	}
	return fr.agree(f.call(ctx, fr, sizes, args)) // other ranks must hear of a failure, however early
}

// Signature describes the inputs and the outputs, in the order of f's arguments.
// Shapes are as declared, or as given to [Func.Sized]. An output whose length is
// known only at run time has its largest shape.
func (f *Func) Signature() (in, out []Spec) {
	if f.err != nil {
		return nil, nil
	}
	c := f.code()
	ports := slices.Concat(c.Inputs, c.Outputs)
	for _, i := range f.ports {
		if i < f.fn.inputs {
			in = append(in, specOf(&ports[i]))
		} else {
			out = append(out, specOf(&ports[i]))
		}
	}
	return in, out
}

func (f *Func) code() *code {
	if f.sized != nil {
		return f.sized.code
	}
	return f.fn.permanent[0]
}

func specOf(p *program.Port) Spec {
	s := Spec{Name: p.Name, DType: p.DType, Shape: slices.Clone(p.Shape)}
	for _, a := range p.Varying {
		if s.Axes == nil {
			s.Axes = make([]string, len(p.Shape))
		}
		s.Axes[a.Index] = a.Name
	}
	return s
}

// Bind returns the same function, taking its arguments in the order of names. Every
// input must be named. Outputs that are not named are dropped.
func (f *Func) Bind(names ...string) (*Func, error) {
	if f.err != nil {
		return nil, f.err
	}
	fn := f.fn
	bound := &Func{fn: fn, sized: f.sized, arguments: slices.Repeat([]int{-1}, len(fn.ports))}
	var all []string
	for _, p := range fn.ports {
		all = append(all, p.Name)
	}
next:
	for at, name := range names {
		for p := range all { // an input and an output may have one name
			if all[p] == name && bound.arguments[p] < 0 {
				bound.ports = append(bound.ports, p)
				bound.arguments[p] = at
				continue next
			}
		}
		if slices.Contains(all, name) {
			return nil, fmt.Errorf("%s: %q is bound twice", fn.name, name)
		}
		return nil, fmt.Errorf("%s: no input or output is named %q; there are %s", fn.name, name, list(all))
	}
	if p := slices.Index(bound.arguments[:fn.inputs], -1); p >= 0 {
		return nil, fmt.Errorf("%s: %s is not bound", fn.name, fn.portName(p))
	}
	return bound, nil
}

// Sized returns the same function at the given sizes, compiled now if need be, so
// that its calls never compile. Sizes that are not given stay as in f's signature.
func (f *Func) Sized(sizes map[string]int) (*Func, error) {
	if f.err != nil {
		return nil, f.err
	}
	fn := f.fn
	chosen := slices.Clone(f.code().sizes)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		i := slices.Index(fn.sizeNames, name)
		if i < 0 {
			return nil, fmt.Errorf("%s: no varying size is named %q; there are %s", fn.name, name, list(fn.sizeNames))
		}
		chosen[i] = sizes[name]
	}
	in, err := fn.at(context.Background(), chosen)
	if err != nil {
		return nil, err
	}
	return &Func{fn: fn, ports: f.ports, arguments: f.arguments, sized: in}, nil
}
