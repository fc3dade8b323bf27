package exec

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"
)

func TestPagesAreNeverWritableAndExecutable(t *testing.T) {
	memory, err := reserve(77 << 16)
	if err != nil {
		t.Fatal(err)
	}
	last := uintptr(unsafe.Pointer(&memory[len(memory)-1]))
	describe := func() (info windows.MemoryBasicInformation) {
		if err := windows.VirtualQuery(last, &info, unsafe.Sizeof(info)); err != nil {
			t.Fatal(err)
		}
		return info
	}
	if got := describe().Protect; got != windows.PAGE_READWRITE {
		t.Errorf("new pages have the protection %#x", got)
	}
	err = makeExecutable(memory)
	if got := describe().Protect; err != nil || got != windows.PAGE_EXECUTE_READ {
		t.Errorf("code has the protection %#x, with the error %v", got, err)
	}
	release(memory)
	const free = 0x10000 // MEM_FREE
	if got := describe().State; got != free {
		t.Errorf("released pages have the state %#x", got)
	}
}
