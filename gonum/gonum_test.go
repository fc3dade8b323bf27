package gonum_test

import (
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gonum"
	"github.com/gradc/gradc/ir"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestMatricesComeBack(t *testing.T) {
	whole := mat.NewDense(3, 3, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9})
	for _, c := range []struct {
		m     mat.Matrix
		shape []int
	}{
		{whole, []int{3, 3}},
		{whole.Slice(1, 3, 0, 2).T(), []int{2, 2}},
		{whole.Slice(0, 3, 1, 2), []int{3, 1}},
		{whole.ColView(2), []int{3}},
		{whole.ColView(2).T(), []int{1, 3}},
		{new(mat.Dense), []int{0, 0}},
	} {
		for _, tensor := range []*gradc.Tensor{gonum.Tensor[float32](c.m), gonum.Tensor[float64](c.m)} {
			back, err := gonum.Dense(tensor)
			if err != nil || !slices.Equal(tensor.Shape(), c.shape) || !mat.Equal(back, c.m) {
				t.Errorf("%v became %v, and then %v, %v", c.m, tensor, back, err)
			}
		}
	}
	for text, tensor := range map[string]*gradc.Tensor{
		"nil":        nil,
		"not i64":    gradc.NewTensor([]int64{1}, 1),
		"[1 1 1]":    gradc.NewTensor([]float32{1}, 1, 1, 1),
		"do not fit": gradc.NewTensor([]float32{1}, 2, 2),
	} {
		_, err := gonum.Dense(tensor)
		wantError(t, err, text)
	}
}

func TestDerivativesAreExact(t *testing.T) {
	p, err := gonum.Problem(2, rosenbrock)
	if err != nil {
		t.Fatal(err)
	}
	x, gradient, hessian := []float64{2, 3}, make([]float64, 2), mat.NewSymDense(2, nil)
	p.Grad(gradient, x)
	p.Hess(hessian, x)
	if y := p.Func(x); y != 101 || !slices.Equal(gradient, []float64{802, -200}) ||
		!mat.Equal(hessian, mat.NewSymDense(2, []float64{3602, -800, -800, 200})) {
		t.Errorf("got %v, %v and %v", y, gradient, hessian)
	}
	result, err := optimize.Minimize(p, x, nil, &optimize.Newton{})
	if err != nil || !floats.EqualApprox(result.X, []float64{1, 1}, 1e-9) {
		t.Errorf("Newton's method gives %v, %v", result, err)
	}
}

// bowl has its minimum where the input a is target, and the F32 variable b is twice that.
func bowl(g *builder.Graph) {
	b := g.Param("b", builder.Fill(7), 2)
	g.Func("Bowl", func(f *builder.Func) {
		a, target := f.Input("a", ir.F32, 2), f.Input("target", ir.F32, 2)
		f.Check(a.Lt(100), "a is too large")
		y := a.Sub(target).Square().Add(b.Sub(target.Mul(2)).Square()).Sum()
		gonum.Output(f, y, b)
		f.Output("other", a)
		f.Output("grad.a", y.Backward().Of(a))
	})
	g.Func("Vector", func(f *builder.Func) { f.Output("b", b) })
	g.Func("Plain", func(f *builder.Func) { f.Output("sum", b.Sum()) })
	g.Func("Misnamed", func(f *builder.Func) {
		f.Output("sum", b.Sum())
		f.Output("grad.c", b)
	})
}

func TestObjective(t *testing.T) {
	prog, err := gradc.Compile(bowl)
	if err != nil {
		t.Fatal(err)
	}
	o, err := gonum.NewObjective(prog.Module, "Bowl", []float32{1, 2})
	if err != nil {
		t.Fatal(err)
	}
	start, err := o.Get()
	if !slices.Equal(start, []float64{7, 7, 0, 0}) {
		t.Fatal(start, err)
	}
	result, err := optimize.Minimize(o.Problem(), start, &optimize.Settings{GradientThreshold: 1e-5}, &optimize.LBFGS{})
	if err != nil || !floats.EqualApprox(result.X, []float64{2, 4, 1, 2}, 1e-5) {
		t.Errorf("got %v, %v", result, err)
	}

	for text, x := range map[string][]float64{"a is too large": {0, 0, 200, 0}, "has 4 unknowns": {0}} {
		_, err = optimize.Minimize(o.Problem(), x, nil, &optimize.LBFGS{})
		wantError(t, err, text)
	}
	for name, text := range map[string]string{
		"Bowl": "the inputs [target]", "Vector": "one float", "Plain": "no gradient", "Misnamed": "no input or variable c", "Missing": "Missing",
	} {
		_, err := gonum.NewObjective(prog.Module, name)
		wantError(t, err, text)
	}
	_, err = gonum.Problem(2, func(x builder.Tensor) builder.Tensor { return x.Detach().Sum() })
	wantError(t, err, "no-gradient")
}
