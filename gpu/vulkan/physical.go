package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan/vk"
	"github.com/gradc/gradc/ir"
)

// A Kind is a class of device. The better one is the greater.
type Kind int

// The kinds. A virtual GPU counts as an integrated one.
const (
	Software Kind = iota
	Integrated
	Discrete
)

// A Physical is a device as its driver describes it, before it is opened.
type Physical struct {
	Index        int
	Name, Driver string
	Kind         Kind
	Memory       int64        // bytes
	Shaders      spirv.Device // what they may use
	Unusable     error        // why it cannot be opened, or nil

	instance   *vk.InstanceCommands
	handle     vk.PhysicalDevice
	properties vk.PhysicalDeviceProperties
	memory     vk.PhysicalDeviceMemoryProperties
	extensions []string // of those that a device is opened with, the ones that it has
	features   features

	family          uint32 // of the queue
	timestampBits   uint32
	largestBuffer   uint64
	choosesSubgroup bool // whether a pipeline can require a size

	opening sync.Mutex
	opened  *Device
}

// features is those that gradc can use. The others are padding.
type features struct {
	core      vk.PhysicalDeviceFeatures2
	v11       vk.PhysicalDeviceVulkan11Features
	v12       vk.PhysicalDeviceVulkan12Features
	subgroups vk.PhysicalDeviceSubgroupSizeControlFeatures
	matrices  vk.PhysicalDeviceCooperativeMatrixFeaturesKHR
	bfloat16  vk.PhysicalDeviceShaderBfloat16FeaturesKHR
}

// InstallDriver is the remedy where no GPU is found.
const InstallDriver = "install the GPU's driver; NVIDIA's containers need NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics"

// List returns the system's devices, of which there is at least one.
var List = sync.OnceValues(func() ([]*Physical, error) {
	loader, err := vk.Load()
	if err != nil {
		return nil, noLoader(err)
	}
	instance, err := newInstance(loader)
	if err != nil {
		return nil, fmt.Errorf("no Vulkan driver is installed, or none works (%w): %s", err, InstallDriver)
	}
	commands := loader.Commands(instance)
	handles, err := vk.List(0, func(n *uint32, list *vk.PhysicalDevice) vk.Result {
		return commands.EnumeratePhysicalDevices(instance, n, list)
	})
	if len(handles) == 0 {
		return nil, fmt.Errorf("no Vulkan driver has found a device (%w): %s", cmp.Or(err, errors.New("the list is empty")), InstallDriver)
	}
	var all []*Physical
	for i, handle := range handles {
		p := &Physical{Index: i, instance: commands, handle: handle}
		p.Unusable = p.describe()
		all = append(all, p)
	}
	return all, nil
})

func noLoader(cause error) error {
	remedy := InstallDriver
	switch runtime.GOOS {
	case "darwin":
		remedy = "install MoltenVK"
	case "linux":
		remedy = "install the loader (Debian's libvulkan1, Fedora's vulkan-loader), and " + InstallDriver
	}
	return fmt.Errorf("cannot load the Vulkan library (%w): %s", cause, remedy)
}

func newInstance(loader *vk.Loader) (instance vk.Instance, err error) {
	info := vk.InstanceCreateInfo{
		SType:           vk.StructureTypeInstanceCreateInfo,
		ApplicationInfo: &vk.ApplicationInfo{SType: vk.StructureTypeApplicationInfo, EngineName: vk.CString("gradc"), APIVersion: vk.APIVersion12},
	}
	// The loader hides MoltenVK from programs that do not ask for it.
	found, err := extensionsAmong([]string{vk.KHRPortabilityEnumerationExtensionName}, func(n *uint32, list *vk.ExtensionProperties) vk.Result {
		return loader.EnumerateInstanceExtensionProperties(nil, n, list)
	})
	if err != nil {
		return 0, err
	}
	if len(found) > 0 {
		info.Flags = vk.InstanceCreateEnumeratePortabilityBitKHR
		info.EnabledExtensionCount, info.EnabledExtensionNames = cStrings(found)
	}
	err = loader.CreateInstance(&info, nil, &instance).Err()
	return instance, err
}

