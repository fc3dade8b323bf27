// Package program describes a compiled model as plain data. The compiler
// writes it and the runtime reads it; it is all that the two know of each other.
//
// This package is gradc's own, and may change in any release.
package program

import (
	"iter"
	"unsafe"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/internal/sys/memory"
)

// Align is the alignment in bytes of arenas, caches, scratch and variables.
const Align = memory.Align

// A Program is a model's variables and its functions at their declared sizes.
type Program struct {
	Variables []Variable
	Funcs     []*Func
}

// A Variable is a tensor that outlives calls.
type Variable struct {
	Name      string
	DType     dtype.DType
	Shape     []int
	Init      Init
	Optimizer bool // an optimizer's state, as opposed to the model's weights

	// Quantized is set for the codes of a quantized matrix, whose other parts are the next variables.
	// An Init other than Data then describes the matrix's floats.
	Quantized quant.Matrix
}

// An Init says what a variable holds at first.
type Init struct {
	Kind InitKind
	A, B float64
	Data []byte

	ZeroRows []int // of a random variable, along its first axis

	block *memory.Block // unless it is nil, Data lies in it, and is valid only while it is reachable
}

// InBlock returns in, whose Data lies in b, such that it keeps b.
func InBlock(in Init, b *memory.Block) Init {
	in.block = b
	return in
}

// BlockOf returns what must be kept for as long as in's Data is used, or nil.
func BlockOf(in Init) *memory.Block { return in.block }

// An InitKind says how to read an [Init].
type InitKind uint8

const (
	Fill       InitKind = iota // A everywhere
	Normal                     // mean A, standard deviation B
	Uniform                    // between A and B
	Data                       // the elements in Data, little-endian
	Orthogonal                 // A times a random matrix, [first axis, the rest], with orthonormal rows or columns
)

// A Port is an input or an output of a function.
type Port struct {
	Name    string
	DType   dtype.DType
	Shape   []int
	Varying []Axis // the axes of an input that may take other sizes

	// An output lies at Offset in the arena. One with a Bound is stored at its
	// full Shape, of which only the first part along one axis is meaningful.
	Offset int
	Bound  *Bound
}

// IsSize reports whether p is an input that only gives a varying size. That is a
// bool[size,0], which has no elements, and whose first axis varies under p's own name.
func (p *Port) IsSize() bool {
	return p.DType == dtype.Bool && len(p.Shape) == 2 && p.Shape[1] == 0 &&
		len(p.Varying) == 1 && p.Varying[0].Index == 0 && p.Varying[0].Name == p.Name
}

// An Axis is an input axis whose size is chosen by the call.
type Axis struct {
	Index int
	Name  string // axes of one name have one size
	Max   int    // 0 for no limit
}

// A Bound gives the run-time length of an output's axis.
type Bound struct {
	Axis   int
	Offset int // of the length in the arena, an int32
}

// A Func is one function, compiled for one choice of its varying sizes.
type Func struct {
	Name    string
	Inputs  []Port
	Outputs []Port
	Reads   []int // the variables that any step reads, in ascending order
	Writes  []int // the variables that Commit writes, in ascending order
	Draws   bool  // whether any step reads the Key

	// The sizes, in bytes, of the memory that the runtime provides. None of it
	// needs to be zeroed.
	Arena   int // for each call in progress
	Scratch int // for each thread of a call

	Constants [][]byte

	// Entries is what the function reads of the module's cache. All are up to date
	// before Compute runs.
	Entries []Entry
	// Compute writes only the arena. It may fail.
	Compute []Step
	// Commit writes the Writes in place. It cannot fail, reads no variable but
	// those, does not read the cache, and leaves the outputs as they are.
	Commit []Step

	Kernels    []Kernel
	Dispatches []Dispatch // take their place on a GPU, where a Copy has one too; they are not encoded
	CodeBytes  int        // of either, if they were compiled in this process
	Failures   []Failure  // a kernel's status s stands for Failures[step.Failures[s-1]]
}

