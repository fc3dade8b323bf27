package oracle

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// names declares what the page's expressions may use.
const names = `package page

import (
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/dist"
	"github.com/gradc/gradc/fft"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/train"
	"github.com/gradc/gradc/train/imagefolder"
	"github.com/gradc/gradc/train/tabular"
	"github.com/gradc/gradc/train/tensorfile"
)

var (
	data    *runtime.Tensor
	tokens  [][]int32
	module  *runtime.Module
	loader  *train.Loader
	metrics *train.Metrics
	_, _, _ = imagefolder.Open, tabular.Read, tensorfile.Read
)

var (
	x, y, w, index, mask builder.Tensor
	g                    *builder.Graph
	params               []*builder.Variable
	grads                *builder.Grads
	_, _, _, _           = ir.F32, loss.Mean, nn.Nearest, optim.LR
	_                    = linalg.Lower
	_, _                 = fft.FFT, dist.NewNormal
)
`

func TestPyTorchPage(t *testing.T) {
	page, err := os.ReadFile("../../../docs/pytorch.md")
	must(t, err)
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "page.go", names, 0)
	must(t, err)
	conf := types.Config{Importer: importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		export, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(export)))
	})}
	pkg, err := conf.Check("page", fset, []*ast.File{file}, nil)
	must(t, err)

	listed := map[string]bool{}
	_, tables, _ := strings.Cut(string(page), "| PyTorch | gradc |")
	tables, _, _ = strings.Cut(tables, "## What is absent")
	for _, row := range regexp.MustCompile(`(?m)^\| (.*) \| (.*) \|$`).FindAllStringSubmatch(tables, -1) {
		for _, name := range regexp.MustCompile("`(\\w*[[:alnum:]])").FindAllStringSubmatch(row[1], -1) {
			listed[name[1]] = true
		}
		for _, code := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(row[2], -1) {
			if _, err := types.Eval(fset, pkg, file.End()-1, code[1]); err != nil {
				t.Errorf("%s: %v", code[1], err)
			}
		}
	}
	for _, file := range []string{"ops", "losses", "optim", "special", "fourier", "linalg", "distributions", "indexing"} {
		for _, c := range load[struct{ Op string }](t, file) {
			if !listed[c.Op] {
				t.Errorf("the page has no row for %s", c.Op)
				listed[c.Op] = true
			}
		}
	}
}
