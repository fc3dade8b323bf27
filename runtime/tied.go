package runtime

import (
	"bytes"
	"hash/maphash"
	"maps"
	goruntime "runtime"
	"slices"

	"github.com/gradc/gradc/internal/format/safetensors"
)

// A tied weight is one variable in gradc, and has several names in PyTorch. It
// reaches a file in one of two ways:
//
//   - As aliases. safetensors' save_model keeps one name, and its metadata maps each of
//     the others to that one. Hugging Face's sharded checkpoints do so in their index.
//   - As copies. A state dict whose tensors were cloned holds it under every name, and
//     only the values show that they are one.

// aliases returns the other names of each of a file's tensors.
func (l *loader) aliases(file *safetensors.Reader) map[string][]string {
	links := map[string]string{}
	for name, field := range l.index.Metadata {
		if kept, ok := field.(string); ok {
			links[name] = kept
		}
	}
	maps.Copy(links, file.Metadata)
	for _, e := range file.Entries {
		delete(links, e.Name)
	}
	aliases := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		if l.index.Shards[name] == "" {
			aliases[links[name]] = append(aliases[links[name]], name)
		}
	}
	return aliases
}

// A stray is a tensor for which the module has no variable, and which may be a copy.
// Only its hash is kept.
type stray struct {
	name  string
	entry *safetensors.Entry
	dtype DType // as which it is read
	hash  maphash.Hash

	// Unrelated tensors often hold one value throughout, as fresh biases do.
	first  []byte // element
	varies bool
}

// addStray notes e, whose name the module lacks.
func (l *loader) addStray(file *safetensors.Reader, e *safetensors.Entry, name string) {
	i := slices.IndexFunc(l.module.vars, func(v *variable) bool { return v.fits(e) })
	if i < 0 || file.Metadata[versionKey] != "" { // gradc saves no copies
		l.mismatch("unexpected", name, e.String())
		return
	}
	s := &stray{name: name, entry: e, dtype: l.module.vars[i].readAs(e)}
	s.hash.SetSeed(contentSeed)
	l.strays = append(l.strays, s)
}

var contentSeed = maphash.MakeSeed()

func (s *stray) request() safetensors.Request {
	return safetensors.Request{Entry: s.entry, DType: s.dtype, Accept: func(offset int, block []byte) error {
		size := s.dtype.Size()
		if offset == 0 {
			s.first = slices.Clone(block[:size])
		}
		s.varies = s.varies || !bytes.HasPrefix(block, s.first) || !bytes.Equal(block[size:], block[:len(block)-size])
		s.hash.Write(block)
		return nil
	}}
}

// judgeStrays reports those that are not copies of what a variable gets.
func (l *loader) judgeStrays() error {
	hashes := map[int]uint64{}
	for _, s := range l.strays {
		copied := false
		for i, hash := range l.floatHashes {
			copied = copied || l.module.vars[i].quantizes(s.entry) && hash.Sum64() == s.hash.Sum64()
		}
		for i, buffer := range l.staged {
			if v := l.module.vars[i]; v.DType != s.dtype || !slices.Equal(v.Shape, s.entry.Shape) {
				continue
			}
			if _, ok := hashes[i]; !ok {
				data, err := buffer.CopyOut()
				if err != nil {
					return err
				}
				hashes[i] = maphash.Bytes(contentSeed, data)
				goruntime.KeepAlive(buffer)
			}
			copied = copied || hashes[i] == s.hash.Sum64()
		}
		if !copied || !s.varies {
			l.mismatch("unexpected", s.name, s.entry.String())
		}
	}
	return nil
}
