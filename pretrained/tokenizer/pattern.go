package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A pattern calls found with the byte offsets of each of its matches in a text, until that fails.
type pattern func(text string, found func(start, end int) error) error

// A patternSpec is a string or a regular expression.
type patternSpec struct {
	String string `json:"String"`
	Regex  string `json:"Regex"`
}

func (s patternSpec) build() (pattern, error) {
	switch {
	case s.Regex != "":
		return regexPattern(s.Regex)
	case s.String != "":
		return stringPattern(s.String), nil
	}
	return nil, errors.New("a pattern is empty")
}

func stringPattern(s string) pattern {
	return func(text string, found func(start, end int) error) error {
		for at := 0; ; {
			i := strings.Index(text[at:], s)
			if i < 0 {
				return nil
			}
			if err := found(at+i, at+i+len(s)); err != nil {
				return err
			}
			at += i + len(s)
		}
	}
}

// runePattern matches one character at a time.
func runePattern(matches func(rune) bool) pattern {
	return func(text string, found func(start, end int) error) error {
		for at, r := range text {
			if !matches(r) {
				continue
			}
			if err := found(at, at+utf8.RuneLen(r)); err != nil {
				return err
			}
		}
		return nil
	}
}

// These end the search for one match, should an expression backtrack without end.
// A published expression needs little time and no more stack for the longest word.
const (
	matchTimeout = 30 * time.Second
	matchStack   = 1 << 22 // integers
)

// regexPattern compiles an expression that was written for Oniguruma. Package regexp
// will not do, since the expression of every byte-level model looks ahead.
func regexPattern(expr string) (pattern, error) {
	if syntax := foreignSyntax(expr); syntax != "" {
		return nil, unimplemented("%#q in the regular expression %#q", syntax, expr)
	}
	re, err := regexp2.Compile(expr, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(matchStack))
	if err != nil {
		return nil, unimplemented("a regular expression (%v)", err)
	}
	re.MatchTimeout = matchTimeout
	return func(text string, found func(start, end int) error) error {
		matches, err := re.FindAllStringIndex(text, -1)
		if err != nil {
			// The library's message would quote the whole text.
			return fmt.Errorf("the regular expression %#q backtracks too much on this text", expr)
		}
		for _, match := range matches {
			if err := found(match[0], match[1]); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

var (
	// regexElement finds escapes, brackets, && and the forms that hold flags or counts.
	regexElement = regexp.MustCompile(`\\.|[][]|&&|\(\?[a-z-]+[:)]|\{\d*,?\d*\}[+?]?`)
	// foreignElement finds those that Oniguruma and regexp2 read differently.
	foreignElement = regexp.MustCompile(`^(\\[bBcCghHKMNORwWXyYZ<']|\(\?[a-z-]*[a-hj-z].*|\(\?.*\)|\{,.*|\{.*\+|\{\d+\}\?)$`)
)

// foreignSyntax returns the first part of an expression that regexp2 would misread, if any.
func foreignSyntax(expr string) string {
	inClass := false
	for _, element := range regexElement.FindAllString(expr, -1) {
		switch {
		case inClass && (element == "[" || element == "&&"):
			return element // a nested class, or an intersection
		case element == "[" || element == "]":
			inClass = element == "["
		case foreignElement.MatchString(element) && (!inClass || element[0] == '\\'):
			return element
		}
	}
	return ""
}

// segments visits the matches in a text, and the stretches between them, in order, until that fails.
func segments(find pattern, text string, visit func(start, end int, matched bool) error) error {
	if text == "" {
		return nil
	}
	done := 0
	visitUpTo := func(end int) error {
		if done == end {
			return nil
		}
		return visit(done, end, false)
	}
	err := find(text, func(start, end int) error {
		if err := visitUpTo(start); err != nil {
			return err
		}
		done = end
		return visit(start, end, true)
	})
	if err != nil {
		return err
	}
	return visitUpTo(len(text))
}
