package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
)

// A modelSpec has the settings of all three subword models.
type modelSpec struct {
	Type         string    `json:"type"`
	Vocab        vocabSpec `json:"vocab"`
	Unknown      *string   `json:"unk_token"`
	Prefix       *string   `json:"continuing_subword_prefix"`
	ByteFallback bool      `json:"byte_fallback"`

	// WordPiece
	MaxWordLength *int `json:"max_input_chars_per_word"`

	// BPE
	Merges       mergesSpec `json:"merges"`
	Dropout      float64    `json:"dropout"`
	Suffix       string     `json:"end_of_word_suffix"`
	FuseUnknown  bool       `json:"fuse_unk"`
	IgnoreMerges bool       `json:"ignore_merges"`

	// Unigram
	UnknownID *int32 `json:"unk_id"`
}

// kind returns the model's type, which older files leave to be told from its fields.
func (m *modelSpec) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return "BPE"
	case m.Vocab.scored != nil:
		return "Unigram"
	case m.MaxWordLength != nil:
		return "WordPiece"
	}
	return "WordLevel"
}

// check refuses the settings that are not implemented.
func (m *modelSpec) check() error {
	kind := m.kind()
	switch {
	case len(m.Vocab.ids) == 0 && len(m.Vocab.scored) == 0:
		return errors.New("the model has no vocab")
	case kind != "WordPiece" && kind != "BPE" && kind != "Unigram":
		return unimplemented("the model %q", kind)
	case (kind == "Unigram") != (m.Vocab.scored != nil):
		return fmt.Errorf("the vocab does not have the form that %s needs", kind)
	case kind == "BPE" && m.Merges == nil:
		return errors.New("the BPE model has no merges")
	case m.Dropout != 0:
		return unimplemented("the model's dropout")
	case m.Suffix != "":
		return unimplemented("the model's end_of_word_suffix")
	case kind == "BPE" && valueOr(m.Prefix, "") != "":
		return unimplemented("continuing_subword_prefix for BPE")
	}
	return nil
}

func (m *modelSpec) build() (model subwordModel, v *vocabulary, err error) {
	v, err = newVocabulary(m.Vocab)
	if err != nil {
		return nil, nil, err
	}
	switch m.kind() {
	case "WordPiece":
		model, err = newWordPiece(m, v)
	case "BPE":
		model, err = newBPE(m, v)
	default:
		model, err = newUnigram(m, v)
	}
	return model, v, err
}

// A vocabSpec maps tokens to ids or, for Unigram, lists them with their scores.
type vocabSpec struct {
	ids    map[string]int32
	scored []scoredToken
}

func (v *vocabSpec) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &v.scored)
	}
	return json.Unmarshal(data, &v.ids)
}

type scoredToken struct {
	token string
	score float64
}

func (s *scoredToken) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[2]any{&s.token, &s.score})
}

// A mergesSpec lists pairs of tokens. Older files write each as one string with a space.
type mergesSpec [][2]string

func (m *mergesSpec) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(data[1:]), []byte(`"`)) {
		return json.Unmarshal(data, (*[][2]string)(m))
	}
	var lines []string
	if err := json.Unmarshal(data, &lines); err != nil {
		return err
	}
	*m = make(mergesSpec, len(lines))
	for i, line := range lines {
		(*m)[i] = splitMerge(line)
	}
	return nil
}

func splitMerge(line string) [2]string {
	left, right, _ := strings.Cut(line, " ")
	return [2]string{left, right}
}

const noID int32 = -1

// A vocabulary holds the subword model's tokens, and then the added ones.
type vocabulary struct {
	ids     map[string]int32
	tokens  map[int32]string
	size    int32 // how many tokens the subword model has
	next    int32 // the id of the next added token
	largest int32
}

func newVocabulary(s vocabSpec) (*vocabulary, error) {
	size := len(s.ids) + len(s.scored)
	v := &vocabulary{ids: s.ids, tokens: make(map[int32]string, size), size: int32(size), next: int32(size)}
	for token, id := range s.ids {
		if id < 0 || id == math.MaxInt32 { // Len must fit too
			return nil, fmt.Errorf("the token %q has the id %d", token, id)
		}
		v.tokens[id] = max(v.tokens[id], token) // if two share an id, always the same one
		v.largest = max(v.largest, id)
	}
	if s.scored != nil {
		v.ids = make(map[string]int32, size)
		for id, entry := range s.scored {
			v.ids[entry.token] = int32(id)
			v.tokens[int32(id)] = entry.token
		}
		v.largest = v.size - 1
	}
	for token := range v.ids {
		if err := checkToken(token); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// add returns a token's id, and gives it the next one if it is new.
// The files state that id too, but Python counts, and so does this.
func (v *vocabulary) add(token string) int32 {
	id, ok := v.ids[token]
	if !ok {
		id = v.next
		v.next++
		v.ids[token] = id
		v.tokens[id] = token
		v.largest = max(v.largest, id)
	}
	return id
}

// subword returns the id of one of the subword model's own tokens, or noID.
func (v *vocabulary) subword(token string) int32 {
	id, ok := v.ids[token]
	if !ok || v.size <= id && id < v.next {
		return noID
	}
	return id
}

// byteTokens holds the id of each of the tokens <0x00> to <0xFF>, or noID.
// With byte fallback, they spell what no other token does.
type byteTokens [256]int32

func (m *modelSpec) byteTokens(v *vocabulary) *byteTokens {
	var ids byteTokens
	for b := range ids {
		ids[b] = noID
		if m.ByteFallback {
			ids[b] = v.subword(fmt.Sprintf("<0x%02X>", b))
		}
	}
	return &ids
}

// spell appends the ids of the bytes of text, if each has one.
func (b *byteTokens) spell(ids []int32, text string) (_ []int32, ok bool) {
	before := len(ids)
	for _, c := range []byte(text) {
		if b[c] == noID {
			return ids[:before], false
		}
		ids = append(ids, b[c])
	}
	return ids, true
}

// errNoUnknown is the error for a character that can be neither spelled nor replaced.
func errNoUnknown(char string) error {
	return fmt.Errorf("the vocabulary has no token for %q, and none for unknown text", char)
}
