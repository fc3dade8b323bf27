package runtime

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gradc/gradc/runtime/internal/safetensors"
)

// checkpointVersion changes when an older gradc would misread a checkpoint.
const checkpointVersion = 1

// The keys of a checkpoint's metadata. The values are JSON.
const (
	versionKey   = "gradc.version"
	optimizerKey = "gradc.optimizer" // the names that WeightsOnly leaves out
	seedKey      = "gradc.seed"
	callsKey     = "gradc.calls" // by function, how many calls have succeeded
)

// Save writes one version of the variables to a safetensors file, with the state of
// random draws, so that training resumes from it bit for bit. Whatever happens, the
// file at path is either the old one or the new one, whole. Calls go on meanwhile.
func (m *Module) Save(path string, opts ...Option) error {
	if err := writeAtomically(path, func(w io.Writer) error { return m.save(w, opts) }); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

// SaveTo is like [Module.Save], but writes to w.
func (m *Module) SaveTo(w io.Writer, opts ...Option) error {
	if err := m.save(w, opts); err != nil {
		return fmt.Errorf("save: %w", err)
	}
	return nil
}

func (m *Module) save(w io.Writer, opts []Option) error {
	sel, err := m.selection(opts)
	if err != nil {
		return err
	}
	scopes := slices.Concat(sel.only, sel.except)
	for _, r := range sel.renames {
		scopes = append(scopes, r.old)
	}
	if err := checkScopes(scopes, m.varNames); err != nil {
		return err
	}
	covered := m.covered(sel)
	data, keys := m.snapshot(covered)
	var tensors []safetensors.Tensor
	optimizer := []string{}
	for at, i := range covered {
		v := m.vars[i]
		name := sel.rename(v.Name)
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
		fields[seedKey], fields[callsKey] = keys.seed, calls
	}
	metadata := map[string]string{"format": "pt"} // says whose layouts these are; some Python loaders insist on it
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

// writeAtomically writes a new file beside path, and renames it when it is on disk.
func writeAtomically(path string, write func(io.Writer) error) (err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := os.FileMode(0o666)
	if old, err := os.Stat(path); err == nil {
		if !old.Mode().IsRegular() {
			return errors.New("it exists, and is not a regular file")
		}
		mode = old.Mode().Perm()
	}
	dir := filepath.Dir(path)
	temp := filepath.Join(dir, ".gradc-"+strconv.FormatUint(rand.Uint64(), 36)+".tmp")
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("cannot create a file in %s: %w", dir, errors.Unwrap(err))
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		os.Remove(temp)
		return err
	}
	// This makes the rename outlast a power cut. Not every system can sync a folder,
	// and the file is whole either way.
	if d, err := os.Open(dir); err == nil {
		d.Sync()
		d.Close()
	}
	return nil
}
