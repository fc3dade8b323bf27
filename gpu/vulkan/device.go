// Package vulkan is the device that runs shaders on a GPU.
//
// Variables, arenas and cache entries lie in device memory (memory.go), and shaders reach them by
// address, so there are no descriptors. Loading a function cuts its steps into batches of
// dispatches (schedule.go), with barriers only between those that touch the same memory
// (barrier.go). A batch is recorded once for each set of buffers that it meets (code.go). A queue
// (queue.go) submits batches, and returns to the host only where that must decide or act. So a
// usual training step is one submission of four command buffers:
//
//	upload     the status, the key and the inputs, from staging memory
//	compute    a check that fails lowers the status to its own number
//	commit     each shader does nothing unless the status is still spirv.Passed
//	download   the status and the outputs, to staging memory
//
// All programs share one Vulkan queue. Every command buffer starts with a barrier, so they take
// effect in the order of their submission, and a timeline semaphore counts those that have ended.
//
// This package is gradc's own, and may change in any release.
package vulkan

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gradc/gradc/codegen/spirv"
	"github.com/gradc/gradc/gpu/vulkan/vk"
	"github.com/gradc/gradc/internal/sys/clock"
)

// A Device is an open GPU, and a device.Device. It stays open for as long as the process runs.
type Device struct {
	*Physical
	vk       *vk.DeviceCommands
	handle   vk.Device
	timeline *vk.Timeline
	layout   vk.PipelineLayout

	local, staging *pool
	pipelines      pipelines
	tunes          bool
	copier         copier

	submitting sync.Mutex
	submitted  uint64 // the semaphore's value after the last submission
	counts     Counts

	lost atomic.Pointer[error]
}

// Counts add up what has been submitted.
type Counts struct {
	Submissions, Dispatches int
	Barriers                int // between dispatches, and so not those that start a command buffer
	BytesIn, BytesOut       int // copied from the host, and to it
}

// Counts returns those of the process so far.
func (d *Device) Counts() Counts {
	d.submitting.Lock()
	defer d.submitting.Unlock()
	return d.counts
}

