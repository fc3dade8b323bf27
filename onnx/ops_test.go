package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// These tests hold the corners of ops that ONNX's own cases miss.

type elem interface {
	ir.Elem
}

func written(t *testing.T, producer string, opset int, g *onnxpb.Graph) *onnx.Model {
	t.Helper()
	return must(onnx.Parse(onnxpb.Encode(&onnxpb.Model{Producer: producer, Graph: g, Opsets: onnxpb.Opsets{"": opset}})))(t)
}

// exactly checks the one output of a model that has no input.
func exactly[T elem](t *testing.T, m *onnx.Model, want ...T) {
	t.Helper()
	var got []T
	if err := compile(t, m.Build).Func("Run").Call(&got); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// All scores are 0, so a query's result is the mean of the values that it sees: here 1, 2, 4 and 8.
func TestAttentionSeesTheRightKeys(t *testing.T) {
	hidden := float32(math.Inf(-1))
	counts := func(n ...int64) *onnxpb.Tensor { return data("n", n, 2) }
	operands := []any{data("q", make(floats, 4), 2, 1, 2, 1), data("k", make(floats, 8), 2, 1, 4, 1), data("v", floats{1, 2, 4, 8, 1, 2, 4, 8}, 2, 1, 4, 1)}
	secondOnly := data("m", []bool{false, false, false, false, false, true, true, false}, 2, 4)
	for name, c := range map[string]struct {
		opset int
		parts []any
		want  floats
	}{
		"causal":             {23, []any{node("y = Attention q k v", "is_causal", 1)}, floats{1, 1.5, 1, 1.5}},
		"causal in a cache":  {24, []any{counts(4, 3), node("y = Attention q k v _ _ _ n", "is_causal", 1)}, floats{7. / 3, 3.75, 1.5, 7. / 3}},
		"before the cache":   {24, []any{counts(1, 0), node("y = Attention q k v _ _ _ n", "is_causal", 1)}, floats{0, 1, 0, 0}},
		"only padding":       {24, []any{counts(2, 0), node("y = Attention q k v _ _ _ n")}, floats{1.5, 1.5, 0, 0}},
		"a window":           {25, []any{counts(4, 3), node("y = Attention q k v _ _ _ n", "is_causal", 1, "left_window_size", 1)}, floats{3, 6, 1.5, 3}},
		"a row of false":     {23, []any{secondOnly, node("y = Attention q k v m")}, floats{0, 3, 0, 3}},
		"a row of -Inf":      {23, []any{data("m", floats{hidden, 0}, 2, 1), node("y = Attention q k v m", "softcap", 2.0)}, floats{0, 3.75, 0, 3.75}},
		"a short mask":       {24, []any{data("m", floats{hidden, 0}, 2, 1), node("y = Attention q k v m")}, floats{0, 1, 0, 1}},
		"masked and causal":  {23, []any{data("m", []bool{false, true, true, true}, 4), node("y = Attention q k v m", "is_causal", 1)}, floats{0, 2, 0, 2}},
		"causal after past":  {23, []any{node("y = Attention q q q _ k v", "is_causal", 1)}, floats{3, 2.5, 3, 2.5}},
		"the weights' zeros": {23, []any{secondOnly, node("_ _ _ y = Attention q k v m", "qk_matmul_output_mode", 3)}, slices.Repeat(floats{0, 0, 0, 0, 0, .5, .5, 0}, 2)},
	} {
		t.Run(name, func(t *testing.T) {
			gives(t, compile(t, written(t, "", c.opset, graph("y", slices.Concat(operands, c.parts)...)).Build), c.want)
		})
	}
}

func TestLongAttentionNeverHoldsAllItsScores(t *testing.T) {
	const length = 1 << 14
	m := written(t, "", 25, graph("y",
		input("q", ir.F32, 1, 4, length, 8), input("k", ir.F32, 1, 2, length, 8), input("n", ir.I64, 1), input("m", ir.F32, 1, length),
		node("y = Attention q k k m _ _ n", "is_causal", 1, "left_window_size", 100, "softcap", 30.0)))
	if p := irtest.Planned(t, m.Build).Plans[0]; p.Arena+p.Cache > length*length/4 {
		t.Errorf("the arena has %d bytes, and the cache %d", p.Arena, p.Cache)
	}
}

func TestAQueryThatSeesNothingPassesNoGradient(t *testing.T) {
	m := written(t, "", 23, graph("y", input("x", ir.F32, 1, 1, 2, 1), data("m", []bool{false, false, false, true}, 2, 2), node("y = Attention x x x m")))
	gives(t, compile(t, func(g *builder.Graph) {
		layer := onnx.NewLayer(g, m)
		g.Func("Run", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 1, 1, 2, 1)
			f.Output("dx", builder.Grad(layer.Apply(x).Sum(), x)[0])
		})
	}), floats{0, 1}, floats{3, 5})
}

