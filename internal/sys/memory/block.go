package memory

import (
	"runtime"
	"sync"
	"weak"
)

// Go lets its heap grow to twice what is alive before it collects. With a model's weights
// there, a program that makes any garbage at all would come to take twice their size. So
// large blocks are mapped from the system, outside the heap. Their pages cost nothing
// until they are written, and go back at once when the block is freed.
//
// The collector then no longer sees how much a dropped fork or program has left behind. So
// this file paces it for blocks, as Go does for the heap, but with less headroom: a
// collection takes no longer for them, since they are not scanned.

const (
	// smallestMapped keeps the many small tensors from taking a system call and a page each.
	smallestMapped = 256 << 10

	// Between two collections the mappings may grow by minHeadroom, by the size of the heap,
	// which pays for scanning it, and by one part in headroomParts of themselves.
	minHeadroom   = 32 << 20
	headroomParts = 8
)

// A Block is aligned memory that starts as zeros, and is freed once the Block is unreachable.
// Bytes alone does not keep it: see [runtime.KeepAlive].
type Block struct {
	Bytes   []byte
	mapping *mapping // nil in the heap
	written int      // the end of what Write has touched
}

type mapping struct {
	pages []byte
	owner weak.Pointer[Block]
}

var mappings = struct {
	sync.Mutex
	all   map[*mapping]bool
	bytes int   // of all
	goal  int   // the bytes past which there is a collection
	ever  int64 // the bytes of all that have been made
}{all: map[*mapping]bool{}}

// NewBlock returns a block of n bytes, unless the system refuses them.
func NewBlock(n int) (*Block, error) {
	b := new(Block)
	if n < smallestMapped {
		return b, Claim(n, func() { b.Bytes = Allocate(n) })
	}
	if err := Expect(n); err != nil {
		return nil, err
	}
	pages, err := mapPages(n + Align) // a pointer to the end must not seem to be Go's
	if err != nil {
		return nil, refusal(n, err)
	}
	b.Bytes = pages[:n]
	b.mapping = &mapping{pages, weak.Make(b)}
	runtime.AddCleanup(b, (*mapping).release, b.mapping)

	mappings.Lock()
	defer mappings.Unlock()
	mappings.all[b.mapping] = true
	mappings.bytes += len(pages)
	mappings.ever += int64(len(pages))
	return b, nil
}

// Expect is [Check] for blocks that are about to be made. They then cause at most one collection between them.
func Expect(n int) error {
	if err := Check(n); err != nil {
		return err
	}
	mappings.Lock()
	mapped, goal := mappings.bytes, mappings.goal
	mappings.Unlock()
	if mapped+n <= goal {
		return nil
	}
	if mapped >= minHeadroom { // or there is little to gain
		mapped = Collect()
	}
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)

	mappings.Lock()
	defer mappings.Unlock()
	headroom := minHeadroom + int(heap.HeapAlloc) + mapped/headroomParts
	mappings.goal = mapped + n + headroom
	return nil
}

// WillFill says that all of the block will be written. It can then have huge pages at no cost
// in memory, which spare a kernel that jumps about a walk of the page tables at each jump.
func (b *Block) WillFill() {
	if b.mapping != nil {
		preferHugePages(b.mapping.pages)
	}
}

// Write copies data to an offset.
func (b *Block) Write(offset int, data []byte) {
	end := offset + len(data)
	if b.mapping != nil && end > b.written {
		populate(b.mapping.pages[:end], offset)
		b.written = end
	}
	copy(b.Bytes[offset:end], data)
	runtime.KeepAlive(b)
}

// Free gives the memory back without waiting for the collector. Nothing may use it afterwards.
func (b *Block) Free() {
	if b.mapping != nil {
		mappings.Lock()
		defer mappings.Unlock()
		mappings.goal -= len(b.mapping.pages) // its room is not for garbage to fill
		b.mapping.releaseLocked()
	}
	b.Bytes = nil
	b.mapping = nil
}

func (m *mapping) release() {
	mappings.Lock()
	defer mappings.Unlock()
	m.releaseLocked()
}

func (m *mapping) releaseLocked() {
	if mappings.all[m] {
		delete(mappings.all, m)
		mappings.bytes -= len(m.pages)
		unmapPages(m.pages)
	}
}

// Collect runs the collector, frees the blocks that are unreachable, and returns the
// bytes that remain outside the heap. Their cleanups would run only some time later.
func Collect() int {
	runtime.GC()
	mappings.Lock()
	defer mappings.Unlock()
	for m := range mappings.all {
		if m.owner.Value() == nil {
			m.releaseLocked()
		}
	}
	return mappings.bytes
}

// Allocated returns the bytes that the process has allocated so far, in the heap and as blocks.
func Allocated() int64 {
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	mappings.Lock()
	defer mappings.Unlock()
	return int64(heap.TotalAlloc) + mappings.ever
}
