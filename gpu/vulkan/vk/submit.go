package vk

import (
	"math"
	"runtime"
	"unsafe"
)

// A Timeline is a queue, and a semaphore that counts the submissions which it has finished.
type Timeline struct {
	Device    Device
	Queue     Queue
	Semaphore Semaphore

	QueueSubmit, WaitSemaphores, GetSemaphoreCounterValue uintptr // the commands' addresses
}

// Timeline looks up the commands of a timeline.
func (c *InstanceCommands) Timeline(d Device, q Queue, s Semaphore) *Timeline {
	return &Timeline{
		Device: d, Queue: q, Semaphore: s,
		QueueSubmit:              c.GetDeviceProcAddr(d, "vkQueueSubmit"),
		WaitSemaphores:           c.GetDeviceProcAddr(d, "vkWaitSemaphores"),
		GetSemaphoreCounterValue: c.GetDeviceProcAddr(d, "vkGetSemaphoreCounterValue"),
	}
}

// A Submitter has the three commands that each call of a function needs. The others go through
// reflection, which allocates. These keep their arguments here, and so serve one goroutine at a time.
type Submitter struct {
	timeline *Timeline
	value    uint64
	submit   SubmitInfo
	signal   TimelineSemaphoreSubmitInfo
	wait     SemaphoreWaitInfo
	args     [4]uintptr
}

// NewSubmitter returns a submitter to t.
func (t *Timeline) NewSubmitter() *Submitter {
	// It points into itself, so it is in the heap, where addresses do not change.
	s := &Submitter{timeline: t}
	s.signal = TimelineSemaphoreSubmitInfo{
		SType: StructureTypeTimelineSemaphoreSubmitInfo, SignalSemaphoreValueCount: 1, SignalSemaphoreValues: &s.value,
	}
	s.submit = SubmitInfo{
		SType: StructureTypeSubmitInfo, Next: unsafe.Pointer(&s.signal), SignalSemaphoreCount: 1, SignalSemaphores: &t.Semaphore,
	}
	s.wait = SemaphoreWaitInfo{SType: StructureTypeSemaphoreWaitInfo, SemaphoreCount: 1, Semaphores: &t.Semaphore, Values: &s.value}
	return s
}

// Submit starts commands, at whose end the semaphore becomes value. No two may run at once on one timeline.
func (s *Submitter) Submit(commands []CommandBuffer, value uint64) Result {
	s.value = value
	s.submit.CommandBufferCount = uint32(len(commands))
	s.submit.CommandBuffers = unsafe.SliceData(commands)
	s.args = [...]uintptr{uintptr(s.timeline.Queue), 1, uintptr(unsafe.Pointer(&s.submit)), 0}
	return s.call(s.timeline.QueueSubmit, 4)
}

// Wait sleeps until the semaphore has reached value.
func (s *Submitter) Wait(value uint64) Result {
	s.value = value
	s.args = [...]uintptr{uintptr(s.timeline.Device), uintptr(unsafe.Pointer(&s.wait)), math.MaxUint, 0}
	return s.call(s.timeline.WaitSemaphores, 3)
}

// Value returns the semaphore's.
func (s *Submitter) Value() (uint64, Result) {
	s.args = [...]uintptr{uintptr(s.timeline.Device), uintptr(s.timeline.Semaphore), uintptr(unsafe.Pointer(&s.value)), 0}
	r := s.call(s.timeline.GetSemaphoreCounterValue, 3)
	return s.value, r
}

func (s *Submitter) call(command uintptr, args int) Result {
	r := invoke(command, s.args[:args])
	runtime.KeepAlive(s)
	return Result(r)
}
