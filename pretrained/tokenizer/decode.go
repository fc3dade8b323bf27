package tokenizer

// Decoding is a pipeline of stages, each of which takes one token at a time and passes on
// what it is sure of. Decode runs the same pipeline as a Stream does, so the two agree,
// and a token costs the same however many came before it.

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gradc/gradc/internal/limits"
)

// Decode returns the text of ids, without special tokens. An id that is not in
// the vocabulary gives no text, and bytes that are not UTF-8 give U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string {
	return t.newStream(false).all(ids)
}

// DecodeAll is like [Tokenizer.Decode], but keeps the special tokens.
func (t *Tokenizer) DecodeAll(ids []int32) string {
	return t.newStream(true).all(ids)
}

// A Stream decodes ids as a model produces them. It is for one goroutine at a time.
type Stream struct {
	tokenizer   *Tokenizer
	keepSpecial bool
	pipeline    sink
	text        []byte // decoded, and not yet returned
}

// NewStream returns a stream of the text that follows a prompt, which may be nil.
// The prompt matters because many models drop the space before a text's first word.
func (t *Tokenizer) NewStream(prompt []int32) *Stream {
	s := t.newStream(false)
	s.all(prompt)
	return s
}

func (t *Tokenizer) newStream(keepSpecial bool) *Stream {
	s := &Stream{tokenizer: t, keepSpecial: keepSpecial}
	s.pipeline = t.decoder(sink{
		write: func(text string) { s.text = append(s.text, text...) },
		flush: func() {},
	})
	return s
}

// Next returns the text that one more id makes certain. It is whole characters,
// and is empty while later ids could still change it.
func (s *Stream) Next(id int32) string {
	s.write(id)
	return s.take()
}

// Flush returns the text that was held back. Call it after the last id.
func (s *Stream) Flush() string {
	s.pipeline.flush()
	return s.take()
}

func (s *Stream) all(ids []int32) string {
	for _, id := range ids {
		s.write(id)
	}
	return s.Flush()
}

func (s *Stream) write(id int32) {
	token, ok := s.tokenizer.vocabulary.tokens[id]
	if ok && (s.keepSpecial || !s.tokenizer.special[id]) {
		s.pipeline.write(token)
	}
}

func (s *Stream) take() string {
	text := string(s.text)
	s.text = s.text[:0]
	return text
}

// A sink is a stage at work on one stream.
type sink struct {
	write func(token string)
	flush func() // passes on what is held back
}

// A decoder starts a stage that writes to the next.
type decoder func(next sink) sink

