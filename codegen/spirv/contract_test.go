package spirv_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/runtime/program"
)

func TestFirstFailedCheckIsReportedAndStopsTheCommit(t *testing.T) {
	m := irtest.Parse(t, `state w: f32[3,1031] = fill(0)
		state old: f32[3,1031] = fill(0)
		func F {
			%x: f32[3,1031] = input x
			%w: f32[3,1031] = load w
			%ok: bool[3,1031] = le %w, %x
			%a: f32[3,1031] = check_finite %x code="non-finite" message="finite"
			%b: f32[3,1031] = check %a, %ok code="non-finite" message="ordered"
			%s: f32[3] = sum %b axes=[1]
			%c: f32[3] = check_finite %s code="non-finite" message="sum"
			%next: f32[3,1031] = add %w, %b
			store w = %next
			store old = %w
		}`)
	const last = 3*1031 - 1
	for want, changes := range map[string]map[int]float32{
		"":        {},
		"finite":  {0: -1, last: float32(math.Inf(1))},
		"ordered": {last: -1},
		"sum":     {last - 1: math.MaxFloat32, last: math.MaxFloat32},
	} {
		for _, how := range []mode{{}, {tiny: true}} {
			full := func(v float32) *ir.Array { return ir.ArrayOf(slices.Repeat([]float32{v}, last+1), 3, 1031) }
			args := map[string]*ir.Array{"x": full(2), "w": full(1), "old": full(0)}
			for i, v := range changes {
				ir.Elems[float32](args["x"])[i] = v
			}
			got, _, err := execute(t, planOf(t, m), args, how)
			w, old := 1.0, 0.0
			if want == "" {
				w, old = 3, 1
			}
			failed, _ := errors.AsType[failure](err)
			if want == "" && err != nil || want != "" && (failed.Node == nil || failed.Attrs.Message != want) {
				t.Errorf("%+v: the error is %v, want the check %q", how, err, want)
			}
			if got[0].At(7) != w || got[1].At(7) != old {
				t.Errorf("%+v, failing %q: the variables hold %v and %v, want %v and %v", how, want, got[0].At(7), got[1].At(7), w, old)
			}
		}
	}
}

func TestMoreOperandsThanThePushConstantsHold(t *testing.T) {
	d := newDraft(1)
	total := d.small(ir.F32, 100)
	for range 2 * spirv.InlineArgs {
		total = d.Sub(d.small(ir.F32, 100), total)
	}
	d.exact(t, mode{watch: true}, total)
}

func TestMoreWorkgroupsThanOneAxisHolds(t *testing.T) {
	const n = 1<<24 + 4099
	d := newDraft(1)
	p := planOf(t, d.module(d.Convert(d.Op(ir.Rem, d.Iota([]int{n}, 0), d.Full(ir.Type{DType: ir.I32, Shape: []int{n}}, 251)), ir.U8)), "hoist")
	agree(t, p, nil, mode{}, func(got []*ir.Array) error {
		for i, v := range got[0].Data {
			if int(v) != i%251 {
				return fmt.Errorf("element %d is %d", i, v)
			}
		}
		return nil
	})
}

// No device need have room for these tables: only their last rows exist, and the shader is given
// the address at which the first would be. The first two have 32-bit indices, and more than 2³¹ bytes.
func TestEndsOfHugeTensors(t *testing.T) {
	device := gputest.Device(t)
	const width = 64
	rows := make([]float32, 2*width)
	for i := range rows {
		rows[i] = float32(i)
	}
	for _, size := range []int{1<<23 + 1, 1 << 24, 1<<25 + 1, 1<<31 - 1} {
		d := newDraft(1)
		table := d.param(ir.F32, size, width)
		picked := d.Emit(ir.Gather, ir.Attrs{}, table, d.Convert(d.Shift(d.Convert(d.Iota([]int{2}, 0), ir.F64), float64(size-2)), ir.I32))
		p := planOf(t, d.module(d.Add(picked, d.SliceAxis(table, 0, size-2, 2, 1))), "hoist", "simplify")
		if len(p.Compute) > 2 {
			t.Fatalf("the plan has more than the indices and one kernel:\n%v", p)
		}

		memory, err := device.Upload(slices.Concat(ir.ArrayOf(rows, 2*width).Data, make([]byte, p.Arena)))
		if err != nil {
			t.Fatal(err)
		}
		arena := memory.(*vulkan.Buffer).Address() + 2*width*4
		for _, task := range p.Compute {
			stages := mode{}.lower(task, false, device.Shaders)
			var push spirv.Push
			for i, arg := range stages[0].Args {
				at := slices.Concat(task.In, task.Out)[arg.Index]
				push.Args[i] = arena + uint64(at.Offset)
				if at.Space == program.InInput {
					push.Args[i] = arena - uint64(table.Bytes())
				}
			}
			if _, err := device.Run(program.Shader(stages[0].Shaders[0]), push); err != nil {
				t.Fatal(err)
			}
		}
		after, err := memory.CopyOut()
		if err != nil {
			t.Fatal(err)
		}
		got := ir.Array{Type: picked.Type, Data: after[2*width*4+p.Results[0].Offset:]}
		for i, v := range rows {
			if got.At(i) != float64(2*v) {
				t.Fatalf("with %d rows, element %d is %v, want %v", size, i, got.At(i), 2*v)
			}
		}
	}
}