// Steps returns all of f's lists of steps: those of its entries, Compute and Commit.
func (f *Func) Steps() [][]Step {
	var lists [][]Step
	for _, e := range f.Entries {
		lists = append(lists, e.Fill)
	}
	return append(lists, f.Compute, f.Commit)
}

// AllSteps yields every step of f, each before those of its Body and its Else.
func (f *Func) AllSteps() iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, steps := range f.Steps() {
			if !walk(steps, yield) {
				return
			}
		}
	}
}

// walk reports whether yield accepted every step.
func walk(steps []Step, yield func(*Step) bool) bool {
	for i := range steps {
		s := &steps[i]
		more := yield(s) && walk(s.Body, yield) && walk(s.Else, yield)
		if !more {
			return false
		}
	}
	return true
}

// An Entry is work that is kept between calls, such as a packed weight. Entries with
// one recipe and the same sources hold the same bytes, so all the functions of a module
// and of its forks share one copy, which any of them may fill.
type Entry struct {
	Recipe  string    // only ever compared
	Sources []Operand // variables, constants and earlier entries
	Bytes   int

	// Fill writes the entry, and may use the arena to do so. It runs when the entry is
	// first needed, and again after a change to a variable behind it.
	Fill []Step
}

// A Kernel is code that computes the tiles from first up to, and excluding,
// last. operands[0] is the calling thread's scratch, and the step's operands
// follow. The result is 0, or the status of a check that failed.
//
// Tiles write disjoint memory, so the result does not depend on which thread
// runs which. Generated packages rely on this signature: it never changes.
type Kernel = func(operands *unsafe.Pointer, first, last int) int

// A Failure is a run-time check that did not hold.
type Failure struct {
	Code    string // a diag.Code
	Pos     string // the user's line, as "file.go:12"; may be empty
	Message string
}

// A Step is one unit of a function's work.
type Step struct {
	Kind     StepKind
	Operands []Operand
	Pos      string // the user's line, for profiles

	// For Run.
	Kernel   int
	Tiles    int // in each wave
	Waves    int // a wave's tiles follow those of the one before, in number and in time
	Nanos    int // a rough time for all tiles on one thread
	Failures []int

	// For a profile of Run and Routine.
	Task         int // its number in the function's plan, which the stages of one kernel share
	Name, Scope  string
	Gradient     bool
	FLOPs, Bytes int

	// For Copy, Repeat, Branch, While and Routine.
	Count      int
	Body, Else []Step

	// For Start, Wait and Routine.
	Host *Host
}

// A StepKind says what a [Step] does.
type StepKind uint8

const (
	Run     StepKind = iota // runs all tiles of a kernel
	Copy                    // copies Count bytes from Operands[1] to Operands[0]
	Repeat                  // runs Body Count times
	Branch                  // runs Body if the bool at Operands[0] is true, and Else if not
	While                   // runs Body for as long as the bool at Operands[0] is true
	Start                   // begins a host call, which may read and write its operands until the Wait
	Wait                    // waits for the host call with the same ID
	Routine                 // runs Go code on the host, which reads Operands[:Count] and writes the others
)

// A Host is a call out of the program, resolved by name when it is loaded.
type Host struct {
	ID    int // pairs a Start with its Wait; counts from 0 in each function
	Name  string
	Label string
	Types []Port // of the operands
}

// An Operand is an address.
type Operand struct {
	Space  Space
	Index  int // which input, variable, constant or entry
	Offset int // in bytes
	// Strides[d] bytes are added for each finished iteration of the enclosing Repeat
	// or While at depth d, the outermost being 0. Missing strides are 0.
	Strides []int
}

// At returns the operand's offset when the loops around it have finished the given iterations.
func (o *Operand) At(iterations []int) int {
	offset := o.Offset
	for d := range min(len(o.Strides), len(iterations)) {
		offset += o.Strides[d] * iterations[d]
	}
	return offset
}

// A Space is a kind of memory.
type Space uint8

const (
	InArena Space = iota
	InInput
	InVariable
	InConstant
	InCache
	InKey // two int64s: the seed, and how many calls of this function have succeeded
)
