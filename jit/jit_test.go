package jit

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/backends"
	"github.com/gradc/gradc/internal/testing/opaque"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/runtime"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/executable"
)

// onEachBackend gives test a way to compile for each back end that runs here.
func onEachBackend(t *testing.T, test func(t *testing.T, compile func(func(*builder.Graph), ...runtime.Option) *Program)) {
	for _, backend := range backends.All() {
		t.Run(backend, func(t *testing.T) {
			test(t, func(model func(*builder.Graph), opts ...runtime.Option) *Program {
				t.Helper()
				p, err := Compile(model, append(opts, runtime.Backend(backend))...)
				succeed(t, err)
				if p.Backend() != backend {
					t.Fatalf("the program runs on %s", p.Backend())
				}
				return p
			})
		})
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The runtime's own tests run programs written by hand. This one gives the opaque device
// what the compiler makes: constants, packed weights, new sizes and an explained NaN.
func TestADeviceWithItsOwnMemoryGivesTheSameResults(t *testing.T) {
	model := func(g *builder.Graph) {
		fc, table := nn.NewLinear(g.Scope("fc"), 4, 40), g.Const([]float32{1, 2, 3, 4}, 4)
		opt := optim.NewAdam(g.Scope("adam"), g.Params())
		g.Func("Apply", func(f *builder.Func) { f.Output("y", fc.Apply(f.Input("x", ir.F32, 2, 4).Vary(0, "n"))) })
		g.TrainFunc("Step", func(f *builder.Func) {
			x := f.Input("x", ir.F32, 2, 4).Vary(0, "n").Mul(table)
			l := fc.Apply(x.Mul(x.RandLike())).Tanh().Sum()
			opt.Step(l.Backward())
			f.Output("loss", l)
		})
	}
	transcript := func(backend string, wrap func(device.Device) device.Device) string {
		m, err := runtime.New(func(_ string, threads int, _ io.Writer) (*executable.Program, error) {
			c, err := newCompiler(backend, threads, nil)
			succeed(t, err)
			p, err := c.compile(model)
			succeed(t, err)
			p.Device = wrap(p.Device)
			return p, nil
		})
		succeed(t, err)
		var text strings.Builder
		for _, x := range [][]float32{ones(8, nil), ones(12, map[int]float32{9: nan}), ones(12, nil)} {
			var loss, y []float32
			fmt.Fprintln(&text, m.Func("Step").Call(x, &loss), m.Func("Apply").Call(x, &y))
			fmt.Fprintln(&text, loss, y)
		}
		succeed(t, m.SaveTo(&text))
		return text.String()
	}
	for _, backend := range backends.All() {
		want := transcript(backend, func(d device.Device) device.Device { return d })
		if got := transcript(backend, opaque.Wrap); got != want || !strings.Contains(got, "the input x holds NaN at [2 1]") {
			t.Errorf("%s: got\n%.1000s\nwant\n%.1000s", backend, got, want)
		}
	}
}
