// Package attr names the values of the IR's string attributes, through which the
// builder tells the passes what the user meant. The ops' comments say what each means.
//
// This package is gradc's own, and may change in any release.
package attr

// Retained is the Name of a Backward that leaves the saved values for a later one.
const Retained = "retain"

// FirstOfTies is the Name of a Max, Min, Amax or Amin whose gradient is not shared in a tie.
const FirstOfTies = "first"

// Norm is the Name of a Sqrt or a Pow that is known to be a norm, and so has the gradient 0 at 0.
const Norm = "norm"

// Transposed is the Name of a Solve with the transpose of its matrix.
const Transposed = "transposed"

// NoVectors is the Name of a QR, Eigh or SVD that has only one of its results.
const NoVectors = "no_vectors"

// ValuesAt gives, by the op's name, the place of that result among all of them.
var ValuesAt = map[string]int{"qr": 1, "eigh": 0, "svd": 1}

// The ways to ask for a Grad, in its Message.
const (
	AskOf     = "of"
	AskOrZero = "or_zero"
	AskLookup = "lookup"
)

// What a loss can Expect of an operand, in its Name.
const (
	Logits   = "logits"
	LogProbs = "log_probs"
	Target   = "target"
	Signs    = "signs"
	Classes  = "classes"
)

// Letters are the letters that a Formula may use.
const Letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// Disjoint names a ScatterDrop that moves rows within one tensor, and so may run in place.
const Disjoint = "disjoint"