// A decoderSpec has the settings of every type of decoder.
type decoderSpec struct {
	Type     string        `json:"type"`
	Decoders []decoderSpec `json:"decoders"` // Sequence

	// WordPiece
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`

	// Metaspace
	Replacement    string `json:"replacement"`
	PrependScheme  string `json:"prepend_scheme"`
	AddPrefixSpace *bool  `json:"add_prefix_space"`

	// Replace and Strip
	Pattern patternSpec `json:"pattern"`
	Content string      `json:"content"`
	Start   int         `json:"start"`
	Stop    int         `json:"stop"`

	// These are copied from the pre-tokenizer, and do nothing here.
	OldCopy     string `json:"str_rep"`
	Split       bool   `json:"split"`
	TrimOffsets bool   `json:"trim_offsets"`
	UseRegex    bool   `json:"use_regex"`
}

func (s decoderSpec) build() (decoder, error) {
	specs, err := flatten(s, func(s decoderSpec) ([]decoderSpec, bool) { return s.Decoders, s.Type == "Sequence" })
	if err != nil {
		return nil, err
	}
	stages := make([]decoder, len(specs))
	fused := false
	growth := 1.0
	for i, spec := range specs {
		stages[i], err = spec.stage(fused)
		if err != nil {
			return nil, err
		}
		fused = fused || spec.Type == "ByteLevel" || spec.Type == "Fuse"
		if spec.Type == "Replace" {
			growth *= max(1, float64(len(spec.Content))/float64(len(spec.Pattern.String)))
		}
	}
	if growth > limits.TokenizerGrowth {
		return nil, errGrowth
	}
	return chainDecoders(stages...), nil
}

// stage returns one step of the decoder. Once a step has fused the tokens into one,
// those after it are written fragments of that one.
func (s decoderSpec) stage(fused bool) (decoder, error) {
	if fused && !slices.Contains([]string{"Fuse", "Replace", "Strip"}, s.Type) {
		return nil, unimplemented("the type %q after the tokens are fused", s.Type)
	}
	switch s.Type {
	case "":
		return eachToken(spaced), checkNull(s)
	case "ByteFallback":
		return decodeByteFallback, nil
	case "ByteLevel":
		return decodeByteLevel, nil
	case "Fuse":
		return chainDecoders(), nil
	case "Metaspace":
		return s.metaspace()
	case "Replace":
		return s.replace(fused)
	case "Strip":
		return s.strip(fused)
	case "WordPiece":
		return eachToken(s.wordPiece), nil
	}
	return nil, unimplemented("the type %q", s.Type)
}

func chainDecoders(stages ...decoder) decoder {
	return func(next sink) sink {
		for _, stage := range slices.Backward(stages) {
			next = stage(next)
		}
		return next
	}
}

// eachToken is the stage that changes each token by itself, and holds nothing back.
func eachToken(change func(token string, first bool) string) decoder {
	return func(next sink) sink {
		first := true
		write := func(token string) {
			next.write(change(token, first))
			first = false
		}
		return sink{write, next.flush}
	}
}

func spaced(token string, first bool) string {
	if first {
		return token
	}
	return " " + token
}

// englishSpacing undoes the spaces that splitting put into English, in this order.
var englishSpacing = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"},
	{" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func (s decoderSpec) wordPiece(token string, first bool) string {
	if rest, ok := strings.CutPrefix(token, s.Prefix); ok && !first {
		token = rest
	} else {
		token = spaced(token, first)
	}
	if s.Cleanup {
		for _, rule := range englishSpacing {
			token = strings.ReplaceAll(token, rule[0], rule[1])
		}
		token = strings.ReplaceAll(token, " do not", " don't")
	}
	return token
}

// cleanUpSpaces applies englishSpacing to the whole text, across tokens.
func cleanUpSpaces() decoder {
	var stages []decoder
	for _, rule := range englishSpacing {
		stages = append(stages, replaceAcross(rule[0], rule[1]))
	}
	return chainDecoders(stages...)
}

func (s decoderSpec) metaspace() (decoder, error) {
	scheme, err := prependScheme(s.PrependScheme, s.Replacement, s.AddPrefixSpace)
	return eachToken(func(token string, first bool) string {
		if first && scheme != "never" {
			return strings.ReplaceAll(token, s.Replacement, "")
		}
		return strings.ReplaceAll(token, s.Replacement, " ")
	}), err
}

func (s decoderSpec) replace(fused bool) (decoder, error) {
	old := s.Pattern.String
	switch {
	case old == "":
		return nil, unimplemented("Replace with a pattern that is not a String")
	case fused:
		return replaceAcross(old, s.Content), checkToken(old)
	}
	return eachToken(func(token string, _ bool) string { return strings.ReplaceAll(token, old, s.Content) }), nil
}

// replaceAcross replaces a string in fragments of text. It holds back an end that may start a match.
func replaceAcross(old, replacement string) decoder {
	return func(next sink) sink {
		held := ""
		return sink{
			write: func(fragment string) {
				parts := strings.Split(held+fragment, old)
				last := parts[len(parts)-1]
				sure := max(0, len(last)-len(old))
				for !strings.HasPrefix(old, last[sure:]) {
					sure++
				}
				parts[len(parts)-1], held = last[:sure], last[sure:]
				next.write(strings.Join(parts, replacement))
			},
			flush: func() {
				next.write(held)
				held = ""
				next.flush()
			},
		}
	}
}

// strip removes up to s.Start copies of a character from the start of each token.
func (s decoderSpec) strip(fused bool) (decoder, error) {
	if s.Stop != 0 || utf8.RuneCountInString(s.Content) != 1 {
		return nil, unimplemented("Strip with the content %q and the stop %d", s.Content, s.Stop)
	}
	return func(next sink) sink {
		left := s.Start
		write := func(token string) {
			if !fused {
				left = s.Start
			}
			for ; left > 0 && strings.HasPrefix(token, s.Content); left-- {
				token = token[len(s.Content):]
			}
			if token != "" {
				left = 0
			}
			next.write(token)
		}
		return sink{write, next.flush}
	}, nil
}

// decodeByteFallback turns a run of tokens such as <0xE2> into text. If any of the run is
// not UTF-8, Python gives U+FFFD for every byte of it, so the run is held until it ends.
func decodeByteFallback(next sink) sink {
	var run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			for range run {
				next.write(string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			next.write(string(run))
		}
		run = run[:0]
	}
	return sink{
		write: func(token string) {
			if b, ok := byteOfToken(token); ok {
				run = append(run, b)
				return
			}
			endRun()
			next.write(token)
		},
		flush: func() {
			endRun()
			next.flush()
		},
	}
}

func byteOfToken(token string) (byte, bool) {
	if len(token) != len("<0x00>") || token[:3] != "<0x" || token[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}
