package spirv_test

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/plan"
)

// These tests need no device.

var (
	floats = []ir.DType{ir.F16, ir.F32, ir.F64}

	// least has no more than Vulkan promises.
	least = spirv.Device{Threads: 128, SharedBytes: 16 << 10}

	// large is like NVIDIA's.
	large = spirv.Device{
		Threads: 1024, SharedBytes: 48 << 10, Subgroup: 32, Float64: true,
		KeepsNaN: floats, KeepsSubnormals: floats[:1], RoundsToEven: floats,
		Matrices: []spirv.Matrix{{M: 16, N: 8, K: 16, Operands: ir.F16}, {M: 16, N: 16, K: 16, Operands: ir.F16}, {M: 16, N: 16, K: 16, Operands: ir.BF16}},
	}

	// wide has the largest subgroups of any GPU, and oblong matrices.
	wide = spirv.Device{Threads: 256, SharedBytes: 32 << 10, Subgroup: 128, Float64: true, Matrices: []spirv.Matrix{{M: 8, N: 16, K: 16, Operands: ir.F16}}}
)

// needs returns the threads and the shared memory that a module declares.
func needs(words []uint32) (threads, sharedBytes int) {
	const (
		opExecutionMode, opTypeInt, opTypeFloat, opTypeVector = 16, 21, 22, 23
		opTypeArray, opTypePointer, opConstant, opVariable    = 28, 32, 43, 59
		localSize, inWorkgroup                                = 17, 4
	)
	numbers := map[uint32]int{} // a type's bytes, or a constant's value
	for rest := words[5:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		switch op := rest[0] & 0xffff; {
		case op == opExecutionMode && rest[2] == localSize:
			threads = int(rest[3])
		case op == opTypeInt || op == opTypeFloat:
			numbers[rest[1]] = int(rest[2]) / 8
		case op == opTypeVector:
			numbers[rest[1]] = numbers[rest[2]] * int(rest[3])
		case op == opTypeArray:
			numbers[rest[1]] = numbers[rest[2]] * numbers[rest[3]]
		case op == opTypePointer:
			numbers[rest[1]] = numbers[rest[3]]
		case op == opConstant:
			numbers[rest[2]] = int(rest[3])
		case op == opVariable && rest[3] == inWorkgroup:
			sharedBytes += numbers[rest[1]]
		}
	}
	return threads, sharedBytes
}

// stagesOf returns the stages of a plan, and checks that they keep to the device's limits.
// Where the tests have Vulkan's tools, it validates them too.
func stagesOf(t *testing.T, p *plan.Plan, d spirv.Device) (all []spirv.Stage) {
	t.Helper()
	eachTask(p, func(task *plan.Task, commit bool) {
		if !hasShaders(task) {
			return
		}
		stages := mode{}.lower(task, commit, d)
		if again := (mode{}).lower(task, commit, d); !reflect.DeepEqual(stages, again) {
			t.Errorf("%s is lowered differently the second time, which would defeat the cache of pipelines", task.Name())
		}
		all = append(all, stages...)
	})
	for _, stage := range all {
		for _, s := range stage.Shaders {
			threads, shared := needs(s.Words)
			isFull := s.Subgroup == 0 || s.Subgroup == d.Subgroup && threads%s.Subgroup == 0
			if threads > d.Threads || shared > d.SharedBytes || slices.Max(s.Groups[:]) > 65_535 || !isFull {
				t.Errorf("a shader has %v workgroups of %d threads and %d bytes, in subgroups of %d, on %+v", s.Groups, threads, shared, s.Subgroup, d)
			}
			if os.Getenv("GRADC_TEST_GPU") != "" {
				validate(t, s.Words)
			}
		}
	}
	return all
}

func TestRandomGraphsKeepToTheLimitsOfDevices(t *testing.T) {
	for i := range *graphs {
		m, _ := randomGraph(t, *firstSeed+i)
		stagesOf(t, planOf(t, m), []spirv.Device{least, large, wide, large}[i%4])
	}
}

func matmul(sums, stored ir.DType, m, k, n int) func(d *draft) *ir.Value {
	return func(d *draft) *ir.Value {
		return d.Dot(ir.Formula{X: "mk", Y: "nk", Out: "mn"}, d.Convert(d.param(stored, m, k), sums), d.Convert(d.param(stored, n, k), sums))
	}
}

func softmax(rows, length int) func(d *draft) *ir.Value {
	return func(d *draft) *ir.Value {
		x := d.param(ir.F32, rows, length)
		e := d.Op(ir.Exp, d.Sub(x, d.Unreduce(d.Reduce(ir.Amax, x, 1), x.Shape, 1)))
		return d.Div(e, d.Unreduce(d.Sum(e, 1), x.Shape, 1))
	}
}

func scatterAdd(updates, width int) func(d *draft) *ir.Value {
	return func(d *draft) *ir.Value {
		return d.Op(ir.ScatterAdd, d.param(ir.F32, 1000, width), d.param(ir.I32, updates), d.param(ir.F32, updates, width))
	}
}

