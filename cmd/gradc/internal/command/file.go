package command

import (
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc/cmd/gradc/internal/output"
)

// An outFile is the flag -o of a command that writes one file. It takes only some
// extensions, so that a slip on the command line overwrites no model.
type outFile struct {
	path       string
	extensions []string
}

func declareOutFile(flags *flag.FlagSet, extensions ...string) *outFile {
	f := &outFile{extensions: extensions}
	flags.Var(f, "o", "the `file` to write, which ends in "+strings.Join(extensions, " or "))
	return f
}

func (f *outFile) String() string { return f.path }

func (f *outFile) Set(path string) error {
	if f.path = path; !slices.Contains(f.extensions, f.extension()) {
		return fmt.Errorf("the file must end in %s", strings.Join(f.extensions, " or "))
	}
	return nil
}

func (f *outFile) extension() string { return strings.ToLower(filepath.Ext(f.path)) }

func (f *outFile) write(data []byte) error {
	return output.Replace(filepath.Dir(f.path), map[string][]byte{filepath.Base(f.path): data})
}
