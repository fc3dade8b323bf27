package runtime

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
)

// A variable is a declaration with its memory. Forks that share a variable share this.
type variable struct {
	*program.Variable
	guard   *guard
	buffer  device.Buffer
	version uint64 // advanced by every change

	// A variable that no function assigns is uploaded from where the program has its
	// first value. Its buffer may be that memory, so a change needs a new one.
	borrowed bool
	lender   *memory.Block // keeps that memory, if it is not in the heap

	// blank is set while it holds the zeros that it was made with, which may take no memory.
	blank bool
}

// changed outdates what the cache has made of v. The caller has v's commit lock.
func (v *variable) changed() {
	v.blank = false
	v.version++
	v.guard.version++
}

func (v *variable) bytes() int { return elements(v.Shape) * v.DType.Size() }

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
	var growth int
	if err == nil {
		growth, err = checkDestination(dst, m.vars[i].DType, m.vars[i].Shape)
	}
	if err == nil {
		err = memory.Check(growth)
	}
	if err != nil {
		return fmt.Errorf("get %s: %w", name, err)
	}
	v := m.vars[i]
	gs := guards{v.guard}
	gs.hold(toRead)
	defer gs.release(toRead)
	data, err := v.buffer.CopyOut()
	if err != nil {
		return fmt.Errorf("get %s: %w", name, err)
	}
	copy(destination(dst, v.DType, v.Shape), data)
	goruntime.KeepAlive(v)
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
	return m.store(staged)
}

// store writes the variables with the given indices in place, as one commit.
func (m *Module) store(staged map[int][]byte) error {
	gs := m.guardsOf(slices.Collect(maps.Keys(staged)))
	gs.hold(asWriter)
	defer gs.release(asWriter)
	// Nothing may fail for want of memory once the first variable has changed.
	replacements := map[int]device.Buffer{}
	for i := range staged {
		if !m.vars[i].borrowed {
			continue
		}
		buffer, err := m.device.Allocate(m.vars[i].bytes())
		if err != nil {
			return fmt.Errorf("no room for the new values: %w", err)
		}
		replacements[i] = buffer
	}
	gs.hold(toCommit)
	defer gs.release(toCommit)
	for i, data := range staged {
		v := m.vars[i]
		if v.borrowed {
			v.buffer = replacements[i]
			v.borrowed = false
			v.lender = nil
		}
		v.changed()
		if err := v.buffer.CopyIn(0, data); err != nil {
			return err
		}
	}
	return nil
}

// own gives a variable memory of its own, if it is borrowed. Its value stays as it is.
func (m *Module) own(v *variable) error {
	gs := guards{v.guard}
	gs.hold(asWriter)
	defer gs.release(asWriter)
	if !v.borrowed {
		return nil
	}
	buffer, err := m.device.Zeros(v.bytes())
	if err != nil {
		return err
	}
	if err := v.copyNonzero(buffer.CopyIn); err != nil {
		return err
	}
	gs.hold(toCommit)
	defer gs.release(toCommit)
	v.buffer = buffer
	v.borrowed = false
	v.lender = nil
	return nil
}

// A staging holds new buffers for some variables, by index.
type staging map[int]device.Buffer

func (s staging) free() {
	for _, b := range s {
		b.Free()
	}
}

// exchange gives variables the staged buffers, and the module the keys if they are not
// nil, as one commit. It leaves the old buffers in their place.
func (m *Module) exchange(staged staging, keys *keyState) {
	gs := m.guardsOf(slices.Collect(maps.Keys(staged)))
	gs.hold(asWriter)
	defer gs.release(asWriter)
	gs.hold(toCommit)
	defer gs.release(toCommit)
	for i := range staged {
		v := m.vars[i]
		v.buffer, staged[i] = staged[i], v.buffer
		v.borrowed = false
		v.lender = nil
		v.changed()
	}
	if keys != nil {
		m.keys.restore(*keys)
	}
}

func (m *Module) bytesOf(variables []int) (sum int) {
	for _, i := range variables {
		sum += m.vars[i].bytes()
	}
	return sum
}

// duplicate copies one version of some variables. The copies have no guard yet.
func (m *Module) duplicate(variables []int) (map[int]*variable, error) {
	if err := memory.Expect(m.bytesOf(variables)); err != nil {
		return nil, err
	}
	copies := map[int]*variable{}
	for _, i := range variables {
		buffer, err := m.device.Zeros(m.vars[i].bytes())
		if err != nil {
			return nil, err
		}
		copies[i] = &variable{Variable: m.vars[i].Variable, buffer: buffer}
	}
	gs := m.guardsOf(variables)
	gs.hold(toRead)
	defer gs.release(toRead)
	for i, own := range copies {
		own.blank = m.vars[i].blank
		if err := m.vars[i].copyNonzero(own.buffer.CopyIn); err != nil {
			return nil, err
		}
	}
	return copies, nil
}

// zeroBlock is as long as the stretches that copyNonzero looks at: some pages.
var zeroBlock [32 << 10]byte

// copyNonzero copies v to what holds zeros. It leaves out the stretches that are zero, so
// that the copy of a large state, such as a half-filled cache, costs only what is in use.
func (v *variable) copyNonzero(write func(offset int, data []byte) error) error {
	if v.blank {
		return nil
	}
	data, err := v.buffer.CopyOut()
	from := 0 // of the stretches that are yet to be written: each write may be a round trip to the device
	for offset := 0; offset < len(data) && err == nil; offset += len(zeroBlock) {
		block := data[offset:min(offset+len(zeroBlock), len(data))]
		if bytes.Equal(block, zeroBlock[:len(block)]) {
			if from < offset {
				err = write(from, data[from:offset])
			}
			from = offset + len(block)
		}
	}
	if err == nil && from < len(data) {
		err = write(from, data[from:])
	}
	goruntime.KeepAlive(v)
	return err
}
