// Package gopkg lays out a compiled model as the files of a Go package.
//
// This package is gradc's own, and may change in any release.
package gopkg

import (
	"bytes"
	"embed"
	"encoding/binary"
	"fmt"
	"go/format"
	"hash/crc32"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/runtime/program"
)

// A Package is a model, compiled for every target.
type Package struct {
	Name      string
	Variables []program.Variable
	Targets   []Target
}

// A Target is the model's functions and kernels for one instruction set, or in plain Go.
type Target struct {
	Name    string
	Funcs   []*program.Func
	Kernels []Kernel
	Imports []string // of the kernels in plain Go
}

// A Kernel is machine code, or the declaration of a Go function.
type Kernel struct {
	Name string
	Pos  string // the model's line; may be empty
	Code []byte
}

// architectures gives the GOARCH of each target that is machine code.
var architectures = map[string]string{
	"avx512": "amd64", "avx512vnni": "amd64", "avx512bf16": "amd64", "avx2": "amd64", "avx2vnni": "amd64",
	"neon": "arm64", "neondot": "arm64", "neonbf16": "arm64",
}

// wordDirectives gives each assembler's name for 64 bits of raw code.
var wordDirectives = map[string]string{"amd64": "QUAD", "arm64": "DWORD"}

//go:embed *.tmpl
var templateFiles embed.FS

// Files returns the contents of the package's files, by name.
func (p *Package) Files() (map[string][]byte, error) {
	methods, err := methodsOf(p.Targets[0].Funcs)
	if err != nil {
		return nil, err
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"package": func() string { return p.Name },
		"words":   words,
		"text":    text,
		"offset":  func(i int) int { return 8 * i },
		"stub":    func(arch string) ([]byte, error) { return exec.Stubs.ReadFile("enter_" + arch + ".s") },
		"word":    func(target string) string { return wordDirectives[architectures[target]] },
	}).ParseFS(templateFiles, "*.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	write := func(name, template string, data any) {
		if err == nil {
			files[name], err = render(templates.Lookup(template), name, data)
		}
	}
	funcs, native := map[string][]*program.Func{}, map[string][]Target{}
	for _, t := range p.Targets {
		funcs[t.Name] = t.Funcs
		if arch, ok := architectures[t.Name]; ok {
			native[arch] = append(native[arch], t)
			write("gradc_"+t.Name+"_"+arch+".s", "kernels.tmpl", t)
		} else {
			write("gradc_plain.go", "plain.tmpl", t)
		}
	}
	for arch, targets := range native {
		write("gradc_"+arch+".go", "native.tmpl", targets)
		write("gradc_"+arch+".s", "enter.tmpl", arch)
	}
	files["gradc.bin"] = program.Encode(p.Variables, funcs)
	write("gradc.go", "model.tmpl", struct {
		Methods  []*method
		Checksum uint32
		Routines bool
	}{methods, crc32.ChecksumIEEE(files["gradc.bin"]), slices.ContainsFunc(p.Targets[0].Funcs, hasRoutines)})
	return files, err
}

func hasRoutines(f *program.Func) bool {
	for s := range f.AllSteps() {
		if s.Kind == program.Routine {
			return true
		}
	}
	return false
}

func render(t *template.Template, name string, data any) ([]byte, error) {
	b := bytes.NewBufferString(program.Header + "\n\n")
	if err := t.Execute(b, data); err != nil {
		return nil, err
	}
	// The templates may have been checked out with Windows line endings.
	text := bytes.ReplaceAll(b.Bytes(), []byte("\r\n"), []byte("\n"))
	if path.Ext(name) != ".go" {
		return text, nil
	}
	return format.Source(text)
}

// words returns code as lines of eight 64-bit words, the last filled up with zeros.
func words(code []byte) (lines []string) {
	for line := range slices.Chunk(code, 64) {
		var padded [64]byte
		copy(padded[:], line)
		var words []string
		for word := range slices.Chunk(padded[:], 8) {
			words = append(words, fmt.Sprintf("%#x", binary.LittleEndian.Uint64(word)))
		}
		lines = append(lines, strings.Join(words, ","))
	}
	return lines
}
