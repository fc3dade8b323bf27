package vulkan

import (
	"runtime"
	"time"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan/vk"
)

// A commandBuffer has a pool of its own, so recording it takes no lock.
type commandBuffer struct {
	device *Device
	pool   vk.CommandPool
	handle vk.CommandBuffer
	counts Counts
	bound  *pipeline // while it is being recorded
}

func (d *Device) newCommandBuffer() (*commandBuffer, error) {
	b := &commandBuffer{device: d}
	info := vk.CommandPoolCreateInfo{SType: vk.StructureTypeCommandPoolCreateInfo, QueueFamilyIndex: d.family}
	if err := d.check(d.vk.CreateCommandPool(d.handle, &info, nil, &b.pool)); err != nil {
		return nil, err
	}
	runtime.AddCleanup(b, func(pool vk.CommandPool) { d.vk.DestroyCommandPool(d.handle, pool, nil) }, b.pool)
	return b, d.check(d.vk.AllocateCommandBuffers(d.handle, &vk.CommandBufferAllocateInfo{
		SType: vk.StructureTypeCommandBufferAllocateInfo, CommandPool: b.pool, CommandBufferCount: 1,
	}, &b.handle))
}

// What a barrier covers: the stages, and how they use memory.
type scope struct{ stages, reads, writes uint32 }

var (
	shaders   = scope{vk.PipelineStageComputeShaderBit, vk.AccessShaderReadBit, vk.AccessShaderWriteBit}
	copies    = scope{vk.PipelineStageTransferBit, vk.AccessTransferReadBit, vk.AccessTransferWriteBit}
	anyWork   = scope{shaders.stages | copies.stages, shaders.reads | copies.reads, shaders.writes | copies.writes}
	hostReads = scope{stages: vk.PipelineStageHostBit, reads: vk.AccessHostReadBit}
)

// record replaces b's commands, which must not be running. The new ones wait for all that was submitted before them.
func (b *commandBuffer) record(work scope, commands func()) error {
	d := b.device
	b.counts = Counts{}
	if err := d.check(d.vk.ResetCommandPool(d.handle, b.pool, 0)); err != nil {
		return err
	}
	if err := d.check(d.vk.BeginCommandBuffer(b.handle, &vk.CommandBufferBeginInfo{SType: vk.StructureTypeCommandBufferBeginInfo})); err != nil {
		return err
	}
	b.barrier(anyWork, work)
	commands()
	b.bound = nil
	return d.check(d.vk.EndCommandBuffer(b.handle))
}

func (b *commandBuffer) barrier(before, after scope) {
	barrier := vk.MemoryBarrier{SType: vk.StructureTypeMemoryBarrier, SrcAccessMask: before.writes, DstAccessMask: after.reads | after.writes}
	b.device.vk.CmdPipelineBarrier(b.handle, before.stages, after.stages, 0, 1, &barrier, 0, nil, 0, nil)
	if before == shaders {
		b.counts.Barriers++
	}
}

// A grid is some of a shader's workgroups.
type grid struct{ first, count [3]int }

func (b *commandBuffer) dispatch(p *pipeline, push *spirv.Push, g grid) {
	d := b.device
	if b.bound != p {
		d.vk.CmdBindPipeline(b.handle, vk.PipelineBindPointCompute, p.handle)
		b.bound = p
	}
	d.vk.CmdPushConstants(b.handle, d.layout, vk.ShaderStageComputeBit, 0, pushBytes, unsafe.Pointer(push))
	d.vk.CmdDispatchBase(b.handle, uint32(g.first[0]), uint32(g.first[1]), uint32(g.first[2]), uint32(g.count[0]), uint32(g.count[1]), uint32(g.count[2]))
	b.counts.Dispatches++
}

// A move is a copy between two buffers.
type move struct {
	to, from place
	bytes    int
}

// recordMoves makes b carry out moves that do not overlap, and lets the host see them.
func (b *commandBuffer) recordMoves(ms ...move) error {
	return b.record(copies, func() {
		out := false
		for _, m := range ms {
			region := vk.BufferCopy{SrcOffset: uint64(m.from.offset), DstOffset: uint64(m.to.offset), Size: uint64(m.bytes)}
			b.device.vk.CmdCopyBuffer(b.handle, m.from.block.buffer, m.to.block.buffer, 1, &region)
			if m.from.block.mapped != nil {
				b.counts.BytesIn += m.bytes
			}
			if m.to.block.mapped != nil {
				b.counts.BytesOut += m.bytes
				out = true
			}
		}
		if out {
			b.barrier(copies, hostReads)
		}
	})
}

// A stopwatch is a number of timestamps.
type stopwatch struct {
	device *Device
	pool   vk.QueryPool
	ticks  []uint64
}

func (d *Device) newStopwatch(stamps int) (*stopwatch, error) {
	w := &stopwatch{device: d, ticks: make([]uint64, stamps)}
	info := vk.QueryPoolCreateInfo{SType: vk.StructureTypeQueryPoolCreateInfo, QueryType: vk.QueryTypeTimestamp, QueryCount: uint32(stamps)}
	if err := d.check(d.vk.CreateQueryPool(d.handle, &info, nil, &w.pool)); err != nil {
		return nil, err
	}
	runtime.AddCleanup(w, func(pool vk.QueryPool) { d.vk.DestroyQueryPool(d.handle, pool, nil) }, w.pool)
	return w, nil
}

// stamp records the i'th timestamp, which is taken once all earlier commands have ended. They must be recorded in order.
func (w *stopwatch) stamp(b *commandBuffer, i int) {
	if i == 0 {
		w.device.vk.CmdResetQueryPool(b.handle, w.pool, 0, uint32(len(w.ticks)))
	}
	w.device.vk.CmdWriteTimestamp(b.handle, vk.PipelineStageBottomOfPipeBit, w.pool, uint32(i))
}

// read fetches the timestamps of a submission that has ended.
func (w *stopwatch) read() error {
	const bytes = 8
	d := w.device
	return d.check(d.vk.GetQueryPoolResults(d.handle, w.pool, 0, uint32(len(w.ticks)),
		uintptr(bytes*len(w.ticks)), unsafe.Pointer(&w.ticks[0]), bytes, vk.QueryResult64Bit|vk.QueryResultWaitBit))
}

// lap returns the time from the i'th timestamp to the next.
func (w *stopwatch) lap(i int) time.Duration {
	ticks := (w.ticks[i+1] - w.ticks[i]) & (1<<w.device.timestampBits - 1) // the counter wraps
	return time.Duration(float64(ticks) * float64(w.device.properties.Limits.TimestampPeriod))
}
