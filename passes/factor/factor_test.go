package factor_test

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/factor"
)

// Package linalg's tests check the values.
func TestSplitsIntoLeaves(t *testing.T) {
	for _, c := range []struct {
		op                    ir.Op
		rows, columns, leaves int
	}{
		{ir.Cholesky, 32, 0, 1},
		{ir.Cholesky, 33, 0, 2},
		{ir.Cholesky, 1000, 0, 32},
		{ir.Cholesky, 12_800, 0, 128}, // the leaves grow, and not their number
		{ir.LU, 100, 0, 4},
		{ir.TriangularSolve, 100, 9, 4},
		{ir.TriangularSolve, 100, 1, 1}, // no matmul would gain anything
	} {
		node := map[ir.Op]string{
			ir.Cholesky:        "%%y: f32[%[1]d,%[1]d] = cholesky %%a",
			ir.LU:              "%%y: f32[%[1]d,%[1]d], %%order: i32[%[1]d] = lu %%a",
			ir.TriangularSolve: "%%y: f32[%[1]d,%[2]d] = triangular_solve %%a, %%b",
		}[c.op]
		m := irtest.Parse(t, fmt.Sprintf(`func F {
			%%a: f32[%[1]d,%[1]d] = input a
			%%b: f32[%[1]d,%[2]d] = input b
			`+node+`
			output y = %%y
		}`, c.rows, c.columns))
		factor.Run(m.Funcs[0])
		if err := ir.Verify(m); err != nil {
			t.Fatal(err)
		}
		if got := irtest.Count(m.Funcs[0].Body, c.op); got != c.leaves {
			t.Errorf("%s of %d rows and %d columns has %d leaves, want %d", c.op, c.rows, c.columns, got, c.leaves)
		}
	}
}

func TestDropsVectorsThatNothingReads(t *testing.T) {
	for output, want := range map[string]int{"s": 1, "u": 3, "vh": 3} {
		m := irtest.Parse(t, `func F {
			%a: f32[3,2] = input a
			%u: f32[3,2], %s: f32[2], %vh: f32[2,2] = svd %a
			output y = %`+output+`
		}`)
		factor.Run(m.Funcs[0])
		if err := ir.Verify(m); err != nil {
			t.Fatal(err)
		}
		if got := len(m.Funcs[0].Body.Results[0].Def.Results); got != want {
			t.Errorf("to give %s, the svd has %d results, want %d", output, got, want)
		}
	}
}
