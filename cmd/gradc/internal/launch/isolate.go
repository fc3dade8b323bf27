package launch

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/gradc/gradc/cmd/gradc/internal/output"
)

// An isolation takes out of a package all that needs generated code, which may be
// missing, stale or broken just when it is to be generated again.
type isolation struct {
	pkg   *packages.Package
	fset  *token.FileSet
	files []*ast.File
	types *types.Package
	info  types.Info
	decls []*declaration
	// needs holds the objects that need a generated package, and that package's path.
	needs map[types.Object]string
}

// A declaration is the least that can be taken out.
type declaration struct {
	from, to      token.Pos
	defines, uses []types.Object
	dropped       bool
}

// isolate returns the files of pkg as a package main with no function main, and
// the imports that the expression model needs. Every line keeps its number.
func isolate(pkg *packages.Package, model ast.Expr) (files map[string][]byte, imports string, err error) {
	s := &isolation{pkg: pkg, fset: token.NewFileSet(), needs: map[types.Object]string{}}
	texts := make([][]byte, len(pkg.GoFiles))
	for i, name := range pkg.GoFiles {
		if texts[i], err = os.ReadFile(name); err != nil {
			return nil, "", err
		}
		f, err := parser.ParseFile(s.fset, name, texts[i], parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, "", fmt.Errorf("package %s does not compile:\n%w", pkg.PkgPath, err)
		}
		s.files = append(s.files, f)
	}
	s.resolve()
	s.spread()
	if imports, err = s.admit(model); err != nil {
		return nil, "", err
	}
	files = map[string][]byte{}
	for i, f := range s.files {
		files[pkg.GoFiles[i]] = s.rewrite(f, texts[i])
	}
	dir := filepath.Dir(pkg.GoFiles[0])
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), "_test.go") {
			files[filepath.Join(dir, e.Name())] = nil // it still has the package's old name
		}
	}
	return files, imports, err
}

// Import returns an empty package. Names within the model's package resolve
// without its imports, and the compiler reports the real errors later.
func (s *isolation) Import(importPath string) (*types.Package, error) {
	name := path.Base(importPath)
	if imported := s.pkg.Imports[importPath]; imported != nil {
		name = cmp.Or(imported.Name, name)
	}
	empty := types.NewPackage(importPath, name)
	empty.MarkComplete()
	return empty, nil
}

// resolve finds the declarations, and the imports that lead to generated code.
func (s *isolation) resolve() {
	s.info = types.Info{Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{}, Implicits: map[ast.Node]types.Object{}}
	s.types, _ = (&types.Config{Importer: s, Error: func(error) {}}).Check(s.pkg.PkgPath, s.fset, s.files, &s.info)
	behind := map[*packages.Package]string{}
	packages.Visit([]*packages.Package{s.pkg}, nil, func(p *packages.Package) {
		for _, imported := range p.Imports {
			behind[p] = max(behind[p], behind[imported])
		}
		missing := len(p.GoFiles) == 0 && strings.HasPrefix(p.ID, s.pkg.Module.Path+"/")
		if missing || p.Module != nil && p.Module.Main && slices.ContainsFunc(p.GoFiles, output.IsGenerated) {
			behind[p] = p.ID
		}
	})
	for _, f := range s.files {
		for _, spec := range f.Imports {
			if name := s.info.PkgNameOf(spec); name != nil && behind[s.pkg.Imports[name.Imported().Path()]] != "" {
				s.needs[name] = behind[s.pkg.Imports[name.Imported().Path()]]
			}
		}
		for _, decl := range f.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				d := s.declare(decl, decl.Doc)
				d.dropped = decl.Recv == nil && decl.Name.Name == "main"
				if decl.Recv == nil && decl.Name.Name == "init" {
					d.defines = append(d.defines, s.assigned(decl)...)
				}
			case *ast.GenDecl:
				if decl.Tok == token.IMPORT {
					continue
				}
				if decl.Tok == token.CONST || !decl.Lparen.IsValid() { // constants count with iota
					s.declare(decl, decl.Doc)
					continue
				}
				for _, spec := range decl.Specs {
					s.declare(spec, nil)
				}
			}
		}
	}
}

