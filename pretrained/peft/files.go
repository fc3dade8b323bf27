package peft

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/safetensors"
)

const (
	configFile  = "adapter_config.json"
	weightsFile = "adapter_model.safetensors"

	// PEFT wraps the model twice, and each adapted layer once. Its names show both.
	modelWrapper = "base_model.model."
	layerWrapper = ".base_layer"
)

// variableName turns a name in an adapter's file into the model's.
func variableName(stored string) string {
	return strings.Replace(strings.TrimPrefix(stored, modelWrapper), layerWrapper+".", ".", 1)
}

// readNames returns the variables that an adapter's file has, from its header.
func readNames(files fs.FS) (map[string]bool, error) {
	f, err := files.Open(weightsFile)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := fs.Stat(files, "adapter_model.bin"); err == nil {
			return nil, errors.New("the adapter has only pickled weights, adapter_model.bin, which cannot be read without running their code: " +
				"load it with Python's peft, call save_pretrained(FOLDER), and use that folder")
		}
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()

	file, err := safetensors.NewReader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", weightsFile, err)
	}
	names := map[string]bool{}
	for _, tensor := range file.Entries {
		names[variableName(tensor.Name)] = true
	}
	return names, nil
}

// checkStored reports a variable that should be in the adapter's file and is not, or the reverse.
func (a *Adapter) checkStored(variables []string) error {
	advice := "it was made for another model"
	if base := a.BaseModel(); base != "" {
		advice = fmt.Sprintf("it says that it was made for %q", base)
	}
	declared := map[string]bool{}
	for _, name := range variables {
		declared[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(a.stored)) {
		// An adapter may bring base weights too, and a tied one under two names. Loading judges those.
		if strings.Contains(name, ".lora_embedding_") {
			return fmt.Errorf("the adapter has %s, but LoRA for embeddings is not implemented", name)
		} else if strings.Contains(name, ".lora_") && !declared[name] {
			return fmt.Errorf("the adapter has %s, which belongs to no targeted Linear layer of this model: %s", name, advice)
		}
	}
	for _, name := range variables {
		if a.trains(name) && !a.stored[name] {
			return fmt.Errorf("the adapter lacks %s: %s", name, advice)
		}
	}
	return nil
}

// Weights returns the option of [gradc.Compile] that loads a saved adapter's values. Put it after
// the option for the base model's weights, some of which it may replace. For a new adapter it does nothing.
func (a *Adapter) Weights() gradc.Option {
	if a.files == nil {
		return gradc.Option{}
	}
	// Attach has seen to it that nothing of the adapter's is missing.
	return gradc.FromFS(a.files, weightsFile, gradc.WeightsOnly(), gradc.RenameFunc(variableName), gradc.AllowMissing(""))
}

// Save writes the adapter, with the values that it has in m, to a folder, which it makes if need be.
func (a *Adapter) Save(m *gradc.Module, folder string) error {
	shapes := map[string][]int{}
	var layers []string
	adapted := map[string]bool{}
	for _, v := range m.Variables() {
		if v.DType.IsFloat() { // a quantized weight's shape does not tell how it was declared
			shapes[v.Name] = v.Shape
		}
		if layer, ok := adaptedLayer(v.Name); ok && !adapted[layer] {
			adapted[layer] = true
			layers = append(layers, layer)
		}
	}
	if len(layers) == 0 {
		return errors.New("the program has no adapter to save: declare its model with Attach")
	}

	s := a.settings
	if s.Targets.isAllLinear() { // whose meaning is up to the reader
		s.Targets = modules{names: layers}
	}
	s.Transposed = slices.ContainsFunc(layers, func(layer string) bool {
		weight := shapes[layer+".weight"] // nil if it is tied or quantized
		return weight != nil && weight[1] != shapes[layer+".lora_A.weight"][1]
	})
	config, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}

	storedName := func(name string) string {
		dot := max(strings.LastIndex(name, "."), 0)
		switch {
		case !a.trains(name) && !a.stored[name]:
			return ""
		case adapted[name[:dot]]:
			return modelWrapper + name[:dot] + layerWrapper + name[dot:]
		}
		return modelWrapper + name
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	if err := m.Save(filepath.Join(folder, weightsFile), gradc.WeightsOnly(), gradc.RenameFunc(storedName)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, configFile), append(config, '\n'), 0o666)
}

// SaveMerged writes a checkpoint of the base model with a saved adapter added to its weights,
// as PEFT's merge_and_unload makes. It loads wherever the base model's does, with no adapter.
//
// declare declares the model, and weights is the option that loads the base model.
func (a *Adapter) SaveMerged(path string, declare func(g *builder.Graph), weights gradc.Option) error {
	if a.files == nil {
		return errors.New("a new adapter has no values to merge: Save it, and Load what was saved")
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		layers := a.attach(g, declare, true)
		g.Func("Merge", func(*builder.Func) {
			for _, l := range layers {
				switch {
				case a.settings.lora(l.Name()).Rank == 0:
				case isTied(l):
					g.Errorf("the adapter of %s cannot be added to %s, which has other uses", l.Name(), l.Weight.Name())
				default:
					l.Weight.Assign(l.MergedWeight())
				}
			}
		})
	}, weights, a.Weights())
	if err != nil {
		return err
	}
	if err := prog.Func("Merge").Call(); err != nil {
		return err
	}
	return prog.Save(path, gradc.WeightsOnly(), gradc.Except("*.lora_A", "*.lora_B"))
}
