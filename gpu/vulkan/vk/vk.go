// Package vk binds the part of Vulkan 1.2 that computing needs, without cgo.
//
// Its names are those of vulkan_core.h, less the prefixes "vk", "Vk", "VK_" and the "p" of a
// pointer. Fields that nothing here uses are padding. A test holds each size, offset, constant
// and signature to the header.
//
// This package is gradc's own, and may change in any release.
package vk

import (
	"bytes"
	"fmt"
	"reflect"
	"unsafe"
)

// A Loader is the system's Vulkan library, through which drivers are found.
type Loader struct {
	GetInstanceProcAddr                  func(Instance, string) uintptr
	EnumerateInstanceExtensionProperties func(layer *byte, count *uint32, list *ExtensionProperties) Result
	CreateInstance                       func(*InstanceCreateInfo, Allocator, *Instance) Result
}

// InstanceCommands are the commands of one [Instance]. Those that it lacks are nil.
type InstanceCommands struct {
	EnumeratePhysicalDevices                        func(Instance, *uint32, *PhysicalDevice) Result
	EnumerateDeviceExtensionProperties              func(d PhysicalDevice, layer *byte, count *uint32, list *ExtensionProperties) Result
	GetPhysicalDeviceProperties                     func(PhysicalDevice, *PhysicalDeviceProperties)
	GetPhysicalDeviceProperties2                    func(PhysicalDevice, *PhysicalDeviceProperties2)
	GetPhysicalDeviceFeatures2                      func(PhysicalDevice, *PhysicalDeviceFeatures2)
	GetPhysicalDeviceMemoryProperties               func(PhysicalDevice, *PhysicalDeviceMemoryProperties)
	GetPhysicalDeviceQueueFamilyProperties          func(PhysicalDevice, *uint32, *QueueFamilyProperties)
	GetPhysicalDeviceCooperativeMatrixPropertiesKHR func(PhysicalDevice, *uint32, *CooperativeMatrixPropertiesKHR) Result
	CreateDevice                                    func(PhysicalDevice, *DeviceCreateInfo, Allocator, *Device) Result
	GetDeviceProcAddr                               func(Device, string) uintptr
}

// DeviceCommands are the commands of one [Device], apart from those of a [Submitter].
type DeviceCommands struct {
	GetDeviceQueue  func(d Device, family, index uint32, q *Queue)
	CreateSemaphore func(Device, *SemaphoreCreateInfo, Allocator, *Semaphore) Result

	CreateBuffer                func(Device, *BufferCreateInfo, Allocator, *Buffer) Result
	DestroyBuffer               func(Device, Buffer, Allocator)
	GetBufferMemoryRequirements func(Device, Buffer, *MemoryRequirements)
	GetBufferDeviceAddress      func(Device, *BufferDeviceAddressInfo) uint64
	AllocateMemory              func(Device, *MemoryAllocateInfo, Allocator, *DeviceMemory) Result
	FreeMemory                  func(Device, DeviceMemory, Allocator)
	BindBufferMemory            func(d Device, b Buffer, m DeviceMemory, offset uint64) Result
	MapMemory                   func(d Device, m DeviceMemory, offset, size uint64, flags uint32, data *unsafe.Pointer) Result

	CreateShaderModule     func(Device, *ShaderModuleCreateInfo, Allocator, *ShaderModule) Result
	DestroyShaderModule    func(Device, ShaderModule, Allocator)
	CreatePipelineLayout   func(Device, *PipelineLayoutCreateInfo, Allocator, *PipelineLayout) Result
	CreatePipelineCache    func(Device, *PipelineCacheCreateInfo, Allocator, *PipelineCache) Result
	GetPipelineCacheData   func(d Device, c PipelineCache, size *uintptr, data unsafe.Pointer) Result
	DestroyPipelineCache   func(Device, PipelineCache, Allocator)
	CreateComputePipelines func(Device, PipelineCache, uint32, *ComputePipelineCreateInfo, Allocator, *Pipeline) Result
	DestroyPipeline        func(Device, Pipeline, Allocator)

	CreateQueryPool     func(Device, *QueryPoolCreateInfo, Allocator, *QueryPool) Result
	DestroyQueryPool    func(Device, QueryPool, Allocator)
	GetQueryPoolResults func(d Device, p QueryPool, first, count uint32, size uintptr, data unsafe.Pointer, stride uint64, flags uint32) Result

	CreateCommandPool      func(Device, *CommandPoolCreateInfo, Allocator, *CommandPool) Result
	ResetCommandPool       func(d Device, p CommandPool, flags uint32) Result
	DestroyCommandPool     func(Device, CommandPool, Allocator)
	AllocateCommandBuffers func(Device, *CommandBufferAllocateInfo, *CommandBuffer) Result
	BeginCommandBuffer     func(CommandBuffer, *CommandBufferBeginInfo) Result
	EndCommandBuffer       func(CommandBuffer) Result

	CmdBindPipeline    func(c CommandBuffer, bindPoint uint32, p Pipeline)
	CmdPushConstants   func(c CommandBuffer, l PipelineLayout, stages, offset, size uint32, values unsafe.Pointer)
	CmdDispatchBase    func(c CommandBuffer, baseX, baseY, baseZ, x, y, z uint32)
	CmdCopyBuffer      func(c CommandBuffer, from, to Buffer, count uint32, regions *BufferCopy)
	CmdFillBuffer      func(c CommandBuffer, b Buffer, offset, size uint64, word uint32)
	CmdResetQueryPool  func(c CommandBuffer, p QueryPool, first, count uint32)
	CmdWriteTimestamp  func(c CommandBuffer, stage uint32, p QueryPool, query uint32)
	CmdPipelineBarrier func(c CommandBuffer, srcStages, dstStages, flags uint32, count uint32, barriers *MemoryBarrier,
		bufferCount uint32, buffers unsafe.Pointer, imageCount uint32, images unsafe.Pointer)
}

