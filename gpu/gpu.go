// Package gpu runs models on a GPU, through Vulkan. It needs nothing installed but the GPU's driver.
//
// Importing it adds the back end "vulkan":
//
//	import _ "github.com/gradc/gradc/gpu"
//
//	prog, err := gradc.Compile(Model, gradc.Backend("vulkan")) // or GRADC_BACKEND=vulkan
//
// That takes the best device: a discrete GPU before an integrated one, and then the one with the
// most memory. A software driver comes last, with a warning. "vulkan:1" chooses among [Devices] by
// index, and "vulkan:nvidia" by a part of the name.
//
// The CPU stays the default. The package needs no cgo, but a program that imports it is linked dynamically.
package gpu

import (
	"fmt"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/jit/accelerator"
)

const name = "vulkan"

func init() { accelerator.Register(name, open) }

// A Device is a GPU, or a driver that imitates one on the CPU.
type Device struct {
	Backend      string // the name that chooses it, such as "vulkan:0"
	Name, Driver string
	Kind         Kind
	Memory       int64 // bytes
	Float64      bool  // whether it has F64 itself; if not, gradc emulates that, slowly
	Err          error // why gradc cannot use it, or nil
}

// A Kind is a class of device.
type Kind string

// The kinds, the best first.
const (
	Discrete   Kind = "discrete"
	Integrated Kind = "integrated"
	Software   Kind = "software"
)

var kinds = [...]Kind{vulkan.Discrete: Discrete, vulkan.Integrated: Integrated, vulkan.Software: Software}

// Devices returns the system's devices. If there are none, the error says what to install.
func Devices() ([]Device, error) {
	all, err := vulkan.List()
	var devices []Device
	for _, p := range all {
		devices = append(devices, Device{
			Backend: fmt.Sprint(name, ":", p.Index), Name: p.Name, Driver: p.Driver,
			Kind: kinds[p.Kind], Memory: p.Memory, Float64: p.Shaders.Float64, Err: p.Unusable,
		})
	}
	return devices, err
}

// String describes the device on one line.
func (d Device) String() string {
	if d.Err != nil {
		return fmt.Sprintf("%s: %s (%v)", d.Backend, d.Name, d.Err)
	}
	return fmt.Sprintf("%s: %s (%s, %v, %s)", d.Backend, d.Name, d.Kind, memory.Bytes(d.Memory), d.Driver)
}

func open(choice string) (*accelerator.Backend, error) {
	d, err := vulkan.Open(choice)
	if err != nil {
		return nil, err
	}
	b := &accelerator.Backend{Device: d, Hardware: d.Name + ", " + d.Driver, Target: gpuTarget(), Lower: lowerer{d.Physical}.lower}
	if d.Kind == vulkan.Software && choice == "" {
		b.Warnings = diag.List{softwareWarning(d)}
	}
	return b, nil
}

func softwareWarning(d *vulkan.Device) diag.Diagnostic {
	w := diag.Diagnostic{
		Code: diag.SoftwareGPU, Severity: diag.Warning,
		Message: fmt.Sprintf("there is no GPU to use, so the program runs on %s, a software driver that is far slower than gradc on the CPU", d.Name),
		Fixes: []string{
			vulkan.InstallDriver,
			fmt.Sprintf("choose this driver yourself, with the back end %s:%d", name, d.Index),
		},
	}
	devices, _ := Devices()
	for _, other := range devices {
		if other.Err != nil {
			w.Message += fmt.Sprintf("; cannot use %s: %v", other.Name, other.Err)
		}
	}
	return w
}
