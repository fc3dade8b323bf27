package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
)

// A page's Go blocks are fragments. Each may use these packages, what the blocks
// before it declare, and what testdata/PAGE.txt and testdata/all.txt declare.
var importable = sync.OnceValues(func() ([]*packages.Package, error) {
	paths := strings.Fields("bufio bytes context embed errors fmt image io io/fs log math os slices strings sync testing time net/http os/signal gonum.org/v1/gonum/mat ..")
	for dir := range strings.FieldsSeq("builder codegen diag dist fft gonum gpu gradtest ir linalg loss mpi nn onnx optim passes runtime stablehlo train/... examples/generate/digits pretrained/...") {
		paths = append(paths, "../"+dir)
	}
	return packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, paths...)
})

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	declaration = regexp.MustCompile(`(?m)^(?:func|type) (?:.*[{(]\n(?s:.*?)^[})]|.*)\n`)
	omission    = regexp.MustCompile(`(?m)(^\t*|\{ )\.\.\.($| \})`)
	harmless    = regexp.MustCompile(`declared and not used|no new variables|missing function body`)
)

// A scope is what a page has declared so far.
type scope struct {
	fset     *token.FileSet
	packages map[string]*types.Package
	names    map[string]types.Object
}

// newScope returns what a page takes for granted.
func newScope(t *testing.T, p page) *scope {
	t.Helper()
	loaded, err := importable()
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("loading the packages: ", err)
	}
	s := &scope{token.NewFileSet(), map[string]*types.Package{}, map[string]types.Object{}}
	for _, pkg := range loaded {
		s.packages[pkg.Name] = pkg.Types
	}
	for _, name := range []string{"all", strings.TrimSuffix(path.Base(p.path), ".md")} {
		prelude := "testdata/" + name + ".txt"
		if _, err := os.Stat(prelude); err == nil {
			for _, err := range s.check(prelude, 1, read(t, prelude)) {
				t.Error(err)
			}
		}
	}
	return s
}

// asFile returns a fragment that starts at a line of a page as a Go file. Its
// statements become the body of the last function.
func asFile(page string, line int, code string) string {
	code = omission.ReplaceAllString(code, `${1}panic("omitted")$2`)
	var decls, body string
	from := func(start, end int) string {
		return fmt.Sprintf("//line %s:%d\n%s", page, line+strings.Count(code[:start], "\n"), code[start:end])
	}
	done := 0
	for _, at := range declaration.FindAllStringIndex(code, -1) {
		body, decls, done = body+from(done, at[0]), decls+from(at[0], at[1]), at[1]
	}
	return "package page\n" + decls + "func _() (err error) {\n" + body + from(done, len(code)) + "return\n}\n"
}

// check type-checks a fragment, and adds what it declares to s.
func (s *scope) check(page string, line int, code string) (errs []error) {
	file, err := parser.ParseFile(s.fset, "", asFile(page, line, code), parser.SkipObjectResolution)
	if err != nil {
		return []error{err}
	}
	pkg := types.NewPackage("page", "page")
	for name, imported := range s.packages {
		if strings.Contains(code, name+".") && !declares(file, name) { // elsewhere it may be a variable, as loss often is
			pkg.Scope().Insert(types.NewPkgName(token.NoPos, pkg, name, imported))
		}
	}
	for name, object := range s.names {
		if !declares(file, name) {
			pkg.Scope().Insert(object)
		}
	}
	info := types.Info{Scopes: map[ast.Node]*types.Scope{}}
	config := types.Config{Error: func(err error) {
		if !harmless.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_ = types.NewChecker(&config, s.fset, pkg, &info).Files([]*ast.File{file})

	body := info.Scopes[file.Decls[len(file.Decls)-1].(*ast.FuncDecl).Type]
	for _, declared := range []*types.Scope{pkg.Scope(), body} {
		for _, name := range declared.Names() {
			if _, imported := declared.Lookup(name).(*types.PkgName); !imported {
				s.names[name] = declared.Lookup(name)
			}
		}
	}
	return errs
}

func declares(file *ast.File, name string) bool {
	return slices.ContainsFunc(file.Decls, func(decl ast.Decl) bool {
		if f, ok := decl.(*ast.FuncDecl); ok {
			return f.Recv == nil && f.Name.Name == name
		}
		return slices.ContainsFunc(decl.(*ast.GenDecl).Specs, func(spec ast.Spec) bool { return spec.(*ast.TypeSpec).Name.Name == name })
	})
}
