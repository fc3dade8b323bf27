package amd64

import (
	"bytes"
	"encoding/hex"
	"maps"
	"slices"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/gradc/gradc/codegen/cpu/looptest"
	"github.com/gradc/gradc/codegen/cpu/machine"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

func forTargets(t *testing.T, test func(*testing.T, loop.Target)) {
	for _, target := range []loop.Target{loop.AVX512, loop.AVX2} {
		t.Run(target.Name, func(t *testing.T) { test(t, target) })
	}
}

func TestRandomKernels(t *testing.T) {
	forTargets(t, func(t *testing.T, target loop.Target) { looptest.Differential(t, Emit, target, 600) })
}

func TestRandomKernelsWithExtensions(t *testing.T) {
	for _, target := range []loop.Target{loop.AVX512VNNI, loop.AVX512BF16, loop.AVX2VNNI} {
		t.Run(target.FullName(), func(t *testing.T) { looptest.Differential(t, Emit, target, 100) })
	}
}

func TestTails(t *testing.T) {
	forTargets(t, func(t *testing.T, target loop.Target) { looptest.Tails(t, Emit, target) })
}

func TestF16(t *testing.T) {
	forTargets(t, func(t *testing.T, target loop.Target) { looptest.F16(t, Emit, target) })
}

func TestLongBody(t *testing.T) { looptest.LongBody(t, Emit, loop.AVX2) }

// disassemble returns the instructions up to the first return, by offset.
func disassemble(t *testing.T, code []byte) (list []x86asm.Inst, offsets []int) {
	for at := 0; len(list) == 0 || list[len(list)-1].Op != x86asm.RET; {
		in, err := x86asm.Decode(code[at:], 64)
		if err != nil {
			t.Fatalf("at %d, % x: %v", at, code[at:min(len(code), at+15)], err)
		}
		list, offsets = append(list, in), append(offsets, at)
		at += in.Len
	}
	return list, offsets
}

// TestWellFormed needs no processor that runs the target.
func TestWellFormed(t *testing.T) {
	forTargets(t, func(t *testing.T, target loop.Target) {
		for seed := range 40 {
			k := looptest.NewCase(target, seed).Kernel
			code, _ := Emit(k, target)
			if again, _ := Emit(k, target); !bytes.Equal(code, again) {
				t.Fatalf("seed %d: the code differs between two calls", seed)
			}
			list, _ := disassemble(t, code)
			for _, in := range list {
				for _, arg := range in.Args {
					if m, ok := arg.(x86asm.Mem); ok {
						arg = m.Base
					}
					if arg == x86asm.RSP || arg == x86asm.RBP {
						t.Fatalf("seed %d: %v touches the stack", seed, in)
					}
				}
			}
		}
	})
}

// product writes a block of a matrix product with an epilogue, inside four more loops.
func product(target loop.Target, rows, columns int) *loop.Kernel {
	b := loop.NewBuilder(target, 4)
	lanes := target.Lanes(loop.F32)
	var nest func(depth int, left, right, out loop.Addr)
	nest = func(depth int, left, right, out loop.Addr) {
		if depth < 4 {
			b.For(3, func(i loop.Reg) {
				nest(depth+1, left.Indexed(i, 4096<<depth), right.Indexed(i, 8192<<depth), out.Indexed(i, 256<<depth))
			})
			return
		}
		scale := b.Broadcast(loop.F32, dtype.F32, loop.Addr{Operand: 4})
		sums := make([]loop.Reg, rows*columns)
		for i := range sums {
			sums[i] = b.Var(b.Float(loop.F32, 0))
		}
		b.For(256, func(k loop.Reg) {
			var panel []loop.Reg
			for c := range columns {
				panel = append(panel, b.Load(loop.F32, dtype.F32, right.Indexed(k, 256).Plus(4*lanes*c), lanes))
			}
			for r := range rows {
				x := b.Broadcast(loop.F32, dtype.F32, left.Indexed(k, 4).Plus(3136*r))
				for c, y := range panel {
					b.Update(sums[r*columns+c], loop.FMA, x, y, sums[r*columns+c])
				}
			}
		})
		for i, sum := range sums {
			b.Store(dtype.F32, out.Plus(64*i), b.Do(loop.Max, b.Do(loop.Mul, sum, scale), b.Float(loop.F32, 0.5)), lanes)
		}
	}
	nest(0, loop.Addr{Operand: 1}.Indexed(b.Tile(), 1<<20), loop.Addr{Operand: 2}, loop.Addr{Operand: 3}.Indexed(b.Tile(), 1<<20))
	return b.Kernel()
}

func TestProductLoop(t *testing.T) {
	for _, c := range []struct {
		target                    loop.Target
		rows, columns, broadcasts int
	}{{loop.AVX512, 6, 4, 6}, {loop.AVX512, 12, 2, 12}, {loop.AVX512, 24, 1, 0}, {loop.AVX2, 6, 2, 6}} {
		code, _ := Emit(product(c.target, c.rows, c.columns), c.target)
		list, offsets := disassemble(t, code)
		last := slices.IndexFunc(list, func(in x86asm.Inst) bool { return in.Op == x86asm.JNE })
		top := offsets[last+1] + int(list[last].Args[0].(x86asm.Rel))
		got := map[x86asm.Op]int{x86asm.VBROADCASTSS: 0}
		for _, in := range list[slices.Index(offsets, top) : last+1] {
			got[in.Op]++
		}
		want := map[x86asm.Op]int{
			x86asm.VMOVUPS: c.columns, x86asm.VBROADCASTSS: c.broadcasts, x86asm.VFMADD231PS: c.rows * c.columns,
			x86asm.ADD: 2, x86asm.SUB: 1, x86asm.JNE: 1,
		}
		if !maps.Equal(got, want) || top%32 != 0 {
			t.Errorf("%s %dx%d: the loop at %d has %v, want %v", c.target.Name, c.rows, c.columns, top, got, want)
		}
	}
}

func BenchmarkEmit(b *testing.B) {
	k := product(loop.AVX512, 6, 4)
	for b.Loop() {
		Emit(k, loop.AVX512)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*k.Regs), "ns/register")
}

