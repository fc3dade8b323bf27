package train

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime"
)

// ReadIDX reads a tensor from a file in the IDX format, which MNIST uses, gzipped or
// not. Signed integers become i32.
func ReadIDX(path string) (*runtime.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size := math.Inf(1) // of a pipe
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		size = float64(info.Size())
	}
	t, err := decodeIDX(f, size)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut short")
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return t, nil
}

// idxTypes is indexed by the third byte of a file.
var idxTypes = map[byte]struct {
	size int
	read func(r io.Reader, n int, shape []int) (*runtime.Tensor, error)
}{
	0x08: {1, readElements[uint8, uint8]},
	0x09: {1, readElements[int8, int32]},
	0x0b: {2, readElements[int16, int32]},
	0x0c: {4, readElements[int32, int32]},
	0x0d: {4, readElements[float32, float32]},
	0x0e: {8, readElements[float64, float64]},
}

type held interface {
	uint8 | int32 | float32 | float64
}

// readElements reads a block at a time, so that the file is never in memory twice.
func readElements[Stored held | int8 | int16, Held held](r io.Reader, n int, shape []int) (*runtime.Tensor, error) {
	var elems []Held
	if err := memory.Claim(n*binary.Size(Held(0)), func() { elems = make([]Held, 0, n) }); err != nil {
		return nil, fmt.Errorf("its shape is %v: %w", shape, err)
	}
	for block := make([]Stored, min(n, 1<<14)); len(elems) < n; {
		block = block[:min(len(block), n-len(elems))]
		if err := binary.Read(r, binary.BigEndian, block); err != nil {
			return nil, err
		}
		for _, v := range block {
			elems = append(elems, Held(v))
		}
	}
	return runtime.NewTensor(elems, shape...), nil
}

// decodeIDX reads a file of at most size bytes.
func decodeIDX(file io.Reader, size float64) (*runtime.Tensor, error) {
	r := bufio.NewReader(file)
	if magic, _ := r.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, err
		}
		r, size = bufio.NewReader(unzipped), size*limits.DeflateRatio
	}
	start, err := r.Peek(4)
	if err != nil {
		return nil, err
	}
	typ, ok := idxTypes[start[2]]
	if !ok || start[0] != 0 || start[1] != 0 {
		start, _ = r.Peek(24)
		return nil, fmt.Errorf("not an IDX file: it starts with %q", start)
	}
	shape, n, err := readShape(r, int(start[3]))
	if err != nil {
		return nil, err
	}
	if float64(n*typ.size) > size {
		return nil, fmt.Errorf("the file is cut short: its shape %v takes %v", shape, memory.Bytes(n*typ.size))
	}
	t, err := typ.read(r, n, shape)
	if err != nil {
		return nil, err
	}
	switch _, err := r.ReadByte(); { // reaching the end also checks gzip's sum
	case err == nil:
		return nil, fmt.Errorf("the file has more data than its shape %v holds", shape)
	case err != io.EOF:
		return nil, err
	}
	return t, nil
}

// readShape reads the header, and returns its sizes and their product.
func readShape(r io.Reader, rank int) (shape []int, n int, err error) {
	if rank > limits.Rank {
		return nil, 0, fmt.Errorf("its %d axes are past the limit of %d", rank, limits.Rank)
	}
	header := make([]uint32, 1+rank)
	if err := binary.Read(r, binary.BigEndian, header); err != nil {
		return nil, 0, err
	}
	n, room := 1, 1.0
	for _, size := range header[1:] {
		if room *= float64(max(size, 1)); size > limits.Size || room > limits.Elements {
			return nil, 0, fmt.Errorf("the shape %v is too large: the limits are %d on a size and 2^40 on the elements", header[1:], limits.Size)
		}
		shape, n = append(shape, int(size)), n*int(size)
	}
	return shape, n, nil
}
