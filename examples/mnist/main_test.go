package main

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/examples/internal/digits"
)

func TestModelHasNoFindings(t *testing.T) {
	prog, err := gradc.Compile(Model)
	if err != nil {
		t.Fatal(err)
	}
	if w := prog.Warnings(); len(w) > 0 {
		t.Error(w)
	}
}

func writeIDX(t *testing.T, name string, elems []byte, shape ...uint32) {
	header, _ := binary.Append([]byte{0, 0, 8, byte(len(shape))}, binary.BigEndian, shape)
	if err := os.WriteFile(filepath.Join(*data, name), append(header, elems...), 0o666); err != nil {
		t.Fatal(err)
	}
}

// writeStripes makes a data set in which an image of class c has its row c lit.
func writeStripes(t *testing.T, n int) {
	*data = t.TempDir()
	images, labels := make([]byte, n*digits.Pixels), make([]byte, n)
	for i := range n {
		labels[i] = byte(i % digits.Classes)
		for x := range digits.Side {
			images[i*digits.Pixels+int(labels[i])*digits.Side+x] = 255
		}
	}
	for _, part := range []string{"train", "t10k"} {
		writeIDX(t, part+"-images-idx3-ubyte", images, uint32(n), digits.Side, digits.Side)
		writeIDX(t, part+"-labels-idx1-ubyte", labels, uint32(n))
	}
}

func TestLearnsAndReloads(t *testing.T) {
	writeStripes(t, batch+22)
	path := filepath.Join(t.TempDir(), "m.safetensors")
	for _, configure := range []func(){
		func() { *epochs, *save = 3, path },
		func() { *epochs, *save, *load = 0, "", path },
	} {
		configure()
		var out strings.Builder
		if err := run(&out); err != nil || !strings.HasSuffix(out.String(), "\ntest accuracy: 100.00%\n") {
			t.Errorf("got %v after\n%s", err, &out)
		}
	}
	*load = ""
}

func TestBadData(t *testing.T) {
	const labels = "t10k-labels-idx1-ubyte"
	for want, spoil := range map[string]func(){
		"nor " + labels + ".gz":       func() { os.Remove(filepath.Join(*data, labels)) },
		"2 t10k images, but 1 labels": func() { writeIDX(t, labels, []byte{0}, 1) },
		"label 1 is 10":               func() { writeIDX(t, labels, []byte{0, 10}, 2) },
		"of shape [2 1]":              func() { writeIDX(t, labels, []byte{0, 1}, 2, 1) },
	} {
		writeStripes(t, 2)
		spoil()
		if err := run(io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFindsMNIST(t *testing.T) {
	training, test, err := digits.Load("", 1)
	if err != nil {
		t.Fatal(err)
	}
	if training.Len() != 60000 || test.Len() != 10000 {
		t.Errorf("got %d and %d examples", training.Len(), test.Len())
	}
}
