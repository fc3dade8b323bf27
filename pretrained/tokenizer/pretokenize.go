package tokenizer

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gradc/gradc/internal/limits"
)

// A piece is a part of a text.
type piece struct {
	text string
	lead int // how many of its bytes stand for the first character of the whole text
}

func (p piece) slice(start, end int) piece {
	return piece{p.text[start:end], max(0, min(p.lead, end)-start)}
}

// A preTokenizer splits a piece into words, none of them empty. It passes each on as it is
// found, until emit fails, so the words of a long text are never all in memory.
type preTokenizer func(p piece, emit func(word piece) error) error

// A preTokenizerSpec has the settings of every type of pre-tokenizer.
type preTokenizerSpec struct {
	Type             string             `json:"type"`
	PreTokenizers    []preTokenizerSpec `json:"pretokenizers"`     // Sequence
	IndividualDigits bool               `json:"individual_digits"` // Digits
	AddPrefixSpace   *bool              `json:"add_prefix_space"`  // ByteLevel, and Metaspace in older files

	// ByteLevel
	UseRegex    *bool `json:"use_regex"`
	TrimOffsets bool  `json:"trim_offsets"` // changes no id

	// Metaspace
	Replacement   string `json:"replacement"`
	OldCopy       string `json:"str_rep"` // of Replacement
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool  `json:"split"`

	// Split and Punctuation
	Pattern  patternSpec `json:"pattern"`
	Behavior string      `json:"behavior"`
	Invert   bool        `json:"invert"`
}

func (s preTokenizerSpec) build() (preTokenizer, error) {
	specs, err := flatten(s, func(s preTokenizerSpec) ([]preTokenizerSpec, bool) { return s.PreTokenizers, s.Type == "Sequence" })
	if err != nil {
		return nil, err
	}
	steps := make([]preTokenizer, len(specs))
	growth := 1
	for i, spec := range specs {
		steps[i], err = spec.step()
		if err != nil {
			return nil, err
		}
		if spec.Type == "ByteLevel" || spec.Type == "Metaspace" {
			growth *= 5 // at most, when a word of one byte gains a mark of four
		}
		if growth > limits.TokenizerGrowth {
			return nil, errGrowth
		}
	}
	return chain(steps...), nil
}

func (s preTokenizerSpec) step() (preTokenizer, error) {
	atSpaces := splitter(runePattern(unicode.IsSpace), removed, false)
	switch s.Type {
	case "":
		return chain(), checkNull(s)
	case "BertPreTokenizer":
		return chain(atSpaces, splitter(runePattern(isPunctuation), isolated, false)), nil
	case "ByteLevel":
		return s.byteLevel()
	case "Digits":
		if s.IndividualDigits {
			return splitter(runePattern(unicode.IsNumber), isolated, false), nil
		}
		return splitter(runePattern(unicode.IsNumber), contiguous, false), nil
	case "Metaspace":
		return s.metaspace()
	case "Punctuation":
		return s.split(runePattern(isPunctuation))
	case "Split":
		find, err := s.Pattern.build()
		if err != nil {
			return nil, err
		}
		return s.split(find)
	case "Whitespace":
		return chain(atSpaces, splitter(runePattern(isWord), contiguous, false)), nil
	case "WhitespaceSplit":
		return atSpaces, nil
	}
	return nil, unimplemented("the type %q", s.Type)
}

// find returns the first pre-tokenizer of a type in s, or nil.
func (s *preTokenizerSpec) find(kind string) *preTokenizerSpec {
	if s.Type == kind {
		return s
	}
	for i := range s.PreTokenizers {
		if found := s.PreTokenizers[i].find(kind); found != nil {
			return found
		}
	}
	return nil
}

// chain splits each word of one step by the next.
func chain(steps ...preTokenizer) preTokenizer {
	switch len(steps) {
	case 0:
		return func(p piece, emit func(piece) error) error { return emit(p) }
	case 1:
		return steps[0]
	}
	rest := chain(steps[1:]...)
	return func(p piece, emit func(piece) error) error {
		return steps[0](p, func(word piece) error { return rest(word, emit) })
	}
}

// rewrite is the step that changes each piece's text, and splits nothing.
func rewrite(change func(piece) string) preTokenizer {
	return func(p piece, emit func(piece) error) error { return emit(piece{change(p), p.lead}) }
}

// A behavior says what becomes of a pattern's matches. The comments split "a--b" at "-".
type behavior string

const (
	removed      behavior = "Removed"            // a b
	isolated     behavior = "Isolated"           // a - - b
	contiguous   behavior = "Contiguous"         // a -- b
	withPrevious behavior = "MergedWithPrevious" // a- - b
	withNext     behavior = "MergedWithNext"     // a - -b
)

// joins reports whether two neighbouring segments are one word, given which are matches.
func (b behavior) joins(left, right bool) bool {
	switch b {
	case contiguous:
		return left == right
	case withPrevious:
		return !left && right
	case withNext:
		return left && !right
	}
	return false
}

func (s preTokenizerSpec) split(find pattern) (preTokenizer, error) {
	switch b := cmp.Or(behavior(s.Behavior), isolated); b {
	case removed, isolated, contiguous, withPrevious, withNext:
		return splitter(find, b, s.Invert), nil
	}
	return nil, unimplemented("the behavior %q", s.Behavior)
}

// splitter splits at a pattern's matches or, if invert is set, at what lies between them.
func splitter(find pattern, b behavior, invert bool) preTokenizer {
	return func(p piece, emit func(piece) error) error {
		wordStart := 0
		endWord := func(end int) error {
			start := wordStart
			wordStart = end
			if start == end {
				return nil
			}
			return emit(p.slice(start, end))
		}
		lastMatched := false
		err := segments(find, p.text, func(start, end int, matched bool) (err error) {
			matched = matched != invert
			if !b.joins(lastMatched, matched) {
				err = endWord(start)
			}
			if matched && b == removed {
				wordStart = end
			}
			lastMatched = matched
			return err
		})
		if err != nil {
			return err
		}
		return endWord(len(p.text))
	}
}

// spaceMark is how SentencePiece writes a space.
const spaceMark = "▁"

// prependScheme says which pieces Metaspace starts with a space: "always", "first" or "never".
func prependScheme(scheme, replacement string, addPrefixSpace *bool) (string, error) {
	switch {
	case utf8.RuneCountInString(replacement) != 1:
		return "", fmt.Errorf("the replacement %q is not one character", replacement)
	case !valueOr(addPrefixSpace, true):
		return "never", nil
	case scheme == "":
		return "always", nil
	case scheme == "always" || scheme == "first" || scheme == "never":
		return scheme, nil
	}
	return "", unimplemented("the prepend_scheme %q", scheme)
}

// metaspace writes spaces as a visible mark, with which each word then starts.
func (s preTokenizerSpec) metaspace() (preTokenizer, error) {
	mark := s.Replacement
	scheme, err := prependScheme(s.PrependScheme, mark, s.AddPrefixSpace)
	if err != nil {
		return nil, err
	}
	markSpaces := rewrite(func(p piece) string {
		text := strings.ReplaceAll(p.text, " ", mark)
		if (scheme == "always" || scheme == "first" && p.lead > 0) && !strings.HasPrefix(text, mark) {
			return mark + text
		}
		return text
	})
	if !valueOr(s.Split, true) {
		return markSpaces, nil
	}
	return chain(markSpaces, splitter(stringPattern(mark), withNext, false)), nil
}
