package host

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/runtime/program"
)

func resolvePrint(h *program.Host) (Start, error) {
	return func(operands []unsafe.Pointer) Pending {
		line := h.Label + ":"
		for i, t := range h.Types {
			line += " " + Format(t.DType, t.Shape, operands[i])
		}
		fmt.Fprintln(os.Stdout, line)
		return nil
	}, nil
}

// Format shows a tensor on one line, as in "f32[2,2] [[1 2] [3 4]]". Of a large
// one it shows only the ends of each axis.
func Format(t dtype.DType, shape []int, data unsafe.Pointer) string {
	const whole, edge = 100, 3
	total := 1
	for _, d := range shape {
		total *= d
	}
	var b strings.Builder
	var walk func(shape []int, at int)
	walk = func(shape []int, at int) {
		if len(shape) == 0 {
			fmt.Fprint(&b, element(t, unsafe.Add(data, at*t.Size())))
			return
		}
		b.WriteByte('[')
		for i, n := 0, shape[0]; i < n && total > 0; i++ {
			if i > 0 {
				b.WriteByte(' ')
			}
			if total > whole && i == edge && n > 2*edge {
				b.WriteString("... ")
				i = n - edge
			}
			walk(shape[1:], at*n+i)
		}
		b.WriteByte(']')
	}
	walk(shape, 0)
	return TypeString(t, shape) + " " + b.String()
}

// TypeString writes a tensor's type as diagnostics do: "f32[2,3]".
func TypeString(t dtype.DType, shape []int) string {
	return t.String() + strings.ReplaceAll(fmt.Sprint(shape), " ", ",")
}

func element(t dtype.DType, p unsafe.Pointer) any {
	switch t {
	case dtype.F32:
		return *(*float32)(p)
	case dtype.F64:
		return *(*float64)(p)
	case dtype.I32:
		return *(*int32)(p)
	case dtype.I64:
		return *(*int64)(p)
	case dtype.U8:
		return *(*uint8)(p)
	case dtype.Bool:
		return *(*bool)(p)
	case dtype.BF16:
		return *(*dtype.BFloat16)(p)
	case dtype.F16:
		return *(*dtype.Float16)(p)
	case dtype.I8:
		return *(*int8)(p)
	}
	panic("no element has the type " + t.String())
}