// The results are those of ONNX 1.23's reference.
func TestResizeRoundsIntegersOnceAndSaturates(t *testing.T) {
	resized := func(x *onnxpb.Tensor, sizes []int64, attrs ...any) *onnx.Model {
		region := data("region", floats{0, 2}, 2)
		return written(t, "", 18, graph("y", x, region, data("n", sizes, len(sizes)), node("y = Resize x region _ n", attrs...)))
	}
	white := data("x", slices.Repeat([]uint8{255}, 32*32), 32, 32)
	for _, mode := range []string{"linear", "cubic"} {
		for antialias := range 2 {
			exactly(t, resized(white, []int64{12, 12}, "mode", mode, "antialias", antialias), slices.Repeat([]uint8{255}, 12*12)...)
		}
	}
	// The rows' means are 0.5 and 2.5. Rounded by themselves, they would give 1.
	exactly[uint8](t, resized(data("x", []uint8{0, 1, 2, 3}, 2, 2), []int64{1, 1}, "mode", "linear"), 2)
	exactly[int32](t, resized(data("x", []int32{0, -1, -2, -4}, 2, 2), []int64{1, 1}, "mode", "linear"), -2)

	// A cubic overshoots at an edge.
	exactly[uint8](t, resized(data("x", []uint8{0, 255}, 2), []int64{4}, "mode", "cubic"), 0, 58, 197, 255)
	edge := data("x", []int32{math.MinInt32, math.MaxInt32}, 2)
	exactly[int32](t, resized(edge, []int64{4}, "mode", "cubic"), math.MinInt32, -1174405120, 1174405119, math.MaxInt32)

	for _, mode := range []string{"nearest", "linear"} {
		crop := []any{"mode", mode, "coordinate_transformation_mode", "tf_crop_and_resize", "extrapolation_value", 300.5}
		exactly[uint8](t, resized(data("x", []uint8{1, 2}, 2), []int64{3}, crop...), 1, 2, 255)
	}
	exactly[int64](t, resized(data("x", []int64{1<<62 + 1}, 1), []int64{2}), 1<<62+1, 1<<62+1)
}

func TestResizeDoesWhatItsProducerMeant(t *testing.T) {
	for name, c := range map[string]struct {
		scale             float32
		mode, coordinates string
		pytorch, standard floats
	}{
		"aligned corners": {1.5, "linear", "align_corners", floats{0, 7, 14, 21}, floats{0, 6, 12, 18}},
		"the same size":   {1.25, "linear", "half_pixel", floats{0, 10.5, 21}, floats{0, 7.35, 15.75}},
		"one element":     {0.5, "linear", "pytorch_half_pixel", floats{5.25}, floats{0}},
		"nearly the same": {1.25, "nearest", "asymmetric", floats{0, 10.5, 21}, floats{0, 0, 10.5}},
		"nearly doubled":  {2.1, "nearest", "asymmetric", floats{0, 0, 10.5, 10.5, 21, 21}, floats{0, 0, 0, 10.5, 10.5, 21}},
	} {
		t.Run(name, func(t *testing.T) {
			g := graph("y", input("x", ir.F32, 1, 1, 1, 3), data("scales", floats{1, 1, 1, c.scale}, 4),
				node("y = Resize x _ scales", "mode", c.mode, "coordinate_transformation_mode", c.coordinates, "nearest_mode", "floor"))
			gives(t, compile(t, written(t, "pytorch", 18, g).Build), c.pytorch, floats{0, 10.5, 21})
			gives(t, compile(t, written(t, "", 18, g).Build), c.standard, floats{0, 10.5, 21})
		})
	}
}

func TestAnOutputWithoutANameIsAbsent(t *testing.T) {
	x, one, zero := input("x", ir.F32, 2, 1), data("one", floats{1}, 1), data("zero", floats{0}, 1)
	for text, want := range map[string]floats{
		"y _ _ _ _ = BatchNormalization x one zero zero one":      {2, 4},
		"y mean var _ _ = BatchNormalization x one zero zero one": {-1, 1}, // it trains, though nothing reads them
	} {
		gives(t, compile(t, written(t, "", 9, graph("y", x, one, zero, node(text, "epsilon", 0.0))).Build), want, floats{2, 4})
	}
	for text, want := range map[string]floats{"y _ = Dropout x": {2, 4}, "_ y = Split x": {4}, "y _ _ = LayerNormalization x one one": {1, 1}} {
		gives(t, compile(t, written(t, "", 17, graph("y", x, one, node(text))).Build), want, floats{2, 4})
	}

	// A function's output that the call omits is not needed.
	f := &onnxpb.Function{Domain: "local", Name: "F", Inputs: []string{"a"}, Outputs: []string{"b", "c"},
		Nodes: []*onnxpb.Node{node("b = Frobnicate a"), node("c = Neg a")}}
	gives(t, compile(t, parse(t, graph("y", x, node("_ y = local/F x")), f).Build), floats{-2, -4}, floats{2, 4})
}

