// Package peft fine-tunes a model with LoRA, and reads and writes the adapters of Hugging
// Face's PEFT library. It works on any model whose layers are [nn.Linear]s.
//
// An [Adapter] comes from [New] or [Load]. [Adapter.Attach] declares a model with it, for
// training, and [Adapter.Merge] does so for serving. The adapter's values are variables of the
// compiled program: [Adapter.Weights] loads them, and [Adapter.Save] saves them.
package peft

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/nn"
)

// A Config describes a new adapter. A module is named by the last parts of its scope, as
// "q_proj" or "layers.0.mlp.up_proj" are.
type Config struct {
	Rank    int     // 0 for 8
	Alpha   float64 // the adapter is scaled by Alpha / Rank; 0 for 8
	Dropout float64

	// Targets are the linear layers that get adapters. With none, all but "lm_head" do.
	Targets []string
	// ModulesToSave are trained and saved whole, as a new head must be.
	ModulesToSave []string

	// These two tell PEFT how to load the adapter. Either may be empty.
	BaseModel string // its name on the hub, or its folder
	TaskType  string // such as "CAUSAL_LM" or "SEQ_CLS"
}

// An Adapter says which layers of a model are adapted, and how. It never changes, and can
// serve any number of programs.
type Adapter struct {
	settings settings
	files    fs.FS           // nil for a new adapter
	stored   map[string]bool // the variables that the files have
}

// New returns an adapter that has not been trained.
func New(c Config) (*Adapter, error) {
	s := settings{
		Type:          "LORA",
		Task:          c.TaskType,
		BaseModel:     c.BaseModel,
		Rank:          cmp.Or(c.Rank, 8),
		Alpha:         cmp.Or(c.Alpha, 8),
		Dropout:       c.Dropout,
		Targets:       modules{names: slices.Clone(c.Targets)},
		ModulesToSave: slices.Clone(c.ModulesToSave),
	}
	if len(c.Targets) == 0 {
		s.Targets.pattern = allLinear
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return &Adapter{settings: s}, nil
}

// Load returns the adapter that PEFT or [Adapter.Save] has written. A setting that would
// change the result and is not implemented, such as use_dora, is an error.
func Load(files fs.FS) (*Adapter, error) {
	s, err := readSettings(files)
	if err != nil {
		return nil, err
	}
	stored, err := readNames(files)
	if err != nil {
		return nil, err
	}
	return &Adapter{s, files, stored}, nil
}

// BaseModel returns the name or the folder of the model that the adapter was made for, if it says.
func (a *Adapter) BaseModel() string { return a.settings.BaseModel }

// Attach calls declare with a scope in which the targeted layers get adapters. It then freezes
// each parameter that the adapter does not save, so that g.Params lists what is to be trained.
//
// Declare all of the model there, its head too. PEFT knows the variables by their full
// names, so g should be the outermost scope.
func (a *Adapter) Attach(g *builder.Graph, declare func(g *builder.Graph)) {
	a.attach(g, declare, false)
}

// Merge is like [Adapter.Attach], but adds the adapters to the weights, so that the model runs
// as fast as it does without them. It is for serving, and freezes all parameters.
func (a *Adapter) Merge(g *builder.Graph, declare func(g *builder.Graph)) {
	a.attach(g, declare, true)
}

// attach returns the linear layers that declare has made.
func (a *Adapter) attach(g *builder.Graph, declare func(*builder.Graph), merged bool) (layers []*nn.Linear) {
	earlier := len(g.Variables())
	scope := g.WithPrecisionFunc(func(name string, p builder.Precision) builder.Precision {
		if a.settings.keepsWhole(name) { // and so trains it
			return builder.Float32
		}
		return p
	})
	declare(nn.WithLoRA(scope, func(l *nn.Linear) nn.LoRA {
		layers = append(layers, l)
		lora := a.settings.lora(l.Name())
		lora.Merged = merged && lora.Rank > 0
		return lora
	}))

	var names []string
	for _, v := range g.Variables()[earlier:] {
		names = append(names, v.Name())
		if merged || !a.trains(v.Name()) {
			v.Freeze()
		}
	}
	if err := cmp.Or(a.checkTies(layers), a.checkNames(layers, names)); err != nil {
		g.Errorf("%v", err)
	}
	return layers
}

// trains reports whether the adapter trains the variable with this name.
func (a *Adapter) trains(name string) bool {
	_, isLoRA := adaptedLayer(name)
	return isLoRA || a.settings.keepsWhole(name)
}

// adaptedLayer returns the name of the layer to whose adapter a variable belongs, if it does.
func adaptedLayer(variable string) (layer string, ok bool) {
	if layer, ok := strings.CutSuffix(variable, ".lora_A.weight"); ok {
		return layer, true
	}
	return strings.CutSuffix(variable, ".lora_B.weight")
}

func isTied(l *nn.Linear) bool { return l.Weight.Name() != l.Name()+".weight" }

// checkTies refuses to train a shared weight. PEFT would train a copy for one of its uses.
func (a *Adapter) checkTies(layers []*nn.Linear) error {
	for _, l := range layers {
		weight := l.Weight.Name()
		if isTied(l) && (a.settings.keepsWhole(weight) || a.settings.keepsWhole(l.Name())) {
			return fmt.Errorf("the adapter saves %s or %s whole, which is not implemented for a weight that they share", l.Name(), weight)
		}
	}
	return nil
}

// checkNames compares the adapter with the model's linear layers, and the names of its variables.
func (a *Adapter) checkNames(layers []*nn.Linear, variables []string) error {
	if a.files != nil {
		return a.checkStored(variables)
	}
	for _, target := range a.settings.Targets.names {
		if !slices.ContainsFunc(layers, func(l *nn.Linear) bool { return endsWith(l.Name(), target) }) {
			return fmt.Errorf("the adapter's target %q is no Linear layer; the model's are called %s", target, lastParts(layers))
		}
	}
	for _, module := range a.settings.ModulesToSave {
		if !slices.ContainsFunc(variables, func(name string) bool { return within(name, module) }) {
			return fmt.Errorf("the adapter saves %q whole, but no variable that is declared with it is in such a scope", module)
		}
	}
	if !slices.ContainsFunc(layers, func(l *nn.Linear) bool { return a.settings.lora(l.Name()).Rank > 0 }) {
		return errors.New("the adapter finds no Linear layer; declare the model in the scope that the function is given")
	}
	return nil
}

// lastParts lists the different ends of the layers' names.
func lastParts(layers []*nn.Linear) string {
	var parts []string
	for _, l := range layers {
		parts = append(parts, l.Name()[strings.LastIndex(l.Name(), ".")+1:])
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), ", ")
}
