package command

import (
	"flag"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc/cmd/gradc/internal/output"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/stablehlo"
)

// formats holds what writes a function, with its weights, to a file of each extension.
var formats = map[string]func(*model, *ir.Func, *runtime.Module) ([]byte, error){
	".mlir": marshalStableHLO,
	".onnx": func(_ *model, f *ir.Func, weights *runtime.Module) ([]byte, error) { return onnx.Marshal(f, weights) },
}

func marshalStableHLO(m *model, f *ir.Func, weights *runtime.Module) ([]byte, error) {
	o := stablehlo.Options{Unchecked: m.source.isONNX()}
	if m.source.isONNX() || m.source.weights != "" {
		if slices.ContainsFunc(f.Results, func(p ir.Port) bool { return p.Role == ir.RoleVariable }) {
			return nil, usagef("%s assigns variables, so it takes them as arguments, and -weights has no use", f.Name)
		}
		o.Weights = weights
	}
	return stablehlo.Marshal(f, o)
}

var exportCommand = &command{
	name:     "export",
	synopsis: "-o FILE [-size batch=8] [MODEL]",
	summary:  "write a function for another runtime",
	help: `Export writes one function, at fixed sizes, in the format that FILE's extension
names. In .onnx the weights are those of -weights, or else the variables' first
values. In .mlir, which is StableHLO, the variables are arguments and results, so a
training step can be written too; the weights of -weights, or of an ONNX model,
become constants.`,
	required: []string{"o"},
	setup: func(flags *flag.FlagSet) func(*model) error {
		extensions := strings.Join(slices.Sorted(maps.Keys(formats)), " or ")
		path := flags.String("o", "", "the `file` to write, which ends in "+extensions)
		return func(m *model) error {
			marshal := formats[strings.ToLower(filepath.Ext(*path))]
			if marshal == nil {
				return usagef("-o: the file must end in %s", extensions)
			}
			if _, err := m.only(); err != nil {
				return err
			}
			module, err := m.module()
			if err != nil {
				return err
			}
			weights, err := m.variables()
			if err != nil {
				return err
			}
			data, err := marshal(m, module.Funcs[0], weights)
			if err != nil {
				return err
			}
			return output.Replace(filepath.Dir(*path), map[string][]byte{filepath.Base(*path): data})
		}
	},
}
