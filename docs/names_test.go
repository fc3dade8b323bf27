package docs_test

import (
	"errors"
	"fmt"
	"go/scanner"
	"go/token"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	qualified   = regexp.MustCompile(`(?:^|[^\w.])([a-z]\w*)\.([A-Z]\w*)`)
	capitalized = regexp.MustCompile(`\b[A-Z]+[a-z]\w*`)
	notGo       = regexp.MustCompile(`(^| )-[a-z]|/`) // a flag, a path or a model's name
	ownVariable = regexp.MustCompile(`GRADC_\w+`)
)

// vocabulary holds the identifiers of the project's Go files, and the names in
// testdata/names.txt. Comments and strings do not count, since they go stale too.
var vocabulary = sync.OnceValue(func() map[string]bool {
	others, err := os.ReadFile("testdata/names.txt")
	if err != nil {
		panic(err)
	}
	names := map[string]bool{}
	add := func(source []byte) {
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if kind == token.IDENT || kind == token.STRING && token.IsIdentifier(strings.Trim(text, `"`)) {
				names[strings.Trim(text, `"`)] = true // a name in quotes is a function's, an op's or a variable's
			}
		}
	}
	add(others)
	for name, source := range sources() {
		if path.Ext(name) == ".go" && path.Dir(name) != "docs" {
			add([]byte(source))
		}
	}
	return names
})

// checkNames fails if code in a page's prose has a name that neither the project nor the page declares.
// A name without its package or type is only looked for anywhere, which is enough to catch most renamings.
func (p page) checkNames(code string, declared *scope) (err error) {
	// The first has names that are gone. The others have PyTorch's, or are formulas.
	if slices.Contains([]string{"CHANGELOG.md", "docs/pytorch.md", "bench/WORKLOADS.md", "internal/testing/oracle/testdata/README.md"}, p.path) {
		return nil
	}
	for _, m := range qualified.FindAllStringSubmatch(code, -1) {
		if pkg := declared.packages[m[1]]; pkg != nil && pkg.Scope().Lookup(m[2]) == nil {
			return fmt.Errorf("there is no %s.%s", m[1], m[2])
		}
	}
	if notGo.MatchString(code) {
		return checkVariable(code)
	}
	for _, name := range capitalized.FindAllString(code, -1) {
		if !vocabulary()[name] && declared.names[name] == nil {
			err = errors.Join(err, fmt.Errorf("the code has no %s; if that is right, add it to docs/testdata/names.txt", name))
		}
	}
	return errors.Join(err, checkVariable(code))
}

// checkVariable fails if code has an environment variable of gradc's that nothing reads.
func checkVariable(code string) error {
	for _, name := range ownVariable.FindAllString(code, -1) {
		if !vocabulary()[name] {
			return fmt.Errorf("the code has no %s", name)
		}
	}
	return nil
}
