package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
	"github.com/gradc/gradc/pretrained/tokenizer/internal/settings"
)

// A spec is the content of tokenizer.json. A stage that is null has no type, and does nothing.
type spec struct {
	Version       string            `json:"version"`
	AddedTokens   []settings.Token  `json:"added_tokens"`
	Normalizer    normalizerSpec    `json:"normalizer"`
	PreTokenizer  preTokenizerSpec  `json:"pre_tokenizer"`
	Model         modelSpec         `json:"model"`
	PostProcessor postProcessorSpec `json:"post_processor"`
	Decoder       decoderSpec       `json:"decoder"`

	// A file records how its tokenizer was last called. As in transformers,
	// each call says anew whether to pad and to truncate.
	Padding    json.RawMessage `json:"padding"`
	Truncation struct {
		MaxLength int    `json:"max_length"`
		Direction string `json:"direction"`
		Strategy  string `json:"strategy"`
		Stride    int    `json:"stride"`
	} `json:"truncation"`
}

// Load reads the tokenizer in a model's folder, such as os.DirFS(path).
//
// It reads tokenizer.json, and applies the settings of tokenizer_config.json. An older
// model may have vocab.txt, or vocab.json and merges.txt, in place of tokenizer.json.
func Load(model fs.FS) (*Tokenizer, error) {
	t, err := load(model)
	if err != nil {
		return nil, fmt.Errorf("tokenizer: %w", err)
	}
	return t, nil
}

func load(model fs.FS) (*Tokenizer, error) {
	config, err := settings.Read(model)
	if err != nil {
		return nil, err
	}
	if err := checkSettings(config); err != nil {
		return nil, fmt.Errorf("tokenizer_config.json: %w", err)
	}
	source := "tokenizer.json"
	s, err := readSpec(model)
	if errors.Is(err, fs.ErrNotExist) {
		source = "the vocabulary's files"
		s, err = readOlderFiles(model, config)
	}
	if err != nil {
		return nil, err
	}
	t, err := s.build(config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return t, nil
}

func checkSettings(config *settings.Settings) error {
	_, known := classes[config.Class]
	switch side := config.TruncationSide; {
	case side != "" && side != "left" && side != "right":
		return unimplemented("truncation_side %q", side)
	case config.FixMistralRegex:
		return unimplemented("fix_mistral_regex")
	case !known && bytes.Contains(config.AutoMap, []byte(`"`)):
		return unimplemented("auto_map, which makes the tokenizer the model's own Python code,")
	}
	return nil
}

func readSpec(model fs.FS) (*spec, error) {
	data, err := modelfile.Read(model, "tokenizer.json")
	if err != nil {
		return nil, err
	}
	// The file is decoded past an unknown field, so that an unknown
	// type is reported before the fields that come with it.
	s := new(spec)
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	err = d.Decode(s)
	if err != nil {
		field, unknown := strings.CutPrefix(err.Error(), "json: unknown field ")
		if !unknown {
			return nil, fmt.Errorf("tokenizer.json is damaged or incomplete; get it again: %w", err)
		}
		err = unimplemented("the setting %s", field)
	}
	// The stages are checked as the file has them, before a class replaces any.
	if err := cmp.Or(s.Model.check(), s.buildStages(new(Tokenizer)), err); err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	return s, nil
}

// unimplemented returns the error for a setting that would change the result.
func unimplemented(format string, args ...any) error {
	return fmt.Errorf("%s is not implemented, and would change the tokens; use another model, or tokenize with Python", fmt.Sprintf(format, args...))
}

func (s *spec) build(config *settings.Settings) (*Tokenizer, error) {
	t := &Tokenizer{
		defaults:     options{literal: config.SplitSpecial},
		maxLength:    max(s.Truncation.MaxLength, 0),
		truncateLeft: strings.EqualFold(cmp.Or(config.TruncationSide, s.Truncation.Direction), "left"),
		usesTypes:    usesTypes(config),
	}
	if n := cmp.Or(config.MaxLength, config.OldMaxLength); n != nil && 0 < *n && *n < math.MaxInt32 {
		t.maxLength = int(*n)
	}
	if adjust, ok := classes[config.Class]; ok {
		adjust(s, config)
	}
	if err := s.buildStages(t); err != nil {
		return nil, err
	}
	var err error
	t.model, t.vocabulary, err = s.Model.build()
	if err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if err := t.addTokens(s.AddedTokens, config); err != nil {
		return nil, err
	}
	if s.PostProcessor.Type == "" {
		t.useTemplatesOfClass(config)
	}
	for _, p := range slices.Concat(t.single, t.pair) {
		for _, id := range p.ids {
			if _, ok := t.Token(id); !ok {
				return nil, fmt.Errorf("post_processor: the id %d is not in the vocab", id)
			}
		}
	}
	// transformers spares BPE, whose spaces are the text's own.
	if config.CleanUpSpaces && s.Model.kind() != "BPE" {
		t.decoder = chainDecoders(t.decoder, cleanUpSpaces())
	}
	return t, nil
}

// buildStages gives t the stages that need no vocabulary.
func (s *spec) buildStages(t *Tokenizer) (err error) {
	if s.Version != "" && s.Version != "1.0" {
		return unimplemented("version %q", s.Version)
	}
	t.normalize, err = s.Normalizer.build()
	if err != nil {
		return fmt.Errorf("normalizer: %w", err)
	}
	t.preTokenize, err = s.PreTokenizer.build()
	if err != nil {
		return fmt.Errorf("pre_tokenizer: %w", err)
	}
	t.single, t.pair, err = s.PostProcessor.build()
	if err != nil {
		return fmt.Errorf("post_processor: %w", err)
	}
	t.decoder, err = s.Decoder.build()
	if err != nil {
		return fmt.Errorf("decoder: %w", err)
	}
	return nil
}

// checkNull refuses a stage that has settings and no type, as the very oldest files have.
func checkNull[Spec any](s Spec) error {
	if !reflect.ValueOf(s).IsZero() {
		return unimplemented("a stage without a type")
	}
	return nil
}

// valueOr returns a setting, or its default if the file leaves it out.
func valueOr[T any](setting *T, otherwise T) T {
	if setting == nil {
		return otherwise
	}
	return *setting
}
