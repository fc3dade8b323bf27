// Package ir defines the graphs that gradc compiles: their types, their ops,
// their text form, and [Verify], which says whether one is well formed.
//
// A graph is in pure SSA form. Variables enter a function as parameters and
// leave it as results. Sizes are concrete, and there are no strides, aliases or
// implicit broadcasts. Regions are closed: what one needs from outside is an
// operand of the node that holds it.
package ir

import (
	"iter"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/internal/quant"
	"github.com/gradc/gradc/runtime/program"
)

// A Module is a model: its variables, and the functions that use them.
type Module struct {
	Variables  []*Variable
	Funcs      []*Func
	Optimizers []Optimizer
}

// An Optimizer says which parameters a model means to train. Only the checks read it.
type Optimizer struct {
	Scope  string
	Params []*Variable
	Pos    diag.Pos
}

// A Variable is a tensor that outlives calls.
type Variable struct {
	Name string
	Type Type
	Kind VariableKind
	Init Init
	Pos  diag.Pos

	FrozenAt diag.Pos // for a FrozenParam

	// Quantized is set for the codes of a quantized matrix, whose other parts are the next variables.
	// An Init other than data then describes the matrix's floats.
	Quantized Quantized
}

// A Quantized describes the floats that a quantized variable stands for:
//
//	Bits            int  // 8, 7 or 4
//	Outputs, Inputs int
//	Transposed      bool // whether the floats are [Inputs, Outputs]
type Quantized = quant.Matrix

// A VariableKind says how a variable changes.
type VariableKind uint8

// The kinds of variable.
const (
	Param          VariableKind = iota // trained
	FrozenParam                        // a parameter that no function trains
	State                              // assigned by the model itself
	OptimizerState                     // a state that is not part of the model's weights
)

// An Init says what a variable holds at first. Its Kind says which of its other fields count:
//
//	A, B     float64
//	Data     []byte
//	ZeroRows []int // rows of a random variable that are zero
type Init = program.Init

// An InitKind says how to read an [Init].
type InitKind = program.InitKind

// The kinds of initializer.
const (
	InitFill       = program.Fill       // A everywhere
	InitNormal     = program.Normal     // mean A, standard deviation B
	InitUniform    = program.Uniform    // between A and B
	InitData       = program.Data       // the elements in Data, as an [Array] has them
	InitOrthogonal = program.Orthogonal // orthonormal rows or columns, times A
)

// An Axis is an input axis whose size is chosen by the call. Its fields are:
//
//	Index int
//	Name  string // axes of one name have one size
//	Max   int    // 0 for no limit
type Axis = program.Axis

// A Func is an entry point of a model.
type Func struct {
	Name    string
	Train   bool // whether its layers are in training mode by default
	Params  []Port
	Results []Port
	Body    *Region // has a parameter for each of Params, and a result for each of Results
	Pos     diag.Pos

	// Frozen holds the parameters that are frozen in this function only.
	Frozen []*Variable
	// Incomplete says that ops are missing because of an error that has been
	// reported. The checks read such a function; no other pass does.
	Incomplete bool
	// LostGradients says that a Backward, a gradient or an assignment may be among them.
	LostGradients bool
	// Larger is the same function at larger sizes, if an axis varies and is declared with
	// size 1, at which no op shows where the axis goes. Only the checks read it.
	Larger *Func
}

// A Port says where a function's parameter comes from, or where a result goes.
type Port struct {
	Role    Role
	Name    string    // of the input, output or variable
	Var     *Variable // for RoleVariable
	Varying []Axis    // for an input
	Names   []string  // for an input: none, or one for each axis, which may be ""
	Axis    int       // for RoleLength
	Pos     diag.Pos
}

// AxisName returns the name that an input's axis was given, or else the one under which it varies, or "".
//
// It is for gradc's own packages, and may change in any release.
func (p *Port) AxisName(axis int) string {
	if axis < len(p.Names) && p.Names[axis] != "" {
		return p.Names[axis]
	}
	for _, a := range p.Varying {
		if a.Index == axis {
			return a.Name
		}
	}
	return ""
}

// A Role is the part that a [Port] plays.
type Role uint8

// The roles.
const (
	RoleArgument Role = iota // an input or an output of the call
	RoleVariable             // a variable's value when the call starts, or when it ends
	RoleKey                  // an i64[2] parameter: the seed, and the count of successful calls
	RoleLength               // an i32 result: the run-time length of an axis of the output Name
)

// A Region is a list of nodes in which each value is defined before it is used.
type Region struct {
	Params  []*Value
	Nodes   []*Node
	Results []*Value
}

// All yields the nodes of r and of the regions inside it, each before those that it holds.
func (r *Region) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { r.walk(yield) }
}

// Has reports whether r, or a region inside it, has a node with one of the ops.
//
// It is for gradc's own packages, and may change in any release.
func (r *Region) Has(ops ...Op) bool {
	for n := range r.All() {
		if slices.Contains(ops, n.Op) {
			return true
		}
	}
	return false
}

func (r *Region) walk(yield func(*Node) bool) bool {
	for _, n := range r.Nodes {
		if !yield(n) {
			return false
		}
		for _, inner := range n.Regions {
			if !inner.walk(yield) {
				return false
			}
		}
	}
	return true
}

// A Node applies an op to values.
type Node struct {
	Op      Op
	Args    []*Value
	Attrs   *Attrs // never nil; copies of the node share them, so they must not be changed
	Regions []*Region
	Results []*Value
	Origin
}

// An Origin says where a node came from. Every rewrite keeps it.
type Origin struct {
	Pos      diag.Pos
	Scope    string // such as "encoder.fc1"; may be empty
	Call     string // the op as the user called it, such as "MatMul"; may be empty
	Gradient bool   // whether the node is part of a derivative of the op at Pos
	Imported bool   // whether it comes from a model's file, whose intent is not judged

	// Autocast is BF16 or F16 if the op was written under mixed precision, and otherwise 0.
	// It is here so that every matmul that a pass derives from the op inherits it. Only
	// the ops of [Op.Autocasts] heed it.
	Autocast DType
}

// HasEffect reports whether n must run even if nothing uses its results.
func (n *Node) HasEffect() bool {
	for _, r := range n.Regions {
		for inner := range r.All() {
			if inner.Op.Is(Effect) {
				return true
			}
		}
	}
	return n.Op.Is(Effect)
}

// A Value is a result of a node or a parameter of a region.
type Value struct {
	Type
	Def   *Node // nil for a parameter
	Index int   // among Def's results
}

// Op returns the op that made v, or "" for a parameter.
func (v *Value) Op() Op {
	if v.Def == nil {
		return ""
	}
	return v.Def.Op
}
