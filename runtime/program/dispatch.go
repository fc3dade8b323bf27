package program

// A Dispatch is a kernel for a GPU.
type Dispatch struct {
	Shaders []Shader // ways to run it, which all give the same bits; the first is the best guess
	Args    []Arg    // the addresses that they take

	// Concurrent says that it may overlap the step before it, although their Args do.
	Concurrent bool

	Nanos int // a rough time, on a slow device of its kind
}

// A Shader is a SPIR-V module, as package codegen/spirv describes it.
type Shader struct {
	Name     string
	Words    []uint32
	Groups   [3]int
	Subgroup int
}

// An Arg is memory that a [Dispatch] touches.
type Arg struct {
	Operand int // where it starts: an index among the step's
	Bytes   int
	Writes  bool
	Skew    int // how far it starts into a tensor, modulo Align
}
