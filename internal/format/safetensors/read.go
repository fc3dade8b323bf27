package safetensors

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Tensors are read a block at a time, so that none is ever in memory twice.

// blockElements keeps a block, and what it is converted to, in L2.
const blockElements = 1 << 15

// ErrTrailing says that a file is longer than its header makes it.
var ErrTrailing = errors.New("the file is damaged: it goes on after its last tensor")

// A Request asks for an entry, as elements of a type that it [Entry.Fits].
type Request struct {
	Entry *Entry
	DType dtype.DType

	// Accept is given the elements in order, a block at a time, and must not keep them.
	Accept func(offset int, block []byte) error
}

// Read reads the stream to the end of the last tensor, and serves the requests on the
// way. No two are for one entry.
func (r *Reader) Read(requests []Request) error {
	wanted := map[*Entry]Request{}
	for _, req := range requests {
		wanted[req.Entry] = req
	}
	var s scratch
	for _, e := range r.Entries {
		var err error
		if req, ok := wanted[e]; ok {
			err = s.serve(req, r.r)
		} else {
			_, err = io.CopyN(io.Discard, r.r, e.size())
		}
		if err != nil {
			return cut(err, e.Name)
		}
	}
	return nil
}

// CheckSize fails unless the header fits a file of the given size.
func (r *Reader) CheckSize(size int64) error {
	var end int64
	for _, e := range r.Entries {
		if end = e.Offsets[1]; end > size-r.start {
			return cut(io.EOF, e.Name)
		}
	}
	if end < size-r.start {
		return ErrTrailing
	}
	return nil
}

// Section returns the bytes of an entry, in the whole file.
func (r *Reader) Section(file io.ReaderAt, e *Entry) *io.SectionReader {
	return io.NewSectionReader(file, r.start+e.Offsets[0], e.size())
}

// ReadAt is like Read, for a whole file of the given size. It serves several requests at
// once, and reads nothing else.
func (r *Reader) ReadAt(file io.ReaderAt, size int64, requests []Request, threads int) error {
	if err := r.CheckSize(size); err != nil {
		return err
	}
	errs := make([]error, len(requests))
	var taken atomic.Int64
	var wg sync.WaitGroup
	for range min(threads, len(requests)) {
		wg.Go(func() {
			var s scratch
			for i := taken.Add(1) - 1; i < int64(len(requests)); i = taken.Add(1) - 1 {
				e := requests[i].Entry
				errs[i] = cut(s.serve(requests[i], r.Section(file, e)), e.Name)
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// scratch holds a block as the file has it, and converted.
type scratch struct{ in, out []byte }

// serve reads the elements of a request from r.
func (s *scratch) serve(req Request, r io.Reader) error {
	e := req.Entry.asReal()
	width := widths[e.Type]
	elements := int(e.size() / width)
	if room := min(elements, blockElements) * dtype.F64.Size(); len(s.in) < room {
		s.in, s.out = memory.Allocate(room), memory.Allocate(room)
	}
	for done := 0; done < elements; done += blockElements {
		in := s.in[:min(elements-done, blockElements)*int(width)]
		if _, err := io.ReadFull(r, in); err != nil {
			return err
		}
		block, err := e.convert(in, req.DType, s.out)
		if err != nil {
			return err
		}
		if err := req.Accept(done*req.DType.Size(), block); err != nil {
			return err
		}
	}
	return nil
}
