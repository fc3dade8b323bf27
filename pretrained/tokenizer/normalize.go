package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A normalizer rewrites text before it is split.
type normalizer func(text string) (string, error)

// A normalizerSpec has the settings of every type of normalizer.
type normalizerSpec struct {
	Type        string           `json:"type"`
	Normalizers []normalizerSpec `json:"normalizers"`          // Sequence
	Charsmap    []byte           `json:"precompiled_charsmap"` // Precompiled
	Prepend     string           `json:"prepend"`              // Prepend

	// BertNormalizer
	CleanText    bool  `json:"clean_text"`
	SplitChinese bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool  `json:"lowercase"`

	// Replace
	Pattern patternSpec `json:"pattern"`
	Content string      `json:"content"`

	// Strip
	StripLeft  bool `json:"strip_left"`
	StripRight bool `json:"strip_right"`
}

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (s normalizerSpec) build() (normalizer, error) {
	specs, err := flatten(s, func(s normalizerSpec) ([]normalizerSpec, bool) { return s.Normalizers, s.Type == "Sequence" })
	if err != nil {
		return nil, err
	}
	steps := make([]normalizer, len(specs))
	for i, spec := range specs {
		steps[i], err = spec.step()
		if err != nil {
			return nil, err
		}
	}
	return func(text string) (_ string, err error) {
		size := len(text)
		for _, step := range steps {
			text, err = step(text)
			if err == nil && outgrows(size, len(text)) {
				err = errGrowth
			}
			if err != nil {
				return "", fmt.Errorf("normalizer: %w", err)
			}
		}
		return text, nil
	}, nil
}

func (s normalizerSpec) step() (normalizer, error) {
	var apply func(string) string
	switch s.Type {
	case "":
		return func(text string) (string, error) { return text, nil }, checkNull(s)
	case "Replace":
		return s.replace()
	case "BertNormalizer":
		apply = s.bert
	case "Lowercase":
		apply = lowercase
	case "NFC", "NFD", "NFKC", "NFKD":
		apply = func(text string) string { return normalForm(normalForms[s.Type], text) }
	case "Precompiled":
		table, err := parseCharsmap(s.Charsmap)
		if err != nil {
			return nil, err
		}
		apply = table.normalize
	case "Prepend":
		apply = s.prepend
	case "Strip":
		apply = s.strip
	case "StripAccents":
		apply = func(text string) string { return remove(text, isMark) }
	default:
		return nil, unimplemented("the type %q", s.Type)
	}
	return func(text string) (string, error) { return apply(text), nil }, nil
}

// piece normalizes a piece. The text's first character may become several, or none.
func (n normalizer) piece(p piece) (piece, error) {
	text, err := n(p.text)
	if err != nil || p.lead == 0 {
		return piece{text: text}, err
	}
	lead, err := n(p.text[:p.lead])
	return piece{text, len(lead)}, err
}

func (s normalizerSpec) replace() (normalizer, error) {
	find, err := s.Pattern.build()
	if err != nil {
		return nil, err
	}
	return func(text string) (string, error) {
		var out strings.Builder
		err := segments(find, text, func(start, end int, matched bool) error {
			if matched {
				out.WriteString(s.Content)
			} else {
				out.WriteString(text[start:end])
			}
			if outgrows(len(text), out.Len()) {
				return errGrowth
			}
			return nil
		})
		return out.String(), err
	}, nil
}

func (s normalizerSpec) bert(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		switch {
		case s.CleanText && (r == utf8.RuneError || isControl(r)):
			// dropped
		case s.CleanText && unicode.IsSpace(r):
			out.WriteByte(' ')
		case s.SplitChinese && unicode.Is(chinese, r):
			out.WriteString(" " + string(r) + " ")
		default:
			out.WriteRune(r)
		}
	}
	text = out.String()
	if valueOr(s.StripAccents, s.Lowercase) {
		text = remove(normalForm(norm.NFD, text), isNonspacingMark)
	}
	if s.Lowercase {
		text = lowercase(text)
	}
	return text
}

func (s normalizerSpec) prepend(text string) string {
	if text == "" {
		return ""
	}
	return s.Prepend + text
}

func (s normalizerSpec) strip(text string) string {
	if s.StripLeft {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
	}
	if s.StripRight {
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}
