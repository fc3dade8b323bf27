package linalg_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/gradtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/linalg"
	"github.com/gradc/gradc/loss"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/onnx"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/stablehlo"
)

// This file has what the builder, the checks and the exporters say of models that use the package.

// training returns a model whose step lowers the loss that declare returns.
func training(declare func(g *builder.Graph) func(x, y tensor) tensor) func(*builder.Graph) {
	return func(g *builder.Graph) {
		objective := declare(g)
		opt := optim.NewAdam(g.Scope("adam"), g.Params())
		g.TrainFunc("Step", func(f *builder.Func) {
			l := objective(f.Input("x", ir.F32, 8, 3).Vary(0, "batch"), f.Input("y", ir.F32, 8, 3).Vary(0, "batch"))
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}
}

func TestEachFunctionTrainsWithoutFindings(t *testing.T) {
	for name, f := range functions {
		t.Run(name, func(t *testing.T) {
			model := training(func(g *builder.Graph) func(x, y tensor) tensor {
				w := g.Param("w", builder.Normal(1), 3, 3)
				return func(x, y tensor) tensor { return loss.MSE(x.MatMul(w).Mul(f(w.Tensor).Tanh().Mean()), y) }
			})
			gradtest.Diagnostics(t, model)
			gradtest.Gradients(t, model, gradtest.Order(3))
		})
	}
}

func TestUsualProgramsHaveNoFindings(t *testing.T) {
	for name, objective := range map[string]func(h, y, w tensor) tensor{
		"deep kernel": func(h, y, w tensor) tensor {
			l := linalg.Cholesky(definite(h.MatMul(w)))
			return y.Mul(linalg.CholeskySolve(y, l)).Sum().Div(2).Add(l.Diagonal(0, 0, 1).Log().Sum())
		},
		"flow": func(h, _, w tensor) tensor {
			_, log := linalg.SLogDet(w)
			return h.MatMul(w).Square().Sum(1).Mean().Div(2).Sub(log)
		},
		"log of Det": func(h, y, w tensor) tensor {
			covariance := definite(w)
			d := h.Sub(y)
			return d.MatMul(linalg.Inv(covariance)).Mul(d).Sum(1).Mean().Add(linalg.Det(covariance).Log())
		},
		"ridge head": func(h, y, w tensor) tensor {
			h = h.MatMul(w)
			return loss.MSE(h.MatMul(linalg.Solve(definite(h.T()), h.T().MatMul(y))), y)
		},
		"a system for each sample": func(h, y, w tensor) tensor {
			return loss.MSE(linalg.Solve(definite(h.Unsqueeze(1).Mul(w)), h), y)
		},
		"one system for all samples": func(h, y, w tensor) tensor {
			return loss.MSE(linalg.Solve(definite(w), h.Unsqueeze(-1)).Squeeze(-1), y)
		},
		"whitening": func(h, y, w tensor) tensor {
			values, vectors := linalg.Eigh(definite(h.T()))
			return loss.MSE(h.MatMul(vectors.Mul(values.Rsqrt()).MatMul(vectors.T())).MatMul(w), y)
		},
		"nuclear norm": func(h, y, w tensor) tensor {
			_, s, _ := linalg.SVD(w)
			return loss.MSE(h.MatMul(w), y).Add(s.Sum())
		},
		"orthogonal layer": func(h, y, w tensor) tensor {
			q, _ := linalg.QR(w)
			return loss.MSE(h.MatMul(q).Tanh().MatMul(linalg.MatrixExp(w.Sub(w.T()))), y)
		},
	} {
		t.Run(name, func(t *testing.T) {
			gradtest.Diagnostics(t, training(func(g *builder.Graph) func(x, y tensor) tensor {
				fc := nn.NewLinear(g.Scope("fc"), 3, 3)
				w := g.Param("w", builder.Normal(1), 3, 3)
				return func(x, y tensor) tensor { return objective(fc.Apply(x).Tanh(), y, w.Tensor) }
			}))
		})
	}
}

func TestMistakes(t *testing.T) {
	gradtest.Diagnostics(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			a, tall, v := f.Input("a", ir.F32, 2, 3, 3), f.Input("tall", ir.F32, 4, 3), f.Input("v", ir.F32, 4)
			linalg.Cholesky(tall)                     // ERROR shape "Cholesky: takes square matrices, not f32[4,3]"
			linalg.SVD(v)                             // ERROR shape "SVD: takes a matrix or a batch of them, not f32[4]"
			linalg.Det(a.To(ir.I32))                  // ERROR shape "Det: takes F32 or F64, not i32[2,3,3]"
			linalg.Solve(a, v)                        // ERROR shape "f32[4] needs a row for each of the 3 rows"
			linalg.CholeskySolve(a.Sum(1), a)         // ERROR shape "call Unsqueeze(-1)"
			linalg.Solve(a, v.Sum())                  // ERROR shape "f32[] needs a row"
			linalg.Solve(a, a.To(ir.F64))             // ERROR shape "the element types"
			linalg.Solve(a, a.Repeat(2, 1, 1))        // ERROR shape "do not broadcast"
			linalg.SolveTriangular(a, a, 9)           // ERROR shape "no triangle numbered 9"
			linalg.Inv(linalg.Inv(tall))              // ERROR shape "Inv: takes square"
			linalg.Lstsq(tall, tall.Reshape(5))       // ERROR shape "Reshape"
			linalg.Solve(a, nil)                      // ERROR misuse "Solve"
			linalg.QR(v.Select(v.Gt(0)).Unsqueeze(1)) // ERROR padding "QR"
		})
	})
}

func TestExportersRefuseByName(t *testing.T) {
	for name, f := range functions {
		prog, err := gradc.Compile(func(g *builder.Graph) {
			g.Func("F", func(fn *builder.Func) { fn.Output("y", f(fn.Input("a", ir.F32, 3, 3))) })
		}, gradc.Backend("interpreter"))
		if err != nil {
			t.Fatal(err)
		}
		_, onnxErr := onnx.Export(prog, "F", nil)
		_, hloErr := stablehlo.Export(prog, "F", nil)
		for format, err := range map[string]error{"ONNX": onnxErr, "StableHLO": hloErr} {
			switch {
			case name == "MatrixExp" && err != nil:
				t.Errorf("%s: %v", format, err)
			case name != "MatrixExp" && (err == nil || !containsAll(err.Error(), format, strings.Replace(name, "CholeskySolve", "Cholesky", 1), "linalg_test.go:")):
				t.Errorf("%s of %s: got %v", format, name, err)
			}
		}
	}
}

func TestOnlyItsUsersLinkLAPACK(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "..", "../nn", "../loss", "../optim", "../examples/generate/digits").Output()
	if err != nil {
		t.Skip("needs the go command:", err)
	}
	if strings.Contains(string(out), "lapack") {
		t.Errorf("programs without linalg import\n%s", out)
	}
}
