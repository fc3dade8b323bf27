package tabular

import (
	"fmt"
	"io"
	"strings"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

// A source gives a text to package csv, which has no limits of its own, and fails within a row
// that is too large. That package asks for more only when it has used all that it was given, so
// whatever has been given since the row's start belongs to the row.
type source struct {
	text      string
	separator string
	given     int
	err       error

	// Of the row that is being read.
	start      int
	counted    int // where the count of separators has got to
	separators int
}

func (s *source) Read(p []byte) (int, error) {
	if err := s.checkRow(s.given); err != nil {
		return 0, err
	}
	if s.given == len(s.text) {
		return 0, io.EOF
	}
	n := copy(p, s.text[s.given:])
	s.given += n
	return n, nil
}

// startRow begins a row at the offset, or after the empty lines there.
func (s *source) startRow(offset int) {
	s.start = len(s.text) - len(strings.TrimLeft(s.text[offset:], "\n"))
	s.counted = s.start
	s.separators = 0
}

// checkRow fails if the row is past a limit by the given offset.
func (s *source) checkRow(end int) error {
	if s.err != nil || end <= s.counted {
		return s.err
	}
	s.separators += strings.Count(s.text[s.counted:end], s.separator)
	s.counted = end
	switch {
	case end-s.start > limits.CSVRow+len("\n"):
		s.err = fmt.Errorf("the row on line %d is past the limit of %v; look for a quote that is not closed", s.line(), memory.Bytes(limits.CSVRow))
	case s.separators > limits.CSVSeparators:
		s.err = fmt.Errorf("the row on line %d is past the limit of %d separators; look for a quote that is not closed, or save the data as NPY or safetensors",
			s.line(), limits.CSVSeparators)
	}
	return s.err
}

// line returns the number of the line on which the row starts.
func (s *source) line() int { return 1 + strings.Count(s.text[:s.start], "\n") }
