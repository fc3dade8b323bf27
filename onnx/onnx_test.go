package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxpb"
	"github.com/gradc/gradc/optim"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// node makes "y z = Op a b", with attributes as names and values. "_" is an omitted input or output.
func node(text string, attrs ...any) *onnxpb.Node {
	outputs, rest, _ := strings.Cut(text, " = ")
	words := strings.Fields(rest)
	n := &onnxpb.Node{Op: words[0]}
	for _, word := range strings.Fields(outputs) {
		n.Outputs = append(n.Outputs, strings.Trim(word, "_"))
	}
	if domain, op, ok := strings.Cut(n.Op, "/"); ok {
		n.Domain, n.Op = domain, op
	}
	for _, word := range words[1:] {
		n.Inputs = append(n.Inputs, strings.Trim(word, "_"))
	}
	for pair := range slices.Chunk(attrs, 2) {
		n.Attributes = append(n.Attributes, &onnxpb.Attribute{Name: pair[0].(string), Value: pair[1]})
	}
	return n
}

// input makes a port. A size may be a name, or "" for an axis without one.
func input(name string, t ir.DType, sizes ...any) onnxpb.Port {
	port := onnxpb.Port{Name: name, Elem: onnxpb.ElemTypeOf(t), Ranked: true}
	for _, size := range sizes {
		if n, ok := size.(int); ok {
			port.Dims = append(port.Dims, onnxpb.Dim{Size: n})
		} else {
			port.Dims = append(port.Dims, onnxpb.Dim{Size: -1, Name: size.(string)})
		}
	}
	return port
}

func data[T elem](name string, elems []T, shape ...int) *onnxpb.Tensor {
	return &onnxpb.Tensor{Name: name, Array: ir.ArrayOf(elems, shape...)}
}

// graph makes a graph of inputs, initializers and nodes. A string names inputs of no stated type.
func graph(outputs string, parts ...any) *onnxpb.Graph {
	g := new(onnxpb.Graph)
	for _, name := range strings.Fields(outputs) {
		g.Outputs = append(g.Outputs, onnxpb.Port{Name: name})
	}
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			for _, name := range strings.Fields(part) {
				g.Inputs = append(g.Inputs, onnxpb.Port{Name: name})
			}
		case onnxpb.Port:
			g.Inputs = append(g.Inputs, part)
		case *onnxpb.Tensor:
			g.Initializers = append(g.Initializers, part)
		case *onnxpb.Node:
			g.Nodes = append(g.Nodes, part)
		}
	}
	return g
}

func file(g *onnxpb.Graph, functions ...*onnxpb.Function) []byte {
	return onnxpb.Encode(&onnxpb.Model{Graph: g, Opsets: onnxpb.Opsets{"": 18, "local": 1}, Functions: functions})
}

func parse(t *testing.T, g *onnxpb.Graph, functions ...*onnxpb.Function) *onnx.Model {
	t.Helper()
	return must(onnx.Parse(file(g, functions...)))(t)
}

func compile(t *testing.T, model func(*builder.Graph)) *gradc.Program {
	t.Helper()
	prog := must(gradc.Compile(model))(t)
	if warnings := prog.Warnings(); len(warnings) > 0 {
		t.Error(warnings)
	}
	return prog
}

func compileError(m *onnx.Model) error {
	_, err := gradc.Compile(m.Build)
	return err
}

// gives checks the one output of a program's function Run.
func gives(t *testing.T, prog *gradc.Program, want []float32, inputs ...any) {
	t.Helper()
	var got []float32
	if err := prog.Func("Run").Call(append(inputs, &got)...); err != nil {
		t.Fatal(err)
	}
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
		t.Errorf("%v gives %v, want %v", inputs, got, want)
	}
}

type floats = []float32

