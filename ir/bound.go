package ir

import "errors"

// The ops that begin and end a bounded axis. None is left after the pad pass.
const (
	// Limit (x, length) returns x with its Axis bounded by the i32 scalar length.
	Limit Op = "limit"
)

// ErrPadding is the error of an op that has no rule for the padding of a bounded operand.
var ErrPadding = errors.New("no rule for the padding of a selection")
