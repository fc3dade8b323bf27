package textfile

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func all(input string) (lines []string, err error) {
	for line, err := range Lines(iotest.OneByteReader(strings.NewReader(input))) {
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	for _, input := range []string{
		"é\n\nc\n",
		"é\n\nc",
		"é\r\rc\r",
		"\ufeffé\r\n\r\n\ufeffc\r\n",
		"\xff\xfe\xe9\x00\n\x00\n\x00c\x00",
		"\xfe\xff\x00\xe9\x00\n\x00\n\x00c",
	} {
		if got, err := all(input); err != nil || !slices.Equal(got, []string{"é", "", "c"}) {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
	for _, input := range []string{"", "\ufeff", "\xff\xfe"} {
		if got, err := all(input); err != nil || got != nil {
			t.Errorf("%q: got %q, %v; want no lines", input, got, err)
		}
	}
}

func TestOtherEncodingsAreErrors(t *testing.T) {
	for input, want := range map[string]string{
		"a\rb\ncaf\xe9\n":               "line 3 is not UTF-8",
		"a\x00b\x00":                    "line 1 is not UTF-8",
		"\xff\xfe\x00\x00a\x00\x00\x00": "line 1 is not UTF-8",
	} {
		if _, err := all(input); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}

func TestAShortFirstLineWaitsForNoMore(t *testing.T) {
	more := strings.NewReader("b\n")
	for line, err := range Lines(io.MultiReader(strings.NewReader("a\n"), more)) {
		if line != "a" || err != nil || more.Len() == 0 {
			t.Errorf("got %q, %v, with %d bytes left to read", line, err, more.Len())
		}
		break
	}
}

func TestNoPartOfALineIsYielded(t *testing.T) {
	for want, r := range map[string]io.Reader{
		"[a <nil> b <nil>  line 3 is too long]": strings.NewReader("a\rb\r" + strings.Repeat("c", 100)),
		"[a <nil>  timeout]":                    iotest.DataErrReader(iotest.TimeoutReader(strings.NewReader("a\nb"))),
	} {
		var got []string
		for line, err := range LinesUpTo(r, 50) {
			got = append(got, line, fmt.Sprint(err))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
