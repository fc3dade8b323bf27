package tokenizer

// In transformers a tokenizer has a class, which builds some stages from the settings
// in tokenizer_config.json, whatever tokenizer.json says. This file does the same.
//
// It differs in one way. Version 5 of transformers also drops a stage that a WordPiece
// or byte-level class does not know, such as the one by which SmolLM2 splits digits.
// The model was published with that stage, and the tokenizers library runs it, so here it stays.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
	"github.com/gradc/gradc/pretrained/tokenizer/internal/settings"
)

// classes says how each class changes the stages.
var classes = map[string]func(*spec, *settings.Settings){
	"BertTokenizer":       adjustBERT,
	"MPNetTokenizer":      adjustBERT,
	"GPT2Tokenizer":       adjustByteLevel,
	"Qwen2Tokenizer":      adjustByteLevel,
	"RobertaTokenizer":    adjustByteLevel,
	"LlamaTokenizer":      adjustLlama,
	"T5Tokenizer":         adjustSentencePiece,
	"XLMRobertaTokenizer": adjustSentencePiece,
}

func adjustBERT(s *spec, config *settings.Settings) {
	if n := &s.Normalizer; n.Type == "BertNormalizer" {
		n.Lowercase = valueOr(config.Lowercase, true)
		n.SplitChinese = valueOr(config.SplitChinese, true)
		n.StripAccents = config.StripAccents
	}
}

func adjustByteLevel(s *spec, config *settings.Settings) {
	if p := s.PreTokenizer.find("ByteLevel"); p != nil {
		p.AddPrefixSpace = new(valueOr(config.AddPrefixSpace, false))
	}
}

// adjustLlama marks spaces as Llama 2 does. Older files do so with a normalizer,
// which also puts a space after each special token.
func adjustLlama(s *spec, config *settings.Settings) {
	if s.Model.kind() != "BPE" || s.PreTokenizer.find("ByteLevel") != nil {
		return // a later model that only borrows the class's name
	}
	s.Normalizer = normalizerSpec{}
	s.PreTokenizer = preTokenizerSpec{Type: "Metaspace", Replacement: spaceMark, PrependScheme: "never", Split: new(false)}
	s.Decoder = decoderSpec{Type: "Sequence", Decoders: []decoderSpec{
		{Type: "Replace", Pattern: patternSpec{String: spaceMark}, Content: " "},
		{Type: "ByteFallback"},
		{Type: "Fuse"},
	}}
	if valueOr(config.AddPrefixSpace, true) {
		s.PreTokenizer.PrependScheme = "first"
		if config.Legacy {
			s.PreTokenizer.PrependScheme = "always"
		}
		s.Decoder.Decoders = append(s.Decoder.Decoders, decoderSpec{Type: "Strip", Content: " ", Start: 1})
	}
}

// adjustSentencePiece drops extra spaces, as SentencePiece does. Files spell that in
// several ways, some of which leave a token for a space at the end.
func adjustSentencePiece(s *spec, config *settings.Settings) {
	if s.Model.kind() != "Unigram" {
		return
	}
	for _, n := range s.Normalizer.Normalizers {
		if n.Type == "Precompiled" {
			s.Normalizer = n
		}
	}
	scheme := "always"
	if config.Class != "T5Tokenizer" && !valueOr(config.AddPrefixSpace, true) {
		scheme = "never"
	}
	s.PreTokenizer = preTokenizerSpec{Type: "Sequence", PreTokenizers: []preTokenizerSpec{
		{Type: "WhitespaceSplit"},
		{Type: "Metaspace", Replacement: spaceMark, PrependScheme: scheme},
	}}
	s.Decoder = decoderSpec{Type: "Metaspace", Replacement: spaceMark, PrependScheme: scheme}
}

// useTemplatesOfClass puts the class's special tokens around the texts.
func (t *Tokenizer) useTemplatesOfClass(config *settings.Settings) {
	cls, hasCLS := t.roles[CLS]
	sep, hasSep := t.roles[Sep]
	if !hasCLS || !hasSep {
		return
	}
	switch config.Class {
	case "BertTokenizer":
		t.single, t.pair = bertTemplates(cls, sep)
	case "MPNetTokenizer", "RobertaTokenizer", "XLMRobertaTokenizer":
		t.single, t.pair = robertaTemplates(cls, sep)
	}
}