// Load opens the system's Vulkan library.
func Load() (*Loader, error) {
	address, err := symbol("vkGetInstanceProcAddr")
	if err != nil {
		return nil, err
	}
	l := new(Loader)
	register(&l.GetInstanceProcAddr, address)
	bind(l, func(name string) uintptr { return l.GetInstanceProcAddr(0, name) })
	return l, nil
}

// Commands returns those of an instance.
func (l *Loader) Commands(i Instance) *InstanceCommands {
	c := new(InstanceCommands)
	bind(c, func(name string) uintptr { return l.GetInstanceProcAddr(i, name) })
	return c
}

// Commands returns those of a device.
func (c *InstanceCommands) Commands(d Device) *DeviceCommands {
	commands := new(DeviceCommands)
	bind(commands, func(name string) uintptr { return c.GetDeviceProcAddr(d, name) })
	return commands
}

// bind sets each field of a table to the command of its name, if there is one.
func bind[T any](table *T, lookup func(name string) uintptr) {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		if address := lookup("vk" + field.Name); address != 0 {
			register(value.Addr().Interface(), address)
		}
	}
}

// List calls an enumerating command twice: for the count, and for the items, which start as blank.
func List[T any](blank T, enumerate func(count *uint32, items *T) Result) ([]T, error) {
	for {
		var count uint32
		if r := enumerate(&count, nil); r != Success || count == 0 {
			return nil, r.Err()
		}
		items := make([]T, count)
		for i := range items {
			items[i] = blank
		}
		if r := enumerate(&count, &items[0]); r != Incomplete {
			return items[:count], r.Err()
		}
	}
}

// CString returns s as C has it.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString returns the text in an array of chars.
func GoString(chars []byte) string {
	text, _, _ := bytes.Cut(chars, []byte{0})
	return string(text)
}

// Chain links structures that start with SType and Next, and returns the first.
func Chain(structures ...unsafe.Pointer) (first unsafe.Pointer) {
	next := &first
	for _, s := range structures {
		*next = s
		next = &(*BaseOutStructure)(s).Next
	}
	return first
}

// Err returns r if it is a failure, and else nil.
func (r Result) Err() error {
	if r >= Success {
		return nil
	}
	return r
}

func (r Result) Error() string {
	switch r {
	case ErrorOutOfHostMemory:
		return "VK_ERROR_OUT_OF_HOST_MEMORY"
	case ErrorOutOfDeviceMemory:
		return "VK_ERROR_OUT_OF_DEVICE_MEMORY"
	case ErrorInitializationFailed:
		return "VK_ERROR_INITIALIZATION_FAILED"
	case ErrorDeviceLost:
		return "VK_ERROR_DEVICE_LOST"
	case ErrorIncompatibleDriver:
		return "VK_ERROR_INCOMPATIBLE_DRIVER"
	case ErrorTooManyObjects:
		return "VK_ERROR_TOO_MANY_OBJECTS"
	case ErrorUnknown:
		return "VK_ERROR_UNKNOWN"
	}
	return fmt.Sprint("VkResult ", int32(r))
}
