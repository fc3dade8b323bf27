package runtime

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	goruntime "runtime"
	"slices"

	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/sys/memory"
)

// checkpointVersion changes when an older gradc would misread a checkpoint.
const checkpointVersion = 1

// The keys of a checkpoint's metadata. The values are JSON.
const (
	versionKey   = "gradc.version"
	optimizerKey = "gradc.optimizer" // the names that WeightsOnly leaves out
	seedKey      = "gradc.seed"
	callsKey     = "gradc.calls" // by function, how many calls have succeeded
	forksKey     = "gradc.forks" // a forkState
)

// Save writes one version of the variables to a safetensors file, with the state of
// random draws, so that training resumes from it bit for bit. Whatever happens, the
// file at path is either the old one or the new one, whole.
//
// Calls go on meanwhile, unless there is no memory for a copy of the variables: those
// that assign then wait. Save removes the temporary files that saves in the same
// folder left when they were killed.
func (m *Module) Save(path string, opts ...Option) error {
	return SaveWithMetadata(m, path, nil, opts...)
}

// SaveWithMetadata is [Module.Save] with more entries in the file's metadata.
//
// It is for gradc's own packages, and may change in any release.
func SaveWithMetadata(m *Module, path string, extra map[string]string, opts ...Option) error {
	if err := writeAtomically(path, func(w io.Writer) error { return m.save(w, extra, opts) }); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

// SaveTo is like [Module.Save], but writes to w.
func (m *Module) SaveTo(w io.Writer, opts ...Option) error {
	if err := m.save(w, nil, opts); err != nil {
		return fmt.Errorf("save: %w", err)
	}
	return nil
}

func (m *Module) save(w io.Writer, extra map[string]string, opts []Option) error {
	sel, err := m.selection(opts)
	if err != nil {
		return err
	}
	scopes := slices.Concat(sel.only, sel.except)
	if len(sel.renamers) == 0 { // or else a Rename sees other names than the module's
		for _, r := range sel.renames {
			scopes = append(scopes, r.old)
		}
	}
	if err := checkScopes(scopes, m.varNames); err != nil {
		return err
	}
	var covered []int
	var names []string
	for _, i := range m.covered(sel) {
		if name, ok := sel.rename(m.vars[i].Name); ok {
			covered = append(covered, i)
			names = append(names, name)
		}
	}
	copies, err := m.roomFor(covered)
	defer free(copies)
	var data [][]byte
	var keys keyState
	if err == nil {
		data, keys, err = m.snapshot(covered, copies)
	} else { // a pause in training is better than no checkpoint
		gs := m.guardsOf(covered)
		gs.hold(asWriter)
		defer gs.release(asWriter)
		defer goruntime.KeepAlive(m)
		data, keys, err = m.peek(covered)
	}
	if err != nil {
		return err
	}
	var tensors []safetensors.Tensor
	optimizer := []string{}
	for at, i := range covered {
		v := m.vars[i]
		name := names[at]
		tensors = append(tensors, safetensors.Tensor{Name: name, DType: v.DType, Shape: v.Shape, Data: data[at]})
		if v.Optimizer {
			optimizer = append(optimizer, name)
		}
	}
	fields := map[string]any{versionKey: checkpointVersion, optimizerKey: optimizer}
	if sel.resumes() {
		calls := map[string]int64{}
		for i, name := range m.funcNames {
			calls[name] = keys.counts[i]
		}
		fields[seedKey] = keys.seed
		fields[callsKey] = calls
		fields[forksKey] = keys.forks
	}
	metadata := map[string]string{"format": "pt"} // says whose layouts these are; some Python loaders insist on it
	maps.Copy(metadata, extra)
	for key, field := range fields {
		text, err := json.Marshal(field)
		if err != nil {
			return err
		}
		metadata[key] = string(text)
	}
	return safetensors.Write(w, tensors, metadata)
}

// covered returns the indices of the variables in a selection.
func (m *Module) covered(sel *selection) (indices []int) {
	for i, v := range m.vars {
		if sel.covers(v.Name, v.Optimizer) {
			indices = append(indices, i)
		}
	}
	return indices
}

// roomFor returns host memory for a copy of each of some variables.
func (m *Module) roomFor(variables []int) ([]*memory.Block, error) {
	if err := memory.Expect(m.bytesOf(variables)); err != nil {
		return nil, err
	}
	var blocks []*memory.Block
	for _, i := range variables {
		b, err := memory.NewBlock(m.vars[i].bytes())
		if err != nil {
			free(blocks)
			return nil, err
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}

func free(blocks []*memory.Block) {
	for _, b := range blocks {
		b.Free()
	}
}

// snapshot copies one version of some variables to new blocks, and returns their
// bytes with the keys that belong to that version.
func (m *Module) snapshot(variables []int, blocks []*memory.Block) ([][]byte, keyState, error) {
	gs := m.guardsOf(variables)
	gs.hold(toRead)
	defer gs.release(toRead)
	var all [][]byte
	for at, i := range variables {
		err := m.vars[i].copyNonzero(func(offset int, data []byte) error {
			blocks[at].Write(offset, data)
			return nil
		})
		if err != nil {
			return nil, keyState{}, err
		}
		all = append(all, blocks[at].Bytes)
	}
	return all, m.keys.state(), nil
}

// peek is snapshot without a copy of its own, which on the CPU is none at all. The
// caller holds the variables still for as long as it uses the result.
func (m *Module) peek(variables []int) ([][]byte, keyState, error) {
	var all [][]byte
	for _, i := range variables {
		data, err := m.vars[i].buffer.CopyOut()
		if err != nil {
			return nil, keyState{}, err
		}
		all = append(all, data)
	}
	return all, m.keys.state(), nil
}
