// Package chat writes a conversation as the text that a model was trained to continue.
//
// A model's chat template is a Jinja program. This package runs it as apply_chat_template
// does in transformers. Encode the text with tokenizer.Bare, since it has its special tokens.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/pretrained/internal/modelfile"
	"github.com/gradc/gradc/pretrained/tokenizer/internal/settings"
)

// ErrNoTemplate is the error of [Load] for a model that has no chat template.
var ErrNoTemplate = errors.New("chat: the model has no chat template; give it plain text to continue, or use its instruction-tuned version")

// A Message is one turn of a conversation.
type Message struct {
	Role    string // usually "system", "user" or "assistant"
	Content string
}

// A Template is a model's chat template. It is safe for concurrent use.
type Template struct {
	program *program
	tokens  map[string]any // the special tokens, such as bos_token
}

// Load reads the template in a model's folder, from chat_template.jinja or else tokenizer_config.json.
func Load(model fs.FS) (*Template, error) {
	config, err := settings.Read(model)
	if err != nil {
		return nil, fmt.Errorf("chat: %w", err)
	}
	name := "chat_template.jinja"
	data, err := modelfile.Read(model, name)
	source := string(data)
	if errors.Is(err, fs.ErrNotExist) {
		if config.ChatTemplate == nil || string(config.ChatTemplate) == "null" {
			return nil, ErrNoTemplate
		}
		name = "tokenizer_config.json"
		source, err = defaultTemplate(config.ChatTemplate)
	}
	if err != nil {
		return nil, fmt.Errorf("chat: %s: %w", name, err)
	}
	if len(source) > limits.ChatTemplate {
		return nil, fmt.Errorf("chat: %s: the template has %d bytes, and the limit is %s", name, len(source), memory.Bytes(limits.ChatTemplate))
	}
	t := &Template{tokens: map[string]any{}}
	t.program, err = compile(source)
	if err != nil {
		return nil, fmt.Errorf("chat: %s: the template is wrong, or uses Jinja that is not implemented: %w", name, err)
	}
	for role, token := range config.Named {
		if token.Content != "" {
			t.tokens[role] = token.Content
		}
	}
	return t, nil
}

// defaultTemplate reads the field chat_template, which is a template or a list of named ones.
func defaultTemplate(field json.RawMessage) (source string, err error) {
	if field[0] != '[' {
		err = json.Unmarshal(field, &source)
		return source, err
	}
	var templates []struct{ Name, Template string }
	if err := json.Unmarshal(field, &templates); err != nil {
		return "", err
	}
	for _, t := range templates {
		if t.Name == "default" {
			return t.Template, nil
		}
	}
	return "", errors.New(`none of the chat templates is named "default"`)
}

// Prompt returns the conversation and the start of the assistant's next turn.
// A template may refuse a conversation, such as one whose roles do not alternate.
func (t *Template) Prompt(messages []Message) (string, error) {
	return t.render(messages, true)
}

// Transcript returns the conversation alone, to train on.
func (t *Template) Transcript(messages []Message) (string, error) {
	return t.render(messages, false)
}

func (t *Template) render(messages []Message, prompt bool) (string, error) {
	if len(messages) == 0 {
		return "", errors.New("chat: the conversation has no message")
	}
	var list []any
	budget := float64(limits.ChatWork)
	for _, m := range messages {
		budget += limits.ChatWorkPerMessage + limits.ChatWorkPerByte*float64(len(m.Role)+len(m.Content))
		list = append(list, map[string]any{"role": m.Role, "content": m.Content})
	}
	variables := maps.Clone(t.tokens)
	variables["messages"] = list
	variables["add_generation_prompt"] = prompt
	text, err := t.program.run(variables, budget)
	if err != nil {
		return "", fmt.Errorf("chat: %w", err)
	}
	return text, nil
}
