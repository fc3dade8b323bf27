package vulkan

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/gradc/gradc/gpu/vulkan/vk"
)

// private returns a device that no other test uses.
func private(t *testing.T) *Device {
	t.Helper()
	if os.Getenv("GRADC_TEST_GPU") == "" {
		t.Skip("GRADC_TEST_GPU is not set")
	}
	return must(must(Choose(must(List())(t), ""))(t).open())(t)
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestBuffersKeepWhatIsCopiedIn(t *testing.T) {
	d := private(t)
	r := rand.NewChaCha8([32]byte{})
	for _, size := range []int{0, 1, 3, Align + 1, copierBytes, 2*copierBytes + 5} {
		data := make([]byte, size)
		r.Read(data)
		b := must(d.Upload(data))(t)
		r.Read(data[size/3 : size/2])
		if err := b.CopyIn(size/3, data[size/3:size/2]); err != nil || !bytes.Equal(must(b.CopyOut())(t), data) {
			t.Errorf("%d bytes have changed, with the error %v", size, err)
		}
		b.Free()
		zeros := must(d.Zeros(size))(t) // in the same place
		if !bytes.Equal(must(zeros.CopyOut())(t), make([]byte, size)) {
			t.Errorf("%d zeros are not zero", size)
		}
		zeros.Free()
	}
}

func TestManyBuffersShareFewAllocations(t *testing.T) {
	d := private(t)
	r := rand.New(rand.NewPCG(1, 2))
	live := make([]*Buffer, 5000)
	for range 4 * len(live) {
		i := r.IntN(len(live))
		if live[i] != nil {
			live[i].Free()
		}
		live[i] = must(d.local.allocate(r.IntN(1 << r.IntN(18))))(t)
	}
	owners := map[uint64]bool{}
	for _, b := range live {
		for offset := 0; b != nil && offset < b.size; offset += Align {
			if owners[b.plus(offset).address()] || b.address()%Align != 0 {
				t.Fatalf("a buffer at %#x overlaps another, or is not aligned", b.address())
			}
			owners[b.plus(offset).address()] = true
		}
	}
	if len(d.local.blocks) != 1 {
		t.Errorf("there are %d blocks", len(d.local.blocks))
	}
	clear(live)
	if buffers, blocks := d.InUse(); buffers != 0 || blocks != 0 {
		t.Errorf("%d bytes are left, in blocks of %d", buffers, blocks)
	}
}

func TestDroppedBuffersDoNotPileUp(t *testing.T) {
	d := private(t)
	for range 40 {
		must(d.Allocate(localBlock))(t)
		d.local.mu.Lock()
		if d.local.bytes > (headroomBlocks+2)*localBlock {
			t.Errorf("the pool has grown to %d bytes", d.local.bytes)
		}
		d.local.mu.Unlock()
	}
}

func TestTooLittleMemory(t *testing.T) {
	d := private(t)
	_, err := d.Allocate(int(min(d.largestBuffer, 1<<50)) + 1)
	wantError(t, err, "smaller batch")

	// A device with room for 10 MiB, which is less than a block.
	allocate := d.vk.AllocateMemory
	d.vk.AllocateMemory = func(h vk.Device, info *vk.MemoryAllocateInfo, a vk.Allocator, m *vk.DeviceMemory) vk.Result {
		if d.local.bytes+int(info.AllocationSize) > 10<<20 {
			return vk.ErrorOutOfDeviceMemory
		}
		return allocate(h, info, a, m)
	}
	kept := must(d.Allocate(6 << 20))(t)
	_, err = d.Allocate(6 << 20)
	wantError(t, err, d.Name, "too little memory for another 6 MiB, beside the 8 MiB", "smaller batch")
	runtime.KeepAlive(kept)
	must(d.Zeros(6 << 20))(t) // the first is garbage by now

	// A driver may allow fewer allocations than this.
	small := make([]*Buffer, 5000)
	for i := range small {
		small[i] = must(d.local.allocate(1900))(t)
	}
	if n := len(d.local.blocks); n > 4 {
		t.Errorf("%d small buffers take %d allocations", len(small), n)
	}
	runtime.KeepAlive(small)
}
