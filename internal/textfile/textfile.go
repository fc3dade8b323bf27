// Package textfile reads text as people save it: in UTF-8, or in what a byte order mark
// announces, and with lines that end in LF, CRLF or CR.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is wrapped by the error for a line in some other encoding.
var ErrEncoding = errors.New("not UTF-8 text: save it as UTF-8")

// ErrLong is wrapped by the error for a line that is past the limit of [LinesUpTo].
var ErrLong = errors.New("too long")

// Lines yields each line without its end. An error comes last. It does not wait for what follows
// an LF, so a person or another program can take turns with the caller.
func Lines(r io.Reader) iter.Seq2[string, error] { return LinesUpTo(r, math.MaxInt) }

// LinesUpTo is like [Lines], but gives up on a line once it has read limit bytes of it.
func LinesUpTo(r io.Reader, limit int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		text, err := decode(r)
		if err != nil {
			if err != io.EOF {
				yield("", err)
			}
			return
		}
		lines := bufio.NewScanner(text)
		lines.Buffer(nil, limit)
		lines.Split(new(splitter).split)
		number := 1
		for ; lines.Scan(); number++ {
			line := strings.TrimRight(lines.Text(), "\r\n")
			if lines.Err() != nil && len(line) == len(lines.Bytes()) { // a read has failed within the line
				break
			}
			if err := check(line, number); err != nil {
				yield("", err)
				return
			}
			// Files that were joined each bring their mark.
			if !yield(strings.TrimPrefix(line, "\ufeff"), nil) {
				return
			}
		}
		if err := lines.Err(); err == bufio.ErrTooLong {
			yield("", fmt.Errorf("line %d is %w", number, ErrLong))
		} else if err != nil {
			yield("", err)
		}
	}
}

// A splitter is like [bufio.ScanLines], but a CR alone ends a line too, and a line keeps its end.
type splitter struct {
	searched int // bytes of the line that have no end in them, so that a long one takes linear time
}

func (s *splitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := s.searched
	for end < len(data) && data[end] != '\n' && data[end] != '\r' {
		end++
	}
	s.searched = 0
	switch rest := data[end:]; {
	case len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r"): // which an LF may follow
		s.searched = end
		return 0, nil, nil
	case bytes.HasPrefix(rest, []byte("\r\n")):
		return end + 2, data[:end+2], nil
	}
	advance = min(end+1, len(data))
	return advance, data[:advance], nil
}

// Read returns a file's text, in which every line ends in LF.
func Read(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var text strings.Builder
	for line, err := range Lines(file) {
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		text.WriteString(line + "\n")
	}
	return text.String(), nil
}

// decode passes over a byte order mark, and decodes what it announces. Empty input is io.EOF.
func decode(r io.Reader) (io.Reader, error) {
	text := bufio.NewReader(r)
	// BOMOverride waits for three bytes, which a short first line lacks. No mark begins with ASCII.
	if first, err := text.Peek(1); err != nil || first[0] < utf8.RuneSelf {
		return text, err
	}
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), nil
}

func check(line string, number int) error {
	// UTF-16 with no mark is often valid UTF-8, in which every other byte is zero.
	wide := number == 1 && strings.Contains(line[:min(2, len(line))], "\x00")
	if wide || !utf8.ValidString(line) {
		return fmt.Errorf("line %d is %w", number, ErrEncoding)
	}
	return nil
}
