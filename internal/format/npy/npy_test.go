package npy

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/ir"
)

func file(version byte, descr, order, shape, body string) []byte {
	header := "{'descr': '" + descr + "', 'fortran_order': " + order + ", 'shape': " + shape + ", }\n"
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(header)))
	if version == 1 {
		length = length[:2]
	}
	return slices.Concat([]byte(magic), []byte{version, 0}, length, []byte(header+body))
}

func TestDecode(t *testing.T) {
	for _, c := range []struct {
		file []byte
		want *ir.Array
	}{
		{file(1, "|u1", "True", "(2, 3)", "\x01\x04\x02\x05\x03\x06"), ir.ArrayOf([]uint8{1, 2, 3, 4, 5, 6}, 2, 3)},
		{file(2, ">f4", "False", "()", "\x3f\xc0\x00\x00"), ir.ArrayOf([]float32{1.5})},
		{file(3, ">i2", "False", "(1L,)", "\xff\xfe"), ir.ArrayOf([]int32{-2}, 1)},
		{file(1, "<f2", "False", "(1,)", "\x00\xc0"), ir.ArrayOf([]dtype.Float16{dtype.NewFloat16(-2)}, 1)},
		{file(1, "|i1", "False", "(1,)", "\xfe"), ir.ArrayOf([]int8{-2}, 1)},
		{file(1, "<f8", "True", "(0, 2)", ""), ir.ArrayOf([]float64{}, 0, 2)},
	} {
		for _, data := range [][]byte{c.file, Encode(c.want)} {
			if got, err := Decode(data); err != nil || !got.Equal(c.want.Type) || !slices.Equal(got.Data, c.want.Data) {
				t.Errorf("%q: got %v, %v", data, got, err)
			}
			for n := range len(data) {
				if _, err := Decode(data[:n]); err == nil {
					t.Errorf("%q is accepted", data[:n])
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, data := range map[string][]byte{
		"the limit is": file(2, "<f4", "False", "()"+strings.Repeat(" ", limits.NPYHeader), "1234"),
		"version 4":    file(4, "<f4", "False", "()", "1234"),
		`"O"`:          file(1, "O", "False", "()", ""),
		"2^40":         file(1, "<f4", "False", "(2000000000, 2000000000)", ""),
		"1 bytes more": file(1, "|b1", "False", "()", "\x01\x01"),
	} {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// Whatever is read is well formed, and is read the same from the file that Encode makes
// of it. Said to be in the other order of axes, a file holds the same elements.
func FuzzDecode(f *testing.F) {
	var seeds [][]byte
	var codes []string
	for i, code := range slices.Sorted(maps.Keys(elements)) {
		body := strings.Repeat("\xc0\x01\x7f", 2*elements[code].size)
		seeds = append(seeds, file(byte(1+i%3), "<"+code, "False", "(2, 3)", body), file(1, ">"+code, "True", "(3, 1, 2)", body))
		codes = append(codes, code)
	}
	fuzztest.Target{
		Seeds:    append(seeds, Encode(ir.Scalar(ir.F64, 1)), Encode(ir.ArrayOf([]int32{}, 2, 0))),
		Edits:    []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut, inHeader(fuzztest.Number), inHeader(fuzztest.Cut), inHeader(fuzztest.Swap(`[a-z]\d`, codes...))},
		Variants: 500,
		Check: func(t *testing.T, data []byte) {
			var a *ir.Array
			var err error
			if fuzztest.Frugal(t, len(data), func() { a, err = Decode(data) }); err != nil {
				return
			}
			if a.Validate() != nil || len(a.Data) != a.Bytes() || a.DType == ir.Bool && slices.ContainsFunc(a.Data, func(b byte) bool { return b > 1 }) {
				t.Fatalf("%v has the bytes %v", a.Type, a.Data)
			}
			if b, err := Decode(Encode(a)); err != nil || !b.Equal(a.Type) || !slices.Equal(b.Data, a.Data) {
				t.Errorf("%v became %v, %v", a.Type, b, err)
			}
			header, body, _ := split(data)
			b, err := Decode(join(strings.ReplaceAll(header, "True", "False"), body))
			if err == nil && b.Equal(a.Type) && !slices.EqualFunc(sorted(a), sorted(b), bytes.Equal) {
				t.Errorf("by columns it has %v, but by rows %v", a.Data, b.Data)
			}
		},
	}.Run(f)
}

func sorted(a *ir.Array) [][]byte {
	return slices.SortedFunc(slices.Chunk(a.Data, a.DType.Size()), bytes.Compare)
}

// inHeader applies an edit to a file's header, and corrects the header's length.
func inHeader(edit fuzztest.Edit) fuzztest.Edit {
	return func(rng *rand.Rand, data []byte) []byte {
		if header, body, _ := split(data); header != "" {
			return join(string(edit(rng, []byte(header))), body)
		}
		return data
	}
}

func join(header string, body []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint32([]byte(magic+"\x02\x00"), uint32(len(header))), []byte(header), body)
}

func TestBFloat16IsWrittenAsFloat32(t *testing.T) {
	if got, want := Encode(ir.Scalar(ir.BF16, -1.5)), Encode(ir.Scalar(ir.F32, -1.5)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
