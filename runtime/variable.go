package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gradc/gradc/internal/program"
)

type variable struct {
	*program.Variable
	guard   *guard
	data    []byte
	version uint64 // advanced by every change

	// A variable that no function assigns reads its first value where the program
	// has it, until something else changes it.
	borrowed bool
}

func (v *variable) bytes() int { return elements(v.Shape) * v.DType.Size() }

func (v *variable) set(data []byte) {
	if v.borrowed {
		v.data, v.borrowed = allocate(len(data)), false
	}
	copy(v.data, data)
	v.version++
}

// Variables describes the module's variables, in the order of their declaration.
func (m *Module) Variables() []Spec {
	specs := make([]Spec, len(m.vars))
	for i, v := range m.vars {
		specs[i] = Spec{Name: v.Name, DType: v.DType, Shape: slices.Clone(v.Shape)}
	}
	return specs
}

func (m *Module) lookup(name string) (int, error) {
	i, ok := m.varIndex[name]
	if !ok {
		return 0, cmp.Or(m.err, fmt.Errorf("no variable has that name; there are %s", list(m.varNames)))
	}
	return i, nil
}

// Get copies a variable to dst, a destination as for [Func.Call].
func (m *Module) Get(name string, dst any) error {
	i, err := m.lookup(name)
	if err == nil && dst == nil {
		err = errors.New("the destination is nil")
	}
	if err == nil {
		err = checkDestination(dst, m.vars[i].DType, m.vars[i].Shape)
	}
	if err != nil {
		return fmt.Errorf("get %s: %w", name, err)
	}
	v := m.vars[i]
	to := destination(dst, v.DType, v.Shape)
	v.guard.mu.RLock()
	defer v.guard.mu.RUnlock()
	copy(to, v.data)
	return nil
}

// Set assigns variables by name, from values like the inputs of [Func.Call]. It
// assigns all at once, or none.
func (m *Module) Set(values map[string]any) error {
	var errs []error
	staged := map[int][]byte{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s := new(source)
		i, err := m.lookup(name)
		if err == nil {
			err = s.read(values[name], m.vars[i].DType)
		}
		if err == nil {
			err = s.fits(m.vars[i].Shape)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("set %s: %w", name, err))
			continue
		}
		staged[i] = s.bytes()
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	return m.store(staged, nil)
}

// store replaces the variables with the given indices, and the keys if they are
// not nil, as one commit.
func (m *Module) store(staged map[int][]byte, keys *keyState) error {
	gs := m.guardsOf(slices.Collect(maps.Keys(staged)))
	if err := gs.takeTurns(context.Background()); err != nil {
		return err
	}
	defer gs.endTurns()
	gs.lock()
	defer gs.unlock()
	for i, data := range staged {
		m.vars[i].set(data)
	}
	if keys != nil {
		m.keys.restore(*keys)
	}
	return nil
}

// snapshot copies one version of some variables, with the keys that belong to it.
func (m *Module) snapshot(variables []int) ([][]byte, keyState) {
	data := make([][]byte, len(variables))
	for at, i := range variables {
		data[at] = allocate(m.vars[i].bytes())
	}
	gs := m.guardsOf(variables)
	gs.rlock()
	defer gs.runlock()
	for at, i := range variables {
		copy(data[at], m.vars[i].data)
	}
	return data, m.keys.state()
}
