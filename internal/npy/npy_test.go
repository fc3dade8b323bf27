package npy

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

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
		{file(1, "<f2", "False", "(1,)", "\x00\xc0"), ir.ArrayOf([]float32{-2}, 1)},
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
		"version 4":    file(4, "<f4", "False", "()", "1234"),
		`"|O"`:         file(1, "|O", "False", "()", ""),
		"2^40":         file(1, "<f4", "False", "(2000000000, 2000000000)", ""),
		"1 bytes more": file(1, "|b1", "False", "()", "\x01\x01"),
	} {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
