package autodiff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

func total(b *rewrite.Builder, x *ir.Value) *ir.Value {
	return b.Sum(x, rewrite.OtherAxes(x.Rank(), nil)...)
}

// slope returns the region that gives the derivative of the sum of r's result
// along direction, by way of a gradient.
func slope(r *ir.Region, direction []*ir.Array) *ir.Region {
	b := rewrite.New(rewrite.Types(r.Params)...)
	y := b.Inline(r, b.Region.Params...)[0]
	pass := b.Op(ir.Backward, y, b.Like(y, 1))
	sum := b.Const(ir.Scalar(ir.F64, 0))
	for i, x := range b.Region.Params {
		sum = b.Add(sum, total(b, b.Mul(b.Op(ir.Grad, pass, x), b.Const(direction[i]))))
	}
	return b.Return(sum)
}

func point(rng *rand.Rand, r *ir.Region) (xs []*ir.Array) {
	for _, p := range r.Params {
		xs = append(xs, irtest.Floats(rng, p.Shape...))
	}
	return xs
}

// checkDerivatives compares r's derivatives, up to an order, each with a finite
// difference of the one before.
func checkDerivatives(t *testing.T, rng *rand.Rand, r *ir.Region, orders int) {
	t.Helper()
	at, f := point(rng, r), irtest.Compile(t, irtest.Module(r))
	for order := 1; order <= orders; order++ {
		direction := point(rng, r)
		value := func(h float64) (sum float64) {
			var moved []*ir.Array
			for i, x := range at {
				elems := slices.Clone(ir.Elems[float64](x))
				for k := range elems {
					elems[k] += h * direction[i].At(k)
				}
				moved = append(moved, ir.ArrayOf(elems, x.Shape...))
			}
			for _, y := range ir.Elems[float64](f(moved...)[0]) {
				sum += y
			}
			return sum
		}
		// A steep function needs a shorter step, and a wrong derivative agrees with none.
		var differences []float64
		for _, h := range []float64{1e-6, 1e-8} {
			differences = append(differences, (value(h)-value(-h))/(2*h))
		}
		r = slope(r, direction)
		f = irtest.Compile(t, irtest.Module(r))
		got := f(at...)[0].At(0)
		if !slices.ContainsFunc(differences, func(want float64) bool { return math.Abs(got-want) <= 1e-6*(1+math.Abs(want)) }) {
			t.Fatalf("the derivative of order %d is %v, but finite differences give %v", order, got, differences)
		}
	}
}

func TestEachRuleAgreesWithFiniteDifferences(t *testing.T) {
	for _, op := range randgraph.Ops() {
		t.Run(string(op), func(t *testing.T) {
			for seed := range 6 {
				rng := seeded(seed)
				checkDerivatives(t, rng, randgraph.Smooth(rng, op), 2+seed/5)
			}
		})
	}
}

// A Select makes the op before it work on a masked cotangent.
func TestEachRuleUnderAMask(t *testing.T) {
	for i, op := range randgraph.Ops() {
		t.Run(string(op), func(t *testing.T) {
			rng := seeded(i)
			r := randgraph.Smooth(rng, op, op)
			// Hide each result of op from all but a Select.
			masked := rewrite.New(rewrite.Types(r.Params)...)
			m := rewrite.Mapping{}
			m.Set(r.Params, masked.Region.Params)
			for _, n := range r.Nodes {
				for k, v := range masked.Copy(n, m.Get(n.Args)...) {
					if n.Op == op && v.DType == ir.F64 && op != ir.LU { // whose factors must stay those of its matrix
						noise := masked.Const(irtest.Floats(rng, v.Shape...))
						v = masked.Select(masked.Op(ir.Lt, noise, masked.Like(v, 0)), v, masked.Shift(noise, 1))
					}
					m[n.Results[k]] = v
				}
			}
			checkDerivatives(t, rng, masked.Return(m.Get(r.Results)...), 2)
		})
	}
}

func TestEveryPrimitiveOfFloatsIsDrawn(t *testing.T) {
	// These make no float from a float, or have tests of their own.
	others := []ir.Op{
		ir.Const, ir.Iota, ir.Not, ir.And, ir.Or, ir.Xor, ir.Shr, ir.Eq, ir.Ne, ir.Lt, ir.Le, ir.Convert, ir.Check,
		ir.HostStart, ir.HostWait, ir.While, ir.Once, ir.Kernel, ir.Backward, ir.Grad, ir.Limit, ir.Padded,
	}
	for _, op := range ir.Ops() {
		if !op.Is(ir.Composite|ir.Marker) && !slices.Contains(randgraph.Ops(), op) && !slices.Contains(others, op) {
			t.Errorf("no random graph has %s", op)
		}
	}
}

func TestRandomGraphs(t *testing.T) {
	for seed := range 30 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := seeded(seed)
			checkDerivatives(t, rng, randgraph.Smooth(rng, randgraph.Draw(rng, 5)...), 2)
		})
	}
}

// Mapping a region, or its gradient, gives what a loop over it gives.
func TestVmapEqualsALoop(t *testing.T) {
	for _, op := range randgraph.Ops() {
		t.Run(string(op), func(t *testing.T) {
			for seed := range 4 {
				rng := seeded(seed)
				r := randgraph.Smooth(rng, op)
				if seed%2 == 1 {
					r = slope(r, point(rng, r))
				}
				a := ir.Attrs{Count: 3, Scanned: 1 + seed/3}
				params := rewrite.Types(r.Params)
				for i := range a.Scanned {
					params[i].Shape = append([]int{a.Count}, params[i].Shape...)
				}
				b := rewrite.New(params...)
				var results []*ir.Value
				for _, loop := range []ir.Op{ir.Vmap, ir.Scan} {
					results = append(results, b.EmitNode(loop, a, []*ir.Region{b.Nested().Rebuild(r)}, b.Region.Params...)...)
				}
				got := irtest.Compile(t, irtest.Module(b.Return(results...)))(point(rng, b.Region)...)
				irtest.Near(t, got[0], ir.Elems[float64](got[1])...)
			}
		})
	}
}
