// Package settings reads the files that say how transformers sets up a model's
// tokenizer: tokenizer_config.json and its older companions.
package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/gradc/gradc/pretrained/internal/modelfile"
)

// Settings are the fields of tokenizer_config.json that change a result.
type Settings struct {
	Class string `json:"tokenizer_class"`

	InputNames      []string `json:"model_input_names"`
	MaxLength       *float64 `json:"model_max_length"` // 1e30 stands for none
	OldMaxLength    *float64 `json:"max_len"`
	TruncationSide  string   `json:"truncation_side"`
	SplitSpecial    bool     `json:"split_special_tokens"`
	CleanUpSpaces   bool     `json:"clean_up_tokenization_spaces"`
	Lowercase       *bool    `json:"do_lower_case"`
	StripAccents    *bool    `json:"strip_accents"`
	SplitChinese    *bool    `json:"tokenize_chinese_chars"`
	AddPrefixSpace  *bool    `json:"add_prefix_space"`
	AddBOS          bool     `json:"add_bos_token"`
	AddEOS          bool     `json:"add_eos_token"`
	Legacy          bool     `json:"legacy"`
	FixMistralRegex bool     `json:"fix_mistral_regex"`

	AutoMap      json.RawMessage `json:"auto_map"`
	ChatTemplate json.RawMessage `json:"chat_template"`
	Added        map[int32]Token `json:"added_tokens_decoder"`

	// Named holds the special tokens that have a role, under keys such as
	// "bos_token". A role that is set to null has an empty token.
	Named map[string]Token `json:"-"`
	// Extra holds the other special tokens.
	Extra []Token `json:"-"`
}

// A Token is found in the text as a whole, before the text is split into words.
type Token struct {
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // it is not found inside a word
	LStrip     bool   `json:"lstrip"`      // it takes the spaces before it
	RStrip     bool   `json:"rstrip"`      // it takes the spaces after it
	Normalized bool   `json:"normalized"`  // it is found in the normalized text
	Special    bool   `json:"special"`
	Default    bool   `json:"-"` // no file names it: the class does
}

// UnmarshalJSON reads an object, or a string that is the content alone.
func (t *Token) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &t.Content)
	}
	type fields Token
	return json.Unmarshal(data, (*fields)(t))
}

// classOfModel gives the tokenizer's class where only config.json's model_type is known.
var classOfModel = map[string]string{
	"bart":        "RobertaTokenizer",
	"bert":        "BertTokenizer",
	"distilbert":  "BertTokenizer",
	"electra":     "BertTokenizer",
	"gpt2":        "GPT2Tokenizer",
	"mpnet":       "MPNetTokenizer",
	"qwen2":       "Qwen2Tokenizer",
	"roberta":     "RobertaTokenizer",
	"t5":          "T5Tokenizer",
	"xlm-roberta": "XLMRobertaTokenizer",
}

// synonyms gives the class that does the same as another.
var synonyms = map[string]string{
	"BartTokenizer":       "RobertaTokenizer",
	"DistilBertTokenizer": "BertTokenizer",
	"ElectraTokenizer":    "BertTokenizer",
}

// Roles are the usual keys of [Settings.Named], in the order in which new tokens get their ids.
var Roles = [...]string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// defaultTokens holds each class's token for each of the Roles.
var defaultTokens = map[string][len(Roles)]string{
	"BertTokenizer":       {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"},
	"GPT2Tokenizer":       {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"},
	"LlamaTokenizer":      {"<s>", "</s>", "<unk>"},
	"MPNetTokenizer":      {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"},
	"Qwen2Tokenizer":      {"", "<|endoftext|>", "<|endoftext|>", "", "<|endoftext|>"},
	"RobertaTokenizer":    {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"},
	"T5Tokenizer":         {"", "</s>", "<unk>", "", "<pad>"},
	"XLMRobertaTokenizer": {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"},
}

// Read returns a model's settings. Each of the files may be missing.
func Read(model fs.FS) (*Settings, error) {
	s := &Settings{Named: map[string]Token{}}
	var fields map[string]json.RawMessage
	if err := ReadOptional(model, "tokenizer_config.json", s, &fields); err != nil {
		return nil, err
	}
	if err := s.addSpecial(fields); err != nil {
		return nil, fmt.Errorf("tokenizer_config.json: %w", err)
	}
	if s.Added == nil {
		if err := s.readSpecialTokensMap(model); err != nil {
			return nil, err
		}
	}
	if s.Class == "" {
		var config struct {
			Class     string `json:"tokenizer_class"`
			ModelType string `json:"model_type"`
		}
		if err := ReadOptional(model, "config.json", &config); err != nil {
			return nil, err
		}
		s.Class = cmp.Or(config.Class, classOfModel[config.ModelType])
	}
	s.Class = strings.TrimSuffix(s.Class, "Fast")
	s.Class = cmp.Or(synonyms[s.Class], s.Class)
	for i, content := range defaultTokens[s.Class] {
		if _, ok := s.Named[Roles[i]]; !ok && content != "" {
			s.Named[Roles[i]] = Token{Content: content, Default: true}
		}
	}
	return s, nil
}

// readSpecialTokensMap reads a file that added_tokens_decoder has replaced.
func (s *Settings) readSpecialTokensMap(model fs.FS) error {
	var fields map[string]json.RawMessage
	if err := ReadOptional(model, "special_tokens_map.json", &fields); err != nil {
		return err
	}
	if err := s.addSpecial(fields); err != nil {
		return fmt.Errorf("special_tokens_map.json: %w", err)
	}
	return nil
}

// addSpecial takes the special tokens from the fields of a file.
func (s *Settings) addSpecial(fields map[string]json.RawMessage) error {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		isList := key == "additional_special_tokens" || key == "extra_special_tokens"
		var err error
		switch {
		case isList && value[0] == '{':
			err = json.Unmarshal(value, &s.Named)
		case isList:
			var extra []Token
			err = json.Unmarshal(value, &extra)
			s.Extra = append(s.Extra, extra...)
		case strings.HasSuffix(key, "_token") && bytes.ContainsAny(value[:1], `"{n`): // not a flag, as add_bos_token is, or a number
			var token Token
			err = json.Unmarshal(value, &token)
			s.Named[key] = token
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// ReadOptional decodes a JSON file into each of the targets, if the model has the file.
func ReadOptional(model fs.FS, name string, targets ...any) error {
	data, err := modelfile.Read(model, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, target := range targets {
		if err := json.Unmarshal(data, target); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
