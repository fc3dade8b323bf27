package onnx_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/onnx/onnxpb"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/target"
)

func FuzzModel(f *testing.F) {
	x, row := input("x", ir.F32, "n", 1, 4), input("x", ir.F32, 2)
	twice := &onnxpb.Function{Domain: "local", Name: "F", Inputs: []string{"a"}, Outputs: []string{"b"}, Nodes: []*onnxpb.Node{node("b = Add a a")}}
	sizes := data("sizes", []int64{2, 2}, 2)
	seeds := [][]byte{
		file(graph("y", x, data("w", floats{1, 2}, 1, 1, 2), data("shape", []int64{-1}, 1),
			node("c = Conv x w", "pads", []int{1, 0}), node("p = MaxPool c", "kernel_shape", []int{2}), node("y = Reshape p shape"))),
		file(graph("y", row, sizes, node("z = ConstantOfShape sizes"), node("e = Expand x sizes"), node("s = Add z e"), node("y = Tile s sizes"))),
		file(graph("y", row, data("a", []int64{0}), data("b", []int64{2}), data("step", []int64{1}), node("r = Range a b step"), node("y = Gather x r"))),
		file(graph("y", x, data("scales", floats{1, 1, 2}, 3), node("r = Resize x _ scales", "mode", "linear"), node("y = Softmax r", "axis", 1))),
		file(graph("y", row, data("zero", floats{0}), node("m = ReduceMax x"), node("c = Less m zero"),
			node("y = If c", "then_branch", graph("z", node("z = Neg x")), "else_branch", graph("z", node("z = local/F x")))), twice),
		file(graph("last all", row, data("three", []int64{3}),
			node("last all = Loop three _ x", "body", graph("going next next", "i going v", node("next = Mul v x"))))),
		file(graph("last", row, data("zero", []int64{0}), data("one", []int64{1}), data("three", []int64{3}), data("yes", []bool{true}),
			node("count last = Loop _ yes zero x", "body", graph("more j next", "turn going i v",
				node("j = Add i one"), node("more = Less j three"), node("next = Mul v x"))))),
		halves(ir.F16),
		halves(ir.BF16),
		onnxpb.EncodeTensor(sizes),
		[]byte("\x08\x02\x10\x0a\x2a\x03\x00\x80\x78"),                     // two float16, as varints
		[]byte("\x08\x02\x10\x01\x25\x00\x00\x80\x3f\x25\x00\x00\x00\x40"), // two float32, one by one
	}
	if flag.Lookup("test.fuzz").Value.String() != "" {
		seeds = slices.Concat(seeds, nodeCases(f), recordedCases(f))
	}
	edits := []fuzztest.Edit{fuzztest.Byte, fuzztest.Cut}
	for _, edit := range []graphEdit{editAttribute, editAttribute, editData, editData, editWeightShape, editSize, editSize, editSize, editOperands} {
		edits = append(edits, edit.apply)
	}
	fuzztest.Target{Seeds: seeds, Edits: edits, Variants: 400, Check: compilesOrIsRefused}.Run(f)
}

// halves returns a model whose input, weight and output have a 16-bit type.
func halves(t ir.DType) []byte {
	weight := &onnxpb.Tensor{Name: "w", Array: ir.NewArray(ir.Type{DType: t, Shape: []int{4, 3}})}
	g := graph("y", input("x", t, "n", 4), weight, node("p = MatMul x w"), node("y = Cast p", "to", int(onnxpb.ElemTypeOf(t))))
	g.Outputs[0].Elem = onnxpb.ElemTypeOf(t)
	return file(g)
}

// requireNoBug fails the test if a refusal comes from a panic, and not from a check.
func requireNoBug(t *testing.T, refusal error) {
	t.Helper()
	if strings.Contains(refusal.Error(), "bug in gradc") {
		t.Fatal(refusal)
	}
}

// Whatever is read as a tensor can be written and read again. Whatever is read as a
// model is refused, or is well formed and compiles, with the gradients of its outputs.
func compilesOrIsRefused(t *testing.T, data []byte) {
	var a *ir.Array
	var m *onnx.Model
	options := onnx.LoadOptions{KeepHalf: crc32.ChecksumIEEE(data)%2 == 0} // either, for about half of the files
	var err error
	if fuzztest.Frugal(t, len(data), func() { a, err = onnxpb.DecodeTensor(data) }); err == nil {
		b := must(onnxpb.DecodeTensor(onnxpb.EncodeTensor(&onnxpb.Tensor{Array: a})))(t)
		if !b.Equal(a.Type) || !slices.Equal(a.Data, b.Data) {
			t.Errorf("%v became %v", a, b)
		}
	}
	if fuzztest.Frugal(t, len(data), func() { m, err = options.Parse(data) }); err != nil {
		requireNoBug(t, err)
		return
	}
	for _, model := range []func(*builder.Graph){m.Build, gradientsOf(m)} {
		built, findings := builder.Build(model)
		if findings.Err() != nil {
			requireNoBug(t, findings.Err())
			return
		}
		if err := ir.Verify(built.Module); err != nil {
			t.Fatal(err)
		}
		checked, findings := passes.Check(built.Module)
		if findings.Err() != nil {
			continue
		}
		lowered, err := passes.Compile(checked, target.CPU(), passes.Observe(func(pass string, m *ir.Module) {
			if err := ir.Verify(m); err != nil {
				t.Fatalf("after %s: %v", pass, err)
			}
		}))
		if targets := codegen.Targets(); err == nil && len(targets) > 0 {
			codegen.Load(lowered, targets[0], 2) // it may refuse, but not panic
		}
	}
}

