package vulkan

import (
	"runtime"
	"sync"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
)

// Allocate implements [device.Device].
func (d *Device) Allocate(bytes int) (device.Buffer, error) {
	b, err := d.local.allocate(bytes)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Zeros implements [device.Device].
func (d *Device) Zeros(bytes int) (device.Buffer, error) {
	b, err := d.local.allocate(bytes)
	if err != nil {
		return nil, err
	}
	return b, b.clear()
}

// Upload implements [device.Device].
func (d *Device) Upload(data []byte) (device.Buffer, error) {
	b, err := d.local.allocate(len(data))
	if err != nil {
		return nil, err
	}
	return b, d.copier.write(b.place, data)
}

// Address returns where shaders find b.
func (b *Buffer) Address() uint64 { return b.address() }

// Free implements [device.Buffer].
func (b *Buffer) Free() { b.pool.release(b.lease) }

// CopyIn implements [device.Buffer].
func (b *Buffer) CopyIn(offset int, data []byte) error {
	defer runtime.KeepAlive(b)
	if offset < 0 || offset+len(data) > b.size {
		panic("gradc: internal error: a copy past the end of a buffer")
	}
	d := b.pool.device
	if err := d.copier.write(b.plus(offset), data); err != nil {
		return d.lose(err) // part of a variable may have been written
	}
	return nil
}

// CopyOut implements [device.Buffer].
func (b *Buffer) CopyOut() ([]byte, error) {
	defer runtime.KeepAlive(b)
	return b.pool.device.copier.read(b.place, b.size)
}

func (b *Buffer) clear() error {
	defer runtime.KeepAlive(b)
	d := b.pool.device
	return d.copier.run(copies, func(commands *commandBuffer) {
		d.vk.CmdFillBuffer(commands.handle, b.block.buffer, uint64(b.offset), uint64(aligned(max(b.size, 1))), 0)
	})
}

// A copier does the work that is no part of a call, and waits for it. It has all that it needs from
// the start, so that writing a variable cannot fail for want of memory.
type copier struct {
	mu        sync.Mutex
	submitter *submitter
	commands  *commandBuffer
	staging   *Buffer
}

// copierBytes is how much is copied at a time: enough that waiting for each part costs little.
const copierBytes = 4 << 20

func (c *copier) start(d *Device) (err error) {
	c.submitter = d.newSubmitter()
	c.commands, err = d.newCommandBuffer()
	if err != nil {
		return err
	}
	c.staging, err = d.staging.allocate(copierBytes)
	return err
}

func (c *copier) run(work scope, record func(*commandBuffer)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.commands.record(work, func() { record(c.commands) }); err != nil {
		return err
	}
	return c.submitter.run(c.commands)
}

func (c *copier) move(m move) error {
	if err := c.commands.recordMoves(m); err != nil {
		return err
	}
	return c.submitter.run(c.commands)
}

func (c *copier) write(to place, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for done := 0; done < len(data); done += copierBytes {
		n := copy(c.staging.bytes(copierBytes), data[done:])
		if err := c.move(move{to.plus(done), c.staging.place, n}); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) read(from place, bytes int) (data []byte, err error) {
	if err := memory.Claim(bytes, func() { data = memory.Allocate(bytes) }); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for done := 0; done < bytes; done += copierBytes {
		n := min(bytes-done, copierBytes)
		if err := c.move(move{c.staging.place, from.plus(done), n}); err != nil {
			return nil, err
		}
		copy(data[done:], c.staging.bytes(n))
	}
	return data, nil
}
