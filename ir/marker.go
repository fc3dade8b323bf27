package ir

import "fmt"

// The ops that speak about gradients. None is left after the autodiff pass.
const (
	// Backward (y, cotangent) starts a backward pass from y, and returns a bool
	// scalar that stands for it. Its Name is [Retained] or empty.
	Backward Op = "backward"
	// Grad (backward, x) is that pass's gradient for x: zeros if none arrives.
	// Name is the variable, if x is a version of one, and Message says how the
	// gradient was asked for: [AskOf], [AskOrZero] or [AskLookup].
	Grad Op = "grad"

	// Alias returns its operand as a value of its own, which has its own gradient.
	Alias Op = "alias"
	// Detach returns its operand, and passes no gradient.
	Detach Op = "detach"
	// Update returns its operand as the new value of the parameter Name. That is
	// a new leaf: no gradient passes.
	Update Op = "update"
	// Assign returns its operand as the new value of the state Name. The gradient passes.
	Assign Op = "assign"

	// Allow returns its operand, at which the user accepts findings of Code.
	Allow Op = "allow"
	// Expect returns its operand, which the loss called Message takes to be Name:
	// [Logits] or another of the meanings listed with it.
	Expect Op = "expect"
)

// Retained is the Name of a [Backward] that leaves the saved values for a later one.
const Retained = "retain"

// The ways to ask for a [Grad].
const (
	AskOf     = "of"      // a gradient must arrive
	AskOrZero = "or_zero" // none need arrive
	AskLookup = "lookup"  // for an optimizer; if none arrives, the result is not used
)

// What a loss can [Expect] of an operand.
const (
	Logits   = "logits"
	LogProbs = "log_probs" // of the classes along Axis
	Target   = "target"    // what the prediction should become
	Signs    = "signs"     // -1 or +1
	Classes  = "classes"   // indices below Count, or among the ignored ones in Start
)

var markers = map[Op]row{
	Backward: {2, inferBackward, 0},
	Grad:     {2, inferGrad, 0},
	Alias:    {1, operandTypes, Marker | Elementwise},
	Detach:   {1, operandTypes, Marker | Elementwise | Flat},
	Update:   {1, operandTypes, Marker | Elementwise | Flat},
	Assign:   {1, operandTypes, Marker | Elementwise},
	Allow:    {1, operandTypes, Marker | Elementwise},
	Expect:   {1, operandTypes, Marker | Elementwise},
}

func inferBackward(n *Node) ([]Type, error) {
	if _, err := same(floats)(n); err != nil {
		return nil, err
	}
	return one(Bool, nil)
}

func inferGrad(n *Node) ([]Type, error) {
	if n.Args[0].Op() != Backward {
		return nil, fmt.Errorf("the first operand is not a %s", Backward)
	}
	return typeOf(n.Args[1]), floats.require(n.Args[1])
}