// extensionsAmong returns those of the wanted extensions that a command lists.
func extensionsAmong(wanted []string, enumerate func(*uint32, *vk.ExtensionProperties) vk.Result) (found []string, err error) {
	all, err := vk.List(vk.ExtensionProperties{}, enumerate)
	for _, e := range all {
		if name := vk.GoString(e.ExtensionName[:]); slices.Contains(wanted, name) {
			found = append(found, name)
		}
	}
	return found, err
}

func cStrings(list []string) (count uint32, first **byte) {
	var pointers []*byte
	for _, s := range list {
		pointers = append(pointers, vk.CString(s))
	}
	return uint32(len(list)), unsafe.SliceData(pointers)
}

// describe asks the driver about p, and returns the reason if it is of no use.
func (p *Physical) describe() (err error) {
	p.instance.GetPhysicalDeviceProperties(p.handle, &p.properties)
	p.Name = vk.GoString(p.properties.DeviceName[:])
	switch p.properties.DeviceType {
	case vk.PhysicalDeviceTypeDiscreteGPU:
		p.Kind = Discrete
	case vk.PhysicalDeviceTypeCPU:
		p.Kind = Software
	default:
		p.Kind = Integrated
	}
	p.instance.GetPhysicalDeviceMemoryProperties(p.handle, &p.memory)
	for _, heap := range p.memory.MemoryHeaps[:p.memory.MemoryHeapCount] {
		if heap.Flags&vk.MemoryHeapDeviceLocalBit != 0 {
			p.Memory = max(p.Memory, int64(heap.Size))
		}
	}
	if version := p.properties.APIVersion; version < vk.APIVersion12 {
		return fmt.Errorf("its driver has Vulkan %d.%d, and gradc needs 1.2: update the driver", version>>22, version>>12&0x3ff)
	}

	wanted := []string{
		vk.EXTSubgroupSizeControlExtensionName, vk.KHRCooperativeMatrixExtensionName, vk.KHRShaderBfloat16ExtensionName,
		vk.KHRMaintenance4ExtensionName, vk.KHRPortabilitySubsetExtensionName,
	}
	p.extensions, err = extensionsAmong(wanted, func(n *uint32, list *vk.ExtensionProperties) vk.Result {
		return p.instance.EnumerateDeviceExtensionProperties(p.handle, nil, n, list)
	})
	if err != nil {
		return err
	}
	p.instance.GetPhysicalDeviceFeatures2(p.handle, p.link(&p.features))
	return cmp.Or(p.readProperties(), p.chooseFamily(), p.features.lacking())
}

// link chains the structures of f that p's driver knows.
func (p *Physical) link(f *features) *vk.PhysicalDeviceFeatures2 {
	f.core.SType = vk.StructureTypePhysicalDeviceFeatures2
	f.v11.SType = vk.StructureTypePhysicalDeviceVulkan11Features
	f.v12.SType = vk.StructureTypePhysicalDeviceVulkan12Features
	f.subgroups.SType = vk.StructureTypePhysicalDeviceSubgroupSizeControlFeatures
	f.matrices.SType = vk.StructureTypePhysicalDeviceCooperativeMatrixFeaturesKHR
	f.bfloat16.SType = vk.StructureTypePhysicalDeviceShaderBfloat16FeaturesKHR
	f.core.Next = p.chain(unsafe.Pointer(&f.v11), unsafe.Pointer(&f.v12), map[string]unsafe.Pointer{
		vk.EXTSubgroupSizeControlExtensionName: unsafe.Pointer(&f.subgroups),
		vk.KHRCooperativeMatrixExtensionName:   unsafe.Pointer(&f.matrices),
		vk.KHRShaderBfloat16ExtensionName:      unsafe.Pointer(&f.bfloat16),
	})
	return &f.core
}

