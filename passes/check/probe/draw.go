package probe

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradc/gradc/ir"
)

// This file has the distributions from which a [Sampler] draws. Those of an input are
// the domains that losses and ops commonly demand.

// distributions is how many an input has.
const distributions = 7

// The distributions of a variable, after the first, which moves it either way.
const (
	movedUp = 1 // for one that must stay positive, such as a variance
	unmoved = 2
)

// draw returns a value for the i'th argument.
func (s *Sampler) draw(i, distribution int) *ir.Array {
	v, r := s.f.body.Params[i], s.rng
	if port := s.f.ports[i]; port.Role == ir.RoleVariable {
		return s.variable(port.Var, v.Type, distribution)
	}
	below := func(n int) float64 { return float64(r.IntN(max(n, 1))) }
	var choices [distributions]func() float64
	if v.DType.IsFloat() {
		choices = [...]func() float64{
			func() float64 { return s.Scale * r.NormFloat64() }, // any number
			func() float64 { return 0.05 + 0.9*r.Float64() },    // a probability
			func() float64 { return 2*below(2) - 1 },            // a sign
			func() float64 { return 1.1 + r.Float64() },         // above 1
			func() float64 { return below(2) },                  // a mask
			func() float64 { return -0.05 - 0.9*r.Float64() },   // a log-probability
			func() float64 { return 0.1 + r.Float64() },         // in rows that sum to 1
		}
	} else {
		bound, ok := s.bounds[v]
		if !ok {
			bound = map[ir.DType]int{ir.Bool: 2, ir.U8: 256, ir.I8: 8, ir.I32: 8, ir.I64: 8}[v.DType]
		}
		choices = [...]func() float64{
			func() float64 { return below(bound) },       // a label or an index
			func() float64 { return 1 + below(bound-1) }, // a length
			func() float64 { return below(2) },           // a mask
			func() float64 { return 2*below(2) - 1 },     // a sign
			func() float64 { return 1 },
			func() float64 { return float64(bound - 1) },
			func() float64 { return 0 },
		}
	}
	a := generate(v.Type, func(int) float64 { return choices[distribution]() })
	if a.DType.IsFloat() && distribution == distributions-1 && a.Rank() > 0 {
		normalizeRows(a)
	}
	return a
}

func normalizeRows(a *ir.Array) {
	for row := range slices.Chunk(ir.Elems[float64](a), max(a.Shape[a.Rank()-1], 1)) {
		sum := 0.0
		for _, x := range row {
			sum += x
		}
		for i := range row {
			row[i] /= sum
		}
	}
}

// variable draws v's value, as the type t.
func (s *Sampler) variable(v *ir.Variable, t ir.Type, distribution int) *ir.Array {
	init := v.Init
	if v.Quantized != (ir.Quantized{}) && init.Kind != ir.InitData { // which describes floats, and not codes
		codes := ir.NewArray(v.Type)
		for i := range codes.Data {
			codes.Data[i] = byte(s.rng.Uint32())
		}
		return codes
	}
	place := Moved
	if s.Place != nil {
		place = s.Place(v)
	}
	if !t.DType.IsFloat() || v.Kind == ir.OptimizerState || distribution >= unmoved {
		place = Initial
	}
	var data *ir.Array
	if init.Kind == ir.InitData {
		data = ir.NewArray(v.Type)
		copy(data.Data, init.Data)
		if !t.DType.IsFloat() {
			return data
		}
	}
	spread := Spread(t)
	return generate(t, func(i int) float64 {
		x := init.A
		switch init.Kind {
		case ir.InitData:
			x = data.At(i)
		case ir.InitNormal:
			x += init.B * s.rng.NormFloat64()
		case ir.InitUniform:
			x += (init.B - init.A) * s.rng.Float64()
		case ir.InitOrthogonal: // only its scale matters here
			x *= s.rng.NormFloat64() / math.Sqrt(float64(max(t.Shape[0], t.Elements()/t.Shape[0])))
		}
		if place == Initial {
			return x
		}
		if place == Anywhere {
			x = max(-0.5, min(x, 1)) // so that no bias keeps a ReLU shut, or saturates a sigmoid
		}
		move := spread * s.rng.NormFloat64()
		if distribution == movedUp {
			move = math.Abs(move)
		}
		return x + move
	})
}

// Spread returns how far the elements of a weight of the type t can move, and
// leave its layer's output of the same order.
func Spread(t ir.Type) float64 {
	fanIn := ir.Type{Shape: t.Shape[min(1, t.Rank()):]}.Elements()
	return 0.2 / math.Sqrt(float64(max(fanIn, 1)))
}

// Normal returns an array of the type t with standard normal elements.
func Normal(rng *rand.Rand, t ir.Type) *ir.Array {
	return generate(t, func(int) float64 { return rng.NormFloat64() })
}
