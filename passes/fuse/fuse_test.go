package fuse_test

import (
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/fuse"
	"github.com/gradc/gradc/passes/target"
)

// kernels fuses a function's body, and returns the ops of each kernel: "exp+sum, dot".
func kernels(t *testing.T, on target.Target, body string) string {
	m := irtest.Parse(t, "param w: f32[64,128] = fill(0)\nfunc F {\n%x: f32[64,128] = input x\n%z: f32[64,128] = input z\n"+body+"\n}")
	fuse.Run(m.Funcs[0], on)
	if err := ir.Verify(m); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, n := range m.Funcs[0].Body.Nodes {
		if n.Op != ir.Kernel {
			continue
		}
		var ops []string
		for _, inner := range n.Regions[0].Nodes {
			if !kernel.IsRematerializable(inner.Results[0]) {
				ops = append(ops, string(inner.Op))
			}
		}
		all = append(all, strings.Join(ops, "+"))
	}
	return strings.Join(all, ", ")
}

func TestKernels(t *testing.T) {
	for _, c := range []struct {
		name, body, want string
		change           func(*target.Target) // to the CPU, if any
	}{
		{
			name: "a matmul takes its epilogue",
			body: `%d: f32[64,64] = dot %x, %z formula="mk,nk->mn"
				%y: f32[64,64] = tanh %d
				output y = %y`,
			want: "dot+tanh",
		},
		{
			name: "but no reduction, and not its operands",
			body: `%e: f32[64,128] = exp %x
				%d: f32[64,64] = dot %e, %z formula="mk,nk->mn"
				%y: f32[64] = sum %d axes=[1]
				output y = %y`,
			want: "exp, dot, sum",
		},
		{
			name: "a row goes through several reductions",
			body: `%m: f32[64] = amax %x axes=[1]
				%b: f32[64,128] = broadcast %m axes=[0]
				%d: f32[64,128] = sub %x, %b
				%y: f32[64] = sum %d axes=[1]
				output y = %y`,
			want: "amax+sub+sum",
		},
		{
			name: "which must have the same axes",
			body: `%a: f32[64] = sum %x axes=[1]
				%b: f32[128] = sum %x axes=[0]
				output a = %a
				output b = %b`,
			want: "sum, sum",
		},
		{
			name: "a scatter computes its update as it goes",
			body: `%i: i32[64] = input i
				%t: f32[64,128] = exp %z
				%rows: f32[64,128] = gather %x, %i
				%u: f32[64,128] = mul %rows, %z
				%y: f32[64,128] = scatter_add %t, %i, %u
				output y = %y`,
			want: "exp, gather+mul+scatter_add",
		},
		{
			name: "but not from the rows that it changes",
			body: `%i: i32[64] = input i
				%t: f32[64,128] = exp %z
				%rows: f32[64,128] = gather %t, %i
				%u: f32[64,128] = mul %rows, %z
				%y: f32[64,128] = scatter_add %t, %i, %u
				output y = %y`,
			want: "exp, gather, mul+scatter_add",
		},
		{
			name: "nor if it changes a variable",
			body: `%i: i32[64] = input i
				%w: f32[64,128] = load w
				%u: f32[64,128] = mul %x, %z
				%y: f32[64,128] = scatter_add %w, %i, %u
				store w = %y`,
			want: "mul, scatter_add",
		},
		{
			name: "siblings read their tensor once",
			body: `%a: f32[64,128] = exp %x
				%b: f32[64,128] = sin %x
				output a = %a
				output b = %b`,
			want: "exp+sin",
		},
		{
			name: "a node joins its users before its source",
			body: `%d: f32[64,64] = dot %x, %z formula="mk,nk->mn"
				%e: f32[64,64] = exp %d
				%y: f32[64] = sum %e axes=[1]
				output d = %d
				output y = %y`,
			want: "dot, exp+sum",
		},
		{
			name: "no merge makes a cycle",
			body: `%e: f32[64,128] = exp %x
				%c: f32[64,128] = cumsum %e
				%y: f32[64,128] = add %e, %c
				output y = %y`,
			want: "exp, cumsum, add",
		},
		{
			name: "a cheap value is made again for each user",
			body: `%n: f32[64,128] = neg %x
				%a: f32[64] = sum %n axes=[1]
				%b: f32[128] = sum %n axes=[0]
				output a = %a
				output b = %b`,
			want: "neg+sum, neg+sum",
		},
		{
			name: "unless it stays in the cache",
			body: `%n: f32[64,128] = neg %x
				%a: f32[64] = sum %n axes=[1]
				%b: f32[128] = sum %n axes=[0]
				output a = %a
				output b = %b`,
			want:   "neg+sum, sum",
			change: func(t *target.Target) { t.CachedElements = 64 * 128 },
		},
		{
			name: "or reads two large tensors",
			body: `%n: f32[64,128] = sub %x, %z
				%a: f32[64] = sum %n axes=[1]
				%b: f32[128] = sum %n axes=[0]
				output a = %a
				output b = %b`,
			want: "sub+sum, sum",
		},
		{
			name: "a norm with a clamp is made again, with its FMA",
			body: `%g: f32[128] = input g
				%b: f32[64,128] = broadcast %g axes=[1]
				%c: f32[64,128] = sub %x, %b
				%m: f32[64,128] = mul %c, %b
				%a: f32[64,128] = add %m, %b
				%r: f32[64,128] = max %a, %b
				%p: f32[64] = sum %r axes=[1]
				%q: f32[128] = sum %r axes=[0]
				output p = %p
				output q = %q`,
			want: "sub+mul+add+max+sum, sub+mul+add+max+sum",
		},
		{
			name: "a pad joins the kernel of its operand",
			body: `%e: f32[64,128] = exp %x
				%zero: f32[] = const 0
				%y: f32[66,128] = pad %e, %zero step=[1,1] low=[1,0] high=[1,0]
				output y = %y`,
			want: "exp+pad",
		},
		{
			name: "if the target allows",
			body: `%e: f32[64,128] = exp %x
				%zero: f32[] = const 0
				%y: f32[66,128] = pad %e, %zero step=[1,1] low=[1,0] high=[1,0]
				output y = %y`,
			want:   "exp, pad",
			change: func(t *target.Target) { t.FusesPlacements = false },
		},
		{
			name: "and it stores whole vectors",
			body: `%e: f32[64,128] = exp %x
				%zero: f32[] = const 0
				%y: f32[64,255] = pad %e, %zero step=[1,2] low=[0,0] high=[0,0]
				output y = %y`,
			want: "exp, pad",
		},
		{
			name: "and it leaves a matmul its rows",
			body: `%d: f32[64,64] = dot %x, %z formula="mk,nk->mn"
				%r: f32[16,4,64] = reshape %d
				%zero: f32[] = const 0
				%y: f32[16,6,64] = pad %r, %zero step=[1,1,1] low=[0,1,0] high=[0,1,0]
				output y = %y`,
			want: "dot, pad",
		},
		{
			name: "an unwindow joins too",
			body: `%a: f32[4,8,3] = input a
				%e: f32[4,8,3] = exp %a
				%y: f32[9,8] = unwindow %e axes=[0] size=[3] step=[2] dilate=[1]
				output y = %y`,
			want: "exp+unwindow",
		},
		{
			name: "a view without strides is copied",
			body: `%t: f32[128,64] = transpose %x axes=[1,0]
				%r: f32[8192] = reshape %t
				%s: f32[100] = slice %r start=[1] size=[100] step=[1]
				%y: f32[100] = exp %s
				output y = %y`,
			want: "copy, exp",
		},
		{
			name: "a matmul copies only the operand that it cannot read",
			body: `%a: f32[4,2,3] = input a
				%b: f32[5,3,2] = input b
				%at: f32[4,3,2] = transpose %a axes=[0,2,1]
				%bt: f32[5,2,3] = transpose %b axes=[0,2,1]
				%u: f32[4,6] = reshape %at
				%v: f32[5,6] = reshape %bt
				%y: f32[4,5] = dot %u, %v formula="mk,nk->mn"
				output y = %y`,
			want: "copy, dot",
		},
		{
			name: "a gradient's check does not overtake the check of the loss",
			body: `%e: f32[64,128] = exp %x
				%c: f32[64,128] = cumsum %e
				%ok: f32[64,128] = check_finite %c
				gradient:
				%g: f32[64,128] = check_finite %e
				output ok = %ok
				output g = %g`,
			want: "exp, cumsum, check_finite, check_finite",
		},
		{
			name: "a neighbour that needed rows joins in the second round",
			body: `%n: f32[64] = input n
				%e: f32[64] = exp %n
				%b: f32[64,128] = broadcast %e axes=[0]
				%m: f32[64,128] = mul %x, %b
				%c: f32[64,128] = cumsum %m
				%y: f32[64] = sum %m axes=[1]
				output e = %e
				output c = %c
				output y = %y`,
			want: "exp+mul+sum, cumsum",
		},
		{
			name: "types of other widths keep apart",
			body: `%e: f32[64,128] = exp %x
				%d: f64[64,128] = convert %e
				%y: f64[64,128] = sin %d
				output y = %y`,
			want: "exp, convert, sin",
		},
		{
			name: "but not on a target that mixes them",
			body: `%e: f32[64,128] = exp %x
				%d: f64[64,128] = convert %e
				%y: f64[64,128] = sin %d
				output y = %y`,
			want:   "exp+convert+sin",
			change: func(t *target.Target) { t.LaneBytes = nil },
		},
		{
			name: "costly work for each short row has its own vectors",
			body: `%s: f32[64] = sum %x axes=[1]
				%y: f32[64] = sin %s
				output y = %y`,
			want: "sum, sin",
		},
		{
			name: "a map that transposes is no epilogue",
			body: `%d: f32[128,128] = dot %x, %z formula="km,kn->mn"
				%v: f32[128,128] = input v
				%t: f32[128,128] = transpose %v axes=[1,0]
				%s: f32[128,128] = add %d, %t
				%y: f32[128,128] = tanh %s
				output y = %y`,
			want: "dot, add+tanh",
		},
		{
			name: "and takes no reduction",
			body: `%v: f32[128,64] = input v
				%t: f32[64,128] = transpose %v axes=[1,0]
				%s: f32[64,128] = mul %x, %t
				%y: f32[64] = sum %s axes=[1]
				output y = %y`,
			want: "mul, sum",
		},
		{
			name: "unless the target has no blocks to lose",
			body: `%v: f32[128,64] = input v
				%t: f32[64,128] = transpose %v axes=[1,0]
				%s: f32[64,128] = mul %x, %t
				%y: f32[64] = sum %s axes=[1]
				output y = %y`,
			want:   "mul+sum",
			change: func(t *target.Target) { t.TransposesByBlocks = false },
		},
		{
			name: "a costly op keeps its long rows",
			body: `%v: f32[2,4096] = input v
				%t: f32[4096,2] = transpose %v axes=[1,0]
				%r: f32[64,128] = reshape %t
				%s: f32[64,128] = add %x, %r
				%y: f32[64,128] = erf %s
				output y = %y`,
			want: "add, erf",
		},
		{
			name: "but a cheap one may lose them",
			body: `%v: f32[2,4096] = input v
				%t: f32[4096,2] = transpose %v axes=[1,0]
				%r: f32[64,128] = reshape %t
				%s: f32[64,128] = add %x, %r
				%y: f32[64,128] = abs %s
				output y = %y`,
			want: "add+abs",
		},
		{
			name: "a kernel has a limit",
			body: `%a: f32[64,128] = exp %x
				%b: f32[64,128] = sin %a
				%y: f32[64,128] = cos %b
				output y = %y`,
			want:   "exp, sin+cos",
			change: func(t *target.Target) { t.MaxKernelOps = 2 },
		},
		{
			name: "an update keeps to itself, to run in the commit",
			body: `%w: f32[64,128] = load w
				%e: f32[64,128] = exp %x
				%ok: f32[64,128] = check_finite %e
				%next: f32[64,128] = sub %w, %ok
				store w = %next`,
			want: "exp+check_finite, sub",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			on := target.CPU()
			if c.change != nil {
				c.change(&on)
			}
			if got := kernels(t, on, c.body); got != c.want {
				t.Errorf("got the kernels %s, want %s", got, c.want)
			}
		})
	}
}
