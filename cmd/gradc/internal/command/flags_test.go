package command

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Flags are promised for good. A script in which one is used fails if it is taken away.
func TestScriptsUseEveryFlag(t *testing.T) {
	paths, err := filepath.Glob("../../testdata/script/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	var scripts []byte
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		scripts = append(scripts, text...)
	}
	used := func(command string) func(*flag.Flag) {
		return func(f *flag.Flag) {
			if !regexp.MustCompile(`(?m)^exec gradc ` + command + ` (.* )?-` + f.Name + `\s`).Match(scripts) {
				t.Errorf("no script runs gradc %s -%s with success", command, f.Name)
			}
		}
	}
	for _, c := range commands {
		var own, shared flag.FlagSet
		c.setup(&own)
		own.VisitAll(used(c.name))
		new(source).declare(&shared, c)
		shared.VisitAll(used(`\w+`))
	}
}
