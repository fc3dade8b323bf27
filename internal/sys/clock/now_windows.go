package clock

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	counter        = kernel32.NewProc("QueryPerformanceCounter").Addr()
	ticksPerSecond = query(kernel32.NewProc("QueryPerformanceFrequency").Addr())
)

// query calls either function, neither of which can fail. Unlike a LazyProc's Call, it allocates nothing.
func query(function uintptr) (result int64) {
	syscall.SyscallN(function, uintptr(unsafe.Pointer(&result)))
	return result
}

// Now reads the clock.
func Now() Instant {
	const second = int64(time.Second)
	ticks := query(counter)
	return Instant(ticks/ticksPerSecond*second + ticks%ticksPerSecond*second/ticksPerSecond) // in two parts, or it would overflow
}
