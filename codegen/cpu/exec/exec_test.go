package exec_test

import (
	"io"
	"math"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/gradc/gradc/codegen/cpu/amd64"
	"github.com/gradc/gradc/codegen/cpu/arm64"
	"github.com/gradc/gradc/codegen/cpu/exec"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/program"
)

// scaler returns code that multiplies the float32 at operand 1 by factor, once for each tile.
func scaler(t *testing.T, factor float64) []byte {
	if len(exec.Targets()) == 0 {
		t.Skip("no native target runs on this processor")
	}
	target, emit := exec.Targets()[0], amd64.Emit
	if target.Name == loop.NEON.Name {
		emit = arm64.Emit
	}
	b, at := loop.NewBuilder(target, 1), loop.Addr{Operand: 1}
	b.Store(dtype.F32, at, b.Do(loop.Mul, b.Load(loop.F32, dtype.F32, at, 1), b.Float(loop.F32, factor)), 1)
	code, _ := emit(b.Kernel(), target)
	return code
}

func mustMap(t *testing.T, codes ...[]byte) []program.Kernel {
	kernels, err := exec.Map(codes)
	if err != nil {
		t.Fatal(err)
	}
	return kernels
}

func TestCall(t *testing.T) {
	kernels := mustMap(t, scaler(t, 2), scaler(t, 0x1p-30))
	var x float32
	table := []unsafe.Pointer{nil, unsafe.Pointer(&x)}
	for _, c := range []struct {
		name                string
		kernel, first, last int
		x, want             float32
	}{
		{"three tiles", 0, 2, 5, 1, 8},
		{"no tiles", 0, 5, 5, 1, 1},
		{"the second kernel", 1, 0, 1, 1, 0x1p-30},
		{"a subnormal result", 1, 0, 1, 0x1p-100, 0x1p-130},
		{"a subnormal argument", 0, 0, 1, 0x1p-127, 0x1p-126},
	} {
		x = c.x
		if status := kernels[c.kernel](&table[0], c.first, c.last); status != 0 || math.Float32bits(x) != math.Float32bits(c.want) {
			t.Errorf("%s: %g with status %d, want %g", c.name, x, status, c.want)
		}
		if x = c.x; math.Float32bits(x/8) == 0 {
			t.Errorf("%s: Go's own arithmetic flushes subnormal numbers afterwards", c.name)
		}
	}
	if n := testing.AllocsPerRun(10, func() { kernels[0](&table[0], 0, 1) }); n != 0 {
		t.Errorf("a call allocates %g times", n)
	}
}

func TestSurvivesProfilerAndCollector(t *testing.T) {
	kernel := mustMap(t, scaler(t, 2), scaler(t, -1))[1]
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	x := float32(1)
	table := []unsafe.Pointer{nil, unsafe.Pointer(&x)}
	for range 9 {
		go runtime.GC()
		kernel(&table[0], 0, 2_000_001)
	}
	if x != -1 {
		t.Errorf("got %g, want -1", x)
	}
}

func TestMappingIsReadOnlyAndReleased(t *testing.T) {
	const size = 77 << 16 // unlike any other mapping
	permissions := func() string {
		maps, err := os.ReadFile("/proc/self/maps")
		if err != nil || runtime.GOOS != "linux" {
			t.Skip("the system does not list mappings")
		}
		for line := range strings.Lines(string(maps)) {
			fields := strings.Fields(strings.Replace(line, "-", " ", 1))
			start, _ := strconv.ParseUint(fields[0], 16, 64)
			end, _ := strconv.ParseUint(fields[1], 16, 64)
			if end-start >= size && end-start < size+1<<18 && strings.Contains(fields[2], "x") {
				return fields[2]
			}
		}
		return ""
	}
	kernel := mustMap(t, scaler(t, 2), make([]byte, size))[0]
	runtime.GC()
	if got := permissions(); got != "r-xp" {
		t.Errorf("the mapping is %q, want r-xp", got)
	}
	runtime.KeepAlive(kernel)
	for tries := 0; permissions() != ""; tries++ {
		if tries == 1000 {
			t.Fatal("the mapping outlives its kernels")
		}
		runtime.GC()
		time.Sleep(5 * time.Millisecond)
	}
}
