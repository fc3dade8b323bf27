package vk

import (
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var include = flag.String("include", "", "the folder that holds vulkan/vulkan_core.h")

// A header finds C's spelling of a name, and collects assertions for a C compiler.
type header struct {
	t       *testing.T
	text    string
	sizes   types.Sizes
	program strings.Builder
}

func (h *header) assert(format string, args ...any) {
	condition := fmt.Sprintf(format, args...)
	fmt.Fprintf(&h.program, "_Static_assert(%s, %q);\n", condition, condition)
}

// find returns the first group of a pattern in text.
func (h *header) find(text, format string, args ...any) string {
	pattern := fmt.Sprintf(format, args...)
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		h.t.Fatalf("the header has nothing like %s", pattern)
	}
	return match[1]
}

func (h *header) constant(c *types.Const) {
	name := h.find(h.text, `\b(VK_%s)\b`, strings.Join(strings.Split(strings.ToUpper(c.Name()), ""), "_?"))
	if strings.HasSuffix(name, "_EXTENSION_NAME") {
		h.assert("__builtin_strcmp(%s, %s) == 0", name, c.Val().ExactString())
	} else {
		h.assert("%s == %v", name, c.Val())
	}
}

func (h *header) structure(name string, s *types.Struct) {
	body := h.find(h.text, `(?s)typedef struct Vk%s \{(.*?)\}`, name)
	var fields []*types.Var
	for f := range s.Fields() {
		fields = append(fields, f)
	}
	h.assert("sizeof(Vk%s) == %d", name, h.sizes.Sizeof(s))
	h.assert("_Alignof(Vk%s) == %d", name, h.sizes.Alignof(s))
	for i, offset := range h.sizes.Offsetsof(fields) {
		if f := fields[i]; f.Name() != "_" {
			field := h.find(body, `(?i)\b(p?p?%s)[;[]`, f.Name())
			h.assert("offsetof(Vk%s, %s) == %d", name, field, offset)
			h.assert("sizeof(((Vk%s *)0)->%s) == %d", name, field, h.sizes.Sizeof(f.Type()))
		}
	}
}

func (h *header) command(name string, s *types.Signature) {
	result := h.find(h.text, `typedef (\w+) \(VKAPI_PTR \*PFN_vk%s\)`, name)
	params := strings.Split(h.find(h.text, `\*PFN_vk%s\)\((.*)\);`, name), ",")
	if len(params) != s.Params().Len() || (result == "void") != (s.Results() == nil) {
		h.t.Fatalf("vk%s takes %v and returns %s", name, params, result)
	}
	if s.Results() != nil {
		h.assert("sizeof(%s) == %d", result, h.sizes.Sizeof(s.Results().At(0).Type()))
	}
	for i, param := range params {
		c := param[:strings.LastIndex(param, " ")]
		switch t := s.Params().At(i).Type().(type) {
		case *types.Pointer:
			h.assert("sizeof(*(%s)0) == %d", c, h.sizes.Sizeof(t.Elem()))
		default:
			if t == types.Typ[types.String] {
				t = types.Typ[types.Uintptr]
			}
			h.assert("sizeof(%s) == %d", c, h.sizes.Sizeof(t))
		}
	}
}

func TestTheBindingMatchesTheHeader(t *testing.T) {
	if *include == "" {
		t.Skip("it needs a C compiler and -include")
	}
	h := &header{t: t, sizes: types.SizesFor("gc", "amd64")}
	for _, file := range []string{"vulkan_core.h", "vulkan_beta.h"} {
		text, err := os.ReadFile(filepath.Join(*include, "vulkan", file))
		if err != nil {
			t.Fatal(err)
		}
		h.text += string(text)
	}
	scope := checkPackage(t, "constants.go", "types.go", "vk.go", "library_other.go").Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok {
			h.constant(c)
		}
		s, ok := scope.Lookup(name).Type().Underlying().(*types.Struct)
		if !ok {
			continue
		}
		if _, isTable := s.Field(0).Type().(*types.Signature); !isTable {
			h.structure(name, s)
			continue
		}
		for f := range s.Fields() {
			h.command(f.Name(), f.Type().(*types.Signature))
		}
	}
	cc := exec.Command("cc", "-fsyntax-only", "-DVK_ENABLE_BETA_EXTENSIONS", "-I", *include, "-x", "c", "-")
	cc.Stdin = strings.NewReader("#include <stddef.h>\n#include <vulkan/vulkan.h>\n" + h.program.String())
	if out, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%d assertions hold", strings.Count(h.program.String(), "\n"))
}

func checkPackage(t *testing.T, names ...string) *types.Package {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range names {
		f, err := parser.ParseFile(positions, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, f)
	}
	p, err := (&types.Config{Importer: importer.Default()}).Check("vk", positions, files, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p
}
