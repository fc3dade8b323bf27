package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"
	"weak"

	"github.com/gradc/gradc/gpu/vulkan/vk"
	"github.com/gradc/gradc/internal/sys/memory"
)

// A driver may allow as few as 4,096 allocations, and a model has more tensors than that. So a pool
// takes blocks, each with one VkBuffer over all of it, and hands out parts of them by first fit.
//
// Go's collector does not see this memory, and so would be in no hurry to find a dropped program.
// A pool therefore runs it before growing much, and before it gives up.

const (
	// Align is the alignment of every buffer: the longest line of any GPU's cache.
	Align = 256

	localBlock   = 128 << 20
	stagingBlock = 16 << 20

	// A buffer of more than one part in sharedParts of a block gets its own, so that at most that much is wasted.
	sharedParts = 4

	// Between two collections a pool may grow by so many blocks, and by one part in headroomParts of itself.
	headroomBlocks = 2
	headroomParts  = 4
)

func aligned(bytes int) int { return (bytes + Align - 1) &^ (Align - 1) }

// A pool is either the device's own memory, or staging memory, which the host maps.
type pool struct {
	device    *Device
	staging   bool
	blockSize int

	mu     sync.Mutex
	blocks []*block
	leases map[*lease]bool
	bytes  int // of the blocks
	goal   int // the bytes past which there is a collection
}

type block struct {
	memory  vk.DeviceMemory
	buffer  vk.Buffer
	size    int
	address uint64 // in the device's own memory
	mapped  []byte // in staging memory
	free    []span // in order, and not adjacent
}

type span struct{ start, end int }

// A place is a byte of a block.
type place struct {
	block  *block
	offset int
}

func (p place) plus(bytes int) place { return place{p.block, p.offset + bytes} }

func (p place) address() uint64 { return p.block.address + uint64(p.offset) }

// bytes returns staging memory.
func (p place) bytes(n int) []byte { return p.block.mapped[p.offset:][:n:n] }

// A lease is the part of a block that a buffer has.
type lease struct {
	block *block
	span
	holder weak.Pointer[Buffer]
}

// A Buffer is a device.Buffer.
type Buffer struct {
	place
	size  int
	pool  *pool
	lease *lease
}

func newPool(d *Device, staging bool) *pool {
	p := &pool{device: d, staging: staging, blockSize: localBlock, leases: map[*lease]bool{}}
	if staging {
		p.blockSize = stagingBlock
	}
	p.goal = headroomBlocks * p.blockSize
	return p
}

