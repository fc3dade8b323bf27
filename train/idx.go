package train

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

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
	t, err := decodeIDX(f)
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
	size   int
	decode func(data []byte, shape []int) *runtime.Tensor
}{
	0x08: {1, func(data []byte, shape []int) *runtime.Tensor { return runtime.NewTensor(data, shape...) }},
	0x09: {1, bigEndian[int8, int32]},
	0x0b: {2, bigEndian[int16, int32]},
	0x0c: {4, bigEndian[int32, int32]},
	0x0d: {4, bigEndian[float32, float32]},
	0x0e: {8, bigEndian[float64, float64]},
}

func bigEndian[From int8 | int16 | int32 | float32 | float64, To int32 | float32 | float64](data []byte, shape []int) *runtime.Tensor {
	stored := make([]From, len(data)/binary.Size(From(0)))
	binary.Decode(data, binary.BigEndian, stored) // cannot fail: the lengths agree
	elems := make([]To, len(stored))
	for i, v := range stored {
		elems[i] = To(v)
	}
	return runtime.NewTensor(elems, shape...)
}

func decodeIDX(file io.Reader) (*runtime.Tensor, error) {
	r := bufio.NewReader(file)
	if magic, _ := r.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(r)
		if err != nil {
			return nil, err
		}
		r = bufio.NewReader(unzipped)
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
	header := make([]uint32, 1+int(start[3]))
	if err := binary.Read(r, binary.BigEndian, header); err != nil {
		return nil, err
	}
	size, shape := typ.size, []int{}
	for _, d := range header[1:] {
		if d > math.MaxInt32 || d > 0 && size > math.MaxInt/int(d) {
			return nil, fmt.Errorf("the shape %v is too large", header[1:])
		}
		size, shape = size*int(d), append(shape, int(d))
	}
	var data bytes.Buffer // grows with what is there, whatever the header claims
	if _, err := io.CopyN(&data, r, int64(size)); err != nil {
		return nil, err
	}
	switch _, err := r.ReadByte(); { // reaching the end also checks gzip's sum
	case err == nil:
		return nil, fmt.Errorf("the file has more data than its shape %v holds", shape)
	case err != io.EOF:
		return nil, err
	}
	return typ.decode(data.Bytes(), shape), nil
}
