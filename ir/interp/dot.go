package interp

import (
	"context"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradc/gradc/ir"
)

// A matrix is row-major elements, to be used as they are or transposed.
type matrix[T number] struct {
	elems      []T
	rows, cols int // after any transposition
	transposed bool
}

// nth returns the i-th matrix of a size in a stack of them.
func nth[T number](stack []T, i, rows, cols int) matrix[T] {
	return matrix[T]{elems: stack[i*rows*cols:][:rows*cols], rows: rows, cols: cols}
}

func (m matrix[T]) transpose() matrix[T] { return matrix[T]{m.elems, m.cols, m.rows, !m.transposed} }

func (m matrix[T]) index(i, j int) int {
	if m.transposed {
		return j*m.rows + i
	}
	return i*m.cols + j
}

func (m matrix[T]) at(i, j int) T { return m.elems[m.index(i, j)] }

func (m matrix[T]) layout() (t blas.Transpose, stride int) {
	if m.transposed {
		return blas.Trans, m.rows
	}
	return blas.NoTrans, m.cols
}

const (
	// bandElements is about how much of a result is computed between two looks at the context.
	bandElements = 1 << 20
	// kBlock is how many steps of K are summed apart, before a compensated sum takes
	// them. One running sum of like terms drifts.
	kBlock = 256
)

// addMatmul adds the matrix product of a and b to c, which is not transposed.
func (c matrix[T]) addMatmul(ctx context.Context, a, b matrix[T]) {
	if len(a.elems) == 0 || len(b.elems) == 0 {
		return
	}
	var gemm gemmFunc[T]
	switch f := any(&gemm).(type) {
	case *gemmFunc[float32]:
		*f = gonum.Implementation{}.Sgemm
	case *gemmFunc[float64]:
		*f = gonum.Implementation{}.Dgemm
	default:
		c.addIntegerMatmul(ctx, a, b)
		return
	}
	ta, lda := a.layout()
	tb, ldb := b.layout()
	band := min(max(1, bandElements/c.cols), c.rows)
	part := make([]T, band*c.cols)
	sums := make([]kahan[T], band*c.cols)
	for row := 0; row < c.rows; row += band {
		rows := min(band, c.rows-row)
		clear(sums)
		for k := 0; k < a.cols && ctx.Err() == nil; k += kBlock {
			gemm(ta, tb, rows, c.cols, min(kBlock, a.cols-k), 1, a.elems[a.index(row, k):], lda, b.elems[b.index(k, 0):], ldb, 0, part, c.cols)
			for i, v := range part[:rows*c.cols] {
				sums[i].add(v)
			}
		}
		for i, s := range sums[:rows*c.cols] {
			c.elems[row*c.cols+i] += s.total
		}
	}

	// gonum skips the zeros in a, but zero times a NaN or an infinity is NaN.
	if !slices.ContainsFunc(b.elems, notFinite) {
		return
	}
	for k := range until(ctx, b.rows) {
		for i := range a.rows {
			for j := 0; j < b.cols && a.at(i, k) == 0; j++ {
				if notFinite(b.at(k, j)) {
					c.elems[i*c.cols+j] = T(math.NaN())
				}
			}
		}
	}
}

// addIntegerMatmul is addMatmul for integers, whose sums are the same in any order.
func (c matrix[T]) addIntegerMatmul(ctx context.Context, a, b matrix[T]) {
	for i := range until(ctx, c.rows) {
		row := c.elems[i*c.cols:][:c.cols]
		for k := range a.cols {
			x := a.at(i, k)
			for j := range row {
				row[j] += x * b.at(k, j)
			}
		}
	}
}

type gemmFunc[T number] = func(ta, tb blas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)

func notFinite[T number](x T) bool { return x*0 != 0 }

// dot arranges its operands as stacks of matrices, and multiplies these.
func dot[T number](t ir.Type, a task, args []*ir.Array) *ir.Array {
	f, x, y := a.Formula, args[0], args[1]
	// Each letter of the formula belongs to the batch, to M, to N or to K.
	var batch, rows, cols, inner string
	count, m, n, k := 1, 1, 1, 1
	for axis, letter := range strings.Split(f.Out, "") {
		switch size := t.Shape[axis]; {
		case !strings.Contains(f.Y, letter):
			rows += letter
			m *= size
		case !strings.Contains(f.X, letter):
			cols += letter
			n *= size
		default:
			batch += letter
			count *= size
		}
	}
	for axis, letter := range strings.Split(f.X, "") {
		if !strings.Contains(f.Out, letter) {
			inner += letter
			k *= x.Shape[axis]
		}
	}

	left := permuted[T](x, axesOf(f.X, batch+rows+inner))
	right := permuted[T](y, axesOf(f.Y, batch+inner+cols))
	products := make([]T, t.Elements())
	for i := range until(a.ctx, count) {
		nth(products, i, m, n).addMatmul(a.ctx, nth(left, i, m, k), nth(right, i, k, n))
	}
	result := ir.NewArray(t)
	if a.ctx.Err() == nil {
		write(ir.Elems[T](result), products, dense(t.Shape).permute(axesOf(f.Out, batch+rows+cols)))
	}
	return result
}

// axesOf returns the place of each of the letters in a formula's term.
func axesOf(term, letters string) []int {
	axes := make([]int, len(letters))
	for i, letter := range letters {
		axes[i] = strings.IndexRune(term, letter)
	}
	return axes
}