func (p *pool) allocate(size int) (*Buffer, error) {
	d := p.device
	if err := d.err(); err != nil {
		return nil, err
	}
	if uint64(size) > d.largestBuffer&^(Align-1) {
		return nil, fmt.Errorf("%s allocates at most %v at a time, and %v are needed: use a smaller batch or model",
			d.Name, memory.Bytes(d.largestBuffer), memory.Bytes(size))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l, err := p.lease(aligned(max(size, 1)))
	if isOutOfMemory(err) {
		what := "memory"
		if p.staging {
			what = "staging memory"
		}
		return nil, fmt.Errorf("%s has too little %s for another %v, beside the %v that this process has (%w): "+
			freeMemory, d.Name, what, memory.Bytes(size), memory.Bytes(p.bytes), err)
	}
	if err != nil {
		return nil, err
	}
	b := &Buffer{place: place{l.block, l.start}, size: size, pool: p, lease: l}
	l.holder = weak.Make(b)
	p.leases[l] = true
	runtime.AddCleanup(b, p.release, l)
	return b, nil
}

const freeMemory = "use a smaller batch or model, or end other programs that use it"

func isOutOfMemory(err error) bool {
	return errors.Is(err, vk.ErrorOutOfDeviceMemory) || errors.Is(err, vk.ErrorOutOfHostMemory)
}

// lease finds room in the blocks that there are, or else in a new one.
func (p *pool) lease(size int) (*lease, error) {
	if l := p.firstFit(size); l != nil {
		return l, nil
	}
	wanted := size
	if size <= p.blockSize/sharedParts {
		wanted = p.blockSize
	}
	if p.bytes+wanted <= p.goal && p.grow(wanted) == nil {
		return p.firstFit(size), nil
	}

	p.collect()
	if l := p.firstFit(size); l != nil {
		return l, nil
	}
	p.goal = p.bytes + wanted + headroomBlocks*p.blockSize + p.bytes/headroomParts
	err := p.grow(wanted)
	for err != nil && wanted > size { // on a device that is nearly full, small buffers must still share blocks
		wanted = max(aligned(wanted/2), size)
		err = p.grow(wanted)
	}
	return p.firstFit(size), err
}

func (p *pool) firstFit(size int) *lease {
	for _, b := range p.blocks {
		i := slices.IndexFunc(b.free, func(s span) bool { return s.end-s.start >= size })
		if i < 0 {
			continue
		}
		taken := span{b.free[i].start, b.free[i].start + size}
		b.free[i].start = taken.end
		if b.free[i].start == b.free[i].end {
			b.free = slices.Delete(b.free, i, i+1)
		}
		return &lease{block: b, span: taken}
	}
	return nil
}

// collect frees the buffers that are unreachable. Their cleanups would run only some time later.
func (p *pool) collect() {
	runtime.GC()
	for l := range p.leases {
		if l.holder.Value() == nil {
			p.releaseLocked(l)
		}
	}
}

func (p *pool) release(l *lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.releaseLocked(l)
}

func (p *pool) releaseLocked(l *lease) {
	if !p.leases[l] {
		return
	}
	delete(p.leases, l)
	b := l.block
	b.give(l.span)
	if b.free[0] == (span{0, b.size}) {
		p.blocks = slices.DeleteFunc(p.blocks, func(other *block) bool { return other == b })
		p.bytes -= b.size
		p.goal = max(p.goal-b.size, p.bytes+headroomBlocks*p.blockSize) // its room is not for garbage to fill
		p.destroy(b)
	}
}

// give makes s free, and joins it to its neighbours.
func (b *block) give(s span) {
	from, _ := slices.BinarySearchFunc(b.free, s, func(x, y span) int { return cmp.Compare(x.start, y.start) })
	to := from
	if from > 0 && b.free[from-1].end == s.start {
		from--
		s.start = b.free[from].start
	}
	if to < len(b.free) && b.free[to].start == s.end {
		s.end = b.free[to].end
		to++
	}
	b.free = slices.Replace(b.free, from, to, s)
}

// grow adds a block.
func (p *pool) grow(size int) error {
	b := &block{size: size, free: []span{{0, size}}}
	if err := p.create(b); err != nil {
		p.destroy(b)
		return err
	}
	p.blocks = append(p.blocks, b)
	p.bytes += size
	return nil
}

func (p *pool) create(b *block) error {
	d := p.device
	buffer := vk.BufferCreateInfo{SType: vk.StructureTypeBufferCreateInfo, Size: uint64(b.size), Usage: vk.BufferUsageTransferSrcBit | vk.BufferUsageTransferDstBit}
	allocation := vk.MemoryAllocateInfo{SType: vk.StructureTypeMemoryAllocateInfo}
	if !p.staging {
		buffer.Usage |= vk.BufferUsageStorageBufferBit | vk.BufferUsageShaderDeviceAddressBit
		allocation.Next = unsafe.Pointer(&vk.MemoryAllocateFlagsInfo{SType: vk.StructureTypeMemoryAllocateFlagsInfo, Flags: vk.MemoryAllocateDeviceAddressBit})
	}
	// What a command leaves in its result when it fails is undefined.
	var handle vk.Buffer
	if err := d.vk.CreateBuffer(d.handle, &buffer, nil, &handle).Err(); err != nil {
		return err
	}
	b.buffer = handle

	var needs vk.MemoryRequirements
	d.vk.GetBufferMemoryRequirements(d.handle, b.buffer, &needs)
	allocation.AllocationSize = needs.Size
	allocation.MemoryTypeIndex = p.memoryType(needs.MemoryTypeBits)
	// Some drivers would go on in the host's memory, at a small fraction of the speed.
	heap := d.memory.MemoryHeaps[d.memory.MemoryTypes[allocation.MemoryTypeIndex].HeapIndex]
	if uint64(p.bytes)+needs.Size > heap.Size {
		return vk.ErrorOutOfDeviceMemory
	}
	var allocated vk.DeviceMemory
	if err := d.vk.AllocateMemory(d.handle, &allocation, nil, &allocated).Err(); err != nil {
		return err
	}
	b.memory = allocated
	if err := d.vk.BindBufferMemory(d.handle, b.buffer, b.memory, 0).Err(); err != nil {
		return err
	}

	if !p.staging {
		b.address = d.vk.GetBufferDeviceAddress(d.handle, &vk.BufferDeviceAddressInfo{SType: vk.StructureTypeBufferDeviceAddressInfo, Buffer: b.buffer})
		return nil
	}
	var data unsafe.Pointer
	if err := d.vk.MapMemory(d.handle, b.memory, 0, uint64(b.size), 0, &data).Err(); err != nil {
		return err
	}
	b.mapped = unsafe.Slice((*byte)(data), b.size)
	return nil
}

// memoryType returns the best of the types whose bits are set. Vulkan promises that one has the last
// properties of each list, and that types with fewer properties come first. So device memory is not the
// small part that the host can map, unless there is no other.
func (p *pool) memoryType(allowed uint32) uint32 {
	const mapped = vk.MemoryPropertyHostVisibleBit | vk.MemoryPropertyHostCoherentBit
	choices := []uint32{vk.MemoryPropertyDeviceLocalBit}
	if p.staging {
		choices = []uint32{mapped | vk.MemoryPropertyHostCachedBit, mapped}
	}
	m := &p.device.memory
	for _, wanted := range choices {
		for i, t := range m.MemoryTypes[:m.MemoryTypeCount] {
			if allowed&(1<<i) != 0 && t.PropertyFlags&wanted == wanted {
				return uint32(i)
			}
		}
	}
	panic("gradc: the Vulkan driver lacks a type of memory that every driver must have")
}

func (p *pool) destroy(b *block) {
	d := p.device
	d.vk.DestroyBuffer(d.handle, b.buffer, nil)
	d.vk.FreeMemory(d.handle, b.memory, nil)
}

// InUse returns the bytes of the buffers in device memory that are reachable, and of the blocks that hold them.
func (d *Device) InUse() (buffers, blocks int) {
	p := d.local
	p.mu.Lock()
	defer p.mu.Unlock()
	p.collect()
	for l := range p.leases {
		buffers += l.end - l.start
	}
	return buffers, p.bytes
}