// chain links the structures of Vulkan 1.1 and 1.2, and those of the extensions that p has.
func (p *Physical) chain(v11, v12 unsafe.Pointer, byExtension map[string]unsafe.Pointer) unsafe.Pointer {
	structures := []unsafe.Pointer{v11, v12}
	for _, name := range p.extensions {
		if s := byExtension[name]; s != nil {
			structures = append(structures, s)
		}
	}
	return vk.Chain(structures...)
}

// lacking returns an error that names the features which every shader needs, and f does not have.
func (f *features) lacking() error {
	var names []string
	for name, has := range map[string]vk.Bool32{
		"shaderInt64":              f.core.Features.ShaderInt64,
		"storageBuffer16BitAccess": f.v11.StorageBuffer16BitAccess,
		"storageBuffer8BitAccess":  f.v12.StorageBuffer8BitAccess,
		"bufferDeviceAddress":      f.v12.BufferDeviceAddress,
		"timelineSemaphore":        f.v12.TimelineSemaphore,
	} {
		if has == 0 {
			names = append(names, name)
		}
	}
	if names == nil {
		return nil
	}
	slices.Sort(names)
	return fmt.Errorf("it lacks Vulkan's %s: update its driver, or use another device", strings.Join(names, " and "))
}

// used returns f without what lies in its padding. Some of that has a cost, as robustBufferAccess does.
func (f *features) used() *features {
	u := new(features)
	u.core.Features = vk.PhysicalDeviceFeatures{
		ShaderFloat64: f.core.Features.ShaderFloat64,
		ShaderInt64:   f.core.Features.ShaderInt64,
	}
	u.v11.StorageBuffer16BitAccess = f.v11.StorageBuffer16BitAccess
	u.v12 = vk.PhysicalDeviceVulkan12Features{
		StorageBuffer8BitAccess:      f.v12.StorageBuffer8BitAccess,
		ShaderFloat16:                f.v12.ShaderFloat16,
		TimelineSemaphore:            f.v12.TimelineSemaphore,
		BufferDeviceAddress:          f.v12.BufferDeviceAddress,
		VulkanMemoryModel:            f.memoryModel(),
		VulkanMemoryModelDeviceScope: f.memoryModel(),
	}
	u.subgroups.SubgroupSizeControl = f.subgroups.SubgroupSizeControl
	u.subgroups.ComputeFullSubgroups = f.subgroups.ComputeFullSubgroups
	u.matrices.CooperativeMatrix = f.matrices.CooperativeMatrix
	u.bfloat16.ShaderBFloat16Type = f.bfloat16.ShaderBFloat16Type
	u.bfloat16.ShaderBFloat16CooperativeMatrix = f.bfloat16.ShaderBFloat16CooperativeMatrix
	return u
}

// memoryModel reports whether Vulkan's can be enabled. Without its device scope, no shader could then set the status.
func (f *features) memoryModel() vk.Bool32 {
	return f.v12.VulkanMemoryModel & f.v12.VulkanMemoryModelDeviceScope
}

