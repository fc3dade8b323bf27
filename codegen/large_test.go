package codegen

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// The random graphs are too small to need K blocks, packing, several tiles or split sums
// at a target's real limits. These cases are not. They run here as this processor's machine
// code, which is NEON under the emulator in .ci/run, and in source_test.go as Go source.

// A largeCase is a function of random floats of the given shapes.
type largeCase struct {
	name   string
	floats ir.DType
	shapes [][]int
	body   func(b *rewrite.Builder, xs []*ir.Value) *ir.Value

	made *reference.Reference // which takes most of the time, and so is shared among tests
}

var largeCases = sync.OnceValue(func() (cases []*largeCase) {
	for _, more := range []func() []*largeCase{largeMatmuls, matmulsInLoops, largeConvolutions, largeReductions, longSorts, fedScatters} {
		cases = append(cases, more()...)
	}
	return cases
})

func (c *largeCase) reference(t *testing.T) *reference.Reference {
	if c.made != nil {
		return c.made
	}
	f := &ir.Func{Name: "F", Results: []ir.Port{{Name: "y"}}}
	b := rewrite.New()
	args := map[string]*ir.Array{}
	random := rand.New(rand.NewPCG(1, 2))
	for i, shape := range c.shapes {
		a := ir.NewArray(ir.Type{DType: c.floats, Shape: shape})
		for j := range a.Elements() {
			copy(a.Data[j*c.floats.Size():], ir.Scalar(c.floats, random.NormFloat64()).Data)
		}
		name := fmt.Sprint("x", i)
		f.Params = append(f.Params, ir.Port{Name: name})
		args[name] = a
		b.Param(a.Type)
	}
	f.Body = b.Return(c.body(b, b.Region.Params))
	c.made = reference.New(t, &ir.Module{Funcs: []*ir.Func{f}}, args)
	return c.made
}

func TestLargeKernels(t *testing.T) {
	var targets []loop.Target
	for _, target := range runnable() {
		for _, threads := range []int{1, 8} {
			target.Threads = threads
			targets = append(targets, target)
		}
	}
	for _, c := range largeCases() {
		t.Run(c.name, func(t *testing.T) { agree(t, c.reference(t), targets) })
	}
}

// largeMatmuls has each operand in both layouts, with cheap and costly epilogues.
func largeMatmuls() (cases []*largeCase) {
	sizes := [][3]int{{67, 1101, 131}, {530, 70, 9}, {5, 1700, 300}, {150, 530, 100}, {20, 4100, 40}, {1, 700, 530}, {101, 430, 203}, {13, 301, 37}, {7, 333, 21}}
	for i, size := range sizes {
		for j, f := range []ir.Formula{{X: "mk", Y: "kn"}, {X: "mk", Y: "nk"}, {X: "km", Y: "kn"}, {X: "km", Y: "nk"}} {
			f.Out = "mn"
			shape := func(letters string) []int {
				of := map[byte]int{'m': size[0], 'k': size[1], 'n': size[2]}
				return []int{of[letters[0]], of[letters[1]]}
			}
			cases = append(cases, &largeCase{
				name:   fmt.Sprint("matmul ", f, size),
				floats: []ir.DType{ir.F32, ir.F32, ir.F64}[(i+j)%3],
				shapes: [][]int{shape(f.X), shape(f.Y), shape(f.Out)},
				body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
					return b.Add(b.Dot(f, xs[0], xs[1]), b.Op([]ir.Op{ir.Neg, ir.Tanh}[j%2], xs[2]))
				},
			})
		}
	}
	return append(cases, &largeCase{
		name: "matmul that packs whole rows", floats: ir.F32, shapes: [][]int{{773, 781}, {781, 771}},
		body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
			return b.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, xs[0], xs[1])
		},
	})
}

