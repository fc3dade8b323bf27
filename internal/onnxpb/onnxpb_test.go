package onnxpb

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/ir"
)

func modelOf(graph message) []byte { return message{}.bytes(7, graph).bytes(8, message{}.int(2, 18)) }

func TestHalves(t *testing.T) {
	for _, tensor := range []message{
		message{}.int(1, 2).int(2, int(float16Elem)).strings(9, "\x00\x3e\x00\xc0"),
		message{}.int(1, 2).int(2, int(bfloat16Elem)).int(5, 0x3fc0).int(5, 0xc000),
	} {
		if a, err := DecodeTensor(tensor); err != nil || !slices.Equal(ir.Elems[float32](a), []float32{1.5, -2}) {
			t.Errorf("got %v, %v", a, err)
		}
	}
}

func TestExternalData(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "model")
	if err := os.Mkdir(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{filepath.Join(dir, "w"), filepath.Join(outer, "w")} {
		if err := os.WriteFile(path, []byte{9, 1, 2}, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	decode := func(location, offset string) (*Model, error) {
		tensor := message{}.int(1, 2).int(2, int(uint8Elem)).int(14, 1).
			bytes(13, message{}.strings(1, "location").strings(2, location)).bytes(13, message{}.strings(1, "offset").strings(2, offset))
		return Decode(modelOf(message{}.bytes(5, tensor)), dir)
	}
	if m, err := decode("w", "1"); err != nil || !slices.Equal(m.Graph.Initializers[0].Array.Data, []byte{1, 2}) {
		t.Errorf("got %v, %v", m, err)
	}
	cases := [][3]string{{"w", "2", "cut short"}, {"w", "-1", "count of bytes"}, {"../w", "0", "outside"}, {filepath.Join(outer, "w"), "0", "outside"}}
	if os.Symlink("../w", filepath.Join(dir, "link")) == nil {
		cases = append(cases, [3]string{"link", "0", "escapes"})
	}
	for _, c := range cases {
		if _, err := decode(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestExternalTensorsShareAndOverlap(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "w"), make([]byte, 100), 0o666); err != nil {
		t.Fatal(err)
	}
	decode := func(size func(i int) int) (*Model, error) {
		var graph message
		for i := range 10 {
			graph = graph.bytes(5, message{}.int(1, size(i)).int(2, int(uint8Elem)).int(14, 1).bytes(13, message{}.strings(1, "location").strings(2, "w")))
		}
		return Decode(modelOf(graph), dir)
	}
	if m, err := decode(func(int) int { return 100 }); err != nil || m.Graph.Initializers[0].Array != m.Graph.Initializers[9].Array {
		t.Errorf("tied weights are not shared; %v", err)
	}
	if _, err := decode(func(i int) int { return 100 - i }); err == nil || !strings.Contains(err.Error(), "overlap") {
		t.Errorf("got %v", err)
	}
}

func TestBadFiles(t *testing.T) {
	var nested message
	for range limits.ONNXDepth {
		nested = message{}.bytes(1, message{}.bytes(5, message{}.bytes(6, nested)))
	}
	tensor := func(size int) []byte {
		return modelOf(message{}.bytes(5, message{}.int(1, size).int(1, size).int(2, int(float32Elem))))
	}
	for want, data := range map[string][]byte{
		"empty":            nil,
		"Git LFS":          []byte("version https://git-lfs.github.com/spec/v1\n"),
		"ONNX's format":    []byte("<!DOCTYPE html>"),
		"cut short":        tensor(1)[:5],
		"nest past":        modelOf(nested),
		"limit of 2^40":    tensor(1 << 21),
		"the file has 0":   tensor(1 << 15),
		"a size outside 0": tensor(-1),
	} {
		if _, err := Decode(data, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
