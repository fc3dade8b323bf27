package runtime

// An Error is a check that failed during a call: an index out of range, a Check
// of the model's own, or a gradient that is not finite.
type Error struct {
	Func    string // the function that was called
	Code    string // the kind of failure, as a diag.Code
	Pos     string // the model's line, as "file.go:12"; may be empty
	Message string
}

// Error returns the failure as "file.go:12: Func: message [code]".
func (e *Error) Error() string {
	s := e.Func + ": " + e.Message
	if e.Pos != "" {
		s = e.Pos + ": " + s
	}
	if e.Code != "" {
		s += " [" + e.Code + "]"
	}
	return s
}
