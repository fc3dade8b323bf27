package builder

import (
	"math"
	"slices"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/program"
)

// An Init says what a variable holds at first. The zero Init fills it with 0.
type Init struct {
	init ir.Init
	data any
}

// Fill starts every element at v.
func Fill(v float64) Init { return Init{init: ir.Init{Kind: program.Fill, A: v}} }

// Normal draws the elements from a normal distribution around 0.
func Normal(std float64) Init { return Init{init: ir.Init{Kind: program.Normal, B: std}} }

// Uniform draws the elements evenly from between lo and hi.
func Uniform(lo, hi float64) Init { return Init{init: ir.Init{Kind: program.Uniform, A: lo, B: hi}} }

// Orthogonal draws a matrix whose rows, or whose columns if those are fewer, are at
// right angles and have the length gain. All axes but the first count as one. The
// time that it takes grows as the number of elements times the shorter side.
func Orthogonal(gain float64) Init { return Init{init: ir.Init{Kind: program.Orthogonal, A: gain}} }

// ZeroRow makes one row of a random Init, along the first axis, start as zeros.
// It leaves [Fill] and [Data], which say what each element is, as they are.
func (in Init) ZeroRow(row int) Init {
	if in.init.Kind != program.Fill && in.init.Kind != program.Data {
		in.init.ZeroRows = append(slices.Clip(in.init.ZeroRows), row)
	}
	return in
}

// Data gives the elements as a slice, in row-major order. It has the variable's
// element type, or holds numbers that this type can hold.
func Data(slice any) Init { return Init{ir.Init{Kind: program.Data}, slice} }

// SetInit replaces the Init that v was declared with. It reaches the variables of
// any layer, as the functions of torch.nn.init do.
func (v *Variable) SetInit(init Init) {
	op("SetInit", func(b *build) Tensor {
		b.admitVariable(v)
		switch {
		case b.fn != nil && b.fn.again:
		case v.narrow != nil:
			b.initNarrow(v.decl, v.narrow, init)
		default:
			v.decl.Init = b.initFor(v.decl, init)
		}
		return Tensor{}
	}, v)
}

func (b *build) initFor(v *ir.Variable, init Init) ir.Init {
	in, t := init.init, v.Type.DType
	for _, row := range in.ZeroRows {
		if v.Type.Rank() == 0 || row < 0 || row >= v.Type.Shape[0] {
			b.failf("%s is %v, which has no row %d", v.Name, v.Type, row)
		}
	}
	switch finite := !math.IsNaN(in.B-in.A) && !math.IsInf(in.B-in.A, 0); {
	case in.Kind == program.Data:
		in.Data = b.dataFor(v, init.data)
		if shared, ok := init.data.(Shared); ok {
			in = program.InBlock(in, shared.Block)
		}
	case in.Kind == program.Fill:
		if !holds(t, in.A) {
			b.failf("%s is %v, which cannot hold %v", v.Name, t, in.A)
		}
	case !t.IsFloat():
		b.failf("%s is %v, but only floats can start at random", v.Name, t)
	case in.Kind == program.Orthogonal:
		if !finite || v.Type.Rank() < 2 {
			b.failf("Orthogonal needs a finite gain and two or more axes, but %s has %v and is %v", v.Name, in.A, v.Type)
		}
	case in.Kind == program.Normal && (!finite || in.B < 0):
		b.failf("%s cannot have a standard deviation of %v", v.Name, in.B)
	case !finite || in.B < in.A:
		b.failf("%s cannot be drawn from between %v and %v", v.Name, in.A, in.B)
	}
	return in
}

func (b *build) dataFor(v *ir.Variable, slice any) []byte {
	a, t := arrayOf(slice), v.Type.DType
	if a == nil {
		b.failf("the data of %s must be a slice of numbers or bools, not %T", v.Name, slice)
	}
	if b.fit(a, v.Type.Shape); a.DType == t {
		return a.Data
	}
	converted := ir.NewArray(v.Type)
	for i := range a.Elements() {
		if !holds(t, a.At(i)) {
			b.failf("%s is %v, which cannot hold %v", v.Name, t, a.At(i))
		}
		dtype.Set(t, converted.Data, i, a.At(i))
	}
	return converted.Data
}
