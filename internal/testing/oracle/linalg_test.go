package oracle

import (
	"testing"

	"github.com/gradc/gradc/linalg"
)

func TestOracleLinalg(t *testing.T) { runAll(t, "linalg", linalgOps, 67) }

var linalgOps = map[string]definition{
	"cholesky":       single(func(c *call) T { return linalg.Cholesky(c.x) }),
	"cholesky_solve": single(func(c *call) T { return linalg.CholeskySolve(c.x, c.xs[1]) }),
	"det":            single(func(c *call) T { return linalg.Det(c.x) }),
	"inv":            single(func(c *call) T { return linalg.Inv(c.x) }),
	"lstsq":          single(func(c *call) T { return linalg.Lstsq(c.x, c.xs[1]) }),
	"matrix_exp":     single(func(c *call) T { return linalg.MatrixExp(c.x) }),
	"pinv":           single(func(c *call) T { return linalg.Pinv(c.x) }),
	"solve":          single(func(c *call) T { return linalg.Solve(c.x, c.xs[1]) }),
	"solve_triangular": single(func(c *call) T {
		lower, upper := linalg.Lower, linalg.Upper
		if c.is("unitriangular") {
			lower, upper = linalg.UnitLower, linalg.UnitUpper
		}
		if c.is("upper") {
			return linalg.SolveTriangular(c.x, c.xs[1], upper)
		}
		return linalg.SolveTriangular(c.x, c.xs[1], lower)
	}),

	"eigh":     ofMatrix(func(a T) list { return listOf(linalg.Eigh(a)) }),
	"eigvalsh": ofMatrix(func(a T) list { return listOf(linalg.Eigh(a))[:1] }),
	"qr":       ofMatrix(func(a T) list { return listOf(linalg.QR(a)) }),
	"slogdet":  ofMatrix(func(a T) list { return listOf(linalg.SLogDet(a)) }),
	"svd":      ofMatrix(func(a T) list { return listOf(linalg.SVD(a)) }),
	"svdvals":  ofMatrix(func(a T) list { return listOf(linalg.SVD(a))[1:2] }),
}

func ofMatrix(f func(a T) list) definition {
	return func(c *call) func() list { return func() list { return f(c.x) } }
}

func listOf(ts ...T) list { return ts }
