package ir

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/ir/attr"
)

// The ops of linear algebra. Each works on the matrices in its operands' last two axes, of
// f32 or f64; the axes before those are a batch, which all operands share. Below, a has m
// rows and n columns, and k is the lesser. None of them fails: a Check follows it.
const (
	// Cholesky (a) is the lower triangle l with l·lᵀ = a. It reads a's lower triangle, and its
	// gradient is that for a symmetric a. The first pivot that is not positive stays on l's
	// diagonal in place of its root, and what follows it means nothing.
	Cholesky Op = "cholesky"
	// TriangularSolve (a, b) is the x with a·x = b, where a counts as its lower triangle, or
	// as its upper one if Reverse.
	TriangularSolve Op = "triangular_solve"
	// LU (a), where m ≥ n, returns the factors of a's rows in the order that partial pivoting
	// gives them, and that order as i32[m]. The factors share one matrix, which leaves out the
	// lower one's diagonal of ones. No gradient passes: see [Solve].
	LU Op = "lu"
	// QR (a) returns q [m,k], with orthonormal columns, and the upper triangle r [k,n].
	// Like Eigh and SVD, it leaves out the orthonormal results if its Name is "no_vectors".
	QR Op = "qr"
	// Eigh (a) returns the eigenvalues in ascending order, and the eigenvectors as columns.
	// It treats a as Cholesky does.
	Eigh Op = "eigh"
	// SVD (a) returns u [m,k], the singular values [k] in descending order, and vᵀ [k,n].
	SVD Op = "svd"

	// Solve (a, b, factors, order) is the x with a·x = b, or with aᵀ·x = b if its Name is
	// "transposed". It reads only b and the results of LU (a). The gradient goes to a and b.
	Solve Op = "solve"
	// MatrixExp (a) is the exponential of a. Its diagonal blocks of Count rows must be equal, and
	// the matrix triangular in such blocks, in some order. Any matrix is one block; derivatives have more.
	MatrixExp Op = "matrix_exp"
)

var matrices = map[Op]row{
	Cholesky:        {1, inferSquare, Routine | Saves},
	TriangularSolve: {2, inferSystem, Routine | Saves},
	LU:              {1, inferLU, Routine | Flat},
	QR:              {1, inferQR, Routine | Saves},
	Eigh:            {1, inferEigh, Routine | Saves},
	SVD:             {1, inferSVD, Routine | Saves},

	Solve:     {4, inferSolve, Composite | Saves},
	MatrixExp: {1, inferMatrixExp, Composite | Saves},
}

// IsMatrix reports whether op is one of linear algebra's.
//
// It is for gradc's own packages, and may change in any release.
func (op Op) IsMatrix() bool { return op.Is(Routine) || op == Solve || op == MatrixExp }

var wideFloats = class{"f32 or f64", func(t DType) bool { return t == F32 || t == F64 }}

// sides returns the numbers of rows and columns of a's matrices.
func sides(a *Value) (m, n int, err error) {
	if a.Rank() < 2 {
		return 0, 0, fmt.Errorf("takes matrices, not %v", a.Type)
	}
	return a.Shape[a.Rank()-2], a.Shape[a.Rank()-1], wideFloats.require(a)
}

// inBatch returns the type that has a's element type and batch axes, and then the given sizes.
func inBatch(a *Value, sizes ...int) Type {
	return Type{DType: a.DType, Shape: slices.Concat(a.Shape[:max(a.Rank()-2, 0)], sizes)}
}

func inferSquare(n *Node) ([]Type, error) {
	a := n.Args[0]
	rows, cols, err := sides(a)
	if err == nil && rows != cols {
		err = fmt.Errorf("takes square matrices, not %v", a.Type)
	}
	return typeOf(a), err
}

func inferSystem(n *Node) ([]Type, error) {
	a, b := n.Args[0], n.Args[1]
	if _, err := inferSquare(n); err != nil {
		return nil, err
	}
	if b.Rank() != a.Rank() || !slices.Equal(a.Shape[:a.Rank()-1], b.Shape[:b.Rank()-1]) {
		return nil, fmt.Errorf("%v and %v need the same batch axes and number of rows", a.Type, b.Type)
	}
	return typeOf(b), wideFloats.require(a, b)
}

func inferLU(n *Node) ([]Type, error) {
	a := n.Args[0]
	rows, cols, err := sides(a)
	if err == nil && (rows < cols || cols == 0 && rows > 0) {
		err = fmt.Errorf("%v is neither square, nor tall with at least one column", a.Type)
	}
	return []Type{inBatch(a, rows, cols), {DType: I32, Shape: inBatch(a, rows).Shape}}, err
}

func inferQR(n *Node) ([]Type, error) {
	a := n.Args[0]
	rows, cols, err := sides(a)
	k := min(rows, cols)
	return chosenResults(n, err, inBatch(a, rows, k), inBatch(a, k, cols))
}

func inferEigh(n *Node) ([]Type, error) {
	if _, err := inferSquare(n); err != nil {
		return nil, err
	}
	a := n.Args[0]
	size := a.Shape[a.Rank()-1]
	return chosenResults(n, nil, inBatch(a, size), inBatch(a, size, size))
}

func inferSVD(n *Node) ([]Type, error) {
	a := n.Args[0]
	rows, cols, err := sides(a)
	k := min(rows, cols)
	return chosenResults(n, err, inBatch(a, rows, k), inBatch(a, k), inBatch(a, k, cols))
}

// chosenResults returns those of a QR's, Eigh's or SVD's results that its Name asks for, unless there is an error.
func chosenResults(n *Node, err error, all ...Type) ([]Type, error) {
	switch name := n.Attrs.Name; name {
	case "":
		return all, err
	case attr.NoVectors:
		return []Type{all[attr.ValuesAt[string(n.Op)]]}, err
	default:
		return nil, fmt.Errorf("has no form called %q", name)
	}
}

func inferSolve(n *Node) ([]Type, error) {
	if name := n.Attrs.Name; name != "" && name != attr.Transposed {
		return nil, fmt.Errorf("has no form called %q", name)
	}
	factored, err := inferLU(n)
	if given := typeOf(n.Args[2:]...); err == nil && !equalTypes(given, factored) {
		err = fmt.Errorf("the factors of %v are %v, not %v", n.Args[0].Type, factored, given)
	}
	if err != nil {
		return nil, err
	}
	return inferSystem(n)
}

func inferMatrixExp(n *Node) ([]Type, error) {
	types, err := inferSquare(n)
	if a, block := n.Args[0], n.Attrs.Count; err == nil && (block < 0 || block > a.Shape[a.Rank()-1]) {
		err = fmt.Errorf("%v has no block of %d rows", a.Type, block)
	}
	return types, err
}
