//go:build (linux || darwin || windows) && (amd64 || arm64)

package vulkan_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen/postmortem"
	"github.com/gradc/gradc/codegen/signature"
	_ "github.com/gradc/gradc/gpu"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/gpu/vulkan/vk"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/jit/accelerator"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/runtime/program"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const side = 40

func regression(g *builder.Graph) {
	fc := nn.NewLinear(g.Scope("fc"), side, side)
	opt := optim.NewSGD(g.Scope("sgd"), g.Params(), optim.LR(0.1))
	g.TrainFunc("Step", func(f *builder.Func) {
		l := fc.Apply(f.Input("x", ir.F32, side, side)).Tanh().Square().Mean()
		opt.Step(l.Backward())
		f.Output("loss", l)
	})
}

var batch = func() []float32 {
	x := make([]float32, side*side)
	for i := range x {
		x[i] = float32(i%13) / 7
	}
	return x
}()

// compileOn compiles the regression for d, with each dispatch changed by edit.
func compileOn(t *testing.T, d *vulkan.Device, edit func(*program.Dispatch)) *gradc.Program {
	t.Helper()
	accelerator.Register("edited", func(string) (*accelerator.Backend, error) {
		b, err := accelerator.Find("vulkan")(fmt.Sprint(d.Index))
		succeed(t, err)
		lower := b.Lower
		b.Device = d
		b.Lower = func(p *plan.Plan, v signature.Variables) (*program.Func, *postmortem.Record, error) {
			f, record, err := lower(p, v)
			succeed(t, err)
			for i := range f.Dispatches {
				edit(&f.Dispatches[i])
			}
			return f, record, nil
		}
		return b, nil
	})
	p, err := gradc.Compile(regression, gradc.Backend("edited"))
	succeed(t, err)
	return p
}

// withATwin gives a dispatch a second shader, which differs from the first only in the number of its generator.
func withATwin(dispatch *program.Dispatch) {
	twin := dispatch.Shaders[0]
	twin.Name += " again"
	twin.Words = slices.Clone(twin.Words)
	twin.Words[2]++
	dispatch.Shaders = append(dispatch.Shaders, twin)
}

func unchanged(*program.Dispatch) {}

// outcome returns the losses of two steps, and the checkpoint after them.
func outcome(p *gradc.Program) []byte {
	var text bytes.Buffer
	for range 2 {
		var loss float32
		fmt.Fprintln(&text, p.Func("Step").Call(batch, &loss), loss)
	}
	fmt.Fprintln(&text, p.SaveTo(&text))
	return text.Bytes()
}

// All other tests rely on this: on a driver that runs dispatches in order, a dependence that is overlooked still gives a wrong result.
func TestAMissingDependenceShows(t *testing.T) {
	d := gputest.Device(t)
	if d.Kind != vulkan.Software {
		t.Skip("a race need not show on a real GPU")
	}
	first := true
	hideOneWrite := func(dispatch *program.Dispatch) {
		for i := range dispatch.Args {
			dispatch.Args[i].Writes = dispatch.Args[i].Writes && !first
		}
		first = false
	}
	if bytes.Equal(outcome(compileOn(t, d, hideOneWrite)), outcome(compileOn(t, d, unchanged))) {
		t.Error("the result is the same")
	}
}

func TestTheRecordedBarriersSufficeAndAreNeeded(t *testing.T) {
	want := outcome(compileOn(t, gputest.Device(t), unchanged))
	d := vulkan.Private(t, false)
	dropped, barriers := 0, 0
	d.Reorder(func() bool {
		barriers++
		return barriers == dropped
	})
	if got := outcome(compileOn(t, d, unchanged)); !bytes.Equal(got, want) || barriers == 0 {
		t.Fatalf("with %d barriers the outcome is %.60q, want %.60q", barriers, got, want)
	}
	for dropped = barriers; dropped > 0 && d.Kind == vulkan.Software; dropped-- {
		barriers = 0
		// What an earlier run has left in the arena must not stand in for a result.
		rubbish, err := d.Upload(bytes.Repeat([]byte{0xff}, 1<<20))
		succeed(t, err)
		rubbish.Free()
		if bytes.Equal(outcome(compileOn(t, d, unchanged)), want) {
			t.Errorf("without barrier %d of %d the outcome is the same", dropped, barriers)
		}
	}
}

