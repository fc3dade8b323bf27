//go:build !race

package stress

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/examples/generate/digits"
	"github.com/gradc/gradc/ir"
)

// underLimits runs test as under "ulimit -d" and "ulimit -v". Once it calls limit,
// it may take that many more bytes.
func underLimits(t *testing.T, test func(t *testing.T, limit func(bytes uint64))) {
	for field, resource := range map[string]int{"VmData": syscall.RLIMIT_DATA, "VmSize": syscall.RLIMIT_AS} {
		t.Run(field, func(t *testing.T) {
			t.Setenv("GOMAXPROCS", "2") // each new thread would count against the limit
			t.Setenv("MALLOC_ARENA_MAX", "1")
			isolated(t, func() {
				test(t, func(bytes uint64) { setLimit(t, resource, statusBytes(t, field)+bytes) })
			})
		})
	}
}

func wantNoRoom(t *testing.T, err error, what string) {
	t.Helper()
	if t.Log(err); !errors.Is(err, syscall.ENOMEM) || !strings.Contains(err.Error(), what) {
		t.Errorf("got the error %v, want ENOMEM for %s", err, what)
	}
}

// table has a function whose output is the square of its input in size, and which counts its calls.
func table(g *builder.Graph) {
	calls := g.State("calls", builder.Fill(0))
	g.Func("Table", func(f *builder.Func) {
		x := f.Input("x", ir.F32, 2).Vary(0, "n")
		f.Output("y", x.Unsqueeze(1).Mul(x.Unsqueeze(0)))
		calls.Assign(calls.Add(1))
	})
}

func TestMemoryThatCannotBeHad(t *testing.T) {
	underLimits(t, func(t *testing.T, limit func(uint64)) {
		limit(400 << 20)
		_, err := gradc.Compile(func(g *builder.Graph) {
			for i := range 1 << 10 {
				g.State(fmt.Sprint("v", i), builder.Normal(1), 1<<17)
			}
		})
		wantNoRoom(t, err, "no room for the variables: the system will not give this process another 512 MiB")

		// The 153 MiB of w must fit even if Go's heap has just reserved more addresses. The draw takes twice that again.
		_, err = gradc.Compile(func(g *builder.Graph) { g.State("w", builder.Orthogonal(1), 10_000_000, 4) })
		wantNoRoom(t, err, "no room to draw the first value of w")

		x := make([]float32, 1<<14)
		for _, backend := range twoBackends() {
			p := compile(t, table, gradc.Backend(backend))
			wantNoRoom(t, p.Func("Table").Call(x, nil), "Table: no room for the call's arena")
			var calls float32
			if succeed(t, errors.Join(p.Func("Table").Call(x[:3], nil), p.Get("calls", &calls))); calls != 1 {
				t.Errorf("%v calls were counted, want 1", calls)
			}
		}

		// Machine code never stores this table, but the interpreter does, also to explain a failure.
		sum := func(g *builder.Graph) {
			g.Func("Sum", func(f *builder.Func) {
				x := f.Input("x", ir.F32, len(x))
				f.Check(x.Index(0, 0).Gt(0), "x is not positive")
				f.Output("y", x.Unsqueeze(1).Sub(x.Unsqueeze(0)).Abs().Sum())
			})
		}
		wantNoRoom(t, compile(t, sum, gradc.Backend("interpreter")).Func("Sum").Call(x, nil), "the interpreter's values")
		wantError(t, compile(t, sum, nativeBackend(t)).Func("Sum").Call(x, nil), "x is not positive")
	})
}

func TestNoRoomForASecondCopy(t *testing.T) {
	underLimits(t, func(t *testing.T, limit func(uint64)) {
		const n = 2048
		p := compile(t, func(g *builder.Graph) {
			table(g)
			g.Scope("cache").State("keys", builder.Fill(0), n, n)
		}, nativeBackend(t))
		x, calls := make([]float32, n), float32(0)
		succeed(t, p.Func("Table").Call(x, nil))
		limit(12 << 20)
		_, err := p.Fork("cache")
		wantNoRoom(t, err, "fork: no room for its variables")
		wantNoRoom(t, p.Get("cache.keys", new(gradc.Tensor)), "get cache.keys")
		wantNoRoom(t, p.Func("Table").Call(x, new([]float32)), "no room for the outputs")
		if succeed(t, errors.Join(p.SaveTo(io.Discard), p.Func("Table").Call(x, nil), p.Get("calls", &calls))); calls != 2 {
			t.Errorf("%v calls were counted, want 2", calls)
		}
	})
}

func TestGeneratedModelsUseUpTheMemory(t *testing.T) {
	underLimits(t, func(t *testing.T, limit func(uint64)) {
		first := digits.New()
		limit(sized[uint64](48<<20, 1<<30))
		var kept []*digits.Model
		fork, err := first.Fork("")
		for ; err == nil; fork, err = first.Fork("") {
			kept = append(kept, fork)
		}
		wantNoRoom(t, err, "fork: no room for its variables")
		_, err = digits.New().Predict(make([]uint8, 16*784), nil)
		wantNoRoom(t, err, "the generated model did not start: no room for the variables")
		runtime.KeepAlive(kept)

		if len(kept) > 0 { // what they held can be used again, though Go never gives it back
			_, err = digits.New().Predict(make([]uint8, 16*784), nil)
			succeed(t, err)
		}
	})
}

func TestGarbageDoesNotUseUpTheRoom(t *testing.T) {
	underLimits(t, func(t *testing.T, limit func(uint64)) {
		p, x := compile(t, table, nativeBackend(t)), make([]float32, 4096)
		succeed(t, p.Func("Table").Call(x, nil))
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		limit(320 << 20)
		for range 8 {
			succeed(t, p.Func("Table").Call(x, new([]float32))) // 64 MiB each
		}
	})
}
