package gpu_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/gpu"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/ir"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onGPU returns the option for the tests' device.
func onGPU(t *testing.T) gradc.Option {
	return gradc.Backend(fmt.Sprint("vulkan:", gputest.Device(t).Index))
}

var onCPU = gradc.Backend("")

func compile(t *testing.T, model func(*builder.Graph), opts ...gradc.Option) *gradc.Program {
	t.Helper()
	p, err := gradc.Compile(model, opts...)
	succeed(t, err)
	return p
}

func double(g *builder.Graph) {
	g.Func("F", func(f *builder.Func) { f.Output("y", f.Input("x", ir.F32, 2).Mul(2)) })
}

func TestChoosingADevice(t *testing.T) {
	best := gputest.Device(t)
	devices, err := gpu.Devices()
	succeed(t, err)
	d := devices[best.Index]
	if d.Err != nil || d.Memory == 0 || !strings.Contains(d.String(), d.Name) {
		t.Errorf("the device is %v", d)
	}
	for _, name := range []string{"vulkan", d.Backend, "vulkan:" + strings.ToUpper(d.Name[:5])} {
		p, y := compile(t, double, gradc.Backend(name), gradc.WarningsTo(nil)), [2]float32{}
		succeed(t, p.Func("F").Call([]float32{1, 2}, y[:]))
		warned := len(p.Warnings()) == 1 && p.Warnings()[0].Code == diag.SoftwareGPU
		if y != [2]float32{2, 4} || p.Backend() != name || warned != (name == "vulkan" && best.Kind == vulkan.Software) {
			t.Errorf("%s gives %v on %s, with the warnings %v", name, y, p.Backend(), p.Warnings())
		}
	}
	if _, err := gradc.Compile(double, gradc.Backend("vulkan:abacus")); !strings.Contains(fmt.Sprint(err), d.Name) {
		t.Errorf("the error is %v", err)
	}
}

// With Vulkan installed the loader finds no driver, and otherwise there is no loader.
func TestWithoutADriverNothingFallsBack(t *testing.T) {
	if os.Getenv("VK_DRIVER_FILES") == os.DevNull {
		_, err := gradc.Compile(double, gradc.Backend("vulkan"))
		fmt.Println(err)
		return
	}
	if runtime.GOOS != "linux" {
		t.Skip("the remedy is another")
	}
	child := exec.Command(os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), "VK_DRIVER_FILES="+os.DevNull, "VK_ICD_FILENAMES="+os.DevNull, "VK_INSTANCE_LAYERS=")
	out, err := child.CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("the back end vulkan: ")) || !bytes.Contains(out, []byte("NVIDIA_DRIVER_CAPABILITIES")) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestOtherProgramsStayStatic(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only there is a program static")
	}
	goDoes := func(args ...string) []byte {
		cmd := exec.Command("go", args...)
		cmd.Dir = ".."
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return out
	}
	// purego is what makes a program dynamic. Linking takes a while, so it is left to .ci/gpu.
	deps := goDoes(strings.Fields("list -deps . ./nn ./loss ./optim ./train ./pretrained/... ./cmd/gradc ./examples/lora ./examples/embed")...)
	if bytes.Contains(deps, []byte("purego")) {
		t.Error("a package that does not import gpu links purego")
	}
	gputest.Device(t)
	command := filepath.Join(t.TempDir(), "gradc")
	goDoes("build", "-o", command, "./cmd/gradc")
	f, err := elf.Open(command)
	succeed(t, err)
	defer f.Close()
	if f.Section(".interp") != nil {
		t.Error("the gradc command is linked dynamically")
	}
}