// usesTypes reports whether transformers passes token types on to the model.
func usesTypes(config *settings.Settings) bool {
	if config.InputNames != nil {
		return slices.Contains(config.InputNames, "token_type_ids")
	}
	switch config.Class {
	case "CamembertTokenizer", "GPT2Tokenizer", "LlamaTokenizer", "MPNetTokenizer", "PreTrainedTokenizer",
		"Qwen2Tokenizer", "RobertaTokenizer", "T5Tokenizer", "TokenizersBackend", "XLMRobertaTokenizer":
		return false
	}
	return true
}

// readOlderFiles describes the tokenizer of a model that has no tokenizer.json.
func readOlderFiles(model fs.FS, config *settings.Settings) (s *spec, err error) {
	err = fs.ErrNotExist
	switch config.Class {
	case "BertTokenizer", "MPNetTokenizer":
		s, err = readWordPieceFile(model, config)
	case "GPT2Tokenizer", "RobertaTokenizer":
		s, err = readByteLevelFiles(model)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("tokenizer.json: %w; in Python, AutoTokenizer.from_pretrained(model).save_pretrained(folder) writes one", fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	if config.Class == "GPT2Tokenizer" && (config.AddBOS || config.AddEOS) {
		return nil, unimplemented("add_bos_token or add_eos_token without a tokenizer.json")
	}
	if config.Added == nil {
		s.AddedTokens, err = readAddedTokens(model, config)
	}
	return s, err
}

func readWordPieceFile(model fs.FS, config *settings.Settings) (*spec, error) {
	data, err := modelfile.Read(model, "vocab.txt")
	if err != nil {
		return nil, err
	}
	ids := map[string]int32{}
	for id, line := range slices.Collect(strings.Lines(string(data))) {
		ids[strings.TrimRightFunc(line, unicode.IsSpace)] = int32(id)
	}
	return &spec{
		Normalizer:   normalizerSpec{Type: "BertNormalizer", CleanText: true},
		PreTokenizer: preTokenizerSpec{Type: "BertPreTokenizer"},
		Model:        modelSpec{Type: "WordPiece", Vocab: vocabSpec{ids: ids}, Unknown: new(config.Named[string(Unknown)].Content)},
		Decoder:      decoderSpec{Type: "WordPiece", Prefix: "##", Cleanup: true},
	}, nil
}

func readByteLevelFiles(model fs.FS) (*spec, error) {
	data, err := modelfile.Read(model, "merges.txt")
	if err != nil {
		return nil, err
	}
	m := modelSpec{Type: "BPE"}
	for line := range strings.Lines(string(data)) {
		line = strings.TrimRight(line, "\r\n")
		if line != "" && !strings.HasPrefix(line, "#version") {
			m.Merges = append(m.Merges, splitMerge(line))
		}
	}
	if err := settings.ReadOptional(model, "vocab.json", &m.Vocab); err != nil {
		return nil, err
	}
	if m.Vocab.ids == nil {
		return nil, fs.ErrNotExist
	}
	return &spec{PreTokenizer: preTokenizerSpec{Type: "ByteLevel"}, Model: m, Decoder: decoderSpec{Type: "ByteLevel"}}, nil
}

// readAddedTokens returns the tokens of added_tokens.json in the order of their ids.
func readAddedTokens(model fs.FS, config *settings.Settings) ([]settings.Token, error) {
	var ids map[string]int32
	if err := settings.ReadOptional(model, "added_tokens.json", &ids); err != nil {
		return nil, err
	}
	special := map[string]bool{}
	for _, token := range slices.AppendSeq(slices.Clone(config.Extra), maps.Values(config.Named)) {
		special[token.Content] = true
	}
	var tokens []settings.Token
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		tokens = append(tokens, settings.Token{Content: content, Special: special[content], Normalized: !special[content]})
	}
	slices.SortStableFunc(tokens, func(a, b settings.Token) int { return cmp.Compare(ids[a.Content], ids[b.Content]) })
	return tokens, nil
}