func (s *isolation) declare(n ast.Node, doc *ast.CommentGroup) *declaration {
	d := &declaration{from: n.Pos(), to: n.End()}
	if doc != nil {
		d.from = doc.Pos() // it may hold a directive
	}
	for n := range ast.Preorder(n) {
		id, _ := n.(*ast.Ident)
		if object := s.info.Defs[id]; object != nil {
			d.defines = append(d.defines, object)
		}
		if f, ok := s.info.Uses[id].(*types.Func); ok {
			d.uses = append(d.uses, f.Origin())
		} else if object := s.info.Uses[id]; object != nil {
			d.uses = append(d.uses, object)
		}
	}
	s.decls = append(s.decls, d)
	return d
}

// assigned returns the variables that an init function assigns, in whole or in part.
// A model that ran without it would silently see other values.
func (s *isolation) assigned(init *ast.FuncDecl) (objects []types.Object) {
	for n := range ast.Preorder(init) {
		if assign, ok := n.(*ast.AssignStmt); ok {
			for _, left := range assign.Lhs {
				for n := range ast.Preorder(left) {
					if id, ok := n.(*ast.Ident); ok {
						objects = append(objects, s.info.Uses[id])
						break
					}
				}
			}
		}
	}
	return objects
}

// spread drops each declaration that uses what needs generated code.
func (s *isolation) spread() {
	for more := true; more; {
		more = false
		for _, d := range s.decls {
			if i := slices.IndexFunc(d.uses, func(o types.Object) bool { return s.needs[o] != "" }); i >= 0 && !d.dropped {
				d.dropped, more = true, true
				for _, object := range d.defines {
					s.needs[object] = s.needs[d.uses[i]]
				}
			}
		}
	}
}

// admit checks that the model is among what is left, and returns the imports that it names.
func (s *isolation) admit(model ast.Expr) (imports string, err error) {
	info := types.Info{Uses: map[*ast.Ident]types.Object{}}
	_ = types.CheckExpr(token.NewFileSet(), s.types, token.NoPos, model, &info) // the compiler reports errors
	named := map[string]bool{}
	for n := range ast.Preorder(model) {
		if id, ok := n.(*ast.Ident); ok && s.needs[info.Uses[id]] != "" {
			at := s.fset.Position(info.Uses[id].Pos())
			return "", fmt.Errorf("%s:%d: the model %s depends on package %s, which is generated or missing; "+
				"a model, and all that it uses, must compile without generated code", filepath.Base(at.Filename), at.Line, id.Name, s.needs[info.Uses[id]])
		}
		if selector, ok := n.(*ast.SelectorExpr); ok {
			if id, ok := selector.X.(*ast.Ident); ok {
				named[id.Name] = true
			}
		}
	}
	for _, f := range s.files {
		for _, spec := range f.Imports {
			if name := s.info.PkgNameOf(spec); name != nil && named[name.Name()] {
				imports += "import " + name.Name() + " " + strconv.Quote(name.Imported().Path()) + "\n"
				delete(named, name.Name())
			}
		}
	}
	return imports, nil
}

// rewrite returns the text of f without what has been dropped.
func (s *isolation) rewrite(f *ast.File, text []byte) []byte {
	type edit struct {
		from, to token.Pos
		text     string
	}
	edits := []edit{{f.Name.Pos(), f.Name.End(), "main"}}
	used, wasUsed := map[types.Object]bool{}, map[types.Object]bool{}
	for _, d := range s.decls {
		if d.from < f.FileStart || d.from > f.FileEnd {
			continue
		}
		if d.dropped {
			edits = append(edits, edit{d.from, d.to, ""})
		}
		for _, object := range d.uses {
			used[object], wasUsed[object] = used[object] || !d.dropped, true
		}
	}
	for _, spec := range f.Imports {
		switch name := s.info.PkgNameOf(spec); {
		case name == nil:
		case s.needs[name] != "":
			edits = append(edits, edit{spec.Pos(), spec.End(), `_ "unsafe"`})
		case wasUsed[name] && !used[name]:
			edits = append(edits, edit{spec.Pos(), spec.Path.Pos(), "_ "})
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return int(a.from - b.from) })
	var result []byte
	done := 0
	for _, e := range edits {
		from, to := int(e.from-f.FileStart), int(e.to-f.FileStart)
		result = append(append(result, text[done:from]...), e.text...)
		result = append(result, strings.Repeat("\n", bytes.Count(text[from:to], []byte("\n")))...)
		done = to
	}
	return append(result, text[done:]...)
}
