package peft_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/safetensors"
	"github.com/gradc/gradc/internal/testing/tinylm"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained/gpt2"
	"github.com/gradc/gradc/pretrained/llama"
	"github.com/gradc/gradc/pretrained/peft"
)

// bases names the model of each adapter that PEFT has made.
var bases = map[string]string{"lora-all-linear": "llama", "lora-transposed": "gpt2", "lora-head": "qwen2", "lora-patterns": "llama"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, files fs.FS) *peft.Adapter {
	t.Helper()
	adapter, err := peft.Load(files)
	must(t, err)
	return adapter
}

type model func(*builder.Graph) nn.Layer

func base(t *testing.T, name string) (model, gradc.Option) {
	t.Helper()
	files := tinylm.Open(t, name).Files
	if name == "gpt2" {
		config, err := gpt2.ReadConfig(files)
		must(t, err)
		weights, err := gpt2.Weights(files)
		must(t, err)
		return func(g *builder.Graph) nn.Layer { return gpt2.NewCausalLM(g, config) }, weights
	}
	config, err := llama.ReadConfig(files)
	must(t, err)
	weights, err := llama.Weights(files)
	must(t, err)
	return func(g *builder.Graph) nn.Layer { return llama.NewCausalLM(g, config) }, weights
}

// under returns m as [peft.Adapter.Attach] or [peft.Adapter.Merge] declares it.
func (m model) under(attach func(*builder.Graph, func(*builder.Graph))) model {
	return func(g *builder.Graph) (net nn.Layer) {
		attach(g, func(g *builder.Graph) { net = m(g) })
		return net
	}
}

func (m model) declare(g *builder.Graph) { m(g) }

func TestLogitsAreThoseOfPEFT(t *testing.T) {
	for name, baseName := range bases {
		t.Run(name, func(t *testing.T) {
			c := tinylm.Open(t, name)
			adapter := open(t, c.Files)
			net, weights := base(t, baseName)
			c.CheckLogits(t, net.under(adapter.Attach), weights, adapter.Weights())
			c.CheckLogits(t, net.under(adapter.Merge), weights, adapter.Weights())
		})
	}
}

func TestAMergedCheckpointNeedsNoAdapter(t *testing.T) {
	for name, baseName := range bases {
		t.Run(name, func(t *testing.T) {
			c := tinylm.Open(t, name)
			net, weights := base(t, baseName)
			path := filepath.Join(t.TempDir(), "model.safetensors")
			err := open(t, c.Files).SaveMerged(path, net.declare, weights)
			if name == "lora-patterns" { // it adapts a head that is tied to the embedding
				wantError(t, err, "has other uses")
				return
			}
			must(t, err)
			c.CheckLogits(t, net, gradc.From(path, gradc.WeightsOnly()))
		})
	}
}

func TestTrainingFollowsPEFT(t *testing.T) {
	for name, baseName := range bases {
		t.Run(name, func(t *testing.T) {
			c := tinylm.Open(t, name)
			adapter := open(t, c.Files)
			net, weights := base(t, baseName)
			prog, err := gradc.Compile(func(g *builder.Graph) {
				net := net.under(adapter.Attach)(g)
				opt := optim.NewAdamW(g.Scope("adam"), g.Params(), optim.LR(0.01))
				g.TrainFunc("Step", func(f *builder.Func) {
					f.SetMode(builder.Eval) // Python's dropout cannot be repeated
					text := f.Input("text", ir.I32, 1, 30)
					l := loss.CrossEntropy(net.Apply(text.Slice(1, 0, -1)), text.Slice(1, 1, builder.End), loss.ClassAxis(-1))
					opt.Step(l.Backward())
					f.Output("loss", l)
				})
			}, weights, adapter.Weights())
			must(t, err)
			if warnings := prog.Warnings(); len(warnings) > 0 {
				t.Error(warnings)
			}

			// What is saved must be what PEFT saved, whatever else the program has.
			folder := filepath.Join(t.TempDir(), "new")
			must(t, adapter.Save(prog.Module, folder))
			got, want := tensors(t, os.DirFS(folder)), tensors(t, c.Files)
			if name == "lora-patterns" { // PEFT stores the tied weight a second time
				want = slices.DeleteFunc(want, func(name string) bool { return strings.Contains(name, "lm_head.base_layer") })
			}
			if !slices.Equal(got, want) {
				t.Errorf("saved %q, but PEFT saves %q", got, want)
			}
			saved := open(t, os.DirFS(folder))
			c.CheckLogits(t, net.under(saved.Merge), weights, saved.Weights())

			losses := make([]float32, len(c.Losses))
			for i := range losses {
				must(t, prog.Func("Step").Call(c.Text[:30], &losses[i]))
			}
			if err := tinylm.Compare(losses, c.Losses); err != nil {
				t.Errorf("the losses: %v", err)
			}
		})
	}
}

// tensors lists those of an adapter, by name and type.
func tensors(t *testing.T, files fs.FS) (list []string) {
	t.Helper()
	f, err := files.Open("adapter_model.safetensors")
	must(t, err)
	defer f.Close()
	file, err := safetensors.NewReader(f)
	must(t, err)
	for _, e := range file.Entries {
		list = append(list, e.Name+" "+e.String())
	}
	slices.Sort(list)
	return list
}

