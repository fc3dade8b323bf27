package tokenizer

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gradc/gradc/pretrained/tokenizer/internal/settings"
)

// addedTokens are found in a text as wholes, and never reach the subword model.
type addedTokens struct {
	trie   trie
	tokens map[int32]settings.Token
}

// addTokens adds the tokens of tokenizer.json, and then those of the settings.
func (t *Tokenizer) addTokens(fromFile []settings.Token, config *settings.Settings) error {
	tokens := slices.Clone(fromFile)
	for _, id := range slices.Sorted(maps.Keys(config.Added)) {
		tokens = append(tokens, config.Added[id])
	}
	added := map[int32]settings.Token{}
	for _, token := range tokens {
		if token.Content != "" {
			added[t.vocabulary.add(token.Content)] = token
		}
	}
	t.addSpecialTokens(added, config)

	verbatim := map[string]int32{}
	normalized := map[string]int32{}
	t.special = map[int32]bool{}
	for _, id := range slices.Sorted(maps.Keys(added)) {
		token := added[id]
		t.special[id] = token.Special
		if !token.Normalized {
			if err := checkToken(token.Content); err != nil {
				return err
			}
			verbatim[token.Content] = id
			continue
		}
		content, err := t.normalize(token.Content)
		if err := cmp.Or(err, checkToken(content)); err != nil {
			return err
		}
		normalized[content] = id
		t.vocabulary.tokens[id] = content // which is how it decodes
	}
	t.verbatim = addedTokens{newTrie(verbatim), added}
	t.normalized = addedTokens{newTrie(normalized), added}
	return nil
}

// addSpecialTokens adds the special tokens that the settings name, and records their roles.
func (t *Tokenizer) addSpecialTokens(added map[int32]settings.Token, config *settings.Settings) {
	t.roles = map[Role]int32{}
	for _, role := range slices.Concat(settings.Roles[:], slices.Sorted(maps.Keys(config.Named))) {
		token := config.Named[role]
		_, known := t.vocabulary.ids[token.Content]
		if token.Content == "" || token.Default && !known {
			continue // a class's own token would have no embedding
		}
		id := t.vocabulary.add(token.Content)
		if earlier, ok := added[id]; ok {
			token = earlier
		}
		token.Special = true
		added[id] = token
		t.roles[Role(role)] = id
	}
	for _, token := range config.Extra {
		if token.Content == "" {
			continue
		}
		id := t.vocabulary.add(token.Content)
		if _, ok := added[id]; !ok {
			token.Special = true
			added[id] = token
		}
	}
}

// split yields the id of each added token in p, and the text between them with noID.
// Of tokens that overlap, the leftmost wins, and then the longest.
func (a addedTokens) split(p piece, literal bool) iter.Seq2[piece, int32] {
	return func(yield func(piece, int32) bool) {
		done := 0 // the text before this has been yielded
		for at := 0; at < len(p.text); {
			size, id := a.trie.longest(root, p.text[at:])
			if size == 0 {
				at++
				continue
			}
			start, end := at, at+size
			at = end
			token := a.tokens[id]
			if literal && token.Special || token.SingleWord && touchesWord(p.text, start, end) {
				continue
			}
			if token.LStrip && done < start {
				start = done + len(strings.TrimRightFunc(p.text[done:start], unicode.IsSpace))
			}
			if done < start && !yield(p.slice(done, start), noID) {
				return
			}
			if !yield(piece{}, id) {
				return
			}
			if token.RStrip {
				end = len(p.text) - len(strings.TrimLeftFunc(p.text[max(end, done):], unicode.IsSpace))
			}
			done = end
		}
		if done < len(p.text) {
			yield(p.slice(done, len(p.text)), noID)
		}
	}
}

// touchesWord reports whether a word's character is next to text[start:end].
func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return isWord(before) || isWord(after)
}
