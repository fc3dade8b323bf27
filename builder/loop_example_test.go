package builder_test

import (
	"fmt"
	"log"
	"math"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

// odeint integrates dy/dt = f(y) from 0 to end, by Heun's method. The difference
// from Euler's estimates the error of a step, and so decides the size of the next.
func odeint(f func(y builder.Tensor) builder.Tensor, first builder.Tensor, end, tolerance float64) builder.Tensor {
	left := first.Graph().WithType(first.DType()).Const(end)
	unfinished := func(c []builder.Tensor) builder.Tensor { return c[1].Gt(0) }
	return builder.WhileAtMost(10000, []builder.Tensor{first, left, left.Div(10)}, unfinished, func(c []builder.Tensor) []builder.Tensor {
		y, left, dt := c[0], c[1], c[2].Minimum(c[1])
		euler := y.Add(f(y).Mul(dt))
		heun := y.Add(euler).Add(f(euler).Mul(dt)).Div(2)
		excess := heun.Sub(euler).Abs().Amax().Div(tolerance).Detach() // the sizes of the steps are not trained
		accepted := excess.Le(1)
		next := dt.Mul(excess.Rsqrt().Mul(0.9).Clamp(0.2, 5))
		return []builder.Tensor{builder.Where(accepted, heun, y), builder.Where(accepted, left.Sub(dt), left), next}
	})[0]
}

// An adaptive solver of differential equations, with a gradient through its steps.
func ExampleWhileAtMost() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Decay", func(f *builder.Func) {
			rate := f.Input("rate", ir.F64)
			y := odeint(func(y builder.Tensor) builder.Tensor { return y.Mul(rate).Neg() }, rate.FullLike(1), 2, 1e-5)
			f.Output("y", y)
			f.Output("slope", y.Backward().Of(rate))
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var y, slope float64
	if err := prog.Func("Decay").Call(0.5, &y, &slope); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("solved: %.4f %.4f\n", y, slope)
	fmt.Printf("exact:  %.4f %.4f\n", math.Exp(-1), -2*math.Exp(-1))
	// Output:
	// solved: 0.3679 -0.7358
	// exact:  0.3679 -0.7358
}

// converge applies f until the result stops changing.
func converge(f func(z builder.Tensor) builder.Tensor, first builder.Tensor) builder.Tensor {
	moving := func(c []builder.Tensor) builder.Tensor { return c[0].Sub(c[1]).Abs().Amax().Gt(1e-6) }
	return builder.WhileAtMost(1000, []builder.Tensor{f(first), first}, moving, func(c []builder.Tensor) []builder.Tensor {
		return []builder.Tensor{f(c[0]), c[0]}
	})[0]
}

// fixedPoint returns z = f(z). Its gradient saves nothing from the iterations: by the implicit
// function theorem it is that of one more step, for a cotangent u that solves u = dz + u·∂f/∂z.
func fixedPoint(f func(z builder.Tensor) builder.Tensor, first builder.Tensor) builder.Tensor {
	step := f(converge(f, first).Detach())
	return builder.CustomGradient(step, step, func(dz, z builder.Tensor) builder.Tensor {
		return converge(func(u builder.Tensor) builder.Tensor {
			_, back := builder.VJP(f, z, u)
			return dz.Add(back)
		}, dz)
	})
}

// A fixed point, differentiated by the implicit function theorem, as in a deep equilibrium model.
func ExampleCustomGradient_fixedPoint() {
	prog, err := gradc.Compile(func(g *builder.Graph) {
		g.Func("Solve", func(f *builder.Func) {
			a := f.Input("a", ir.F64)
			z := fixedPoint(func(z builder.Tensor) builder.Tensor { return z.Add(a).Sqrt() }, a) // z² = z + a
			f.Output("z", z)
			f.Output("slope", z.Backward().Of(a)) // 1 / (2z - 1)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	var z, slope float64
	if err := prog.Func("Solve").Call(6, &z, &slope); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f %.4f\n", z, slope)
	// Output: 3.0000 0.2000
}
