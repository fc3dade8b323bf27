package stress

import (
	"errors"
	"math"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

func TestPastTheLimits(t *testing.T) {
	if strconv.IntSize < 64 {
		t.Skip("the sizes do not fit an int")
	}
	for _, backend := range twoBackends() {
		_, err := gradc.Compile(func(g *builder.Graph) {
			g.State("a", builder.Normal(1), 1<<20, 1<<17)
			g.State("b", builder.Normal(1), 1<<20, 1<<17, 2)
		}, gradc.Backend(backend))
		wantError(t, err, "the variables are too large: with b, f32[1048576,131072,2], they pass the limit of 1 TiB")

		cube := func(n int) func(*builder.Graph) {
			return func(g *builder.Graph) {
				g.Func("F", func(f *builder.Func) {
					x := f.Input("x", ir.F64, n).Vary(0, "n")
					f.Output("y", x.Reshape(-1, 1, 1).Mul(x.Reshape(1, -1, 1)).Mul(x.Reshape(1, 1, -1)))
				})
			}
		}
		_, err = gradc.Compile(cube(1<<13), gradc.Backend(backend))
		wantError(t, err, "F: a call would need 4") // and a thousandth, where buffers are skewed
		wantError(t, err, " TiB of memory, and the limit is 1 TiB")
		f := compile(t, cube(2), gradc.Backend(backend)).Func("F")
		wantError(t, f.Call(make([]float64, 1<<13), nil), "F at n=8192: a call would need 4")
		for _, n := range []int{1 << 14, 1 << 22, math.MaxInt32, math.MaxInt/2 + 1, math.MaxInt} { // whose cubes wrap, some to 0
			_, err := f.Sized(map[string]int{"n": n})
			wantError(t, err, "too large")
		}
		wantError(t, f.Call(gradc.NewTensor([]float64{}, math.MaxInt/2+1, 4), nil), "with 0 elements")
	}
}

// cell is small and whole, so that sums are exact. Its period divides no power of two,
// so an address that wraps finds another value.
func cell(i, j int) int { return (i*5 + j*3) % 13 }

func matrix[T float32 | uint8](rows, cols int) []T {
	x := make([]T, rows*cols)
	for i := range rows {
		if i >= 13 {
			copy(x[i*cols:][:cols], x[(i-13)*cols:])
			continue
		}
		for j := range cols {
			x[i*cols+j] = T(cell(i, j))
		}
	}
	return x
}

// A largeCase is a function of a matrix x and a variable w that holds the same.
type largeCase struct {
	name string
	body func(x, w, picks tensor) tensor
	want func(i, j int) int // which must repeat every 13 rows and columns, unless the result is thin
}

func wantCells[T float32 | uint8 | int64](t *testing.T, y *gradc.Tensor, want func(i, j int) int) {
	t.Helper()
	values, cols := gradc.Values[T](y), y.Shape()[1]
	if len(values) == 0 {
		t.Fatalf("the result is %v", y)
	}
	var expected [13][13]T
	for i := range min(13, y.Shape()[0]) {
		for j := range min(13, cols) {
			expected[i][j] = T(want(i, j))
		}
	}
	for i := range y.Shape()[0] {
		row := &expected[i%13]
		for j, got := range values[i*cols:][:cols] {
			if got != row[j%13] {
				t.Fatalf("element [%d,%d] is %v, want %v", i, j, got, row[j%13])
			}
		}
	}
}

func sum(n int, term func(k int) int) (total int) {
	for k := range n {
		total += term(k)
	}
	return total
}

func TestLargeTensors(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	rows, cols := sized(330, 33_000), sized(64, 16_384) // 2.01 GiB
	x, picks := matrix[float32](rows, cols), []int64{int64(rows - 1), 0, int64(rows - 200), int64(rows / 2)}
	p := compile(t, func(g *builder.Graph) {
		w := g.State("w", builder.Fill(0), rows, cols)
		g.Func("Add", func(f *builder.Func) { w.Assign(w.Add(f.Input("x", ir.F32, rows, cols))) })
		g.Func("Scatter", func(f *builder.Func) {
			picks := f.Input("picks", ir.I64, 4)
			w.Assign(w.IndexAdd(0, picks, w.IndexSelect(0, picks).FullLike(100)))
			f.Output("y", w.IndexSelect(0, picks))
		})
	})
	y, path := new(gradc.Tensor), filepath.Join(t.TempDir(), "large.safetensors")
	succeed(t, errors.Join(p.Func("Add").Call(x), p.Save(path), p.Func("Add").Call(x), p.Get("w", y)))
	wantCells[float32](t, y, func(i, j int) int { return 2 * cell(i, j) })
	succeed(t, p.Func("Scatter").Call(picks, y))
	wantCells[float32](t, y, func(i, j int) int { return 2*cell(int(picks[i]), j) + 100 })

	dot := func(i, j int) int { return sum(cols, func(k int) int { return cell(i, k) * cell(j, k) }) }
	for _, c := range []largeCase{
		{"elementwise", func(x, w, _ tensor) tensor { return x.Mul(w).Add(1) }, func(i, j int) int { return cell(i, j)*cell(i, j) + 1 }},
		{"transpose", func(x, w, _ tensor) tensor { return x.Add(w).T() }, func(i, j int) int { return 2 * cell(j, i) }},
		{"sum of rows", func(x, w, _ tensor) tensor { return x.Mul(w).Sum(1).Unsqueeze(1) }, func(i, _ int) int { return dot(i, i) }},
		{"sum of columns", func(x, w, _ tensor) tensor { return x.Add(w).Sum(0).Unsqueeze(0) },
			func(_, j int) int { return sum(rows, func(k int) int { return 2 * cell(k, j) }) }},
		{"gather of an intermediate", func(x, w, picks tensor) tensor { return x.Add(w).CumSum(0).IndexSelect(0, picks) },
			func(i, j int) int { return sum(int(picks[i])+1, func(k int) int { return 2 * cell(k, j) }) }},
		{"product", func(x, w, _ tensor) tensor { return x.MatMul(w.Narrow(0, 0, 20).T()) }, dot},
		{"deep product", func(x, w, _ tensor) tensor { return x.Narrow(1, 0, 20).T().MatMul(w) },
			func(i, j int) int { return sum(rows, func(k int) int { return cell(k, i) * cell(k, j) }) }},
		{"wide product", func(x, w, _ tensor) tensor { return x.Narrow(1, 0, 8).MatMul(w.Narrow(0, 0, 8)) },
			func(i, j int) int { return sum(8, func(k int) int { return cell(i, k) * cell(k, j) }) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			debug.FreeOSMemory()
			p := compile(t, func(g *builder.Graph) {
				w := g.State("w", builder.Fill(0), rows, cols)
				g.Func("F", func(f *builder.Func) {
					f.Output("y", c.body(f.Input("x", ir.F32, rows, cols), w.Tensor, f.Input("picks", ir.I64, 4)))
				})
			})
			succeed(t, p.Load(path))
			debug.FreeOSMemory()
			succeed(t, p.Func("F").Call(x, picks, y))
			wantCells[float32](t, y, c.want)
		})
	}
}

// Here even the number of elements is past 32 bits.
func TestManyElements(t *testing.T) {
	debug.FreeOSMemory()
	rows, cols := sized(260, 66_000), sized(64, 65_536)
	p := compile(t, func(g *builder.Graph) {
		g.Func("F", func(f *builder.Func) {
			x := f.Input("x", ir.U8, rows, cols)
			f.Output("total", x.To(ir.I64).Sum().Reshape(1, 1))
			f.Output("row", x.Add(1).IndexSelect(0, f.Input("pick", ir.I64, 1)))
		})
	})
	var total, row gradc.Tensor
	succeed(t, p.Func("F").Call(matrix[uint8](rows, cols), rows-1, &total, &row))
	wantCells[uint8](t, &row, func(_, j int) int { return cell(rows-1, j) + 1 })
	wantCells[int64](t, &total, func(int, int) int {
		return sum(13, func(i int) int { return (rows - i + 12) / 13 * sum(cols, func(j int) int { return cell(i, j) }) })
	})
}
