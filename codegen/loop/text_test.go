package loop

import (
	"fmt"
	"testing"

	"github.com/gradc/gradc/internal/dtype"
)

func halve(turns, stride, lanes int, factor float64) *Kernel {
	b := NewBuilder(AVX2, 1)
	b.For(turns, func(i Reg) {
		at := Addr{Operand: 1}.Indexed(i, stride)
		b.Store(dtype.F32, at, b.Do(Mul, b.Load(F32, dtype.F32, at, lanes), b.Float(F32, factor)), lanes)
	})
	return b.Kernel()
}

func ExampleKernel_String() {
	fmt.Print(halve(10, 32, 8, 0.5))
	// Output:
	// kernel operands=2 scratch=0 tile=r1
	//   r2 int = for 10
	//     r3 f32 = load p1[0 + 32*r2] 8xf32
	//     r4 f32 = const 0.5
	//     r5 f32 = mul r3 r4
	//     store r5 p1[0 + 32*r2] 8xf32
}

func TestKey(t *testing.T) {
	key := halve(10, 32, 8, 0.5).Key()
	if halve(10, 32, 8, 0.5).Key() != key {
		t.Error("equal kernels have different keys")
	}
	for _, other := range []*Kernel{halve(11, 32, 8, 0.5), halve(10, 64, 8, 0.5), halve(10, 32, 7, 0.5), halve(10, 32, 8, 2)} {
		if other.Key() == key {
			t.Errorf("a different kernel has the same key:\n%v", other)
		}
	}
}