func TestLongStepsAreSplitAndCanBeCancelled(t *testing.T) {
	d := gputest.Device(t)
	want := outcome(compileOn(t, d, unchanged))
	p := compileOn(t, d, func(dispatch *program.Dispatch) { dispatch.Nanos = int(2 * time.Second) })

	before := d.Counts()
	err := p.Func("Step").CallContext(&untilSubmitted{t.Context(), d, before.Submissions + 2}, batch, nil)
	cancelled := d.Counts()
	if !errors.Is(err, context.Canceled) || cancelled.Submissions != before.Submissions+2 {
		t.Errorf("the error is %v, after %d submissions", err, cancelled.Submissions-before.Submissions)
	}
	if got := outcome(p); !bytes.Equal(got, want) {
		t.Errorf("the outcome is %.60q, want %.60q", got, want)
	}
	if n := d.Counts().Submissions - cancelled.Submissions; n < 20 {
		t.Errorf("two steps took %d submissions", n)
	}
}

// An untilSubmitted is a context that ends with some submission.
type untilSubmitted struct {
	context.Context
	device *vulkan.Device
	last   int
}

func (c *untilSubmitted) Err() error {
	if c.device.Counts().Submissions >= c.last {
		return context.Canceled
	}
	return nil
}

// failing returns a vkQueueSubmit that submits nothing.
func failing(r vk.Result) uintptr {
	return purego.NewCallback(func(_, _, _, _ uintptr) uintptr { return uintptr(r) })
}

// A driver may find only at a submission that another program has taken the memory.
func TestASubmissionThatLacksMemoryLosesNothing(t *testing.T) {
	want := outcome(compileOn(t, gputest.Device(t), unchanged))
	d := vulkan.Private(t, false)
	p := compileOn(t, d, unchanged)
	succeed(t, p.SaveTo(new(bytes.Buffer)))
	driver := d.SubmitWith(failing(vk.ErrorOutOfDeviceMemory))
	_, uploadErr := d.Upload([]byte{1})
	for i, err := range []error{p.Func("Step").Call(batch, nil), p.SaveTo(new(bytes.Buffer)), uploadErr} {
		if !strings.Contains(fmt.Sprint(err), d.Name+" has too little memory") {
			t.Errorf("use %d gives the error %v", i, err)
		}
	}
	d.SubmitWith(driver)
	if got := outcome(p); !bytes.Equal(got, want) {
		t.Errorf("the outcome is %.60q, want %.60q", got, want)
	}
}

func TestALostDeviceFailsForGood(t *testing.T) {
	d := vulkan.Private(t, false)
	p := compileOn(t, d, unchanged)
	d.SubmitWith(failing(vk.ErrorDeviceLost))
	for i, err := range []error{
		p.Func("Step").Call(batch, nil),
		p.Func("Step").Call(batch, nil),
		p.Get("fc.bias", new([]float32)),
		p.Set(map[string]any{"fc.weight": batch}),
		p.SaveTo(new(bytes.Buffer)),
	} {
		if text := fmt.Sprint(err); !strings.Contains(text, d.Name+" is lost (VK_ERROR_DEVICE_LOST)") || !strings.Contains(text, "checkpoint") {
			t.Errorf("use %d gives the error %v", i, err)
		}
	}
}

func TestTuningIsKeptAndTheCacheCanDoNoHarm(t *testing.T) {
	want := outcome(compileOn(t, gputest.Device(t), unchanged))
	root := t.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "LocalAppData", "HOME"} {
		t.Setenv(variable, root)
	}
	// trials compiles as a new process would, and returns how many shaders that timed.
	trials := func() int {
		d := vulkan.Private(t, true)
		p := compileOn(t, d, withATwin)
		n := d.Counts().Dispatches
		if got := outcome(p); !bytes.Equal(got, want) {
			t.Errorf("the outcome is %.60q, want %.60q", got, want)
		}
		return n
	}
	counts := []int{trials(), trials()}

	dir, err := os.UserCacheDir()
	succeed(t, err)
	dir = filepath.Join(dir, "gradc")
	succeed(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "-d") { // the entries' data
			return err
		}
		data, err := os.ReadFile(path)
		data[len(data)-1] ^= 1
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	}))
	counts = append(counts, trials(), trials())

	succeed(t, errors.Join(os.RemoveAll(dir), os.WriteFile(dir, nil, 0o600))) // now nothing can be written
	counts = append(counts, trials())
	if n := counts[0]; n == 0 || !slices.Equal(counts, []int{n, 0, n, 0, n}) {
		t.Errorf("fresh, kept, damaged, mended and without a folder, the trials are %v", counts)
	}
}
