package main

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLearnsDarkFromLight(t *testing.T) {
	o := options{data: t.TempDir(), output: t.TempDir(), epochs: 8, patience: 3, seed: 1}
	for i := range 10 {
		picture := image.NewGray(image.Rect(0, 0, 1, 1))
		picture.Pix[0] = uint8(i%2*200 + i)
		var file bytes.Buffer
		dir := filepath.Join(o.data, []string{"dark", "light"}[i%2])
		err := errors.Join(png.Encode(&file, picture), os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".png")), file.Bytes(), 0o666))
		if err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := run(o, &out); err != nil || !strings.Contains(out.String(), "the best held-out loss was 0.0") {
		t.Errorf("got %v, after:\n%s", err, &out)
	}
	if rows, err := os.ReadFile(filepath.Join(o.output, "metrics.csv")); !bytes.Contains(rows, []byte("\n8,adam.update_ratio/conv2,")) {
		t.Errorf("the metrics are %s, %v", rows, err)
	}
}
