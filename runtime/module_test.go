package runtime

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os/exec"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/gradc/gradc/runtime/executable"
	"github.com/gradc/gradc/runtime/program"
)

func TestImportsNothingOfTheCompiler(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}").Output()
	succeed(t, err)
	allowed := []string{"internal/dtype", "internal/format/safetensors", "internal/limits", "internal/quant", "internal/sys/clock", "internal/sys/memory", "golang.org/x/sys/windows", "golang.org/x/sys/cpu", "internal/sys/robustio", "internal/sys/weakmap", "runtime"}
	for path := range strings.FieldsSeq(string(out)) {
		if path = strings.TrimPrefix(path, "github.com/gradc/gradc/"); !slices.Contains(allowed, path) && !strings.HasPrefix(path, "runtime/") {
			t.Errorf("runtime depends on %s", path)
		}
	}
}

func TestOptions(t *testing.T) {
	t.Setenv("GRADC_BACKEND", "from-env")
	load := func(backend string, _ int, _ io.Writer) (*executable.Program, error) {
		return &executable.Program{Backend: backend}, nil
	}
	for want, opts := range map[string][]Option{"from-env": {{}}, "chosen": {Backend("chosen")}} {
		if m, err := New(load, opts...); err != nil || m.Backend() != want {
			t.Errorf("want back end %s, got %v, %v", want, m, err)
		}
	}
	_, err := New(load, Threads(0))
	wantError(t, err, "Threads(0)")
	_, err = New(load, WeightsOnly())
	wantError(t, err, "WeightsOnly is an option for Save, Load and From")
	_, m := newToy(t)
	wantError(t, m.SaveTo(new(bytes.Buffer), Seed(1)), "Seed is an option for a new module")
}

func TestInitialValues(t *testing.T) {
	const n = 20000
	variable := func(name string, t DType, init program.Init) program.Variable {
		return program.Variable{Name: name, DType: t, Shape: []int{n}, Init: init}
	}
	normal, uniform := program.Init{Kind: program.Normal, A: 1, B: 2}, program.Init{Kind: program.Uniform, A: -1, B: 3}
	vars := []program.Variable{variable("u", F64, uniform), variable("v", F64, normal), variable("w", F64, normal),
		variable("fill", I32, program.Init{A: -4}), variable("on", Bool, program.Init{A: 1}),
		variable("data", U8, program.Init{Kind: program.Data, Data: bytes.Repeat([]byte{7}, n)})}
	m := moduleOf(t, &executable.Program{Variables: vars}, Seed(1))
	values := func(m *Module, name string) (v []float64) {
		succeed(t, m.Get(name, &v))
		return v
	}
	for name, want := range map[string][2]float64{"u": {1, 4 / math.Sqrt(12)}, "v": {1, 2}} {
		var sum, squares float64
		for _, v := range values(m, name) {
			sum, squares = sum+v, squares+v*v
		}
		if mean, std := sum/n, math.Sqrt(squares/n-sum*sum/n/n); math.Abs(mean-want[0]) > 0.05 || math.Abs(std-want[1]) > 0.05 {
			t.Errorf("%s has mean %v and deviation %v, want %v", name, mean, std, want)
		}
	}
	w := values(m, "w")
	alone := func(seed int64) []float64 {
		return values(moduleOf(t, &executable.Program{Variables: vars[2:3]}, Seed(seed)), "w")
	}
	if !slices.Equal(w, alone(1)) || w[0] == alone(2)[0] || w[0] == values(m, "v")[0] {
		t.Error("a variable's value should depend on the seed and its name, and nothing else")
	}
	// Users' runs are reproducible, on every processor, only while these bits stay.
	var digest uint64
	for _, v := range append(w, values(m, "u")...) {
		digest = mix(digest ^ math.Float64bits(v))
	}
	if digest != 0xf1cfc300bad9a9cc {
		t.Errorf("the values have changed: their digest is %#x", digest)
	}
	var (
		fill []int32
		on   []bool
		data []uint8
	)
	succeed(t, errors.Join(m.Get("fill", &fill), m.Get("on", &on), m.Get("data", &data)))
	if fill[n-1] != -4 || !on[n-1] || data[n-1] != 7 {
		t.Error("a variable was not filled")
	}
}

