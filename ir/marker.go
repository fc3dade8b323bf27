package ir

import "fmt"

// The ops that speak about gradients. None is left after the autodiff pass.
const (
	// Backward (y, cotangent) starts a backward pass from y, and returns a bool
	// scalar that stands for it.
	Backward Op = "backward"
	// Grad (backward, x) is that pass's gradient for x: zeros if none arrives.
	Grad Op = "grad"

	// Detach returns its operand, and passes no gradient.
	Detach Op = "detach"
	// Update returns its operand as the new value of the parameter Name. That is
	// a new leaf: no gradient passes.
	Update Op = "update"
	// Assign returns its operand as the new value of the state Name. The gradient passes.
	Assign Op = "assign"
)

var markers = map[Op]row{
	Backward: {2, inferBackward, 0},
	Grad:     {2, inferGrad, 0},
	Detach:   {1, operandTypes, Marker | Elementwise | Flat},
	Update:   {1, operandTypes, Marker | Elementwise | Flat},
	Assign:   {1, operandTypes, Marker | Elementwise},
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
