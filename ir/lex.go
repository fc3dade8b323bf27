package ir

import (
	"fmt"
	"strconv"
	"strings"
	"text/scanner"
)

// A SyntaxError says where and why [Parse] refused a text.
type SyntaxError struct {
	Line, Column int // from 1; the column counts characters
	Message      string
}

// Error returns the place and the message, as in "4:16: unknown op".
func (e *SyntaxError) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// A lexer reads one token ahead. It gives up by panicking with a *SyntaxError.
type lexer struct {
	scanner scanner.Scanner
	token   rune
	text    string
	at      scanner.Position
}

func (l *lexer) init(text string) {
	l.at = scanner.Position{Line: 1, Column: 1}
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		l.failf("the text is UTF-16; save it as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	s := l.scanner.Init(strings.NewReader(text + "\n"))
	s.Mode = scanner.GoTokens &^ (scanner.ScanChars | scanner.ScanRawStrings)
	s.Whitespace = 1<<' ' | 1<<'\t'
	s.IsIdentRune = isWordRune
	s.Error = func(s *scanner.Scanner, message string) { failAt(s.Pos(), "%s", message) }
	l.next()
	l.skipBlankLines()
}

func failAt(at scanner.Position, format string, args ...any) {
	panic(&SyntaxError{at.Line, at.Column, fmt.Sprintf(format, args...)})
}

func (l *lexer) failf(format string, args ...any) { failAt(l.at, format, args...) }

func (l *lexer) expected(what string) {
	found := fmt.Sprintf("%.40q", l.text)
	switch l.token {
	case '\n':
		found = "the end of the line"
	case scanner.EOF:
		found = "the end of the text"
	}
	l.failf("expected %s, found %s", what, found)
}

// next moves on, and returns the text of the token that it leaves.
func (l *lexer) next() string {
	left := l.text
	l.token = l.scanner.Scan()
	l.text = l.scanner.TokenText()
	if l.token != scanner.EOF {
		l.at = l.scanner.Position
	}
	return left
}

// accept moves past the word or the sign text, if that is next.
func (l *lexer) accept(text string) bool {
	if l.text != text {
		return false
	}
	l.next()
	return true
}

func (l *lexer) expect(text string) {
	if !l.accept(text) {
		l.expected(strconv.Quote(text))
	}
}

func (l *lexer) endLine() {
	if l.token != '\n' {
		l.expected("the end of the line")
	}
	l.skipBlankLines()
}

func (l *lexer) skipBlankLines() {
	for l.accept("\n") {
	}
}

// list reads items between commas, until the sign end.
func (l *lexer) list(end string, item func()) {
	for more := l.text != end; more; more = l.accept(",") {
		item()
	}
	l.expect(end)
}

func (l *lexer) word(what string) string {
	if l.token != scanner.Ident {
		l.expected(what)
	}
	return l.next()
}

// name reads a word or a quoted string.
func (l *lexer) name() string {
	if l.token != scanner.String {
		return l.word("a name")
	}
	s, err := strconv.Unquote(l.text)
	if err != nil {
		l.failf("the string has a bad escape")
	}
	l.next()
	return s
}

// number reads a token, with its sign, by parse.
func number[T any](l *lexer, what string, parse func(string) (T, error)) T {
	sign := ""
	if l.accept("-") {
		sign = "-"
	}
	v, err := parse(sign + l.text)
	if err != nil {
		l.expected(what)
	}
	l.next()
	return v
}

func (l *lexer) int() int { return number(l, "an integer", strconv.Atoi) }

func (l *lexer) float() float64 {
	return number(l, "a number that fits f64", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })
}