func TestPortableLog(t *testing.T) {
	for x := 1e-30; x < 1; x *= 1.01 {
		if got, want := portableLog(x), math.Log(x); math.Abs(got/want-1) > 1e-15 {
			t.Fatalf("log(%v) = %v, want %v", x, got, want)
		}
	}
}

func TestSetIsAllOrNothing(t *testing.T) {
	_, m := newToy(t)
	ones := slices.Repeat([]float32{1}, width)
	before := checkpoint(t, m)
	wantError(t, m.Set(map[string]any{"net.a": ones, "net.b": ones[1:], "net.c": ones, "opt.m": 1.5}),
		"set net.b: got 63 elements, want 64", "set net.c: no variable has that name", "set opt.m: got float64")
	if !bytes.Equal(before, checkpoint(t, m)) {
		t.Error("a failed Set changed a variable")
	}
	succeed(t, m.Set(map[string]any{"net.a": ones, "memo": 0.25, "opt.m": 3}))
	var count int64
	if succeed(t, m.Get("opt.m", &count)); count != 3 || first(t, m, "memo") != 0.25 || first(t, m, "net.a") != 1 {
		t.Error("Set lost a value")
	}
	wantError(t, m.Get("memo", &count), "get memo: got *int64")
	wantError(t, m.Get("memo", nil), "nil")
	if got := m.Variables()[1].String(); got != "net.b f32[64]" {
		t.Errorf("the second variable is %s", got)
	}
}

func TestCacheFollowsItsVariables(t *testing.T) {
	y, m := newToy(t)
	check := func(m *Module, want float32, prepared int) {
		t.Helper()
		var twice []float32
		if succeed(t, m.Func("Note").Call(0, &twice)); twice[0] != want || y.prepared != prepared {
			t.Errorf("got %v after %d preparations, want %v after %d", twice[0], y.prepared, want, prepared)
		}
	}
	fork := func(m *Module, scope string) *Module {
		f, err := m.Fork(scope)
		succeed(t, err)
		return f
	}
	start := checkpoint(t, m)
	check(m, 0, 1)
	check(m, 0, 1)
	succeed(t, m.Func("Step").Call([]float32{1, 2}, nil))
	check(m, 6, 2)
	shared, own := fork(m, "memo"), fork(m, "net.a")
	check(shared, 6, 2)
	check(own, 6, 3)
	succeed(t, m.Set(map[string]any{"net.a": slices.Repeat([]float32{5}, width)}))
	check(shared, 10, 4)
	check(m, 10, 4)
	check(own, 6, 4)
	check(fork(own, "memo"), 6, 4)
	succeed(t, m.LoadFrom(bytes.NewReader(start)))
	check(m, 0, 5)
}

func TestForks(t *testing.T) {
	y, m := newToy(t)
	_, err := m.Fork("ne")
	wantError(t, err, `no variable is in the scope "ne"`)

	seeds, key := map[int64]bool{0: true}, make([]int64, 2)
	var middle weak.Pointer[Module]
	last := m
	for i := range 4 {
		last, err = last.Fork("memo")
		succeed(t, err)
		succeed(t, last.Func("Step").Call([]float32{1, 0, 0}, key))
		succeed(t, last.Func("Note").Call(first(t, last, "memo")+1, nil))
		if seeds[key[0]] = true; i == 1 {
			middle = weak.Make(last)
		}
	}
	if len(seeds) != 5 || len(y.compiled) != 1 {
		t.Errorf("four forks had seeds %v, and compiled %v", seeds, y.compiled)
	}
	if a, gain := first(t, m, "net.a"), first(t, last, "memo")-first(t, m, "memo"); a != 4 || math.Abs(float64(gain)-4) > 1e-5 {
		t.Errorf("the shared variable is %v, and the private one gained %v", a, gain)
	}
	goruntime.GC()
	if middle.Value() != nil {
		t.Error("a fork keeps its ancestors alive")
	}
	goruntime.KeepAlive(last)
}
