package tutorialtest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
)

// A Run is a model on its way through the five steps that were recorded from
// PyTorch 2.10, in float64. testdata/start.safetensors has the first values and
// the inputs, and testdata/want.json the results.
type Run struct {
	*gradc.Program
	t     *testing.T
	start map[string]stored

	// What a test has seen, by the oracle's names. Steps adds the losses, and each
	// final value that is a variable.
	Grads, Final, Observed map[string][]float32
	losses                 []float32
}

type stored struct {
	DType   string
	Offsets [2]int `json:"data_offsets"`
	data    []byte
}

const steps = 5

// Oracle runs test in the interpreter and on each kind of machine code that runs
// here, and compares what it has seen with all that PyTorch recorded.
func Oracle(t *testing.T, model func(*builder.Graph), test func(*Run)) {
	var want struct {
		Tol                    float64
		Losses                 []float64
		Grads, Final, Observed map[string]struct{ Data []float64 }
	}
	check(t, json.Unmarshal(read(t, "testdata/want.json"), &want))
	for _, backend := range append(codegen.Targets(), "interpreter") {
		t.Run(backend, func(t *testing.T) {
			r := begin(t, model, backend)
			test(r)
			compare := func(what string, got []float32, want []float64, tol float64) {
				limit := tol * max(slices.Max(want), -slices.Min(want))
				if !slices.EqualFunc(got, want, func(g float32, w float64) bool { return math.Abs(float64(g)-w) <= limit }) {
					t.Errorf("%s: got %v, want %v", what, got, want)
				}
			}
			compare("losses", r.losses, want.Losses, want.Tol)
			for name, w := range want.Grads {
				compare("first gradient of "+name, r.Grads[name], w.Data, want.Tol)
			}
			for name, w := range want.Observed {
				compare(name, r.Observed[name], w.Data, want.Tol)
			}
			for name, w := range want.Final {
				if r.Final[name] == nil {
					r.Final[name] = r.Variable(name)
				}
				compare("final "+name, r.Final[name], w.Data, want.Tol)
			}
		})
	}
}

// begin compiles model, and gives its variables the oracle's first values.
func begin(t *testing.T, model func(*builder.Graph), backend string) *Run {
	prog, err := gradc.Compile(model, gradc.Backend(backend))
	check(t, err)
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	r := &Run{Program: prog, t: t, Grads: map[string][]float32{}, Final: map[string][]float32{}, Observed: map[string][]float32{}}
	file := read(t, "testdata/start.safetensors")
	end := 8 + binary.LittleEndian.Uint64(file)
	check(t, json.Unmarshal(file[8:end], &r.start))
	for name, s := range r.start {
		s.data = file[end:][s.Offsets[0]:s.Offsets[1]]
		r.start[name] = s
	}
	for _, v := range prog.Variables() {
		if _, ok := r.start[v.Name]; ok {
			r.Assign(v.Name, r.Floats(v.Name))
		}
	}
	return r
}

// Steps takes the five steps. Each call of Step is given its row of each of the
// oracle's inputs, and its outputs after the loss are observed under their names.
// gradient recovers a parameter's gradient after the first.
func (r *Run) Steps(gradient func(param string) []float32, params []string, inputs ...string) {
	_, outputs := r.Func("Step").Signature()
	for i := range steps {
		var args []any
		for _, name := range inputs {
			if s := r.start[name]; s.DType == "I64" {
				args = append(args, row(decode[int64](r.t, s), i))
			} else {
				args = append(args, row(decode[float32](r.t, s), i))
			}
		}
		results := make([]float32, len(outputs))
		for j := range results {
			args = append(args, &results[j])
		}
		check(r.t, r.Func("Step").Call(args...))
		r.Loss(results[0])
		for j, out := range outputs {
			r.Observed[out.Name] = append(r.Observed[out.Name], results[j])
		}
		if i == 0 {
			for _, name := range params {
				r.Grads[name] = gradient(name)
			}
		}
	}
}

// Loss records the loss of the next step, for a test that takes the steps itself.
func (r *Run) Loss(l float32) { r.losses = append(r.losses, l) }

// Velocity is a parameter's first gradient under SGD with momentum, in the scope "sgd".
func (r *Run) Velocity(param string) []float32 {
	return r.Variable(fmt.Sprintf("sgd.%s.momentum_buffer", param))
}

// Floats returns one of the oracle's first values.
func (r *Run) Floats(name string) []float32 { return decode[float32](r.t, r.start[name]) }

// Variable returns what a variable holds now.
func (r *Run) Variable(name string) (values []float32) {
	check(r.t, r.Get(name, &values))
	return values
}

// Assign sets a variable.
func (r *Run) Assign(name string, values []float32) {
	check(r.t, r.Set(map[string]any{name: values}))
}

// Check ends the test if err is not nil.
func (r *Run) Check(err error) { check(r.t, err) }

func decode[T float32 | int64](t *testing.T, s stored) []T {
	values := make([]T, len(s.data)/binary.Size(T(0)))
	_, err := binary.Decode(s.data, binary.LittleEndian, values)
	check(t, err)
	return values
}

func row[T any](all []T, step int) []T {
	n := len(all) / steps
	return all[step*n:][:n]
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