func (p *Physical) readProperties() error {
	v11 := &vk.PhysicalDeviceVulkan11Properties{SType: vk.StructureTypePhysicalDeviceVulkan11Properties}
	v12 := &vk.PhysicalDeviceVulkan12Properties{SType: vk.StructureTypePhysicalDeviceVulkan12Properties}
	subgroups := &vk.PhysicalDeviceSubgroupSizeControlProperties{SType: vk.StructureTypePhysicalDeviceSubgroupSizeControlProperties}
	matrices := &vk.PhysicalDeviceCooperativeMatrixPropertiesKHR{SType: vk.StructureTypePhysicalDeviceCooperativeMatrixPropertiesKHR}
	buffers := &vk.PhysicalDeviceMaintenance4Properties{SType: vk.StructureTypePhysicalDeviceMaintenance4Properties, MaxBufferSize: math.MaxUint64}
	p.instance.GetPhysicalDeviceProperties2(p.handle, &vk.PhysicalDeviceProperties2{
		SType: vk.StructureTypePhysicalDeviceProperties2,
		Next: p.chain(unsafe.Pointer(v11), unsafe.Pointer(v12), map[string]unsafe.Pointer{
			vk.EXTSubgroupSizeControlExtensionName: unsafe.Pointer(subgroups),
			vk.KHRCooperativeMatrixExtensionName:   unsafe.Pointer(matrices),
			vk.KHRMaintenance4ExtensionName:        unsafe.Pointer(buffers),
		}),
	})
	p.Driver = vk.GoString(v12.DriverName[:]) + " " + vk.GoString(v12.DriverInfo[:])
	p.largestBuffer = min(v11.MaxMemoryAllocationSize, buffers.MaxBufferSize)

	limits := &p.properties.Limits
	p.Shaders = spirv.Device{
		Threads:     int(min(limits.MaxComputeWorkGroupInvocations, limits.MaxComputeWorkGroupSize[0])),
		Software:    p.Kind == Software,
		SharedBytes: int(limits.MaxComputeSharedMemorySize),
		Float64:     p.features.core.Features.ShaderFloat64 != 0,
		KeepsNaN: floatsWith(vk.ShaderFloatControlsIndependenceAll,
			0, v12.ShaderSignedZeroInfNanPreserveFloat32, v12.ShaderSignedZeroInfNanPreserveFloat64),
		KeepsSubnormals: floatsWith(v12.DenormBehaviorIndependence,
			v12.ShaderDenormPreserveFloat16, v12.ShaderDenormPreserveFloat32, v12.ShaderDenormPreserveFloat64),
		RoundsToEven: floatsWith(v12.RoundingModeIndependence,
			0, v12.ShaderRoundingModeRTEFloat32, v12.ShaderRoundingModeRTEFloat64),
	}
	p.chooseSubgroup(v11, subgroups)
	if matrices.CooperativeMatrixSupportedStages&vk.ShaderStageComputeBit == 0 {
		return nil
	}
	return p.listMatrices()
}

// floatsWith returns the types for which a shader may ask for some mode, whatever it asks for the others.
func floatsWith(independence uint32, f16, f32, f64 vk.Bool32) (types []ir.DType) {
	all := independence == vk.ShaderFloatControlsIndependenceAll
	if f16 != 0 && all {
		types = append(types, ir.F16)
	}
	if f32 != 0 && (all || independence == vk.ShaderFloatControlsIndependence32BitOnly) {
		types = append(types, ir.F32)
	}
	if f64 != 0 && all {
		types = append(types, ir.F64)
	}
	return types
}

// bestSubgroup is NVIDIA's only size, and among those of AMD and Intel, which have a choice.
const bestSubgroup = 32

func (p *Physical) chooseSubgroup(v11 *vk.PhysicalDeviceVulkan11Properties, control *vk.PhysicalDeviceSubgroupSizeControlProperties) {
	const operations = vk.SubgroupFeatureBasicBit | vk.SubgroupFeatureShuffleBit
	shuffles := v11.SubgroupSupportedStages&vk.ShaderStageComputeBit != 0 && v11.SubgroupSupportedOperations&operations == operations
	if !shuffles || p.features.subgroups.ComputeFullSubgroups == 0 {
		return
	}
	p.Shaders.Subgroup = int(v11.SubgroupSize)
	p.choosesSubgroup = p.features.subgroups.SubgroupSizeControl != 0 && control.RequiredSubgroupSizeStages&vk.ShaderStageComputeBit != 0
	if p.choosesSubgroup {
		size := int(min(max(bestSubgroup, control.MinSubgroupSize), control.MaxSubgroupSize))
		p.Shaders.Subgroup = size
		p.Shaders.Threads = min(p.Shaders.Threads, size*int(control.MaxComputeWorkgroupSubgroups))
	}
}

