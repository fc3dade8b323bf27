package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/onnx"
)

func TestFinetune(t *testing.T) {
	shared := os.Getenv("GRADC_SHARED")
	if shared == "" {
		t.Skip("GRADC_SHARED is not set")
	}
	*model, *output, *epochs = filepath.Join(shared, "onnx/trained/mnist/model.onnx"), filepath.Join(t.TempDir(), "new.onnx"), 1
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	var before, after float64
	_, err := fmt.Sscanf(out.String(), "as imported, test accuracy: %f%%\nafter epoch 1, test accuracy: %f%%", &before, &after)
	if t.Log(out.String()); err != nil || before < 98 || after < 98 {
		t.Error("want 98% before and after", err)
	}
	m, err := onnx.Load(*output)
	if err == nil {
		_, err = gradc.Compile(m.Build)
	}
	if err != nil {
		t.Error(err)
	}
}
