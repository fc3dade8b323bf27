package builder

import (
	"fmt"
	"math"
	goruntime "runtime"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/ir"
)

// A weight of less precision is a narrow weight. The module has only its parts, which are
// frozen. The model's code sees one Variable in their place, which reads as the F32 that they
// stand for, so code that knows nothing of precision still computes the right values. That
// Variable has a declaration of its own, which is in no module, and is a Param until it is
// frozen. An optimizer that is given Graph.Params thus hears that it cannot train the weight,
// and does not silently train the rest.

// A Precision says how the weights of linear layers and embeddings are stored. As text,
// and so for flag.TextVar, the precisions are f32, bf16, f16, int8, int8-dynamic and int4.
type Precision = quant.Precision

// The precisions. All but Int8Dynamic compute in F32.
const (
	Float32     = quant.Float32
	BFloat16    = quant.BFloat16
	Float16     = quant.Float16
	Int8        = quant.Int8        // with a scale for each output
	Int8Dynamic = quant.Int8Dynamic // Int8 with 7 bits in use, and each row of a linear layer's input is quantized too
	Int4        = quant.Int4        // with a scale and an offset for each 32 inputs of each output
)

// WithPrecision returns the same scope, in which linear layers, embeddings, attention layers
// and imported models store their matrices in the precision p. Give it to a model's constructor:
//
//	net := NewNet(g.WithPrecision(builder.Int8))
//
// Such a weight still reads as an F32, and a checkpoint's floats still load into it. Gradients pass
// through it, but it cannot be trained or assigned.
func (g *Graph) WithPrecision(p Precision) *Graph { return WithSetting(g, p) }

// precisionFuncs is the setting of a scope in which weights differ in precision.
type precisionFuncs []func(name string, p Precision) Precision

// WithPrecisionFunc returns the same scope, in which choose has the last word on each such
// weight. It is given the weight's full name, and the precision that this would have otherwise.
// So it reaches the layers inside a constructor, such as a head that is to be trained.
// Of several such functions, that of the outermost scope is asked last.
func (g *Graph) WithPrecisionFunc(choose func(name string, p Precision) Precision) *Graph {
	if choose == nil {
		return g
	}
	earlier, _ := Setting[precisionFuncs](g)
	return WithSetting(g, append(slices.Clip(earlier), choose))
}

func (g *Graph) precisionOf(name string) Precision {
	p, _ := Setting[Precision](g)
	funcs, _ := Setting[precisionFuncs](g)
	for _, choose := range slices.Backward(funcs) {
		p = choose(g.qualify(name), p)
	}
	return p
}

// A Narrow is how a weight of less precision is stored.
//
// It is for gradc's own packages, and may change in any release.
type Narrow struct {
	Precision Precision
	Matrix    quant.Matrix // whose Bits are 0 for a 16-bit float
	Parts     []*Variable
}

// NarrowOf returns how v is stored, or nil if it is stored as it reads.
//
// It is for gradc's own packages, and may change in any release.
func NarrowOf(v Value) *Narrow {
	if v, ok := v.(*Variable); ok && v != nil {
		return v.narrow
	}
	return nil
}

// Weight declares a matrix in the scope's precision. It is [outputs, inputs], unless it is
// transposed. widen returns the F32 that a narrow one stands for.
//
// It is for gradc's own packages, and may change in any release.
func Weight(g *Graph, name string, init Init, outputs, inputs int, transposed bool, widen func(*Narrow) Tensor) *Variable {
	n := &Narrow{Matrix: quant.Matrix{Outputs: outputs, Inputs: inputs, Transposed: transposed}}
	dims := quant.Shape(n.Matrix)
	if g.self().b.active() {
		n.Precision = g.precisionOf(name)
	}
	if n.Precision == Float32 || min(outputs, inputs) <= 0 {
		return g.Param(name, init, dims...)
	}
	var v *Variable
	poison := g.op("Param", func(b *build) Tensor {
		decl := &ir.Variable{Name: g.qualify(name), Type: b.validType(g.dtype, dims), Pos: b.tracker.Here()}
		if !quant.IsValid(n.Precision) {
			b.misusef("%v is not a precision", n.Precision)
		}
		if g.dtype != ir.F32 {
			b.misusef("%s is %v, but only an F32 can be stored as %v; use WithType or WithPrecision, not both", decl.Name, decl.Type, n.Precision)
		}
		n.declareParts(g, name)
		if b.fn != nil && b.fn.again {
			v = n.Parts[0].whole
			return Tensor{}
		}
		if pos, ok := b.frozenAt(decl.Name); ok {
			decl.Kind, decl.FrozenAt = ir.FrozenParam, pos
		}
		for _, part := range n.Parts {
			part.decl.Kind, part.decl.FrozenAt = ir.FrozenParam, decl.Pos
		}
		b.initNarrow(decl, n, init)

		// Any function may read the weight, though it be declared inside one.
		defer func(fr *frame) { b.frame = fr }(b.frame)
		b.frame = b.outside
		t := widen(n)
		v = &Variable{Tensor: t, decl: decl, initial: t, narrow: n}
		for _, part := range n.Parts {
			part.whole = v
		}
		return t
	})
	if v == nil {
		return &Variable{Tensor: poison}
	}
	return v
}