func gradientsOf(m *onnx.Model) func(*builder.Graph) {
	return func(g *builder.Graph) {
		layer := onnx.NewLayer(g, m)
		g.Func("Run", func(f *builder.Func) {
			var xs []builder.Value
			for _, in := range m.Inputs() {
				xs = append(xs, f.Input(in.Name, in.DType, in.Shape...))
			}
			grads := layer.ApplyAll(xs...)[0].Square().Sum().Backward()
			for i, in := range m.Inputs() {
				if in.DType.IsFloat() {
					f.Output(fmt.Sprint("d", i), grads.OrZero(xs[i]))
				}
			}
		})
	}
}

// nodeCases returns the ONNX project's small cases, if $GRADC_SHARED has them, with the
// inputs that decide a shape as initializers. Between them they use every op.
func nodeCases(f *testing.F) (files [][]byte) {
	shared, dir := os.Getenv("GRADC_SHARED"), f.TempDir()
	if shared == "" {
		return nil
	}
	if out, err := exec.Command("tar", "-xf", filepath.Join(shared, "onnx/node.tar.xz"), "-C", dir).CombinedOutput(); err != nil {
		f.Fatalf("tar: %v: %s", err, out)
	}
	folders, _ := filepath.Glob(filepath.Join(dir, "node", "*"))
	for _, folder := range folders {
		data := must(os.ReadFile(filepath.Join(folder, "model.onnx")))(f)
		m, file := must(onnx.Parse(data))(f), must(onnxpb.Decode(&memory.Block{Bytes: data}, "", false))(f)
		for i, in := range m.Inputs() {
			if in.Decides {
				a := must(onnxpb.DecodeTensor(must(os.ReadFile(fmt.Sprintf("%s/test_data_set_0/input_%d.pb", folder, i)))(f)))(f)
				file.Graph.Initializers = append(file.Graph.Initializers, &onnxpb.Tensor{Name: in.Name, Array: a})
			}
		}
		if m.Supported() == nil && len(file.Graph.Nodes) <= 8 {
			files = append(files, onnxpb.Encode(file))
		}
	}
	return slices.DeleteFunc(files, func(file []byte) bool { return len(file) > 4<<10 })
}

// recordedCases returns a model for each output of the recorded ones, with only what that needs.
func recordedCases(f *testing.F) (files [][]byte) {
	for _, path := range must(filepath.Glob("testdata/recorded/*.onnx"))(f) {
		m := must(onnxpb.Decode(&memory.Block{Bytes: must(os.ReadFile(path))(f)}, "", false))(f)
		whole := *m.Graph
		for _, out := range whole.Outputs {
			g := &onnxpb.Graph{Outputs: []onnxpb.Port{out}}
			needed := map[string]bool{out.Name: true}
			for _, n := range slices.Backward(whole.Nodes) {
				if slices.ContainsFunc(n.Outputs, func(name string) bool { return name != "" && needed[name] }) {
					g.Nodes = append(g.Nodes, n)
					for _, name := range n.Inputs {
						needed[name] = true
					}
				}
			}
			g.Inputs = slices.DeleteFunc(slices.Clone(whole.Inputs), func(p onnxpb.Port) bool { return !needed[p.Name] })
			g.Initializers = slices.DeleteFunc(slices.Clone(whole.Initializers), func(t *onnxpb.Tensor) bool { return !needed[t.Name] })
			for i, in := range g.Inputs { // with a size of 1 for each varying axis, few would build
				at := slices.IndexFunc(whole.Initializers, func(t *onnxpb.Tensor) bool { return t.Name == "in:"+in.Name })
				g.Inputs[i].Ranked, g.Inputs[i].Dims = true, nil
				for _, size := range whole.Initializers[at].Array.Shape {
					g.Inputs[i].Dims = append(g.Inputs[i].Dims, onnxpb.Dim{Size: size})
				}
			}
			file := onnxpb.Encode(&onnxpb.Model{Graph: g, Opsets: m.Opsets})
			if _, findings := builder.Build(must(onnx.Parse(file))(f).Build); findings.Err() != nil {
				f.Fatalf("the seed for %s of %s: %v", out.Name, path, findings.Err())
			}
			files = append(files, file)
		}
	}
	return files
}

