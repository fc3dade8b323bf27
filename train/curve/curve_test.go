package curve

import (
	"bytes"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestSave(t *testing.T) {
	c := Chart{Title: "<script>"}
	for step := range 50 {
		c.Add("train & more", step, 1/float64(step))
	}
	c.Add("test", 49, 0.1)
	c.Add("test", 50, math.NaN())
	save := func(name string) ([]byte, error) {
		path := filepath.Join(t.TempDir(), name)
		if err := c.Save(path); err != nil {
			return nil, err
		}
		return os.ReadFile(path)
	}
	image, err := save("loss.PNG")
	if _, decodeErr := png.Decode(bytes.NewReader(image)); err != nil || decodeErr != nil {
		t.Error(err, decodeErr)
	}
	if image, err = save("loss.svg"); !bytes.Contains(image, []byte("train &amp; more")) || bytes.Contains(image, []byte("<script>")) {
		t.Errorf("names should be text in the SVG: %v", err)
	}
	if _, err := save("loss.txt"); err == nil {
		t.Error("a .txt file was drawn")
	}
}