func TestNumbersNearTheirLimits(t *testing.T) {
	of := func(parts ...any) *onnx.Model { return written(t, "", 18, graph("y", parts...)) }
	a, b := data("a", []int64{math.MinInt64, math.MaxInt64}, 2), data("b", []int64{3, -3}, 2)
	exactly[int64](t, of(a, b, node("y = Div a b")), -3074457345618258602, -3074457345618258602)
	exactly[int64](t, of(a, b, node("y = Mod a b")), 1, -2)
	exactly[int64](t, of(a, b, node("y = Mod a b", "fmod", 1)), -2, 1)
	exactly[int64](t, of(b, data("n", []int64{39}), node("y = Pow b n")), 4052555153018976267, -4052555153018976267)
	exactly[int32](t, of(data("x", []int32{math.MaxInt32, math.MaxInt32 - 2}, 2), node("y = ReduceMean x")), math.MaxInt32-1)
	exactly[int64](t, of(b, data("start", []int64{1}, 1), data("end", []int64{math.MaxInt64}, 1), node("y = Slice b start end")), -3)
	gives(t, compile(t, of(data("x", floats{1, 2, 3e38}, 3), node("y = Acosh x")).Build), floats{0, 1.3169579, 89.28999})
}

func TestSignedBytes(t *testing.T) {
	x := data("x", []int8{-128, -5, -7, 100}, 1, 1, 4)
	exactly[int8](t, parse(t, graph("y", x, node("y = MaxPool x", "kernel_shape", []int{2}, "pads", []int{1, 0}))), -128, -5, -5, 100)
	exactly[int8](t, parse(t, graph("y", x, node("y = Add x x"))), 0, -10, -14, -56)
	exactly[float32](t, parse(t, graph("y", x, node("y = Cast x", "to", 1))), -128, -5, -7, 100)
}

func TestCastRoundsTo16Bits(t *testing.T) {
	x := data("x", floats{2049, 257}, 2)
	exactly[float32](t, parse(t, graph("y", x, node("y = Cast x", "to", 10))), 2048, 257)
	exactly[float32](t, parse(t, graph("y", x, node("y = Cast x", "to", 16))), 2048, 256)
}

// The product overflows a float16, and only the quotient has to fit one.
func TestFloat16Model(t *testing.T) {
	half := gradc.NewFloat16
	g := graph("", input("x", ir.F16, 2), data("w", []gradc.Float16{half(300), half(400)}, 2), node("p = Mul x w"), node("y = Div p x"))
	g.Outputs = []onnxpb.Port{input("y", ir.F16, 2)}
	gives(t, compile(t, parse(t, g).Build), floats{300, 400}, floats{1000, 2000})

	prog := compile(t, must(onnx.LoadOptions{KeepHalf: true}.Parse(file(g)))(t).Build)
	var y, w []gradc.Float16
	if err := prog.Func("Run").Call([]gradc.Float16{half(1000), half(2000)}, &y); err != nil {
		t.Fatal(err)
	}
	if err := prog.Get("w", &w); err != nil || !slices.Equal(y, w) || w[1] != half(400) {
		t.Errorf("got %v from the weight %v, %v", y, w, err)
	}
}

func TestScattersThatReduceNeedNoLoop(t *testing.T) {
	for reduction, want := range map[string]floats{"max": {5, 2, 3}, "min": {-4, 2, 0}, "add": {2, 2, 3}, "mean": {2. / 3, 2, 1.5}} {
		m := parse(t, graph("y", input("x", ir.F32, 3), data("at", []int64{0, -1, 0}, 3), data("u", floats{5, 0, -4}, 3),
			node("y = ScatterElements x at u", "reduction", reduction)))
		gives(t, compile(t, m.Build), want, floats{1, 2, 3})
		if built, _ := builder.Build(m.Build); strings.Contains(built.Module.String(), "= scan") {
			t.Errorf("%s is a loop", reduction)
		}
	}
}