// A graphEdit changes a graph, of which n is one node.
type graphEdit func(rng *rand.Rand, g *onnxpb.Graph, n *onnxpb.Node)

func (edit graphEdit) apply(rng *rand.Rand, data []byte) []byte {
	m, err := onnxpb.Decode(&memory.Block{Bytes: slices.Clone(data)}, "", false)
	if err != nil || len(m.Graph.Nodes) == 0 {
		return data
	}
	g, n := m.Graph, fuzztest.Pick(rng, m.Graph.Nodes)
	for _, a := range n.Attributes {
		if inner, ok := a.Value.(*onnxpb.Graph); ok && len(inner.Nodes) > 0 && rng.IntN(3) == 0 {
			g, n = inner, fuzztest.Pick(rng, inner.Nodes)
		}
	}
	edit(rng, g, n)
	return onnxpb.Encode(m)
}

func edge(rng *rand.Rand) int { return int(fuzztest.Pick(rng, fuzztest.Edges)) }

func floatEdge(rng *rand.Rand) float64 {
	return fuzztest.Pick(rng, []float64{float64(edge(rng)), 1 / float64(edge(rng)), math.NaN()})
}

// editList changes, drops or adds an entry.
func editList[T any](rng *rand.Rand, list []T, entry T) []T {
	if len(list) == 0 || rng.IntN(8) == 0 {
		return append(list, entry)
	}
	i := rng.IntN(len(list))
	if list[i] = entry; rng.IntN(8) == 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}

func editAttribute(rng *rand.Rand, _ *onnxpb.Graph, n *onnxpb.Node) {
	if len(n.Attributes) == 0 {
		return
	}
	a := fuzztest.Pick(rng, n.Attributes)
	switch v := a.Value.(type) {
	case int:
		a.Value = edge(rng)
	case float64:
		a.Value = floatEdge(rng)
	case []int:
		a.Value = editList(rng, v, edge(rng))
	case []float64:
		a.Value = editList(rng, v, floatEdge(rng))
	case []string:
		a.Value = editList(rng, v, "")
	default:
		a.Value = nil
	}
}

func editData(rng *rand.Rand, g *onnxpb.Graph, _ *onnxpb.Node) {
	if len(g.Initializers) == 0 {
		return
	}
	a := fuzztest.Pick(rng, g.Initializers).Array
	if a == nil || a.Elements() == 0 {
		return
	}
	elem := ir.ArrayOf([]int64{int64(edge(rng))})
	if a.DType != ir.I64 {
		elem = ir.Scalar(a.DType, floatEdge(rng))
	}
	copy(a.Data[rng.IntN(a.Elements())*a.DType.Size():], elem.Data)
}

// editWeightShape gives an initializer another shape, and zeros.
func editWeightShape(rng *rand.Rand, g *onnxpb.Graph, _ *onnxpb.Node) {
	if len(g.Initializers) == 0 {
		return
	}
	t := fuzztest.Pick(rng, g.Initializers)
	if t.Array != nil && t.Array.Elements() < 1<<12 && t.Array.Rank() < 6 {
		typ := ir.Type{DType: t.Array.DType, Shape: editList(rng, slices.Clone(t.Array.Shape), rng.IntN(4))}
		if typ.Validate() == nil && typ.Elements() < 1<<14 {
			t.Array = ir.NewArray(typ)
		}
	}
}

// editSize changes an input's type, or its shape, or one size wherever the inputs have it.
func editSize(rng *rand.Rand, g *onnxpb.Graph, _ *onnxpb.Node) {
	if len(g.Inputs) == 0 {
		return
	}
	port, dim := &g.Inputs[rng.IntN(len(g.Inputs))], onnxpb.Dim{Size: edge(rng)}
	switch choice := rng.IntN(4); {
	case choice == 0:
		port.Elem = onnxpb.ElemType(rng.IntN(27))
	case choice == 1 || len(port.Dims) == 0:
		port.Dims = editList(rng, port.Dims, dim)
	default:
		old := fuzztest.Pick(rng, port.Dims)
		for _, in := range g.Inputs {
			for i := range in.Dims {
				if in.Dims[i] == old {
					in.Dims[i] = dim
				}
			}
		}
	}
}

func editOperands(rng *rand.Rand, g *onnxpb.Graph, n *onnxpb.Node) {
	n.Inputs = editList(rng, n.Inputs, fuzztest.Pick(rng, append([]string{""}, fuzztest.Pick(rng, g.Nodes).Inputs...)))
}
