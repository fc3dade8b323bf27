package command

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// Each section of the manual's page has a table whose first column holds its flags.
func TestManualListsEveryFlag(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	firstCell := regexp.MustCompile(`(?m)^\|[^|]*`)
	flagName := regexp.MustCompile("`-([a-z-]+)")
	listed := map[string][]string{} // by heading
	for section := range strings.SplitSeq(string(page), "\n## ") {
		heading, body, _ := strings.Cut(section, "\n")
		heading = strings.TrimSpace(heading)
		for _, m := range flagName.FindAllStringSubmatch(strings.Join(firstCell.FindAllString(body, -1), ""), -1) {
			listed[heading] = append(listed[heading], m[1])
		}
	}

	for _, c := range commands {
		if !strings.Contains(string(page), "`"+c.name+"`") {
			t.Errorf("the page lacks the command %s", c.name)
		}
		var flags flag.FlagSet
		c.setup(&flags)
		shown := slices.Clone(listed[c.name])
		if !c.noModel {
			new(source).declare(&flags, c)
			shown = append(shown, listed["Choosing the model"]...)
		}
		if c.takesInputs { // the page says so below its table
			shown = slices.DeleteFunc(shown, func(name string) bool { return name == "size" || name == "bind" || name == "shape" })
		}
		var declared []string
		flags.VisitAll(func(f *flag.Flag) { declared = append(declared, f.Name) })
		slices.Sort(shown)
		if !slices.Equal(shown, declared) {
			t.Errorf("gradc %s has the flags %v, but the page lists %v", c.name, declared, shown)
		}
	}
}
