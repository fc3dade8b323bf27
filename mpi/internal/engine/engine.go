// Package engine calls Open MPI or MPICH, which it loads at run time.
//
// A failed MPI call ends the whole job, by MPI's default handler, so none returns an error.
package engine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
)

// A vendor says what differs between the two binary interfaces.
type vendor struct {
	name, sizeVariable    string
	libraries             []string
	inPlace, statusIgnore uintptr
	byAddress             bool // whether handles are the addresses of symbols, or else numbers
}

var vendors = []vendor{
	{"Open MPI", "OMPI_COMM_WORLD_SIZE", []string{"libmpi.so.40"}, 1, 0, true},
	{"MPICH", "PMI_SIZE", []string{"libmpich.so.12", "libmpi.so.12"}, ^uintptr(0), 1, false},
}

// An Engine is an initialised library. One goroutine at a time may use it.
type Engine struct {
	Rank, Size int

	vendor
	world, sum, max, bytes uintptr
	types                  [dtype.Bool + 1]uintptr

	iallreduce, bcast, test, finalize uintptr

	// What MPI reads and writes lies here, on the heap, where it does not move.
	args [7]uintptr
	out  struct{ first, second int32 }
}

// Open starts the engine of the launcher that started this process. It returns nil if none did.
func Open() (*Engine, error) {
	for _, v := range vendors {
		if size := os.Getenv(v.sizeVariable); size != "" {
			e := &Engine{vendor: v}
			if err := keepingSignals(e.start); err != nil {
				return nil, fmt.Errorf("the launcher is that of %s, but %w", v.name, err)
			}
			if strconv.Itoa(e.Size) != size {
				return nil, fmt.Errorf("the launcher started %s ranks, but the library of %s sees %d: they do not belong together", size, v.name, e.Size)
			}
			return e, nil
		}
	}
	if os.Getenv("PMIX_RANK") != "" { // running on would train one copy for each rank
		return nil, errors.New("the launcher is not known: start the job with the mpirun of Open MPI or MPICH")
	}
	return nil, nil
}

func (e *Engine) start() error {
	find, err := load(e.libraries)
	if err != nil {
		return fmt.Errorf("its library cannot be loaded: %w", err)
	}
	symbol := func(name string) uintptr {
		address, missing := find(name)
		err = errors.Join(err, missing)
		return address
	}
	handle := func(openMPI string, mpich uintptr) uintptr {
		if e.byAddress {
			return symbol("ompi_mpi_" + openMPI)
		}
		return mpich
	}
	e.world, e.sum, e.max = handle("comm_world", 0x44000000), handle("op_sum", 0x58000003), handle("op_max", 0x58000001)
	e.bytes, e.types[dtype.I64] = handle("byte", 0x4c00010d), handle("int64_t", 0x4c00083a)
	e.types[dtype.F32], e.types[dtype.F64] = handle("float", 0x4c00040a), handle("double", 0x4c00080b)
	e.iallreduce, e.bcast, e.test, e.finalize = symbol("MPI_Iallreduce"), symbol("MPI_Bcast"), symbol("MPI_Test"), symbol("MPI_Finalize")
	initThread, rank, size := symbol("MPI_Init_thread"), symbol("MPI_Comm_rank"), symbol("MPI_Comm_size")
	if err != nil {
		return err
	}

	const threadSerialized = 2 // goroutines move between threads
	if e.call(initThread, 0, 0, threadSerialized, address(&e.out.first)); e.out.first < threadSerialized {
		return errors.New("its library cannot be called from several threads")
	}
	e.call(rank, e.world, address(&e.out.first))
	e.call(size, e.world, address(&e.out.second))
	e.Rank, e.Size = int(e.out.first), int(e.out.second)
	return nil
}

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// call passes its arguments in the engine's own memory, so that it allocates nothing.
func (e *Engine) call(function uintptr, args ...uintptr) {
	invoke(function, e.args[:copy(e.args[:], args)])
}

// A Request is a collective in progress. It must lie on the heap.
type Request struct {
	handle uintptr
	data   unsafe.Pointer // kept from the collector; nil once the collective is over
}

// Sum starts to replace count elements, on the heap, by their sums over the ranks.
func (e *Engine) Sum(r *Request, data unsafe.Pointer, count int, t dtype.DType) {
	if count > 0 {
		e.reduce(r, data, count, e.types[t], e.sum)
	}
}

// Max starts to replace numbers, on the heap, by the greatest that any rank has.
func (e *Engine) Max(r *Request, numbers []int64) {
	e.reduce(r, unsafe.Pointer(&numbers[0]), len(numbers), e.types[dtype.I64], e.max)
}

func (e *Engine) reduce(r *Request, data unsafe.Pointer, count int, elements, op uintptr) {
	*r = Request{data: data}
	e.call(e.iallreduce, e.inPlace, uintptr(data), uintptr(count), elements, op, e.world, address(&r.handle))
}

// Test lets the library make progress, and reports whether r is over.
func (e *Engine) Test(r *Request) bool {
	if r.data != nil {
		if e.call(e.test, address(&r.handle), address(&e.out.first), e.statusIgnore); e.out.first != 0 {
			r.data = nil
		}
	}
	return r.data == nil
}

// Wait returns when r is over.
func (e *Engine) Wait(r *Request) {
	for !e.Test(r) {
		yield() // MPI_Wait would keep the core from a rank that shares it
	}
}

// Broadcast overwrites data, which is on the heap and equally long on all ranks, with root's.
func (e *Engine) Broadcast(data []byte, root int) {
	const most = 1 << 30 // a count is 32 bits
	for at := 0; at < len(data); at += most {
		e.call(e.bcast, address(&data[at]), uintptr(min(len(data)-at, most)), e.bytes, uintptr(root), e.world)
	}
	runtime.KeepAlive(data)
}

// Close ends the use of MPI, which cannot start again.
func (e *Engine) Close() { e.call(e.finalize) }