// Open returns the device that [Choose] does.
func Open(choice string) (*Device, error) {
	all, err := List()
	if err != nil {
		return nil, err
	}
	p, err := Choose(all, choice)
	if err != nil {
		return nil, err
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.opened == nil || p.opened.err() != nil {
		d, err := p.open()
		if err != nil {
			return nil, fmt.Errorf("cannot open %s: %w", p.Name, err)
		}
		p.opened = d
	}
	return p.opened, nil
}

func (p *Physical) open() (*Device, error) {
	d := &Device{Physical: p, tunes: p.Kind != Software && p.timestampBits > 0}
	info := vk.DeviceCreateInfo{
		SType:                vk.StructureTypeDeviceCreateInfo,
		Next:                 unsafe.Pointer(p.link(p.features.used())),
		QueueCreateInfoCount: 1,
		QueueCreateInfos: &vk.DeviceQueueCreateInfo{
			SType: vk.StructureTypeDeviceQueueCreateInfo, QueueFamilyIndex: p.family, QueueCount: 1, QueuePriorities: new(float32(1)),
		},
	}
	info.EnabledExtensionCount, info.EnabledExtensionNames = cStrings(p.extensions)
	if err := p.instance.CreateDevice(p.handle, &info, nil, &d.handle).Err(); err != nil {
		return nil, err
	}
	d.vk = p.instance.Commands(d.handle)

	var queue vk.Queue
	d.vk.GetDeviceQueue(d.handle, p.family, 0, &queue)
	var semaphore vk.Semaphore
	if err := d.vk.CreateSemaphore(d.handle, &vk.SemaphoreCreateInfo{
		SType: vk.StructureTypeSemaphoreCreateInfo,
		Next:  unsafe.Pointer(&vk.SemaphoreTypeCreateInfo{SType: vk.StructureTypeSemaphoreTypeCreateInfo, SemaphoreType: vk.SemaphoreTypeTimeline}),
	}, nil, &semaphore).Err(); err != nil {
		return nil, err
	}
	d.timeline = p.instance.Timeline(d.handle, queue, semaphore)

	if err := d.vk.CreatePipelineLayout(d.handle, &vk.PipelineLayoutCreateInfo{
		SType:                  vk.StructureTypePipelineLayoutCreateInfo,
		PushConstantRangeCount: 1,
		PushConstantRanges:     &vk.PushConstantRange{StageFlags: vk.ShaderStageComputeBit, Size: pushBytes},
	}, nil, &d.layout).Err(); err != nil {
		return nil, err
	}
	d.local = newPool(d, false)
	d.staging = newPool(d, true)
	d.pipelines.disk = openCache(p)
	return d, d.copier.start(d)
}

const pushBytes = uint32(unsafe.Sizeof(spirv.Push{}))

// err returns the reason if the device is lost.
func (d *Device) err() error {
	if err := d.lost.Load(); err != nil {
		return *err
	}
	return nil
}

// check returns the error of a command that changes nothing if it fails.
func (d *Device) check(r vk.Result) error {
	switch {
	case r >= vk.Success:
		return nil
	case r == vk.ErrorDeviceLost:
		return d.lose(r)
	case isOutOfMemory(r):
		return fmt.Errorf("%s has too little memory (%w): %s", d.Name, r, freeMemory)
	}
	return fmt.Errorf("%s: %w", d.Name, r)
}

// lose makes all later use of the device fail. Half of a commit may have run.
func (d *Device) lose(cause error) error {
	err := fmt.Errorf("the device %s is lost (%w): its driver has reset it or failed, and the variables on it are gone; "+
		"compile the model again, and load its last checkpoint", d.Name, cause)
	d.lost.CompareAndSwap(nil, &err)
	return d.err()
}

// A submitter sends command buffers to the device, for one goroutine at a time.
type submitter struct {
	device  *Device
	vk      *vk.Submitter
	handles []vk.CommandBuffer
	last    uint64 // the number of its latest submission
	ended   uint64 // one that is known to have ended
}

func (d *Device) newSubmitter() *submitter {
	return &submitter{device: d, vk: d.timeline.NewSubmitter()}
}

// submit starts some command buffers. The caller keeps them, and all that they use, until it has waited.
func (s *submitter) submit(buffers ...*commandBuffer) error {
	d := s.device
	if err := d.err(); err != nil {
		return err
	}
	s.handles = s.handles[:0]
	for _, b := range buffers {
		s.handles = append(s.handles, b.handle)
	}

	d.submitting.Lock()
	defer d.submitting.Unlock()
	switch r := s.vk.Submit(s.handles, d.submitted+1); r {
	case vk.Success:
	case vk.ErrorOutOfDeviceMemory, vk.ErrorOutOfHostMemory: // Vulkan promises that nothing has then changed
		return d.check(r)
	default:
		return d.lose(r)
	}
	d.submitted++
	s.last = d.submitted
	d.counts.Submissions++
	for _, b := range buffers {
		d.counts.Dispatches += b.counts.Dispatches
		d.counts.Barriers += b.counts.Barriers
		d.counts.BytesIn += b.counts.BytesIn
		d.counts.BytesOut += b.counts.BytesOut
	}
	return nil
}

// pollingTime is how long a thread polls before it sleeps. Waking it takes an interrupt and the
// scheduler, which would be a large part of a short step.
const pollingTime = time.Millisecond

// wait returns once the given submission has ended.
func (s *submitter) wait(submission uint64) error {
	d := s.device
	// A software driver needs the processor.
	for start := clock.Now(); s.ended < submission && d.Kind != Software && clock.Since(start) < pollingTime; {
		value, r := s.vk.Value()
		if r != vk.Success {
			return d.lose(r)
		}
		if value >= submission {
			break
		}
	}
	if s.ended < submission {
		// After polling too: this is what makes the device's writes visible to the host.
		if r := s.vk.Wait(submission); r != vk.Success {
			return d.lose(r)
		}
		s.ended = submission
	}
	return d.err()
}

// finish returns once all that s has submitted has ended.
func (s *submitter) finish() error { return s.wait(s.last) }

// run submits one command buffer, and waits for it.
func (s *submitter) run(b *commandBuffer) error {
	if err := s.submit(b); err != nil {
		return err
	}
	return s.finish()
}