func TestShapesAreWorkedOutForEachSize(t *testing.T) {
	m := parse(t, graph("y", input("x", ir.F32, "", 2), data("last", []int64{1}, 1),
		node("y = Mul t count"), // before what it needs
		node("t = Transpose x"), node("shape = Shape t"), node("n = Gather shape last"), node("count = Cast n", "to", 1)))
	if got := m.Inputs()[0].String(); got != "x f32[x.0,2]" {
		t.Errorf("the input is %s", got)
	}
	prog := compile(t, m.Build)
	gives(t, prog, floats{1, 2}, floats{1, 2})
	gives(t, prog, floats{2, 6, 4, 8}, floats{1, 2, 3, 4})
}

func TestMisnamedAxesCanBeSetApart(t *testing.T) {
	m := parse(t, graph("y", input("a", ir.F32, "n"), input("b", ir.F32, "n"), node("y = Concat a b", "axis", 0)))
	gives(t, compile(t, must(m.WithSizes(map[string]int{"b.0": 2}))(t).Build), floats{1, 2, 3}, floats{1}, floats{2, 3})
	_, err := m.WithSizes(map[string]int{"batch": 2})
	wantError(t, err, `"batch"`, "a f32[n]")
}

func TestBind(t *testing.T) {
	m := parse(t, graph("y", input("x", ir.F32, 2, 2), input("axes", ir.I64, 1), node("y = ReduceSum x axes")))
	if in := m.Inputs(); in[0].Decides || !in[1].Decides {
		t.Errorf("the inputs are %#v", in)
	}
	wantError(t, compileError(m), `node "y"`, "-bind axes=")
	gives(t, compile(t, must(m.Bind("axes", 1))(t).Build), floats{3, 7}, floats{1, 2, 3, 4})
	for value, want := range map[any]string{0.5: "cannot hold", "1": "not string", gradc.NewTensor([]int64{0, 1}, 2): "shape [2]"} {
		_, err := m.Bind("axes", value)
		wantError(t, err, want)
	}
}

func TestWhatBecomesAVariable(t *testing.T) {
	m := parse(t, graph("y", input("x", ir.F32, 1, 1, 1), input("w", ir.F32, 1),
		data("w", floats{2}, 1), data("mean", floats{1}, 1), data("variance", floats{4}, 1), data("unused", floats{1, 2}, 2),
		data("scales", floats{1, 1, 2}, 3), data("power", floats{2}), data("eps", floats{0.5}),
		data("mask", floats{0, float32(math.Inf(-1))}, 2),
		node("b = Constant", "value", data("", floats{3}, 1)), node("half = Constant", "value", data("", floats{0.5})),
		node("n = BatchNormalization x w b mean variance", "epsilon", 0.0), node("r = Resize n _ scales"),
		node("p = Pow r power"), node("s = Sum p eps half"), node("y = Max s mask")))
	var trained, all []string
	prog := compile(t, func(g *builder.Graph) {
		m.Build(g)
		for _, v := range g.Params() {
			trained = append(trained, v.Name())
		}
	})
	for _, v := range prog.Variables() {
		all = append(all, v.Name)
	}
	if got := strings.Join(trained, " ") + "; " + strings.Join(all, " "); got != "w b; w b mean variance eps mask" {
		t.Error("the parameters and the variables are", got)
	}
	gives(t, prog, floats{26, 26}, floats{3})
}

func TestIf(t *testing.T) {
	branches := func(otherwise *onnxpb.Node) []any {
		return []any{"then_branch", graph("z", node("z = Neg x")), "else_branch", graph("z", otherwise)}
	}
	onData := parse(t, graph("y", input("x", ir.F32, 1), data("zero", floats{0}),
		node("c = Less x zero"), node("y = If c", branches(node("z = Mul x x"))...)))
	prog := compile(t, onData.Build)
	gives(t, prog, floats{3}, floats{-3})
	gives(t, prog, floats{9}, floats{3})

	switched := parse(t, graph("y", input("x", ir.F32, 2), input("c", ir.Bool), node("y = If c", branches(node("z = Gemm x x"))...)))
	wantError(t, compileError(switched), "-bind c=", `node "z": Gemm`)
	gives(t, compile(t, must(switched.Bind("c", true))(t).Build), floats{-1, -2}, floats{1, 2})
}