func TestANewAdapterChangesNothing(t *testing.T) {
	adapter, err := peft.New(peft.Config{Dropout: 0.5})
	must(t, err)
	net, weights := base(t, "gpt2")
	tinylm.Open(t, "gpt2").CheckLogits(t, net.under(adapter.Attach), weights, adapter.Weights())
}

func TestANewAdapterSaysWhatPEFTNeedsToKnow(t *testing.T) {
	adapter, err := peft.New(peft.Config{Rank: 2, BaseModel: "owner/name"})
	must(t, err)
	net, _ := base(t, "gpt2")
	prog, err := gradc.Compile(net.under(adapter.Attach).declare)
	must(t, err)
	folder := t.TempDir()
	must(t, adapter.Save(prog.Module, folder))
	config, err := os.ReadFile(filepath.Join(folder, "adapter_config.json"))
	must(t, err)
	for _, want := range []string{`"peft_type": "LORA"`, `"r": 2`, `"fan_in_fan_out": true`, `"transformer.h.1.mlp.c_fc"`, `"owner/name"`} {
		if !strings.Contains(string(config), want) || strings.Contains(string(config), "lm_head") {
			t.Errorf("want %s, and no head, in %s", want, config)
		}
	}

	plain, err := gradc.Compile(net.declare)
	must(t, err)
	wantError(t, adapter.Save(plain.Module, folder), "no adapter to save")
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestSettingsThatAreNotImplementedAreErrors(t *testing.T) {
	for changes, want := range map[string]string{
		`{"peft_type": "IA3"}`:             "peft_type",
		`{"use_dora": true}`:               "use_dora is true",
		`{"bias": "all"}`:                  "bias",
		`{"lora_bias": true}`:              "lora_bias",
		`{"init_lora_weights": "pissa"}`:   "pissa",
		`{"layer_replication": [[0, 2]]}`:  "layer_replication",
		`{"next_years_variant": {"k": 2}}`: "next_years_variant",
		`{"r": 0}`:                         "positive rank",
		`{"target_modules": "(?!a).*"}`:    "list the layers by their names",
		`{"target_modules": 3}`:            "adapter_config.json",
	} {
		_, err := peft.Load(tinylm.Open(t, "lora-all-linear").Edit(t, "adapter_config.json", changes).Files)
		wantError(t, err, want)
	}
}

func TestBadPatternsAreErrors(t *testing.T) {
	for changes, want := range map[string]string{
		`{"layers_pattern": "\\Qlayers"}`: "list the layers by their names", // valid alone, but it swallows what follows
		`{"rank_pattern": {"a)(b": 2}}`:   "list the layers by their names",
		`{"rank_pattern": {"q_proj": 0}}`: `gives "q_proj" the rank 0`,
	} {
		_, err := peft.Load(tinylm.Open(t, "lora-patterns").Edit(t, "adapter_config.json", changes).Files)
		wantError(t, err, want)
	}
}

func TestBadFilesAreErrors(t *testing.T) {
	files := tinylm.Open(t, "lora-all-linear").Files
	whole := files["adapter_model.safetensors"].Data

	files["adapter_model.safetensors"].Data = whole[:len(whole)-4]
	adapter := open(t, files)
	net, weights := base(t, "llama")
	_, err := gradc.Compile(net.under(adapter.Merge).declare, weights, adapter.Weights())
	wantError(t, err, "adapter_model.safetensors")

	files["adapter_model.safetensors"].Data = whole[:100]
	_, err = peft.Load(files)
	wantError(t, err, "adapter_model.safetensors: the file is cut short")

	delete(files, "adapter_model.safetensors")
	files["adapter_model.bin"] = new(fstest.MapFile)
	_, err = peft.Load(files)
	wantError(t, err, "pickled")
}

func TestAnAdapterMustFitItsModel(t *testing.T) {
	edited := func(changes string) *peft.Adapter {
		return open(t, tinylm.Open(t, "lora-all-linear").Edit(t, "adapter_config.json", changes).Files)
	}
	fresh := func(c peft.Config) *peft.Adapter {
		adapter, err := peft.New(c)
		must(t, err)
		return adapter
	}
	net, weights := base(t, "llama")
	for want, adapter := range map[string]*peft.Adapter{
		`made for "gpt2"`:                    open(t, tinylm.Open(t, "lora-transposed").Files),
		"belongs to no targeted":             edited(`{"target_modules": ["q_proj"]}`),
		"lacks model.norm.weight":            edited(`{"modules_to_save": ["norm"]}`),
		"misshapen":                          edited(`{"r": 3}`),
		"down_proj, gate_proj, k_proj":       fresh(peft.Config{Targets: []string{"q_proj", "query"}}),
		`saves "classifier" whole, but no`:   fresh(peft.Config{ModulesToSave: []string{"classifier"}}),
		"for a weight that they share":       fresh(peft.Config{ModulesToSave: []string{"lm_head"}}),
		"or model.embed_tokens.weight whole": fresh(peft.Config{ModulesToSave: []string{"embed_tokens"}}),
	} {
		_, err := gradc.Compile(net.under(adapter.Attach).declare, weights, adapter.Weights())
		wantError(t, err, want)
	}
}
