package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charsmap is SentencePiece's precompiled normalizer: a table of strings to replace.
//
// It is stored as the size of a trie, the trie, and the replacements, each ended by a
// zero. The trie is a double array in the format of darts-clone: the child of a node by
// the byte c is at the node's index XOR its offset XOR c, if the label there is c.
type charsmap struct {
	units        []unit
	replacements string
}

// A unit is a node of the trie, or a leaf that holds where a replacement starts.
type unit uint32

const leafBit = 1 << 31

func (u unit) label() uint32  { return uint32(u & (leafBit | 0xFF)) } // no byte matches a leaf's
func (u unit) hasLeaf() bool  { return u&(1<<8) != 0 }
func (u unit) offset() uint32 { return uint32(u >> 10 << (u >> 9 & 1 * 8)) }
func (u unit) value() int     { return int(u &^ leafBit) }

// maxReplacement bounds what one character becomes, in bytes. Unicode's longest decomposition has 33.
const maxReplacement = 128

func parseCharsmap(data []byte) (*charsmap, error) {
	damaged := errors.New("the precompiled_charsmap is damaged")
	if len(data) < 4 {
		return nil, damaged
	}
	size := binary.LittleEndian.Uint32(data)
	data = data[4:]
	if size < 4 || size%4 != 0 || uint64(size) > uint64(len(data)) || !utf8.Valid(data[size:]) {
		return nil, damaged
	}
	c := &charsmap{units: make([]unit, size/4), replacements: string(data[size:])}
	for replacement := range strings.SplitSeq(c.replacements, "\x00") {
		if len(replacement) > maxReplacement {
			return nil, damaged
		}
	}
	for i := range c.units {
		c.units[i] = unit(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return c, nil
}

// unit returns the unit at an index. Outside the array, it is one that leads nowhere.
func (c *charsmap) unit(index uint32) unit {
	if index >= uint32(len(c.units)) {
		return ^unit(0)
	}
	return c.units[index]
}

// lookup returns the replacement for the shortest start of text that has one.
func (c *charsmap) lookup(text string) (string, bool) {
	index := c.units[0].offset()
	for _, b := range []byte(text) {
		index ^= uint32(b)
		node := c.unit(index)
		if b == 0 || node.label() != uint32(b) {
			break
		}
		index ^= node.offset()
		if node.hasLeaf() {
			start := c.unit(index).value()
			if start >= len(c.replacements) || !utf8.RuneStart(c.replacements[start]) {
				break
			}
			replacement, _, _ := strings.Cut(c.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

// maxClusterSize is the size in bytes of the longest grapheme cluster that is looked up whole.
const maxClusterSize = 5

// normalize follows Python's tokenizers, and not SentencePiece, which takes the longest
// match. A short cluster is replaced as a whole, even if only its start is in the table.
// Any other is replaced character by character.
func (c *charsmap) normalize(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for state := -1; text != ""; {
		var cluster string
		cluster, text, _, state = uniseg.FirstGraphemeClusterInString(text, state)
		if len(cluster) <= maxClusterSize {
			if replacement, ok := c.lookup(cluster); ok {
				out.WriteString(replacement)
				continue
			}
		}
		for _, r := range cluster {
			if replacement, ok := c.lookup(string(r)); ok {
				out.WriteString(replacement)
			} else {
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}
