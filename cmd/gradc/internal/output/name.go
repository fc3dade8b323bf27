package output

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
)

// PackageName returns the name of the package to generate in dir, which is the
// folder's own. It fails if that package would clash with the user's files there.
func PackageName(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	name := filepath.Base(abs)
	if !token.IsIdentifier(name) || name == "_" {
		return "", fmt.Errorf("-o: the package is named after its folder, but %q is not a Go identifier", name)
	}
	if name == "main" {
		return "", fmt.Errorf("-o: the package is named after its folder, but a package main cannot be imported")
	}
	pkg, _ := build.ImportDir(dir, 0) // there may be none yet, or a broken one
	for _, file := range pkg.GoFiles {
		path := filepath.Join(dir, file)
		if IsGenerated(path) {
			continue
		}
		f, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil && (f.Name.Name != name || slices.ContainsFunc(f.Decls, clashes)) {
			return "", fmt.Errorf("-o: %s was not written by gradc gen, and cannot stand beside a package %s that declares Model and New; "+
				"choose a folder for the generated package alone", path, name)
		}
	}
	return name, nil
}

func clashes(decl ast.Decl) bool {
	taken := func(id *ast.Ident) bool { return id.Name == "Model" || id.Name == "New" }
	if f, ok := decl.(*ast.FuncDecl); ok {
		return f.Recv == nil && taken(f.Name)
	}
	g, ok := decl.(*ast.GenDecl)
	return ok && slices.ContainsFunc(g.Specs, func(spec ast.Spec) bool {
		t, isType := spec.(*ast.TypeSpec)
		v, isValue := spec.(*ast.ValueSpec)
		return isType && taken(t.Name) || isValue && slices.ContainsFunc(v.Names, taken)
	})
}