func (n *Narrow) declareParts(g *Graph, name string) {
	parts := []quant.Part{{DType: ir.BF16, Shape: quant.Shape(n.Matrix)}}
	switch n.Precision {
	case Float16:
		parts[0].DType = ir.F16
	case Int8:
		n.Matrix.Bits = 8
	case Int8Dynamic:
		n.Matrix.Bits = 7
	case Int4:
		n.Matrix.Bits = 4
	}
	if n.Matrix.Bits > 0 {
		parts = quant.Parts(n.Matrix)
	}
	for _, part := range parts {
		n.Parts = append(n.Parts, g.WithType(part.DType).declare("Param", ir.State, name+part.Suffix, Init{}, part.Shape))
	}
}

// initNarrow gives the parts of the weight decl their first values. Data is narrowed now, so
// that the module never holds it. Any other Init is left for the runtime to draw and quantize.
func (b *build) initNarrow(decl *ir.Variable, n *Narrow, init Init) {
	first := n.Parts[quant.Codes].decl
	if n.Matrix.Bits == 0 {
		first.Init = b.halfInit(decl, first.Type, init)
		return
	}
	first.Quantized = n.Matrix
	first.Init = b.initFor(decl, init)
	if first.Init.Kind != ir.InitData {
		// Only the checks that need numbers read these. With random codes they make a usual weight.
		step := 1 / math.Sqrt(float64(n.Matrix.Inputs)) / float64(int(1)<<(n.Matrix.Bits-1))
		n.Parts[quant.Scale].decl.Init = Fill(step).init
		if len(n.Parts) > quant.Offset {
			n.Parts[quant.Offset].decl.Init = Fill(-7.5 * step).init
		}
		return
	}

	floats := first.Init
	defer goruntime.KeepAlive(&floats) // its data may be mapped memory
	for _, part := range n.Parts {
		part.decl.Init = ir.Init{Kind: ir.InitData, Data: ir.NewArray(part.decl.Type).Data}
	}
	w := quant.NewWriter(n.Matrix, func(part, offset int, data []byte) error {
		copy(n.Parts[part].decl.Init.Data[offset:], data)
		return nil
	})
	if err := w.Write(dtype.View[float32](floats.Data)); err != nil {
		b.failf("%s: %v", decl.Name, err)
	}
}

// halfInit returns the Init of decl for its one part, of the 16-bit type t.
func (b *build) halfInit(decl *ir.Variable, t ir.Type, init Init) ir.Init {
	floats := b.initFor(decl, init)
	if floats.Kind != ir.InitData {
		return floats
	}
	defer goruntime.KeepAlive(&floats) // its data may be mapped memory
	halves := ir.NewArray(t)
	if t.DType == ir.BF16 {
		narrowEach(ir.Elems[dtype.BFloat16](halves), floats.Data, dtype.NewBFloat16)
	} else {
		narrowEach(ir.Elems[dtype.Float16](halves), floats.Data, dtype.NewFloat16)
	}
	return ir.Init{Kind: ir.InitData, Data: halves.Data}
}

func narrowEach[T any](to []T, floats []byte, narrow func(float32) T) {
	for i, x := range dtype.View[float32](floats) {
		to[i] = narrow(x)
	}
}

// refuseNarrow ends the running op, which would train or change v, if v is a narrow weight.
func (b *build) refuseNarrow(v *Variable) {
	if v.narrow == nil {
		return
	}
	if b.optimizesNarrow {
		panic(bailout{}) // the optimizer's own finding has the cause
	}
	b.fail(diag.Diagnostic{
		Code:    diag.NarrowWeight,
		Message: fmt.Sprintf("narrow weight: %s is stored as %v, so it can be neither trained nor assigned", v.Name(), v.narrow.Precision),
		Related: []diag.Related{{Pos: v.decl.Pos, Message: "it is declared here"}},
		Fixes: []string{
			"freeze it before you call Params, and train other layers or adapters from nn.WithLoRA",
			"to train it, keep it in builder.Float32, with WithPrecision or WithPrecisionFunc",
		},
	})
}
