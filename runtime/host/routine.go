package host

import (
	"fmt"
	"unsafe"

	"github.com/gradc/gradc/runtime/program"
)

// A Routine computes an op in Go, where no kernel can. Unlike a host call it is pure: it reads
// its first operands, writes all of the others, and is over when it returns. So a device
// whose memory is elsewhere copies the former to the host, and the latter back.
type Routine struct {
	Tiles int // parts that write disjoint memory, and so may run on any threads in any order
	Nanos int // a rough time for all tiles on one thread

	// Run computes the tiles from first up to last. If done is closed it may return early,
	// and the results then mean nothing.
	Run func(operands []unsafe.Pointer, first, last int, done <-chan struct{})
}

// Reverse is the Label of a routine whose op has that attribute.
const Reverse = "reverse"

// routines is written only while packages are initialized.
var routines = map[string]func(*program.Host) Routine{}

// RegisterRoutine makes a routine available, given what prepares it for one step. It is for
// the init function of a package that only the programs which need the routine link.
func RegisterRoutine(name string, prepare func(*program.Host) Routine) { routines[name] = prepare }

// ResolveRoutine prepares the routine h.
func ResolveRoutine(h *program.Host) (Routine, error) {
	prepare := routines[h.Name]
	if prepare == nil {
		return Routine{}, fmt.Errorf("no imported package provides the op %s: import github.com/gradc/gradc/linalg", h.Name)
	}
	return prepare(h), nil
}
