package onnxpb

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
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
	model := filepath.Join(dir, "m.onnx")
	for _, path := range []string{model, filepath.Join(dir, "w"), filepath.Join(outer, "w")} {
		if err := os.WriteFile(path, []byte{9, 1, 2}, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	decode := func(location, offset string) (*Model, error) {
		tensor := message{}.int(1, 2).int(2, int(uint8Elem)).int(14, 1).
			bytes(13, message{}.strings(1, "location").strings(2, location)).bytes(13, message{}.strings(1, "offset").strings(2, offset))
		return Decode(&memory.Block{Bytes: modelOf(message{}.bytes(5, tensor))}, model, false)
	}
	if m, err := decode("w", "1"); err != nil || !slices.Equal(m.Graph.Initializers[0].Array.Data, []byte{1, 2}) {
		t.Errorf("got %v, %v", m, err)
	}
	cases := [][3]string{{"w", "2", "cut short"}, {"w", "-1", "count of bytes"}, {"../w", "0", "outside"}, {filepath.Join(outer, "w"), "0", "outside"}}
	if os.Symlink("../w", filepath.Join(dir, "link")) == nil {
		cases = append(cases, [3]string{"link", "0", "outside"})
	}
	for _, c := range cases {
		if _, err := decode(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestExternalDataThroughLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, target := range map[string]string{
		"cache/blobs/a1": "", "cache/blobs/b2": "", "cache/refs": "", "cache/blobs2/c3": "", "plain/m.onnx": "", "plain/w": "",

		"cache/snapshots/m.onnx":  "../blobs/a1",
		"cache/snapshots/w":       "../blobs/b2",
		"cache/snapshots/sub/w":   "../../blobs/b2",
		"cache/snapshots/copy":    "",
		"cache/snapshots/refs":    "../refs",
		"cache/snapshots/sibling": "../blobs2/c3",
		"cache/snapshots/up":      "..",
		"cache/snapshots/onward":  "../blobs/out",
		"cache/blobs/out":         "../refs",
		"latest":                  "cache/snapshots",
		"alone/m.onnx":            "../plain/m.onnx",
		"plain/blob":              "../cache/blobs/b2",
	} {
		err := os.MkdirAll(filepath.Dir(name), 0o777)
		if err == nil && target == "" {
			err = os.WriteFile(name, []byte{7}, 0o666)
		} else if err == nil && os.Symlink(filepath.FromSlash(target), name) != nil {
			t.Skip("this system makes no links")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	check := func(model, location string, accepted bool) {
		t.Helper()
		tensor := message{}.int(1, 1).int(2, int(uint8Elem)).int(14, 1).bytes(13, message{}.strings(1, "location").strings(2, location))
		m, err := Decode(&memory.Block{Bytes: modelOf(message{}.bytes(5, tensor))}, model, false)
		if accepted && (err != nil || m.Graph.Initializers[0].Array.Data[0] != 7) {
			t.Errorf("%s of %s: got %v, %v", location, model, m, err)
		}
		if !accepted && (err == nil || !strings.Contains(err.Error(), "outside the model's folder")) {
			t.Errorf("%s of %s: got the error %v", location, model, err)
		}
	}
	inCache := func(model string) {
		t.Helper()
		for _, location := range []string{"w", "sub/w", "copy"} {
			check(model, location, true)
		}
		for _, location := range []string{"refs", "sibling", "up/refs", "onward", "out", "../blobs/b2"} {
			check(model, location, false)
		}
	}
	check("alone/m.onnx", "w", true)
	check("plain/m.onnx", "blob", false)
	inCache("cache/snapshots/m.onnx")
	inCache("latest/m.onnx")
	t.Chdir("latest")
	inCache("m.onnx")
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
		return Decode(&memory.Block{Bytes: modelOf(graph)}, filepath.Join(dir, "w"), false)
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
		"the file has 0":   tensor(1 << 14),
		"a size outside 0": tensor(-1),
	} {
		if _, err := Decode(&memory.Block{Bytes: data}, "", false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
