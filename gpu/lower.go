package gpu

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/codegen/signature"
	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/codegen/steps"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/plan/arena"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/program"
	"golang.org/x/sync/errgroup"
)

// gpuTarget returns the passes' view of a GPU. Its figures follow from how GPUs work: none was measured.
func gpuTarget() target.Target {
	return target.Target{
		Name:           name,
		Lanes:          32,
		CachedElements: 0, // a value that is stored costs a dispatch and a barrier, however small it is
		MaxKernelOps:   96,
		FeedsScatters:  true,
		MinMatmulSide:  4,
		ChunkBytes:     256 << 20,
		MinChunkRows:   1024,
		AttentionSide:  1024, // each block is a round trip to the host
		Align:          vulkan.Align,
		AnnealingSteps: arena.Thorough,
	}
}

// workspaces is the memory that the partial sums of successive kernels are spread over. In one
// place, each such kernel would wait for the one before it.
const workspaces = 16 << 20

// A lowerer turns plans into functions for one device.
type lowerer struct{ device *vulkan.Physical }

// A lowering is the shaders of one kernel or copy. Repeated layers share it.
type lowering struct {
	task   *plan.Task
	site   spirv.Site
	stages []spirv.Stage
	steps  []steps.Stage
}

// lowerings are those of one function.
type lowerings struct {
	all    []*lowering
	byKey  map[string]*lowering
	byTask map[*plan.Task]*lowering
}

func (ls *lowerings) add(tasks []*plan.Task, commit bool) {
	for _, t := range tasks {
		ls.add(t.Body, commit)
		ls.add(t.Else, commit)
		var key string
		switch t.Kind {
		case program.Run:
			key = rewrite.Key(t.Kernel.Region)
		case program.Copy:
			key = fmt.Sprint("copy ", t.In[0].Type.Bytes())
		default:
			continue
		}
		site := spirv.SiteOf(t, commit)
		key += fmt.Sprint(site)
		if ls.byKey[key] == nil {
			ls.byKey[key] = &lowering{task: t, site: site}
			ls.all = append(ls.all, ls.byKey[key])
		}
		ls.byTask[t] = ls.byKey[key]
	}
}

func (w lowerer) lower(p *plan.Plan, variables signature.Variables) (*program.Func, *postmortem.Record, error) {
	ls := &lowerings{byKey: map[string]*lowering{}, byTask: map[*plan.Task]*lowering{}}
	ls.add(p.Prepare, false)
	ls.add(p.Compute, false)
	ls.add(p.Commit, true)

	var emitting errgroup.Group
	emitting.SetLimit(runtime.GOMAXPROCS(0))
	for _, l := range ls.all {
		emitting.Go(func() error {
			l.stages = w.emit(l)
			return nil
		})
	}
	emitting.Wait()

	var dispatches []program.Dispatch
	for _, l := range ls.all {
		for _, s := range l.stages {
			stage := steps.Stage{Kernel: len(dispatches), FLOPs: s.FLOPs, Workspace: s.Workspace, Checks: s.Checks}
			for _, arg := range s.Args {
				stage.Args = append(stage.Args, steps.Arg{Index: arg.Index, Offset: arg.Offset})
			}
			l.steps = append(l.steps, stage)
			dispatches = append(dispatches, w.dispatch(l, s))
		}
	}
	f, record, err := steps.Write(p, steps.Backend{
		Variables:  variables,
		Stages:     func(t *plan.Task) []steps.Stage { return ls.byTask[t].steps },
		Workspaces: workspaces,
	})
	if err != nil {
		return nil, nil, err
	}
	f.Dispatches = dispatches
	for _, d := range dispatches {
		for _, s := range d.Shaders {
			f.CodeBytes += 4 * len(s.Words)
		}
	}
	return f, record, nil
}

func (w lowerer) emit(l *lowering) []spirv.Stage {
	if l.task.Kind == program.Run {
		return spirv.Lower(l.task.Kernel, l.site, w.device.Shaders)
	}
	if bytes := l.task.In[0].Type.Bytes(); bytes > 0 {
		return []spirv.Stage{spirv.Copy(bytes, l.site, w.device.Shaders)}
	}
	return nil
}

// dispatch returns a stage as the device sees it.
func (w lowerer) dispatch(l *lowering, s spirv.Stage) program.Dispatch {
	d := program.Dispatch{Concurrent: s.Concurrent}
	for _, shader := range s.Shaders {
		d.Shaders = append(d.Shaders, program.Shader(shader))
	}
	operands := slices.Concat(l.task.In, l.task.Out)
	traffic := 0
	for i, arg := range s.Args {
		bytes := s.Workspace
		if arg.Index < len(operands) {
			bytes = operands[arg.Index].Type.Bytes()
		}
		a := program.Arg{Operand: i, Bytes: bytes - arg.Offset, Writes: arg.Writes, Skew: arg.Offset % program.Align}
		if l.task.Kind == program.Copy {
			a.Operand = 1 - arg.Index // a step has the destination first
		}
		d.Args = append(d.Args, a)
		if !s.Concurrent { // or it has only a part, which the first stage has counted
			traffic += a.Bytes
		}
	}
	speed := slowest[w.device.Kind]
	d.Nanos = dispatchNanos + s.FLOPs*w.slowdown(l.task)/speed.flops + traffic/speed.bytes
	return d
}

// slowdown returns how many times longer the arithmetic of a task takes than that of F32 would.
func (w lowerer) slowdown(t *plan.Task) int {
	switch {
	case t.Kind != program.Run || !spirv.HasF64(t.Kernel):
		return 1
	case !w.device.Shaders.Float64:
		return emulationSlowdown
	case w.device.Kind == vulkan.Software:
		return 1
	}
	return float64Slowdown
}

// slowest has what a slow device of each kind does in a nanosecond. It decides only where a
// long step is split, so it need not be right within a factor of two.
var slowest = [...]struct{ flops, bytes int }{
	vulkan.Discrete:   {500, 50},
	vulkan.Integrated: {50, 10},
	vulkan.Software:   {10, 5},
}

const (
	dispatchNanos     = 5000
	float64Slowdown   = 16
	emulationSlowdown = 512
)
