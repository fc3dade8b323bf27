package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// forUsers lists the packages whose API is promised, by their folders: those that the
// manual shows, and the driver, which the command of another release may call.
var forUsers = []string{
	".",
	"builder",
	"cmd/gradc/driver",
	"diag",
	"dist",
	"fft",
	"gonum",
	"gpu",
	"gradtest",
	"ir",
	"linalg",
	"loss",
	"mpi",
	"nn",
	"onnx",
	"optim",
	"pretrained",
	"pretrained/bert",
	"pretrained/gpt2",
	"pretrained/hub",
	"pretrained/resnet",
	"pretrained/vision",
	"pretrained/vit",
	"pretrained/llama",
	"pretrained/lm",
	"pretrained/peft",
	"pretrained/tokenizer",
	"pretrained/tokenizer/chat",
	"runtime",
	"stablehlo",
	"train",
	"train/curve",
	"train/imagefolder",
	"train/tabular",
	"train/tensorfile",
}

const (
	// ownPackage is in the doc comment of every other package that a program can import.
	ownPackage = "This package is gradc's own, and may change in any release."
	// ownName is in the doc comment of a function, method or type that a package for
	// users exports only to its neighbours.
	ownName = "It is for gradc's own packages, and may change in any release."
)

// An api is some packages, less the names that are gradc's own.
type api struct {
	packages []*types.Package
	own      map[string]bool // by [fullName]
}

// promised returns what users may rely on. It fails if a package is not in exactly one group.
func promised() (api, error) {
	mode := packages.NeedName | packages.NeedFiles | packages.NeedCompiledGoFiles | packages.NeedSyntax
	listed, err := packages.Load(&packages.Config{Mode: mode, Fset: token.NewFileSet()}, module+"/...")
	if err != nil {
		return api{}, err
	}
	a := api{own: map[string]bool{}}
	var paths []string
	for _, p := range listed {
		if !importable(p) {
			continue
		}
		isPromised, groupErr := classify(p.PkgPath, p.Syntax)
		err = errors.Join(err, groupErr)
		if isPromised {
			paths = append(paths, p.PkgPath)
			a.markOwn(p.PkgPath, p.Syntax)
		}
	}
	if err != nil {
		return api{}, err
	}
	a.packages, err = load(paths...)
	return a, err
}

// importable reports whether p is a library that other modules can import.
func importable(p *packages.Package) bool {
	internal := strings.Contains(p.PkgPath+"/", "/internal/")
	example := strings.HasPrefix(p.PkgPath, module+"/examples/")
	return p.Name != "main" && len(p.GoFiles) > 0 && !internal && !example
}

// classify reports whether a package is for users.
func classify(path string, files []*ast.File) (isPromised bool, err error) {
	folder := "."
	if path != module {
		folder = strings.TrimPrefix(path, module+"/")
	}
	isPromised = slices.Contains(forUsers, folder)
	isOwn := slices.ContainsFunc(files, func(f *ast.File) bool { return says(f.Doc, ownPackage) })
	switch {
	case isPromised && isOwn:
		return false, fmt.Errorf("package %s is listed for users, but its doc comment says that it may change", folder)
	case !isPromised && !isOwn:
		return false, fmt.Errorf("package %s: end its doc comment with %q or, if the manual shows it, add it to internal/cmd/api/groups.go", folder, ownPackage)
	}
	return isPromised, nil
}

// markOwn finds the declarations that say they are gradc's own.
func (a api) markOwn(path string, files []*ast.File) {
	for _, f := range files {
		for _, decl := range f.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				if says(decl.Doc, ownName) {
					a.own[fullName(path, receiverOf(decl), decl.Name.Name)] = true
				}
			case *ast.GenDecl:
				if decl.Tok == token.TYPE && says(decl.Doc, ownName) {
					a.own[fullName(path, "", decl.Specs[0].(*ast.TypeSpec).Name.Name)] = true
				}
			}
		}
	}
}

// receiverOf names the type that has the method fn. It is "" for a function.
func receiverOf(fn *ast.FuncDecl) string {
	if fn.Recv == nil {
		return ""
	}
	return strings.TrimPrefix(types.ExprString(fn.Recv.List[0].Type), "*")
}

func fullName(path, receiver, name string) string { return path + " " + receiver + "." + name }

// says reports whether a comment has the sentence, wherever its lines break.
func says(doc *ast.CommentGroup, sentence string) bool {
	return strings.Contains(strings.Join(strings.Fields(doc.Text()), " "), sentence)
}
