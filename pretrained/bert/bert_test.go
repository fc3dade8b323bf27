package bert_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained/bert"
	"github.com/gradc/gradc/pretrained/internal/published"
)

const tolerance = 2e-5

// A reference is what testdata/make.py has recorded of a tiny model.
type reference struct {
	IDs, Types                               [][]int32
	Logits, Single, Gradient, Vectors, Means []float32
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tiny returns a copy of a tiny model's files.
func tiny(name string) (fstest.MapFS, reference) {
	var references map[string]reference
	must(0, json.Unmarshal(must(os.ReadFile("testdata/want.json")), &references))
	folder := os.DirFS(filepath.Join("testdata", name))
	files := fstest.MapFS{}
	must(0, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = &fstest.MapFile{Data: must(fs.ReadFile(folder, name))}
		}
		return err
	}))
	return files, references[name]
}

// set changes keys of a JSON object in one of the files.
func set(files fstest.MapFS, name, changes string) {
	var object map[string]json.RawMessage
	must(0, json.Unmarshal(files[name].Data, &object))
	must(0, json.Unmarshal([]byte("{"+changes+"}"), &object))
	files[name].Data = must(json.Marshal(object))
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

type constructor func(*builder.Graph, bert.Config) *bert.Task

// logits runs a task on a padded batch, and returns its logits for all but the padding.
func logits(t *testing.T, files fs.FS, newTask constructor, ids, types [][]int32) []float32 {
	t.Helper()
	c := must(bert.ReadConfig(files))
	prog := must(gradc.Compile(func(g *builder.Graph) {
		task := newTask(g, c)
		g.Func("Logits", func(f *builder.Func) { f.Output("logits", task.Apply(bert.Inputs(f, c))) })
	}, must(bert.Weights(files))))
	batch := must(c.Pad(ids, types))
	var out gradc.Tensor
	must(0, prog.Func("Logits").Call(batch.IDs, batch.Mask, batch.Types, &out))
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	values := gradc.Values[float32](&out)
	if len(out.Shape()) == 2 {
		return values
	}
	var kept []float32
	for i, seen := range gradc.Values[bool](batch.Mask) {
		if width := out.Shape()[2]; seen {
			kept = append(kept, values[i*width:][:width]...)
		}
	}
	return kept
}

func TestTasks(t *testing.T) {
	for name, newTask := range map[string]constructor{
		"bert-sequence":    bert.NewSequenceClassifier,
		"bert-token":       bert.NewTokenClassifier,
		"bert-masked":      bert.NewMaskedLM,
		"roberta-sequence": bert.NewSequenceClassifier,
		"xlmr-masked":      bert.NewMaskedLM,
		"camembert-answer": bert.NewQuestionAnswerer,
	} {
		t.Run(name, func(t *testing.T) {
			files, want := tiny(name)
			published.Close(t, "logits", logits(t, files, newTask, want.IDs, want.Types), want.Logits, tolerance)
		})
	}
}

func TestGradient(t *testing.T) {
	for _, name := range []string{"bert-sequence", "roberta-sequence"} {
		files, want := tiny(name)
		c := must(bert.ReadConfig(files))
		prog := must(gradc.Compile(func(g *builder.Graph) {
			task := bert.NewSequenceClassifier(g, c)
			g.Func("Gradient", func(f *builder.Func) {
				logits := task.Apply(bert.Inputs(f, c))
				grads := loss.CrossEntropy(logits, f.Input("labels", ir.I64, logits.Dim(0)).Vary(0, "batch")).Backward()
				words, positions := g.Params()[0], g.Params()[1]
				f.Output("gradient", builder.Cat(0, grads.Of(words), grads.Of(positions)))
			})
		}, must(bert.Weights(files))))
		batch := must(c.Pad(want.IDs, want.Types))
		var got []float32
		must(0, prog.Func("Gradient").Call(batch.IDs, batch.Mask, batch.Types, []int64{2, 0, 1}, &got))
		published.Close(t, name, got, want.Gradient, tolerance)
	}
}

func TestNewHead(t *testing.T) {
	files, want := tiny("bert-masked")
	c := must(bert.ReadConfig(files))
	model := func(g *builder.Graph) {
		encoder := bert.New(g, c)
		head := nn.NewLinear(g.Scope("head"), c.HiddenSize, 3)
		opt := optim.NewAdam(g.Scope("opt"), g.Params(), optim.LR(0.02))
		g.TrainFunc("Step", func(f *builder.Func) {
			in := bert.Inputs(f, c)
			logits := head.Apply(bert.Mean.Apply(encoder.Apply(in), in.Mask))
			l := loss.CrossEntropy(logits, f.Input("labels", ir.I64, logits.Dim(0)).Vary(0, "batch"))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}
	_, err := gradc.Compile(model, must(bert.Weights(files)))
	wantError(t, err, "missing head.weight")

	prog := must(gradc.Compile(model, must(bert.Weights(files, gradc.Except("head")))))
	batch := must(c.Pad(want.IDs, want.Types))
	losses := make([]float32, 80)
	for i := range losses {
		must(0, prog.Func("Step").Call(batch.IDs, batch.Mask, batch.Types, []int64{2, 0, 1}, &losses[i]))
	}
	if last := slices.Min(losses[75:]); !(last < losses[0]/4) || len(prog.Warnings()) > 0 {
		t.Errorf("the loss went from %v to %v, with the warnings %v", losses[0], last, prog.Warnings())
	}
}

func TestOnlyAFrozenEncoderDropsNothing(t *testing.T) {
	files, want := tiny("bert-sequence")
	set(files, "config.json", `"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0.5`)
	c := must(bert.ReadConfig(files))
	batch := must(c.Pad(want.IDs, want.Types))
	for _, frozen := range []bool{false, true} {
		prog := must(gradc.Compile(func(g *builder.Graph) {
			task := bert.NewSequenceClassifier(g, c)
			if frozen {
				g.Scope("bert").Freeze()
			}
			g.TrainFunc("Logits", func(f *builder.Func) { f.Output("logits", task.Apply(bert.Inputs(f, c))) })
		}, must(bert.Weights(files)), gradc.WarningsTo(nil)))
		var first, second []float32
		must(0, prog.Func("Logits").Call(batch.IDs, batch.Mask, batch.Types, &first))
		must(0, prog.Func("Logits").Call(batch.IDs, batch.Mask, batch.Types, &second))
		if slices.Equal(first, second) != frozen {
			t.Errorf("with frozen=%v, two calls give %v and %v", frozen, first, second)
		}
	}
}

func TestTwoEncoders(t *testing.T) {
	files, want := tiny("bert-token")
	other, _ := tiny("bert-sequence")
	c := must(bert.ReadConfig(files))
	prog := must(gradc.Compile(func(g *builder.Graph) {
		left := bert.NewTokenClassifier(g.Scope("left"), c)
		bert.New(g.Scope("right"), c).Apply(bert.Input{IDs: g.Const([]int32{1}, 1, 1)})
		g.Func("Left", func(f *builder.Func) {
			in := bert.Input{IDs: g.Const(want.IDs[0], 1, len(want.IDs[0])), Types: g.Const(want.Types[0], 1, len(want.IDs[0]))}
			f.Output("logits", left.Apply(in))
		})
	}, must(bert.Weights(files, gradc.Rename("", "left"), gradc.Only("left"))),
		must(bert.Weights(other, gradc.Rename("", "right"), gradc.Only("right")))))
	var got []float32
	must(0, prog.Func("Left").Call(&got))
	published.Close(t, "logits", got, want.Logits[:3*len(want.IDs[0])], tolerance)
}

func TestTooLongAnInput(t *testing.T) {
	for _, name := range []string{"bert-sequence", "roberta-sequence"} {
		files, _ := tiny(name)
		c := must(bert.ReadConfig(files))
		prog := must(gradc.Compile(func(g *builder.Graph) {
			task := bert.NewSequenceClassifier(g, c)
			g.Func("Logits", func(f *builder.Func) {
				f.Output("logits", task.Apply(bert.Input{IDs: f.Input("ids", ir.I32, 1, 26).Vary(1, "time")}))
			})
		}))
		must(0, prog.Func("Logits").Call(make([]int32, 26), nil))
		wantError(t, prog.Func("Logits").Call(make([]int32, 27), nil), "the texts have 27 tokens, and the model takes at most 26")
	}
}

func TestBadConfig(t *testing.T) {
	for change, want := range map[string]string{
		`"model_type": "mpnet"`:                     `"mpnet" is not implemented`,
		`"position_embedding_type": "relative_key"`: `position_embedding_type is "relative_key"`,
		`"is_decoder": true`:                        "is_decoder is true",
		`"num_attention_heads": 3`:                  "not a multiple",
		`"num_attention_heads": 0`:                  "must be positive",
		`"num_hidden_layers": 1000000000`:           "may not pass",
		`"pad_token_id": 12`:                        "pad_token_id",
	} {
		files, _ := tiny("bert-sequence")
		set(files, "config.json", change)
		_, err := bert.ReadConfig(files)
		wantError(t, err, want)
	}
}

func TestPad(t *testing.T) {
	files, _ := tiny("roberta-sequence")
	c := must(bert.ReadConfig(files))
	for length, want := range map[int]int{0: 8, 9: 16, 25: 26, 26: 26} {
		if got := must(c.Pad([][]int32{{}, make([]int32, length)}, nil)).IDs.Shape(); !slices.Equal(got, []int{2, want}) {
			t.Errorf("%d tokens are padded to %v, want %d", length, got, want)
		}
	}
	_, err := c.Pad([][]int32{{}, make([]int32, 27)}, nil)
	wantError(t, err, "text 2: it has 27 tokens, and the model takes at most 26")
	_, err = c.Pad([][]int32{{1}}, [][]int32{{}})
	wantError(t, err, "but 0 types")
}