func TestLoop(t *testing.T) {
	// It doubles x until that reaches 10.
	doubling := func(output, count string, next *onnxpb.Node) *onnx.Model {
		body := graph("more next next", "i going v", next, node("top = ReduceMax next"), node("more = Less top ten"))
		if output == "last" {
			body.Outputs = body.Outputs[:2]
		}
		return parse(t, graph(output, input("x", ir.F32, 1), data("ten", floats{10}), data("three", []int64{3}),
			node("go = Less x ten"), node("last all = Loop "+count+" go x", "body", body)))
	}
	double := node("next = Add v v")
	prog := compile(t, doubling("last", "_", double).Build)
	gives(t, prog, floats{16}, floats{0.5})
	gives(t, prog, floats{11}, floats{11})

	prog = compile(t, doubling("all", "three", double).Build)
	gives(t, prog, floats{2, 4, 8}, floats{1})
	gives(t, prog, floats{6, 12}, floats{3})

	bounded := doubling("last", "three", double)
	prog = compile(t, func(g *builder.Graph) {
		layer := onnx.NewLayer(g, bounded)
		g.Func("Run", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 1)
			f.Output("dx", builder.Grad(layer.Apply(x), x)[0])
		})
	})
	gives(t, prog, floats{8}, floats{1})
	gives(t, prog, floats{4}, floats{3})

	wantError(t, compileError(doubling("all", "_", double)), "need a bound")
	wantError(t, compileError(doubling("last", "three", node("next = Concat v v", "axis", 0))), "carried shapes cannot change")
}

func TestFunctions(t *testing.T) {
	leaky := node("b = LeakyRelu a")
	leaky.Attributes = []*onnxpb.Attribute{{Name: "alpha", Ref: "slope"}}
	f := &onnxpb.Function{Domain: "local", Name: "F", Inputs: []string{"a"}, Outputs: []string{"b"}, Nodes: []*onnxpb.Node{leaky},
		Defaults: []*onnxpb.Attribute{{Name: "slope", Value: 0.5}}}
	g := graph("y", input("x", ir.F32, 1), node("h = local/F x"), node("y = local/F h", "slope", 0.25))
	gives(t, compile(t, parse(t, g, f).Build), floats{-1}, floats{-8})

	f.Nodes = []*onnxpb.Node{node("b = local/F a")}
	_, err := onnx.Parse(file(g, f))
	wantError(t, err, "nest past the limit")
}

func TestRefusals(t *testing.T) {
	x := input("x", ir.F32, 1, 1, 4)
	m := parse(t, graph("y", x, node("a = Relu x"), node("b = Frobnicate a"), node("c = local/Thing b"), node("y = Frobnicate c"), node("dead = Other x")))
	wantError(t, compileError(m), `Frobnicate: node "b", node "y"`, `local.Thing: node "c"`)
	gives(t, compile(t, must(m.Tap("a"))(t).Build), floats{0, 1, 0, 2}, floats{-1, 1, -2, 2})

	for want, n := range map[string]*onnxpb.Node{
		"the attribute sharpness is not supported": node("y = Relu x", "sharpness", 2),
		"alpha is of the wrong kind":               node("y = Elu x", "alpha", "one"),
		"lacks its input number 2":                 node("y = Add x"),
		"strides needs 1 entries":                  node("y = MaxPool x", "kernel_shape", []int{2}, "strides", []int{1, 1}),
		"int16 is not supported":                   node("y = Cast x", "to", 5),
		"output number 2":                          node("z y = Relu x"),
	} {
		wantError(t, compileError(parse(t, graph("y", x, n))), want)
	}
	for want, g := range map[string]*onnxpb.Graph{
		`no value "w"`:      graph("y", x, node("y = Add x w")),
		"depends on itself": graph("y", node("y = Relu z"), node("z = Relu y")),
		"two nodes":         graph("y", x, node("y = Relu x"), node("y = Neg x")),
	} {
		_, err := onnx.Parse(file(g))
		wantError(t, err, want)
	}
}