// Each stage is given as its workgroups times their threads, and then its tiles.
func TestShapesOfStages(t *testing.T) {
	for name, c := range map[string]struct {
		body func(d *draft) *ir.Value
		want string
	}{
		"a map has four lanes":               {func(d *draft) *ir.Value { return d.Neg(d.param(ir.F32, 1<<20)) }, "1024*256"},
		"a map of bytes has eight":           {func(d *draft) *ir.Value { return d.Neg(d.param(ir.I8, 1<<20)) }, "512*256"},
		"a huge map":                         {func(d *draft) *ir.Value { return d.Neg(d.param(ir.F32, 1<<20, 1<<20)) }, "1073758205*256"},
		"short rows share a workgroup":       {softmax(1<<16, 128), "2048*256"},
		"a long row has a workgroup":         {softmax(1024, 50_257), "1024*256"},
		"one very long row is split":         {softmax(1, 1<<22), "512*256, 512*256, 512*256"},
		"long columns are split":             {func(d *draft) *ir.Value { return d.Sum(d.param(ir.F64, 1<<17, 64), 0) }, "512*256, 2*256"},
		"short columns get many workgroups":  {func(d *draft) *ir.Value { return d.Sum(d.param(ir.F32, 1024, 384), 0) }, "48*256"},
		"a large matmul":                     {matmul(ir.F32, ir.F32, 4096, 4096, 4096), "1024*256 128x128x16 128x64x16 64x64x16 32x32x32"},
		"a large matmul of F64":              {matmul(ir.F64, ir.F64, 4096, 4096, 4096), "4096*256 64x64x16 32x32x32"},
		"a large matmul of BF16":             {matmul(ir.F32, ir.BF16, 4096, 4096, 4096), "1024*256 128x128x32 128x64x32 64x64x32 32x32x32"},
		"a large matmul of F16":              {matmul(ir.F32, ir.F16, 1000, 50_001, 5000), "320*256 128x128x32 128x64x32 64x64x32 32x32x32"},
		"a weight's gradient has long parts": {matmul(ir.F32, ir.F32, 768, 8192, 768), "252*256 128x128x16 128x64x16 64x64x16 32x32x32, 576*256"},
		"a small matmul has short parts":     {matmul(ir.F32, ir.F32, 128, 784, 256), "160*64 32x32x32 128x64x16 64x64x16, 128*256"},
		"a thin matmul has thin tiles":       {matmul(ir.F32, ir.F32, 1<<16, 64, 10), "512*64 128x16x16 64x16x16 32x16x32"},
		"a running sum":                      {func(d *draft) *ir.Value { return d.Emit(ir.CumSum, ir.Attrs{}, d.param(ir.F32, 1<<16)) }, "16*256, 1*256, 1*32, 1*32, 1*32, 1*256, 16*256"},
		"a sort":                             {func(d *draft) *ir.Value { return d.Emit(ir.ArgSort, ir.Attrs{}, d.param(ir.F32, 8192)) }, "32*256, 32*256, 32*256"},
		"one update is not sorted":           {scatterAdd(1, 256), "250*256, 1*256"},
		"many updates are summed in levels":  {scatterAdd(1<<14, 256), "64*256, 64*256, 64*256, 250*256, 128*256, 4*256, 4096*256"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDraft(1)
			p := planOf(t, d.module(c.body(d)))
			var got []string
			for _, s := range stagesOf(t, p, large) {
				first := s.Shaders[0]
				threads, _ := needs(first.Words)
				text := fmt.Sprintf("%d*%d", first.Groups[0]*first.Groups[1]*first.Groups[2], threads)
				for _, shader := range s.Shaders {
					text += " " + shader.Name
				}
				got = append(got, strings.TrimSpace(text))
			}
			if got := strings.Join(got, ", "); got != c.want {
				t.Errorf("the stages are %q, want %q", got, c.want)
			}
			stagesOf(t, p, least)
			stagesOf(t, p, wide)
		})
	}
}

func TestLikePartsOfAConcatenationShareTheirShader(t *testing.T) {
	d := newDraft(1)
	stages := stagesOf(t, planOf(t, d.module(d.Emit(ir.Concat, ir.Attrs{}, d.param(ir.F32, 8), d.param(ir.F32, 8)))), large)
	if !reflect.DeepEqual(stages[0].Shaders, stages[1].Shaders) || !stages[1].Concurrent {
		t.Error("the second part has another shader, or waits for the first")
	}
	if want := []spirv.Arg{{Index: 1}, {Index: 2, Offset: 32, Writes: true}}; !slices.Equal(stages[1].Args, want) {
		t.Errorf("the second part has the arguments %+v, want %+v", stages[1].Args, want)
	}
}

func TestFloat64NeedsNothingOfTheDevice(t *testing.T) {
	d := newDraft(1)
	p := planOf(t, d.module(d.Convert(d.Op(ir.Exp, d.Convert(d.param(ir.F32, 8), ir.F64)), ir.F32)))
	asksForIt := func(device spirv.Device) bool {
		const opCapability, float64 = 2<<16 | 17, 10
		for rest := stagesOf(t, p, device)[0].Shaders[0].Words[5:]; rest[0] == opCapability; rest = rest[2:] {
			if rest[1] == float64 {
				return true
			}
		}
		return false
	}
	if asksForIt(least) || !asksForIt(large) {
		t.Error("the capability does not follow the device")
	}
}

func TestOnlyLikeHalvesAreMultipliedAsMatrices(t *testing.T) {
	for _, c := range []struct {
		a, b ir.DType
		want bool
	}{{ir.F16, ir.F16, true}, {ir.BF16, ir.BF16, true}, {ir.F16, ir.BF16, false}, {ir.F32, ir.F16, false}, {ir.F32, ir.F32, false}} {
		d := newDraft(1)
		y := d.Dot(ir.Formula{X: "mk", Y: "kn", Out: "mn"}, d.Convert(d.param(c.a, 64, 64), ir.F32), d.Convert(d.param(c.b, 64, 64), ir.F32))
		const multiplyAdd = 6<<16 | 4459 // the first word of an OpCooperativeMatrixMulAddKHR
		if got := slices.Contains(stagesOf(t, planOf(t, d.module(y)), large)[0].Shaders[0].Words, multiplyAdd); got != c.want {
			t.Errorf("%v times %v uses cooperative matrices: %v", c.a, c.b, got)
		}
	}
}
