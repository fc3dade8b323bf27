package modelfile

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Read returns a file without its byte order mark. It refuses one that is too large, or is not UTF-8.
func Read(model fs.FS, name string) ([]byte, error) {
	// The size comes first, since opening a file on the hub downloads it.
	info, err := fs.Stat(model, name)
	if err != nil {
		return nil, err
	}
	if info.Size() > limits.ModelText {
		return nil, tooLarge(name)
	}
	file, err := model.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limits.ModelText+1)) // a pipe has no size
	switch {
	case err != nil:
		return nil, err
	case len(text) > limits.ModelText:
		return nil, tooLarge(name)
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8, or get it again", name)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is too large: the limit for a model's files of text is %s", name, memory.Bytes(limits.ModelText))
}