// A few bytes can ask for any amount of work.
func TestLimits(t *testing.T) {
	if math.MaxInt == math.MaxInt32 {
		t.Skip("the address space is a lower limit")
	}
	x, sizes := input("x", ir.F32, 1), func(name string, n ...int64) *onnxpb.Tensor { return data(name, n, len(n)) }
	asShape := []any{node("i = Cast big", "to", 7), node("shape = ReduceMax i"), node("y = Reshape x shape")}
	byTurn := func(inner *onnxpb.Node) *onnxpb.Graph { // which must be unrolled
		return graph("going next", "i going v", node("n = Reshape i one"), node("z = ConstantOfShape n"), node("s = ReduceSum z", "keepdims", 0), node("w = Add v s"), inner)
	}
	inner := byTurn(node("next = Neg w"))
	for want, parts := range map[string][]any{
		"2^31 elements":   {sizes("n", 1<<16, 1<<16), node("y = Expand x n")},
		"2^40 elements":   {sizes("n", 1<<30, 1<<30), node("y = ConstantOfShape n")},
		"16 axes":         {sizes("n", slices.Repeat([]int64{1}, 17)...), node("y = ConstantOfShape n")},
		"has no end":      {data("a", []int64{0}), data("b", []int64{1 << 40}), node("y = Range a b a")},
		"256 MiB":         append([]any{sizes("n", 1<<30), node("big = Tile x0 n"), data("x0", floats{1}, 1)}, asShape...),
		"needs a table":   {data("n", []int64{1 << 30}), node("y = HannWindow n")},
		"needs a list":    {sizes("n", 1<<30), node("y = Resize x _ _ n")},
		"taps":            {data("scales", floats{1e-9}, 1), node("y = Resize x _ scales", "mode", "linear", "antialias", 1)},
		"loops around it": {sizes("one", 1), data("turns", []int64{100}), node("y = Loop turns _ x", "body", byTurn(node("next = Loop turns _ w", "body", inner)))},
	} {
		wantError(t, compileError(parse(t, graph("y", append(parts, x)...))), want)
	}

	// These would take for ever to run, but nothing needs their values to build them.
	endless := graph("going next", "i going v", node("next = Neg v"))
	for _, parts := range [][]any{
		{data("yes", floats{1}), node("go = Cast yes", "to", 9), node("y = Loop _ go one", "body", endless)},
		{data("turns", []int64{1 << 30}), node("y = Loop turns _ one", "body", endless)},
		{sizes("n", 1<<30), node("big = Expand one n"), node("y = ReduceSum big")},
	} {
		if _, findings := builder.Build(parse(t, graph("y", append(parts, sizes("one", 1))...)).Build); findings.Err() != nil {
			t.Error(findings)
		}
	}
}

// The file is for one row, and has what gradc would warn of in a user's own code.
func TestLayerTrainsOnAnyBatch(t *testing.T) {
	m := parse(t, graph("y", input("x", ir.F32, 1, 2), data("a/w:0", floats{1, 1}, 2, 1), data("shape", []int64{1, 1}, 2),
		node("h = MatMul x a/w:0"), node("one = Softmax h"), node("root = Sqrt one"), node("m = Mul h root"), node("y = Reshape m shape")))
	prog := compile(t, func(g *builder.Graph) {
		layer := onnx.NewLayer(g.Scope("net"), m)
		opt := optim.NewSGD(g.Scope("sgd"), []*builder.Variable{layer.Weight("a/w:0")}, optim.LR(1))
		g.TrainFunc("Run", func(f *builder.Func) {
			y := layer.Apply(f.Input("x", ir.F32, 2, 2).Vary(0, "batch"))
			opt.Step(y.Sum().Backward())
			f.Output("y", y)
		})
	})
	gives(t, prog, floats{3, 7}, floats{1, 2, 3, 4})
	gives(t, prog, floats{-3, -5, -8}, floats{1, 0, 0, 1, 1, 1})
}
