package chat

// This file rewrites the syntax that gonja reads differently from Jinja, or not at all.

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gradc/gradc/internal/limits"
)

const quoted = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`

var (
	newline = regexp.MustCompile(`\r\n?`)
	// tag finds the code in a template, and comments and raw text so as to pass over them.
	// Its groups are a tag's opening, its code and its closing.
	tag = regexp.MustCompile(`(?s)\{#.*?#\}|\{%[-+]?\s*raw\b.*?\{%[-+]?\s*endraw\b|(\{[{%][-+]?)((?:` + quoted + `|.)*?)([-+]?[%}]\})`)
	// lexeme splits code finely enough to find its brackets, separators and keywords.
	lexeme = regexp.MustCompile(`(?s)` + quoted + `|\.?[\pL\pN_]+|[=!<>]=|.`)
	// generation marks the assistant's words for training, and changes no text.
	generation = regexp.MustCompile(`^(\s*(?:end)?)generation\b`)
	assignment = regexp.MustCompile(`^\s*set\b`)
)

func respell(source string) string {
	return tag.ReplaceAllStringFunc(newline.ReplaceAllString(source, "\n"), func(match string) string {
		groups := tag.FindStringSubmatch(match)
		opening, code, closing := groups[1], groups[2], groups[3]
		if opening == "" {
			return match
		}
		code = strings.ReplaceAll(code, `\\`, `\x5c`) // or a string that ends in a backslash would go on
		isStatement := strings.HasPrefix(opening, "{%")
		if isStatement {
			code = generation.ReplaceAllString(code, "${1}with")
		}
		return opening + respellConditionals(code, isStatement && !assignment.MatchString(code)) + closing
	})
}

// A group is the code within a pair of brackets, as far as it has been read.
type group struct {
	done []string // up to its last separator
	item []string // the lexemes since, with each inner group as one
}

// respellConditionals rewrites each "a if b else c". gonja refuses one in parentheses, and
// takes one among a call's arguments for five of them. With onlyInner, an "if" outside
// all brackets is left, as that of a statement.
func respellConditionals(code string, onlyInner bool) string {
	open := []*group{{}}
	end := func(g *group) {
		if len(open) == 1 && onlyInner {
			g.done = append(g.done, g.item...)
		} else {
			g.done = append(g.done, conditional(g.item))
		}
		g.item = nil
	}
	for _, word := range lexeme.FindAllString(code, -1) {
		g := open[len(open)-1]
		switch word {
		case "(", "[", "{":
			if len(open) > limits.ChatDepth {
				panic(stop{errTooDeep})
			}
			open = append(open, &group{done: []string{word}})
		case ")", "]", "}":
			if len(open) == 1 {
				return code // for the parser to refuse
			}
			end(g)
			open = open[:len(open)-1]
			outer := open[len(open)-1]
			outer.item = append(outer.item, strings.Join(g.done, "")+word)
		case ",", ":", "=":
			end(g)
			g.done = append(g.done, word)
		default:
			g.item = append(g.item, word)
		}
	}
	if len(open) > 1 {
		return code // a dictionary's "}}" was taken for the end of the tag
	}
	end(open[0])
	return strings.Join(open[0].done, "")
}

// conditional writes "a if b else c if d else e" as "((b) and [a] or (d) and [c] or [e])[0]",
// which evaluates only what it needs, as a list of one is always true.
func conditional(words []string) string {
	var branches strings.Builder
	for {
		at := slices.Index(words, "if")
		if at < 0 {
			break
		}
		value, condition := words[:at], words[at+1:]
		words = []string{"none"}
		if at := slices.Index(condition, "else"); at >= 0 {
			condition, words = condition[:at], condition[at+1:]
		}
		branches.WriteString("(" + strings.Join(condition, "") + ") and [" + strings.Join(value, "") + "] or ")
	}
	if branches.Len() == 0 {
		return strings.Join(words, "")
	}
	return " (" + branches.String() + "[" + strings.Join(words, "") + "])[0] "
}
