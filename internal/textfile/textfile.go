// Package textfile reads text as people save it: in UTF-8, or in what a byte order mark
// announces, and with lines that end in LF, CRLF or CR.
package textfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrEncoding is wrapped by the error for a line in some other encoding.
var ErrEncoding = errors.New("not UTF-8 text: save it as UTF-8")

// Lines yields each line without its end. An error comes last. It does not read ahead of an
// LF, so a person or another program can take turns with the caller.
func Lines(r io.Reader) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		text, err := decode(r)
		if err != nil {
			if err != io.EOF {
				yield("", err)
			}
			return
		}
		for number := 1; ; {
			chunk, err := text.ReadString('\n')
			if err != nil && err != io.EOF {
				yield("", err)
				return
			}
			for line := range strings.Lines(toLF.Replace(chunk)) {
				if err := check(line, number); err != nil {
					yield("", err)
					return
				}
				// Files that were joined each bring their mark.
				if !yield(strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "\ufeff"), nil) {
					return
				}
				number++
			}
			if err == io.EOF {
				return
			}
		}
	}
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

var toLF = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode passes over a byte order mark, and decodes what it announces. Empty input is io.EOF.
func decode(r io.Reader) (*bufio.Reader, error) {
	text := bufio.NewReader(r)
	// BOMOverride waits for three bytes, which a short first line lacks. No mark begins with ASCII.
	if first, err := text.Peek(1); err != nil || first[0] < utf8.RuneSelf {
		return text, err
	}
	return bufio.NewReader(transform.NewReader(text, unicode.BOMOverride(transform.Nop))), nil
}

func check(line string, number int) error {
	// UTF-16 with no mark is often valid UTF-8, in which every other byte is zero.
	wide := number == 1 && strings.Contains(line[:min(2, len(line))], "\x00")
	if wide || !utf8.ValidString(line) {
		return fmt.Errorf("line %d is %w", number, ErrEncoding)
	}
	return nil
}
