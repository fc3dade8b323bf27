// Package diag describes what gradc finds wrong with a model: a stable code,
// the user's line, the other lines involved, and fixes.
package diag

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// A Severity says whether a finding stops the compilation.
type Severity uint8

// The severities.
const (
	Error Severity = iota
	Warning
)

func (s Severity) String() string {
	if s == Warning {
		return "warning"
	}
	return "error"
}

// A Diagnostic is one finding.
type Diagnostic struct {
	Code     Code
	Severity Severity
	Pos      Pos
	Message  string
	Related  []Related
	Fixes    []string // alternatives, the best first
}

// A Related is another line that has a part in a finding.
type Related struct {
	Pos     Pos
	Message string
}

// Error returns the finding as it is shown to users. It quotes the faulty line
// if the source file can be read.
func (d Diagnostic) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s%v: %s [%s]", prefix(d.Pos), d.Severity, d.Message, d.Code)
	if frames := d.Pos.Frames(); len(frames) > 0 {
		if text := sourceLine(frames[0]); text != "" {
			fmt.Fprintf(&b, "\n%5d |  %s", frames[0].Line, text)
		}
		for _, caller := range frames[1:] {
			fmt.Fprintf(&b, "\n%v: called from here", caller)
		}
	}
	for _, r := range d.Related {
		fmt.Fprintf(&b, "\n%s%s", prefix(r.Pos), r.Message)
	}
	for i, fix := range d.Fixes {
		if i > 0 {
			fix = "or " + fix
		}
		fmt.Fprintf(&b, "\n   fix: %s", fix)
	}
	return b.String()
}

func prefix(p Pos) string {
	if line := p.String(); line != "" {
		return line + ": "
	}
	return ""
}

// sourceLine returns the text at f, or "" where the program runs without its source.
func sourceLine(f Frame) string {
	source, err := os.ReadFile(f.File)
	lines := strings.Split(string(source), "\n")
	if err != nil || f.Line < 1 || f.Line > len(lines) {
		return ""
	}
	return strings.TrimSpace(lines[f.Line-1])
}

// A List is the findings of one compilation.
type List []Diagnostic

// Add appends d, unless the list has a finding of the same code and text at the
// same line, as it does when a faulty line runs many times.
func (l *List) Add(d Diagnostic) {
	if !slices.ContainsFunc(*l, func(e Diagnostic) bool {
		return e.Code == d.Code && e.Message == d.Message && e.Pos.SameLine(d.Pos)
	}) {
		*l = append(*l, d)
	}
}

// Error returns the findings as they are shown to users.
func (l List) Error() string {
	texts := make([]string, len(l))
	for i, d := range l {
		texts[i] = d.Error()
	}
	return strings.Join(texts, "\n")
}

// Err returns l if any of its findings is an [Error], and otherwise nil.
func (l List) Err() error {
	if slices.ContainsFunc(l, func(d Diagnostic) bool { return d.Severity == Error }) {
		return l
	}
	return nil
}

// Unwrap returns the findings, so that [errors.As] finds the first.
func (l List) Unwrap() []error {
	errs := make([]error, len(l))
	for i, d := range l {
		errs[i] = d
	}
	return errs
}