// matmulsInLoops have a fixed operand, which is packed outside the loop, in blocks of columns.
func matmulsInLoops() (cases []*largeCase) {
	for _, columns := range []int{96, 192, 160, 100} {
		for _, y := range []string{"kn", "nk"} {
			cases = append(cases, &largeCase{
				name: fmt.Sprint("loop ", y, columns), floats: ir.F32, shapes: [][]int{{3, 7, columns}, {columns, columns}},
				body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
					body := rewrite.New(ir.Type{DType: ir.F32, Shape: xs[0].Shape[1:]}, xs[1].Type)
					row := body.Dot(ir.Formula{X: "mk", Y: y, Out: "mn"}, body.Region.Params[0], body.Region.Params[1])
					return b.EmitNode(ir.Scan, ir.Attrs{Count: 3, Scanned: 1}, []*ir.Region{body.Return(row)}, xs...)[0]
				},
			})
		}
	}
	return cases
}

func largeConvolutions() (cases []*largeCase) {
	for _, stride := range []int{1, 2} {
		cases = append(cases, &largeCase{
			name: fmt.Sprint("convolution ", stride), floats: ir.F32, shapes: [][]int{{6, 70, 19, 21}, {37, 70, 3, 3}},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				a := ir.Attrs{Step: []int{stride, stride}, Dilate: []int{1, 1}, Low: []int{1, 1}, High: []int{1, 1}, Groups: 1}
				y := b.Emit(ir.Conv, a, xs...)
				a.To = xs[0].Type
				dx := b.Emit(ir.ConvInput, a, y, xs[1])
				a.To = xs[1].Type
				return b.Emit(ir.ConvWeight, a, dx, y)
			},
		})
	}
	return cases
}

func largeReductions() (cases []*largeCase) {
	shape := []int{6, 70, 131}
	for _, axes := range [][]int{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}} {
		cases = append(cases, &largeCase{
			name: fmt.Sprint("softmax ", axes), floats: ir.F32, shapes: [][]int{shape},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				below := b.Sub(xs[0], b.Unreduce(b.Reduce(ir.Amax, xs[0], axes...), shape, axes...))
				e := b.Op(ir.Exp, below)
				return b.Add(below, b.Div(e, b.Unreduce(b.Sum(e, axes...), shape, axes...)))
			},
		})
	}
	return cases
}

// longSorts have lines of up to five blocks, the last one short, with many ties and NaNs.
func longSorts() (cases []*largeCase) {
	for i, shape := range [][]int{{1<<14 + 1}, {1 << 15, 2}, {40_001}, {70_000}} {
		cases = append(cases, &largeCase{
			name: fmt.Sprint("sort ", shape), floats: ir.F32, shapes: [][]int{shape},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				keys := b.Op(ir.Sqrt, b.Op(ir.Floor, b.Shift(b.Scale(xs[0], 64), 128)))
				return b.Emit(ir.ArgSort, ir.Attrs{Reverse: i%2 == 0}, keys)
			},
		})
	}
	return cases
}

// fedScatters pass messages along the edges of a graph, with tables that are large enough to be prefetched.
func fedScatters() (cases []*largeCase) {
	for i, size := range [][3]int{{2100, 700, 64}, {1100, 19, 141}, {50, 1001, 9}, {300, 3, 2000}} {
		nodes, edges, width := size[0], size[1], size[2]
		op := []ir.Op{ir.ScatterAdd, ir.ScatterDrop, ir.ScatterSet}[i%3]
		cases = append(cases, &largeCase{
			name: fmt.Sprint(op, size), floats: []ir.DType{ir.F32, ir.F64}[i%2], shapes: [][]int{{nodes, width}, {edges}, {edges}},
			body: func(b *rewrite.Builder, xs []*ir.Value) *ir.Value {
				index := func(step float64) *ir.Value { // some are out of range
					return b.Op(ir.Rem, b.Convert(b.Scale(b.Convert(b.Iota([]int{edges}, 0), ir.F64), step), ir.I32),
						b.Full(ir.Type{DType: ir.I32, Shape: []int{edges}}, float64(nodes+7)))
				}
				rows := b.Op(ir.Gather, xs[0], index(977))
				messages := b.Mul(rows, b.Broadcast(b.Mul(xs[1], xs[2]), rows.Shape, []int{0}))
				return b.Op(op, b.Neg(xs[0]), index(613), messages)
			},
		})
	}
	return cases
}
