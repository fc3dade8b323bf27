package vulkan

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan/vk"
)

// Private returns a device that no other test uses, and that tunes or not whatever its kind.
func Private(t *testing.T, tunes bool) *Device {
	d := private(t)
	d.tunes = tunes
	return d
}

// SubmitWith replaces the driver's vkQueueSubmit, and returns the one that it had.
func (d *Device) SubmitWith(function uintptr) uintptr {
	old := d.timeline.QueueSubmit
	d.timeline.QueueSubmit = function
	return old
}

// Reorder makes d do what a GPU may: run the dispatches between two barriers in the opposite order.
// It drops each barrier between dispatches for which drop returns true.
func (d *Device) Reorder(drop func() bool) {
	driver := *d.vk
	var pipeline vk.Pipeline
	var push spirv.Push
	var deferred []func()
	flush := func() {
		for _, dispatch := range slices.Backward(deferred) {
			dispatch()
		}
		deferred = nil
	}
	d.vk.CmdBindPipeline = func(_ vk.CommandBuffer, _ uint32, p vk.Pipeline) { pipeline = p }
	d.vk.CmdPushConstants = func(_ vk.CommandBuffer, _ vk.PipelineLayout, _, _, _ uint32, values unsafe.Pointer) {
		push = *(*spirv.Push)(values)
	}
	d.vk.CmdDispatchBase = func(c vk.CommandBuffer, baseX, baseY, baseZ, x, y, z uint32) {
		pipeline, push := pipeline, push
		deferred = append(deferred, func() {
			driver.CmdBindPipeline(c, vk.PipelineBindPointCompute, pipeline)
			driver.CmdPushConstants(c, d.layout, vk.ShaderStageComputeBit, 0, pushBytes, unsafe.Pointer(&push))
			driver.CmdDispatchBase(c, baseX, baseY, baseZ, x, y, z)
		})
	}
	d.vk.CmdPipelineBarrier = func(c vk.CommandBuffer, before, after, flags, n uint32, b *vk.MemoryBarrier, _ uint32, _ unsafe.Pointer, _ uint32, _ unsafe.Pointer) {
		orders := before&after&vk.PipelineStageComputeShaderBit != 0 && b.SrcAccessMask&vk.AccessShaderWriteBit != 0 && b.DstAccessMask&vk.AccessShaderReadBit != 0
		if deferred != nil && (!orders || drop()) {
			return
		}
		flush()
		driver.CmdPipelineBarrier(c, before, after, flags, n, b, 0, nil, 0, nil)
	}
	d.vk.EndCommandBuffer = func(c vk.CommandBuffer) vk.Result {
		flush()
		return driver.EndCommandBuffer(c)
	}
}
