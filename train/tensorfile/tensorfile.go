// Package tensorfile reads tensors from safetensors files, and from NumPy's NPY and NPZ files.
// It is apart from package train so that only programs that read them link the decoders.
package tensorfile

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/format/datafile"
	"github.com/gradc/gradc/internal/format/npy"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime"
)

// ReadNPY reads a tensor from a file that numpy.save wrote, in either order of axes and of bytes.
// An integer type that gradc lacks is widened to i32 or i64, and a complex number becomes a last axis of 2.
func ReadNPY(path string) (*runtime.Tensor, error) {
	data, err := datafile.Read(path)
	if err != nil {
		return nil, err
	}
	if err := datafile.Placeholder(data); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if bytes.HasPrefix(data, []byte(zipMagic)) {
		return nil, fmt.Errorf("read %s: it is an archive, as numpy.savez writes; read it with Read", path)
	}
	a, err := npy.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return arrays.Tensor(a), nil
}

const zipMagic = "PK\x03\x04"

// Read reads the tensors with the given names, or all if there are none, from a safetensors file
// or from an archive that numpy.savez wrote. Types are as in [ReadNPY], and 8-bit floats become f32.
func Read(path string, names ...string) (map[string]*runtime.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	tensors, err := readNamed(io.NewSectionReader(f, 0, info.Size()), names)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return tensors, nil
}

// contents has, for each tensor of a file, the function that reads it.
type contents map[string]func() (*ir.Array, error)

func readNamed(file *io.SectionReader, names []string) (map[string]*runtime.Tensor, error) {
	all, err := list(file)
	if err != nil {
		return nil, err
	}
	present := slices.Sorted(maps.Keys(all))
	if len(names) == 0 {
		names = present
	}
	tensors := map[string]*runtime.Tensor{}
	for _, name := range names {
		read, ok := all[name]
		if !ok {
			return nil, fmt.Errorf("it has no tensor %q; its %d names begin with %q", name, len(present), present[:min(len(present), 10)])
		}
		a, err := read()
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		tensors[name] = arrays.Tensor(a)
	}
	return tensors, nil
}

func list(file *io.SectionReader) (contents, error) {
	start := make([]byte, 8)
	if _, err := file.ReadAt(start, 0); err != nil && err != io.EOF {
		return nil, err
	}
	switch {
	case npy.Is(start):
		return nil, errors.New("it holds one array, without a name; read it with ReadNPY")
	case bytes.HasPrefix(start, []byte(zipMagic)):
		return listNPZ(file)
	}
	return listSafetensors(file)
}

func listSafetensors(file *io.SectionReader) (contents, error) {
	r, err := safetensors.NewReader(file)
	if err != nil {
		return nil, err
	}
	if err := r.CheckSize(file.Size()); err != nil {
		return nil, err
	}
	all := contents{}
	for _, e := range r.Entries {
		all[e.Name] = func() (*ir.Array, error) {
			section := r.Section(file, e)
			data, err := readBytes(section, uint64(section.Size()))
			if err != nil {
				return nil, err
			}
			return arrays.FromEntry(e, data)
		}
	}
	return all, nil
}

func listNPZ(file *io.SectionReader) (contents, error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, fmt.Errorf("the archive is cut short or damaged: %w", err)
	}
	all := contents{}
	claimed := 0.0
	for _, member := range archive.File {
		name, ok := strings.CutSuffix(member.Name, ".npy")
		if !ok || strings.HasPrefix(name, "__MACOSX/") {
			continue
		}
		if all[name] != nil {
			return nil, fmt.Errorf("the archive has two arrays named %q", name)
		}
		claimed += float64(member.UncompressedSize64)
		all[name] = func() (*ir.Array, error) { return readMember(member) }
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("the archive has no .npy file; if torch.save wrote it, convert it with safetensors.torch.save_file(torch.load(path), new_path)")
	case claimed > float64(file.Size())*limits.DeflateRatio:
		return nil, fmt.Errorf("the archive is damaged: it claims %.0f bytes, more than its %d can hold", claimed, file.Size())
	}
	return all, nil
}

func readMember(member *zip.File) (*ir.Array, error) {
	r, err := member.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := readBytes(r, member.UncompressedSize64)
	if err == nil {
		_, err = io.Copy(io.Discard, r) // the checksum is compared at the end
	}
	if err != nil {
		return nil, err
	}
	return npy.Decode(data)
}

// readBytes reads n bytes into memory that is aligned for any element.
func readBytes(r io.Reader, n uint64) ([]byte, error) {
	var data []byte
	size := int(min(n, memory.Limit+1))
	if err := memory.Claim(size, func() { data = memory.Allocate(size) }); err != nil {
		return nil, err
	}
	_, err := io.ReadFull(r, data)
	return data, err
}
