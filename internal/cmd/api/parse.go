package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/txtar"
)

// parse type-checks what [declare] wrote.
func parse(text []byte) (*apidiff.Module, error) {
	files := txtar.Parse([]byte(strings.ReplaceAll(string(text), "\r\n", "\n"))).Files
	im := importer{sources: map[string][]byte{}, done: map[string]*types.Package{}}
	for _, f := range files {
		im.sources[f.Name] = f.Data
	}
	m := &apidiff.Module{Path: module}
	for _, f := range files {
		p, err := im.Import(f.Name)
		if err != nil {
			return nil, err
		}
		m.Packages = append(m.Packages, p)
	}
	return m, nil
}

// An importer takes gradc's packages from their declarations, and others from the go command.
type importer struct {
	sources map[string][]byte
	done    map[string]*types.Package
}

func (im importer) Import(path string) (p *types.Package, err error) {
	if im.done[path] == nil {
		im.done[path], err = im.read(path)
	}
	return im.done[path], err
}

func (im importer) read(path string) (*types.Package, error) {
	source, ok := im.sources[path]
	if !ok {
		loaded, err := load(path)
		if err != nil {
			return nil, err
		}
		return loaded[0], nil
	}
	fset := token.NewFileSet()
	f, err := parser.ParseFile(fset, path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	for _, decl := range f.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok {
			fn.Body = new(ast.BlockStmt) // a generic function must have one
		}
	}
	return (&types.Config{Importer: im, IgnoreFuncBodies: true}).Check(path, fset, []*ast.File{f}, nil)
}
