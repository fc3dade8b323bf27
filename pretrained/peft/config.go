package peft

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// settings is adapter_config.json. This file reads it, and chooses layers by it as PEFT does.
type settings struct {
	Type          string                 `json:"peft_type"`
	Task          string                 `json:"task_type,omitempty"`
	BaseModel     string                 `json:"base_model_name_or_path,omitempty"`
	Rank          int                    `json:"r"`
	Alpha         float64                `json:"lora_alpha"`
	Dropout       float64                `json:"lora_dropout"`
	Stabilized    bool                   `json:"use_rslora"`
	Transposed    bool                   `json:"fan_in_fan_out"` // only written: a layer knows its own layout
	Targets       modules                `json:"target_modules"`
	Excluded      modules                `json:"exclude_modules,omitzero"`
	Layers        modelfile.List[int]    `json:"layers_to_transform,omitempty"`
	LayersScopes  modelfile.List[string] `json:"layers_pattern,omitempty"`
	Ranks         map[string]int         `json:"rank_pattern,omitempty"`
	Alphas        map[string]float64     `json:"alpha_pattern,omitempty"`
	ModulesToSave []string               `json:"modules_to_save,omitempty"`

	patterns patterns
}

// understood lists the keys of settings, and those that do not change what a saved adapter computes.
var understood = []string{
	"peft_type", "task_type", "base_model_name_or_path", "r", "lora_alpha", "lora_dropout", "use_rslora", "fan_in_fan_out",
	"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "rank_pattern", "alpha_pattern", "modules_to_save",

	"auto_mapping", "eva_config", "inference_mode", "megatron_core", "peft_version", "qalora_group_size", "revision", "runtime_config",
}

// plainInits are the ways to start an adapter that leave the base model as it is. Others, such
// as PiSSA, subtract from its weights.
var plainInits = []string{"true", `"gaussian"`, `"eva"`, `"orthogonal"`}

func readSettings(files fs.FS) (settings, error) {
	s := settings{Rank: 8, Alpha: 8}
	if err := modelfile.ReadJSON(files, configFile, &s, modelfile.Fixed{"peft_type": `"LORA"`}); err != nil {
		return s, err
	}
	var all map[string]json.RawMessage
	if err := modelfile.ReadJSON(files, configFile, &all, nil); err != nil {
		return s, err
	}
	// PEFT gains variants with each release, all off by default. So any other setting must be off.
	for _, key := range slices.Sorted(maps.Keys(all)) {
		value := strings.Join(strings.Fields(string(all[key])), "")
		switch {
		case slices.Contains(understood, key):
		case slices.Contains([]string{"null", "false", "{}", "[]", `"none"`}, value):
		case key == "init_lora_weights" && slices.Contains(plainInits, value):
		default:
			return s, fmt.Errorf("%s: %s is %.200s, which is not implemented: merge the adapter in Python, with merge_and_unload, and use that model",
				configFile, key, value)
		}
	}
	if err := s.check(); err != nil {
		return s, fmt.Errorf("%s: %w", configFile, err)
	}
	return s, nil
}

// check also compiles the patterns.
func (s *settings) check() (err error) {
	if s.Rank < 1 || s.Alpha == 0 || !(0 <= s.Dropout && s.Dropout < 1) {
		return fmt.Errorf("LoRA needs a positive rank, an alpha other than 0, and a dropout from 0 to below 1, not %d, %v and %v", s.Rank, s.Alpha, s.Dropout)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Ranks)) {
		if s.Ranks[key] < 1 {
			return fmt.Errorf("LoRA needs a positive rank, and rank_pattern gives %q the rank %d", key, s.Ranks[key])
		}
	}
	s.patterns, err = s.compile()
	return err
}

// lora returns the adapter of the linear layer with this name, or none.
func (s settings) lora(layer string) nn.LoRA {
	if !s.targets(layer) || s.Excluded.has(layer, s.patterns.excluded) || s.keepsWhole(layer) {
		return nn.LoRA{}
	}
	rank := lookUp(s.patterns.ranks, s.Ranks, layer, s.Rank)
	divisor := float64(rank)
	if s.Stabilized {
		divisor = math.Sqrt(divisor)
	}
	return nn.LoRA{Rank: rank, Scale: lookUp(s.patterns.alphas, s.Alphas, layer, s.Alpha) / divisor, Dropout: s.Dropout}
}

func (s settings) targets(layer string) bool {
	switch {
	case s.Targets.isAllLinear():
		return !endsWith(layer, "lm_head")
	case !s.Targets.has(layer, s.patterns.targets):
		return false
	case len(s.Layers) == 0 || s.Targets.pattern != "" || slices.Contains(s.Targets.names, layer):
		return true
	}
	found := s.patterns.layerNumber.FindStringSubmatch(layer)
	if found == nil {
		return false
	}
	number, err := strconv.Atoi(found[len(found)-1])
	return err == nil && slices.Contains(s.Layers, number)
}

// heads has the modules that PEFT trains whole for a task, without being told.
var heads = map[string][]string{
	"SEQ_CLS":      {"classifier", "score"},
	"TOKEN_CLS":    {"classifier", "score"},
	"QUESTION_ANS": {"qa_outputs"},
}

// keepsWhole reports whether the variable or layer with this name is trained and saved in full.
func (s settings) keepsWhole(name string) bool {
	return slices.ContainsFunc(slices.Concat(s.ModulesToSave, heads[s.Task]), func(module string) bool { return within(name, module) })
}

// endsWith reports whether the last parts of a dotted name are module.
func endsWith(name, module string) bool {
	before, ok := strings.CutSuffix(name, module)
	return ok && (before == "" || strings.HasSuffix(before, "."))
}

// within reports whether any parts of a dotted name are module.
func within(name, module string) bool { return strings.Contains("."+name+".", "."+module+".") }

// modules is a list of the ends of names, or a regular expression for whole names.
type modules struct {
	names   []string
	pattern string
}

const allLinear = "all-linear"

func (m modules) isAllLinear() bool { return strings.EqualFold(m.pattern, allLinear) }

// has reports whether a layer is among the modules, given their pattern as it was compiled.
func (m modules) has(layer string, pattern *regexp.Regexp) bool {
	if pattern != nil {
		return pattern.MatchString(layer)
	}
	return slices.ContainsFunc(m.names, func(name string) bool { return endsWith(layer, name) })
}

func (m *modules) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return json.Unmarshal(text, &m.pattern)
	}
	return json.Unmarshal(text, &m.names)
}

func (m modules) MarshalJSON() ([]byte, error) {
	if m.pattern != "" {
		return json.Marshal(m.pattern)
	}
	return json.Marshal(m.names)
}
