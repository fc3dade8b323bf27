package gradtest

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

// A flag cannot be defined twice, and a test package defines its own after this
// package has been initialized. So -update is defined as late as can be: while the
// command line is parsed, by another flag that is put in front of it.
func init() {
	if !testing.Testing() || !slices.ContainsFunc(os.Args, isUpdate) {
		return
	}
	flag.BoolFunc("gradtest.define", "define -update, unless the test does", func(string) error {
		if flag.Lookup("update") == nil {
			flag.Bool("update", false, "write golden files")
		}
		return nil
	})
	os.Args = slices.Insert(slices.Clone(os.Args), 1, "-gradtest.define")
}

func isUpdate(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return name == "-update" || name == "--update"
}

func updating() bool {
	f := flag.Lookup("update")
	return f != nil && f.Value.String() == "true"
}
