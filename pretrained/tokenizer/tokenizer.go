// Package tokenizer turns text into a pretrained model's token ids, and ids into text.
//
// It reads Hugging Face's tokenizer.json, with WordPiece, BPE or Unigram, and gives
// the ids that Python gives. A setting that it does not implement is an error of
// [Load]. Package chat, below this one, turns a conversation into a model's prompt.
package tokenizer

// Text passes through the stages that tokenizer.json describes. For an uncased BERT:
//
//	                 "Déjà unseen [MASK]"
//	added.go         "Déjà unseen "            [MASK]    added tokens are taken out
//	normalize.go     "deja unseen "            [MASK]
//	pretokenize.go   "deja"    "unseen"        [MASK]    no token spans two words
//	wordpiece.go     de ##ja   un ##see ##n    [MASK]    or bpe.go, or unigram.go
//	template.go      [CLS] de ##ja un ##see ##n [MASK] [SEP]

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"
)

// A Tokenizer encodes and decodes text for one model. It is safe for concurrent use.
type Tokenizer struct {
	vocabulary *vocabulary
	special    map[int32]bool
	roles      map[Role]int32

	verbatim    addedTokens // found in the text as it is given
	normalize   normalizer
	normalized  addedTokens // found in the normalized text
	preTokenize preTokenizer
	model       subwordModel
	single      template
	pair        template
	decoder     decoder

	defaults     options
	maxLength    int
	truncateLeft bool
	usesTypes    bool
}

// A subwordModel splits a word into tokens, and appends their ids.
type subwordModel interface {
	appendIDs(ids []int32, word string) ([]int32, error)
}

// An Option changes how a text is encoded. The zero Option changes nothing.
type Option struct{ apply func(*options) }

type options struct {
	maxLength int
	bare      bool
	literal   bool
}

// Truncate drops tokens of the text until at most maxLength ids remain, special
// tokens included. They go from the end, unless the model's settings say from the
// start, and from the longer text of a pair. A maxLength of 0 is no limit, so
// Truncate(t.MaxLength()) cuts where the model says.
func Truncate(maxLength int) Option {
	return Option{func(o *options) { o.maxLength = maxLength }}
}

// Bare puts no special tokens, such as [CLS] or <s>, around the text.
// Use it for the text of a chat template, which has them already.
func Bare() Option {
	return Option{func(o *options) { o.bare = true }}
}

// Literal encodes a special token's name in the text, such as "[SEP]", as ordinary text.
func Literal() Option {
	return Option{func(o *options) { o.literal = true }}
}

// Encode returns the ids of a text, between the special tokens that the model
// expects. It never pads, and it truncates only if asked to. The text must be UTF-8.
func (t *Tokenizer) Encode(text string, opts ...Option) ([]int32, error) {
	ids, _, err := t.encode(t.single, []string{text}, opts)
	return ids, err
}

// EncodePair is like [Tokenizer.Encode] for two texts, such as a query and a passage.
// It also returns each token's type id, by which BERT tells the texts apart.
func (t *Tokenizer) EncodePair(first, second string, opts ...Option) (ids, typeIDs []int32, err error) {
	return t.encode(t.pair, []string{first, second}, opts)
}

func (t *Tokenizer) encode(layout template, texts []string, opts []Option) (ids, typeIDs []int32, err error) {
	o := t.defaults
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	if o.bare {
		layout = layout.bare()
	}
	enough := math.MaxInt
	if o.maxLength != 0 && len(texts) == 1 && !t.truncateLeft { // a pair's cut depends on both whole lengths
		enough = o.maxLength
	}
	var sequences [2][]int32
	for i, text := range texts {
		sequences[i], err = t.tokenize(text, o.literal, enough)
		if err != nil {
			return nil, nil, fmt.Errorf("tokenizer: %w", err)
		}
	}
	if o.maxLength != 0 {
		if o.maxLength < layout.overhead() {
			return nil, nil, fmt.Errorf("tokenizer: cannot truncate to %d tokens: the model adds %d special tokens", o.maxLength, layout.overhead())
		}
		sequences = truncate(sequences, o.maxLength-layout.overhead(), t.truncateLeft)
	}
	ids, typeIDs = layout.fill(sequences)
	return ids, typeIDs, nil
}

// errEnough stops a pre-tokenizer.
var errEnough = errors.New("enough ids")

// tokenize returns the ids of the text alone. It may stop once it has enough of them.
func (t *Tokenizer) tokenize(text string, literal bool, enough int) ([]int32, error) {
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	var ids []int32
	appendWord := func(word piece) (err error) {
		if len(ids) >= enough {
			return errEnough
		}
		ids, err = t.model.appendIDs(ids, word.text)
		return err
	}
	_, lead := utf8.DecodeRuneInString(text)
	for outer, id := range t.verbatim.split(piece{text, lead}, literal) {
		if id != noID {
			ids = append(ids, id)
			continue
		}
		normalized, err := t.normalize.piece(outer)
		if err != nil {
			return nil, err
		}
		for inner, id := range t.normalized.split(normalized, literal) {
			if id != noID {
				ids = append(ids, id)
				continue
			}
			if err := t.preTokenize(inner, appendWord); err == errEnough {
				return ids, nil
			} else if err != nil {
				return nil, err
			}
		}
	}
	return ids, nil
}

// checkUTF8 refuses what no Python string can hold, and so no model has seen.
func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRuneInString(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("the text is not UTF-8: it has the byte %#x at offset %d; convert it from its encoding, or use strings.ToValidUTF8", text[at], at)
		}
		at += size
	}
}

// MaxLength returns the most tokens that the model takes, or 0 if its files state no limit.
func (t *Tokenizer) MaxLength() int { return t.maxLength }

// UsesTypes reports whether the model expects the type ids of [Tokenizer.EncodePair], which is
// when transformers returns them unasked. If it does not, give every token the type 0.
func (t *Tokenizer) UsesTypes() bool { return t.usesTypes }

// Len returns the largest id plus one. A model may have more embeddings than that.
func (t *Tokenizer) Len() int { return int(t.vocabulary.largest) + 1 }

// ID returns the id of a token as the vocabulary spells it, such as "##ing" or "<|im_end|>".
func (t *Tokenizer) ID(token string) (int32, bool) {
	id, ok := t.vocabulary.ids[token]
	return id, ok
}

// Token returns the token of an id as the vocabulary spells it. For text, use [Tokenizer.Decode].
func (t *Tokenizer) Token(id int32) (string, bool) {
	token, ok := t.vocabulary.tokens[id]
	return token, ok
}

// A Role is what a special token is for. Its value is its key in tokenizer_config.json.
type Role string

// The usual roles.
const (
	BOS     Role = "bos_token"  // begins a sequence
	EOS     Role = "eos_token"  // ends a sequence
	Unknown Role = "unk_token"  // stands for text that no token spells
	Sep     Role = "sep_token"  // separates the texts of a pair
	Pad     Role = "pad_token"  // fills a batch's shorter rows
	CLS     Role = "cls_token"  // is where a classifier reads the sequence
	Mask    Role = "mask_token" // hides a token that the model is to predict
)

// Special returns the id of the token with a role, if the model has one.
func (t *Tokenizer) Special(role Role) (int32, bool) {
	id, ok := t.roles[role]
	return id, ok
}
