package modelfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

func TestBadTextIsRefusedCheaply(t *testing.T) {
	for _, test := range []struct {
		text string
		size int64 // if it is longer than the text
		want string
	}{
		{"{}", limits.ModelText + 1, "config.json is too large: the limit for a model's files of text is 128 MiB"},
		{"\xff\xfe{\x00}\x00", 0, "config.json is not UTF-8"},
		{`{"model_type": "caf` + "\xe9" + `"}`, 0, "config.json is not UTF-8"},
		{strings.Repeat("[", 100_000), 0, "exceeded max depth"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "config.json")
		if err := os.WriteFile(path, []byte(test.text), 0o666); err != nil {
			t.Fatal(err)
		}
		if err := os.Truncate(path, max(test.size, int64(len(test.text)))); err != nil {
			t.Fatal(err)
		}
		fuzztest.Frugal(t, 0, func() {
			err := modelfile.ReadJSON(os.DirFS(dir), "config.json", new(struct{}), nil)
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}
