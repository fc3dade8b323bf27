package tokenizer

// A few bytes of tokenizer.json can ask for any amount of work: forty steps that each
// replace "a" by "aa" make a terabyte of one letter. These checks keep the time and the
// memory that a text takes in proportion to its length.

import (
	"fmt"

	"github.com/gradc/gradc/internal/limits"
)

// flatten returns the steps of a Sequence, with those of any Sequence inside it. parts
// returns a spec's own steps, if it is one.
func flatten[Spec any](s Spec, parts func(Spec) (steps []Spec, isSequence bool)) ([]Spec, error) {
	var flat []Spec
	var visit func(Spec)
	visit = func(s Spec) {
		steps, isSequence := parts(s)
		if !isSequence {
			flat = append(flat, s)
			return
		}
		for _, step := range steps {
			visit(step)
		}
	}
	visit(s)
	if len(flat) > limits.TokenizerSteps {
		return nil, fmt.Errorf("it has %d steps, and the limit is %d", len(flat), limits.TokenizerSteps)
	}
	return flat, nil
}

var errGrowth = fmt.Errorf("it would make a text more than %d times as long, which is the limit", limits.TokenizerGrowth)

// outgrows reports whether a text has grown too much, from one length to another.
// A short text may still gain a long word.
func outgrows(from, to int) bool {
	return to/limits.TokenizerGrowth > from+limits.Token
}

// checkToken refuses a string that is too long to look for at each place in a text.
func checkToken(token string) error {
	if len(token) > limits.Token {
		return fmt.Errorf("the token %.40q… has %d bytes, and the limit is %d", token, len(token), limits.Token)
	}
	return nil
}
