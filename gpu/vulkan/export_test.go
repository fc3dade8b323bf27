package vulkan

import "testing"

// Private returns a device that no other test uses, and that tunes whatever its kind.
func Private(t *testing.T) *Device {
	d := private(t)
	d.tunes = true
	return d
}

// SubmitWith replaces the driver's vkQueueSubmit.
func (d *Device) SubmitWith(function uintptr) { d.timeline.QueueSubmit = function }