// listMatrices finds the cooperative matrices that multiply 16-bit floats into F32.
func (p *Physical) listMatrices() error {
	f := &p.features
	if f.matrices.CooperativeMatrix&f.memoryModel() == 0 || p.Shaders.Subgroup == 0 {
		return nil
	}
	blank := vk.CooperativeMatrixPropertiesKHR{SType: vk.StructureTypeCooperativeMatrixPropertiesKHR}
	all, err := vk.List(blank, func(n *uint32, list *vk.CooperativeMatrixPropertiesKHR) vk.Result {
		return p.instance.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(p.handle, n, list)
	})
	for _, m := range all {
		sumsInF32 := m.CType == vk.ComponentTypeFloat32KHR && m.ResultType == vk.ComponentTypeFloat32KHR
		if m.Scope != vk.ScopeSubgroupKHR || m.AType != m.BType || !sumsInF32 || m.SaturatingAccumulation != 0 {
			continue
		}
		matrix := spirv.Matrix{M: int(m.MSize), N: int(m.NSize), K: int(m.KSize)}
		switch {
		case m.AType == vk.ComponentTypeFloat16KHR && f.v12.ShaderFloat16 != 0:
			matrix.Operands = ir.F16
		case m.AType == vk.ComponentTypeBfloat16KHR && f.bfloat16.ShaderBFloat16Type&f.bfloat16.ShaderBFloat16CooperativeMatrix != 0:
			matrix.Operands = ir.BF16
		default:
			continue
		}
		p.Shaders.Matrices = append(p.Shaders.Matrices, matrix)
	}
	return err
}

// chooseFamily prefers queues that have timestamps, and then those that the desktop does not draw on.
func (p *Physical) chooseFamily() error {
	families, _ := vk.List(vk.QueueFamilyProperties{}, func(n *uint32, list *vk.QueueFamilyProperties) vk.Result {
		p.instance.GetPhysicalDeviceQueueFamilyProperties(p.handle, n, list)
		return vk.Success
	})
	best := 0
	for i, f := range families {
		merit := 1
		if f.TimestampValidBits > 0 {
			merit += 2
		}
		if f.QueueFlags&vk.QueueGraphicsBit == 0 {
			merit++
		}
		if f.QueueFlags&vk.QueueComputeBit != 0 && merit > best {
			best = merit
			p.family = uint32(i)
			p.timestampBits = f.TimestampValidBits
		}
	}
	if best == 0 {
		return errors.New("it has no queue that computes: use another device")
	}
	return nil
}

// Choose returns the best usable device among those that choice names: all of them if it is
// empty, the one with that index, or else those with that text in their name.
func Choose(all []*Physical, choice string) (*Physical, error) {
	index, err := strconv.Atoi(choice)
	isIndex := err == nil && index < len(all) // "4090" is a name
	var best *Physical
	var names []string
	var reasons []error
	for _, p := range all {
		names = append(names, fmt.Sprintf("%d (%s)", p.Index, p.Name))
		named := strings.Contains(strings.ToLower(p.Name), strings.ToLower(choice))
		if isIndex || len(choice) == 1 {
			named = isIndex && p.Index == index
		}
		switch {
		case !named:
		case p.Unusable != nil:
			reasons = append(reasons, fmt.Errorf("cannot use %s: %w", p.Name, p.Unusable))
		case best == nil || cmp.Or(cmp.Compare(p.Kind, best.Kind), cmp.Compare(p.Memory, best.Memory)) > 0:
			best = p
		}
	}
	switch {
	case best != nil:
		return best, nil
	case reasons != nil:
		return nil, errors.Join(reasons...)
	}
	return nil, fmt.Errorf("no Vulkan device is named %q; there are %s", choice, strings.Join(names, ", "))
}