// TestDotEncodings has GNU as's bytes for instructions that few processors run, and that x86asm does not know.
func TestDotEncodings(t *testing.T) {
	r := machine.InRegister
	memory := machine.Operand{Place: machine.Memory, Reg: 3, Value: 128}
	element := machine.Operand{Place: machine.Element, Reg: 3, Value: 128}
	for _, c := range []struct {
		text      string
		bytes     int
		op        loop.Op
		sum, a, b machine.Operand
		want      string
	}{
		{"vdpbf16ps zmm1, zmm2, zmm3", 64, loop.DotBF16, r(1), r(2), r(3), "62f26e4852cb"},
		{"vdpbf16ps zmm17, zmm30, zmm9", 64, loop.DotBF16, r(17), r(30), r(9), "62c20e4052c9"},
		{"vdpbf16ps zmm1, zmm2, [rbx+128]", 64, loop.DotBF16, r(1), r(2), memory, "62f26e48524b02"},
		{"vdpbf16ps zmm1, zmm2, dword bcst [rbx+128]", 64, loop.DotBF16, r(1), element, r(2), "62f26e58524b20"},
		{"vpdpbusd zmm17, zmm30, zmm9", 64, loop.DotU8I8, r(17), r(30), r(9), "62c20d4050c9"},
		{"{vex} vpdpbusd ymm1, ymm12, ymm9", 32, loop.DotU8I8, r(1), r(12), r(9), "c4c21d50c9"},
		{"{vex} vpdpbusd ymm1, ymm2, [rbx+128]", 32, loop.DotU8I8, r(1), r(2), memory, "c4e26d508b80000000"},
	} {
		e := &emitter{full: form{bytes: c.bytes}, avx512: c.bytes == 64}
		e.instr(&machine.Instr{Op: c.op, Kind: loop.I32, ArgKind: loop.I32, Dst: c.sum, Args: [3]machine.Operand{c.a, c.b, c.sum}})
		if got := hex.EncodeToString(e.code); got != c.want {
			t.Errorf("%s is %s, want %s", c.text, got, c.want)
		}
	}
}
