package peft

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// patterns are the regular expressions of an adapter's settings, compiled.
type patterns struct {
	targets, excluded *regexp.Regexp // nil for a list of names
	layerNumber       *regexp.Regexp // its last group is the number
	ranks, alphas     []ending
}

// An ending is a key of rank_pattern or alpha_pattern, which matches the last parts of a layer's name.
//
// Some methods write a key for each layer. Such a key is a plain name, and looking for its
// words spares running every expression on every layer.
type ending struct {
	key   string
	words []string // that a name must have, if it is to match
	re    *regexp.Regexp
}

var plainName = regexp.MustCompile(`^[\w.]*$`)

func (s settings) compile() (patterns, error) {
	var failure error
	// compile puts the expressions, as alternatives, in the place of the format's verb.
	compile := func(format string, exprs ...string) *regexp.Regexp {
		for _, expr := range exprs {
			if _, err := regexp.Compile(expr); err != nil { // alone, or "a)(b" would pass
				failure = err
				return nil
			}
		}
		re, err := regexp.Compile(fmt.Sprintf(format, strings.Join(exprs, "|")))
		if err != nil {
			failure = err
		}
		return re
	}
	whole := func(m modules) *regexp.Regexp {
		if m.pattern == "" {
			return nil
		}
		return compile(`^(?:%s)$`, m.pattern)
	}
	endings := func(keys []string) (list []ending) {
		for _, key := range keys {
			e := ending{key: key, re: compile(`^(?:.*\.)?(?:%s)$`, key)}
			if plainName.MatchString(key) {
				e.words = strings.Split(key, ".")
			}
			list = append(list, e)
		}
		return list
	}

	// The layer's number follows one of the given scopes, or else any two.
	p := patterns{layerNumber: compile(`^%s\.(\d+)\.`, `.*?\.[^.]*`)}
	if len(s.LayersScopes) > 0 {
		p.layerNumber = compile(`^(?:.*?\.)??(?:%s)\.(\d+)\.`, s.LayersScopes...)
	}
	p.targets = whole(s.Targets)
	p.excluded = whole(s.Excluded)
	p.ranks = endings(slices.Sorted(maps.Keys(s.Ranks))) // in the order in which PEFT writes them
	p.alphas = endings(slices.Sorted(maps.Keys(s.Alphas)))
	if failure != nil {
		return p, fmt.Errorf("%.300s; list the layers by their names instead", failure.Error())
	}
	return p, nil
}

// lookUp returns the value of the first key that matches the end of a layer's name.
func lookUp[T any](keys []ending, values map[string]T, layer string, otherwise T) T {
	lacks := func(word string) bool { return !strings.Contains(layer, word) }
	for _, e := range keys {
		if !slices.ContainsFunc(e.words, lacks) && e.re.MatchString(layer) {
			return values[e.key]
		}
	}
	return otherwise
}
