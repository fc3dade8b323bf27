package oracle

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/format/arrays"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/ir"
)

// load reads a file of cases.
func load[T any](t *testing.T, name string) []T {
	f, err := os.Open("testdata/" + name + ".jsonl.gz")
	must(t, err)
	defer f.Close()
	r, err := gzip.NewReader(f)
	must(t, err)
	var cases []T
	for d := json.NewDecoder(r); d.More(); {
		var c T
		must(t, d.Decode(&c))
		cases = append(cases, c)
	}
	return cases
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A number is a JSON number, or one of the strings "NaN", "+Inf" and "-Inf".
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	f, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*n = number(f)
	return err
}

type tensor struct {
	Name  string
	DType string
	Shape []int
	Data  []number
}

// dtype returns x's element type, when floats are of the type float.
func (x *tensor) dtype(float ir.DType) ir.DType { return typeNamed(x.DType, float) }

func typeNamed(name string, float ir.DType) ir.DType {
	return map[string]ir.DType{
		"float32": float, "int64": ir.I64, "bool": ir.Bool,
		"bfloat16": ir.BF16, "float16": ir.F16, "int8": ir.I8, "int32": ir.I32,
	}[name]
}

func (x *tensor) host(float ir.DType) *gradc.Tensor {
	a := ir.NewArray(ir.Type{DType: x.dtype(float), Shape: x.Shape})
	for i, v := range x.Data {
		arrays.Set(a, i, float64(v))
	}
	return arrays.Tensor(a)
}

func convert[To, From ~float32 | ~float64 | ~int64](from []From) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}

// elements returns a result's elements, whatever their type.
func elements(t *gradc.Tensor) []float64 {
	a := arrays.Of(t)
	all := make([]float64, a.Elements())
	for i := range all {
		all[i] = a.At(i)
	}
	return all
}

// attrs holds the arguments of a case that are not tensors.
type attrs map[string]json.RawMessage

func (a attrs) has(name string) bool { return a[name] != nil && string(a[name]) != "null" }

// attr returns an attribute, or the zero value if it is absent or null.
func attr[T any](a attrs, name string) T {
	var v T
	if a.has(name) {
		if err := json.Unmarshal(a[name], &v); err != nil {
			panic(fmt.Sprintf("attribute %s: %v", name, err))
		}
	}
	return v
}

func (a attrs) float(name string) float64 { return float64(attr[number](a, name)) }
func (a attrs) int(name string) int       { return attr[int](a, name) }
func (a attrs) ints(name string) []int    { return attr[[]int](a, name) }
func (a attrs) is(name string) bool       { return attr[bool](a, name) }
func (a attrs) text(name string) string   { return attr[string](a, name) }

// when returns opt if on is true, and otherwise the zero option, which changes nothing.
func when[O any](on bool, opt O) O {
	if !on {
		var none O
		return none
	}
	return opt
}

type tolerance struct{ Rtol, Atol float64 }

// A setting is one of the ways in which each case is run.
type setting struct {
	backend string
	float   ir.DType
}

func (s setting) String() string { return s.backend + " " + s.float.String() }

// settings returns each float type on each back end that runs here.
var settings = sync.OnceValue(func() []setting {
	names := backends.All()
	if generated != nil {
		names = []string{"go"}
	}
	var all []setting
	for _, name := range names {
		all = append(all, setting{name, ir.F32}, setting{name, ir.F64})
	}
	return all
})

// runCase runs a case as one subtest, in every setting.
func runCase(t *testing.T, name string, run func(*testing.T, setting)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for _, s := range settings() {
			run(t, s)
		}
	})
}

func (s setting) compile(t *testing.T, model func(*builder.Graph)) *gradc.Module {
	t.Helper()
	name, typed := t.Name()+" "+s.float.String(), func(g *builder.Graph) { model(g.WithType(s.float)) }
	opts := []gradc.Option{gradc.Backend(s.backend), gradc.Threads(1)}
	if generated != nil {
		builder.Build(typed) // the model tells the case its inputs and outputs
		return generated[name](opts...)
	}
	prog, err := gradc.Compile(typed, opts...)
	if err != nil {
		t.Fatalf("%v: %v", s, err)
	}
	if *plainGo && s.backend == "interpreter" {
		generate(t, name, typed)
	}
	return prog.Module
}

// call calls the function "Run", and returns its outputs.
func (s setting) call(t *testing.T, prog *gradc.Module, inputs []*tensor) []*gradc.Tensor {
	t.Helper()
	var args []any
	for _, x := range inputs {
		args = append(args, x.host(s.float))
	}
	_, specs := prog.Func("Run").Signature()
	outputs := make([]*gradc.Tensor, len(specs))
	for i := range outputs {
		outputs[i] = new(gradc.Tensor)
		args = append(args, outputs[i])
	}
	if err := prog.Func("Run").Call(args...); err != nil {
		t.Fatalf("%v: %v", s, err)
	}
	return outputs
}

// scaled returns the setting's tolerance, given the one for F32.
func (s setting) scaled(tol tolerance) tolerance {
	if s.float == ir.F64 {
		// No tighter will do: PyTorch rounds a few constants to F32.
		return tolerance{tol.Rtol * 1e-3, tol.Atol * 1e-3}
	}
	return tol
}

func (s setting) compare(t *testing.T, what string, got *gradc.Tensor, want *tensor, tol tolerance) {
	t.Helper()
	if got.DType() != want.dtype(s.float) || !slices.Equal(got.Shape(), want.Shape) {
		t.Errorf("%v: %s is %v%v, want %v%v", s, what, got.DType(), got.Shape(), want.dtype(s.float), want.Shape)
		return
	}
	for i, g := range elements(got) {
		w := float64(want.Data[i])
		near := got.DType().IsFloat() && !math.IsInf(w, 0) && math.Abs(g-w) <= tol.Atol+tol.Rtol*math.Abs(w)
		if !near && g != w && !(math.IsNaN(g) && math.IsNaN(w)) {
			t.Errorf("%v: element %d of %s is %v, want %v", s, i, what, g, w)
			return
		}
	}
}
