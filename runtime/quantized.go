package runtime

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/host"
	"github.com/gradc/gradc/runtime/program"
)

// A quantized matrix is its codes and the variables that follow them, as package quant lays
// out. To calls, Get, Set and Save these are variables like any others. Floats become them
// in two places: a checkpoint that has the matrix as floats, and a first value that is drawn.

func (v *variable) isQuantized() bool { return v.Quantized != quant.Matrix{} }

// partsOf returns the variables that hold the i'th: itself, and those of its scales if it is quantized.
func (m *Module) partsOf(i int) []int {
	parts := []int{i}
	if v := m.vars[i]; v.isQuantized() {
		for j := range quant.Parts(v.Quantized)[1:] {
			parts = append(parts, i+1+j)
		}
	}
	return parts
}

// quantizer returns a function that takes the floats of the i'th variable, as bytes and in
// order, and fills the buffers of its parts.
func (m *Module) quantizer(i int, bufferOf func(int) device.Buffer) func(floats []byte) error {
	v := m.vars[i]
	var buffers []device.Buffer
	for _, part := range m.partsOf(i) {
		buffers = append(buffers, bufferOf(part))
	}
	w := quant.NewWriter(v.Quantized, func(part, offset int, data []byte) error { return buffers[part].CopyIn(offset, data) })
	return func(floats []byte) error {
		err := w.Write(view[float32](floats))
		if errors.Is(err, quant.ErrNotFinite) {
			return fmt.Errorf("%s: %w", v.Name, err)
		}
		return err
	}
}

// drawsFloats reports whether v's first value is that of a matrix of floats, which is then quantized.
func (v *variable) drawsFloats() bool { return v.isQuantized() && v.Init.Kind != program.Data }

// drawQuantized draws the values that the i'th variable would have in full precision, and quantizes them.
func (m *Module) drawQuantized(i int, seed int64) error {
	v := m.vars[i]
	floats := variable{Variable: &program.Variable{Name: v.Name, DType: F32, Shape: quant.Shape(v.Quantized), Init: v.Init}}
	next, err := floats.drawer(seed)
	if err != nil {
		return err
	}
	write := m.quantizer(i, m.bufferOf)
	row := make([]byte, floats.Shape[1]*F32.Size())
	for r := range floats.Shape[0] {
		fill(row, F32, next)
		if slices.Contains(v.Init.ZeroRows, r) {
			clear(row)
		}
		if err := write(row); err != nil {
			return err
		}
	}
	for _, part := range m.partsOf(i) {
		m.vars[part].blank = false
	}
	return nil
}

// quantizes reports whether e is the floats of v, which is quantized.
func (v *variable) quantizes(e *safetensors.Entry) bool {
	return v.isQuantized() && e.Fits(F32, quant.Shape(v.Quantized))
}

// fits reports whether e can be read into v.
func (v *variable) fits(e *safetensors.Entry) bool { return e.Fits(v.DType, v.Shape) || v.quantizes(e) }

// typeString describes what fits v.
func (v *variable) typeString() string {
	stored := host.TypeString(v.DType, v.Shape)
	if !v.isQuantized() {
		return stored
	}
	return fmt.Sprintf("%s quantized to int%d, as %s,", host.TypeString(F32, quant.Shape(v.Quantized)), v.Quantized.Bits, stored)
}

// readAs returns the type in which e is read for v.
func (v *variable) readAs(e *safetensors.Entry) DType {
	if v.quantizes(e) {
		return F32
	}
	return v.DType
}

// filledBy returns the variables that e fills, if it is read into the targets.
func (m *Module) filledBy(e *safetensors.Entry, targets []int) (filled []int) {
	for _, i := range targets {
		if m.vars[i].quantizes(e) {
			filled = append(filled, m.partsOf(i)...)
		} else {
			filled = append(filled, i)
		}
	}
	return filled
}

// admitFloats notes that the checkpoint has the floats of the i'th variable, and so all of its parts.
func (l *loader) admitFloats(i int) {
	for _, part := range l.module.partsOf(i)[1:] {
		name := l.module.vars[part].Name
		if l.seen[name] {
			l.mismatch("unexpected", name, "the checkpoint has the weight as floats")
		}
		l.seen[name] = true
	}
}

// quantizing returns the function that reads floats into the parts of the i'th variable.
// It keeps their hash, by which a copy of a tied weight is known.
func (l *loader) quantizing(i int) func(offset int, block []byte) error {
	write := l.module.quantizer(i, func(part int) device.Buffer { return l.staged[part] })
	hash := new(maphash.Hash)
	hash.SetSeed(contentSeed)
	l.floatHashes[i] = hash
	return func(_ int, block []byte) error {
		hash.Write(block)
		return write(block)
	}
}

// requireWhole reports the quantized variables of which only some parts were read. The
// codes of one checkpoint mean nothing with the scales of another.
func (l *loader) requireWhole() {
	m := l.module
	isRead := func(i int) bool { return l.seen[m.vars[i].Name] && l.covers(m.vars[i].Name, false) }
	for i, v := range m.vars {
		if !v.isQuantized() || !slices.ContainsFunc(m.partsOf(i), isRead) {
			continue
		}
		for _, part := range m.partsOf(i) {
			if !isRead(part) {
				l.mismatch("missing", m.vars[part].Name, "the parts of a quantized weight load together")
			}
		}
	}
}

func precisionOf(file *safetensors.Reader) quant.Precision {
	types := map[string]DType{}
	for _, e := range file.Entries {
		if t, ok := dtype.Parse(strings.ToLower(e.Type)); ok {
			types[e.Name] = t
		}
	}
	return quant.PrecisionOf(types)
}

// precisionHint says what to do if the checkpoint is quantized, and the module is not quantized alike.
func (l *loader) precisionHint() string {
	types := map[string]DType{}
	for _, v := range l.module.vars {
		types[v.Name] = v.DType
	}
	if l.precision == quant.Float32 || l.precision == quant.PrecisionOf(types) {
		return ""
	}
	return fmt.Sprintf("; its weights are quantized to %v, so give the model that Precision", l.precision)
}
