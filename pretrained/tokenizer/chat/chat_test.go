package chat_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/testing/fuzztest"
	"github.com/gradc/gradc/pretrained/internal/published"
	"github.com/gradc/gradc/pretrained/tokenizer/chat"
)

const awkward = "\u00a0é <b>&\"x\\u2028\u2028 {{ y }}\x1c\n"

var conversation = []chat.Message{{Role: "system", Content: "Be brief."}, {Role: "user", Content: awkward}}

// cases give templates and their prompts for the conversation. TestPublished checks them against Python.
var cases = []struct{ template, want string }{
	{"{% for m in messages %}\r\n  {% if m.role == 'system' %}\r\n{{ bos_token + m['content'] }}\r\n  {% endif %}\r\n{% endfor %}\r\n.\r\n", "<|im_start|>Be brief.\n."},
	{"a {{ 1 }}{%- if add_generation_prompt %} b{% endif -%} {{ 2 }} c", "a 1 b2 c"},
	{"{{ messages[1].content }}", awkward},
	{"{{ '<' + messages[1].content | trim + '>' }}", "<é <b>&\"x\\u2028\u2028 {{ y }}>"},
	{"{% set c = messages[1].content %}{{ c.strip()|length }} {{ c.lstrip()|length }} {{ c.rstrip('\\n')|length }}", "23 25 25"},
	{"{% set c = messages[1].content %}{{ c.find('<') }} {{ c.rfind('?') }} {{ c.split()|length }} {{ c is sequence }}", "3 -1 5 True"},
	{"{{ messages[1].content | tojson }}", "\"\u00a0é <b>&\\\"x\\\\u2028\u2028 {{ y }}\\u001c\\n\""},
	{"{{ messages[-2].role }} {{ messages[1:][-1].role }} {{ messages[-3] is defined }} x[-1] {{ 'x[-1]' }}", "system user False x[-1] x[-1]"},
	{"{{ 'a'.split('</think>')[-1] }} {{ 'a,b,c'.split(',', 1)[1].replace(',', ';') }}", "a b;c"},
	{"{% set n = 1 %}{% set ns = namespace(n=1) %}{% for m in messages %}{% set n = n + 1 %}{% set ns.n = ns.n + 1 %}{{ n }}{% endfor %}{{ n }}{{ ns.n }}", "2213"},
	{"{% for i in range(5, 0, -2) %}{% if i < 2 %}{% break %}{% endif %}{{ i }}{% endfor %}{{ range(3)|length }}", "533"},
	{"{% macro count(n) %}{{ n }}{% if n %}{{ count(n - 1) }}{% endif %}{% endmacro %}{{ count(2) }}", "210"},
	{"{%- generation %}a{% endgeneration %}{% if tools %}b{% endif %}{% if tools is not none %}c{% endif %}", "a"},
	{"{{ 'x' + ('a' if false else 'b') }}{{ ('a' if 0 else 'b' if 1 else raise_exception('no')).upper() }}[{{ ('a' if false) }}]", "xbB[]"},
	{"{% macro f(a, b=1) %}{{ a }}{{ b }}{% endmacro %}{{ f(1 if true else 2, b='c' if x is defined else 'd') }}{{ {'k': 1 if 0 == 1 else 2}['k'] }}", "1d2"},
	{"{% for m in (messages[1:] if true else []) if m.role != 'a if b' %}{% set r = m.role if m else 0 %}{{ r }}{% endfor %}{% raw %}{{ (a if b) }}{% endraw %}", "user{{ (a if b) }}"},
	{"{% set n = -2 %}{{ 'é好'[1] }}{{ 'é好'[n] }} {{ [2, 3, 1]|reverse|join }} {{ 'é好'|reverse }} {{ 2 * 'ab' }}{{ 'c' * -1 }}{{ 2 * 1.5 }} {{ -1 % 3 }}", "好é 132 好é abab3.0 2"},
	{"{% set ns = namespace(a=dict(b=1)) %}{% set ns.c %}d{% endset %}{{ ns['a'].b }}{{ ns.c }}{{ ns.e is defined }}", "1dFalse"},
	{`{{ '\\' }}{{ '\\\'\\n' }}`, `\\'\n`},
	{"{% if strftime_now is defined %}{{ strftime_now('%d %b %Y, 100%%')|length }}{% endif %}", "17"},
}

func folder(files map[string]string) fstest.MapFS {
	model := fstest.MapFS{}
	for name, content := range files {
		model[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return model
}

func prompt(source string) (string, error) {
	template, err := chat.Load(folder(map[string]string{
		"chat_template.jinja":   source,
		"tokenizer_config.json": `{"bos_token": {"content": "<|im_start|>"}, "chat_template": "superseded"}`,
	}))
	if err != nil {
		return "", err
	}
	return template.Prompt(conversation)
}

func TestJinja(t *testing.T) {
	for _, c := range cases {
		if got, err := prompt(c.template); got != c.want || err != nil {
			t.Errorf("%s:\ngot  %q, %v\nwant %q", c.template, got, err, c.want)
		}
	}
}

func TestErrors(t *testing.T) {
	for source, want := range map[string]string{
		"{{ raise_exception('roles must alternate') }}": "chat: the template refuses the conversation: roles must alternate",
		"{% if true %}":                                        "chat_template.jinja: the template is wrong",
		"{% include 'chat_test.go' %}":                         "include",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":      "recurses too deeply",
		"{% for i in range(1000000) %}{% endfor %}":            "more than 100000",
		"{% set m = messages[0] %}{% set m.role = 'a' %}":      "m is no namespace",
		"\n{{ [].append(1) }}":                                 "fails at line 2: invalid call to method 'append'",
		"{% for m in messages if m.role.nope() %}{% endfor %}": "nope",
		"{{ messages[7].role }}":                               "fails at line 1",
		"{{ '%s' % 'a' }}":                                     "% is implemented only for integers",
		"{% raw %}{% endraw %}":                                "the Jinja library failed",
		"{% if 1 %}\n{{ f(**k) }}{% endif %}":                  `not implemented: line 2, near "**"`,
		"{{ messages | tojson }}":                              "only for a string",
		"{{ strftime_now('%j') }}":                             "%j",
		"{{ messages[0].content.swapcase() }}":                 "swapcase",
	} {
		if _, err := prompt(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const work, depth = "the limit on its work", "too deeply"
	const long = "{% set s = 'x' * 1000000 %}"
	for source, want := range map[string]string{
		"{% for i in range(99999) %}{% for j in range(99999) %}{% break %}{% endfor %}{% endfor %}":                                  work,
		"{% macro f(n) %}" + strings.Repeat("text ", 999) + "{% if n %}{{ f(n-1) }}{{ f(n-1) }}{% endif %}{% endmacro %}{{ f(30) }}": work,
		long + strings.Repeat("{% set s = s ~ s %}", 50):                                                                             work,
		long + strings.Repeat("{% with s = [s, {'k': s}] %}", 50) + strings.Repeat("{% endwith %}", 50):                              work,
		long + "{% set t %}{% for i in range(999) %}{{ s }}{% endfor %}{% endset %}":                                                 work,
		long + "{{ s.replace('x', s) }}":              work,
		long + "{{ s|replace('', s) }}":               work,
		long + "{{ range(9999)|join(s) }}":            work,
		long + "{{ s.join(s) }}":                      work,
		long + "{{ s|list }}":                         work,
		long + "{{ ('{0}' * 9999).format(s) }}":       work,
		"{{ 'x' * 2000000000 }}":                      work,
		"{{ 'x'|indent(2000000000) }}":                work,
		"{{ '{:2000000000}'.format(1) }}":             "so wide a field",
		"{% macro f(x=f()) %}{% endmacro %}{{ f() }}": depth,
		"{{ " + strings.Repeat("(", 999) + " }}":      depth,
		"{{ 1" + strings.Repeat("+1", 999) + " }}":    depth,
		strings.Repeat("{% if 1 %}", 999):             depth,
		strings.Repeat("text ", 30_000):               "the limit is 128 KiB",
	} {
		if _, err := prompt(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %s", source, err, want)
		}
	}
	if got, err := prompt("{% set ns = namespace() %}{% set ns.all = [ns] %}{{ ns }}"); got != "<Namespace>" {
		t.Errorf("a namespace that holds itself gives %q, %v", got, err)
	}
}

func TestTheLimitGrowsWithTheConversation(t *testing.T) {
	template, err := chat.Load(folder(map[string]string{"chat_template.jinja": "{% for m in messages %}{{ '<' + m.content.strip() + '>' }}{% endfor %}"}))
	if err != nil {
		t.Fatal(err)
	}
	const count, size = 2000, 10_000
	text, err := template.Prompt(slices.Repeat([]chat.Message{{Role: "user", Content: strings.Repeat("a", size)}}, count))
	if len(text) != count*(size+2) {
		t.Errorf("got %d bytes, %v", len(text), err)
	}
}

// FuzzTemplate takes a template, a zero byte and a message.
func FuzzTemplate(f *testing.F) {
	var seeds [][]byte
	for _, c := range cases {
		seeds = append(seeds, []byte(c.template+"\x00"+awkward))
	}
	fuzztest.Target{
		Seeds: seeds,
		Edits: []fuzztest.Edit{
			fuzztest.Cut,
			fuzztest.Number,
			fuzztest.Swap(`\{\{.*?\}\}|\{%.*?%\}`),
			fuzztest.Swap(`'[^']*'|\d+|messages`, "''", "'{0}'", "'%s'", "[]", "{}", "none", "range(99)", "loop", "self"),
			fuzztest.Swap(`\| ?\w+`, "|list", "|join(messages)", "|map('list')", "|indent(9)", "|format(1)", "|sort", "|items", "|string", "|round(9)"),
			fuzztest.Swap(`\.\w+\(`, ".format(", ".join(", ".rsplit(", ".count(", ".get(", ".partition("),
			fuzztest.Swap(` [-+*~<] `, " * ", " ~ ", " ** ", " in ", " // ", " if ", " or "),
		},
		Variants: 200,
		Check: func(t *testing.T, data []byte) {
			source, content, _ := strings.Cut(string(data), "\x00")
			var template *chat.Template
			fuzztest.Frugal(t, 8*len(source), func() { template, _ = chat.Load(folder(map[string]string{"chat_template.jinja": source})) })
			if template == nil {
				return
			}
			messages := []chat.Message{conversation[0], {Role: "user", Content: content}}
			var first string
			var err error
			// All of the budget may go, and gonja allocates many bytes of garbage for each.
			fuzztest.Frugal(t, limits.ChatWork/32, func() { first, err = template.Prompt(messages) })
			if err != nil || strings.Contains(source, "strftime_now") || strings.Contains(source, "items") {
				return // the time and the order of a map may vary
			}
			if second, err := template.Prompt(messages); second != first {
				t.Errorf("got %q, and then %q, %v", first, second, err)
			}
		},
	}.Run(f)
}

func TestLoad(t *testing.T) {
	for _, config := range []string{`{}`, `{"chat_template": null}`} {
		if _, err := chat.Load(folder(map[string]string{"tokenizer_config.json": config})); !errors.Is(err, chat.ErrNoTemplate) {
			t.Errorf("%s: got %v", config, err)
		}
	}
	template, err := chat.Load(folder(map[string]string{"tokenizer_config.json": `{"tokenizer_class": "LlamaTokenizer", "chat_template": [
		{"name": "tool_use", "template": "tools"},
		{"name": "default", "template": "{% set s = messages[0].content %}{{ bos_token + s.strip() }} {{ add_generation_prompt }}"}]}`}))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := template.Prompt(nil); err == nil {
		t.Error("an empty conversation is accepted")
	}
	var wg sync.WaitGroup
	for _, word := range []string{"a", "b", "c"} {
		wg.Go(func() {
			if got, err := template.Transcript([]chat.Message{{Role: "user", Content: word}}); got != "<s>"+word+" False" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
	wg.Wait()
}

func TestPublished(t *testing.T) {
	const name = "HuggingFaceTB/SmolLM2-135M-Instruct"
	template, err := chat.Load(published.Model(t, name))
	if err != nil {
		t.Fatal(err)
	}
	type call struct {
		Template string
		Messages []chat.Message
		Prompt   bool
	}
	var calls []call
	var got []string
	for _, c := range cases {
		calls = append(calls, call{c.template, conversation, true})
		got = append(got, c.want)
	}
	for _, messages := range [][]chat.Message{conversation, conversation[1:]} {
		prompt, err1 := template.Prompt(messages)
		transcript, err2 := template.Transcript(messages)
		if err := errors.Join(err1, err2); err != nil {
			t.Fatal(err)
		}
		calls = append(calls, call{"", messages, true}, call{"", messages, false})
		got = append(got, prompt, transcript)
	}
	input, err := json.Marshal(calls)
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	published.Python(t, &want, "testdata/reference.py", name, string(input))
	for i, c := range calls {
		if got[i] != want[i] {
			t.Errorf("%+v:\ngot    %q\nPython %q", c, got[i], want[i])
		}
	}
}

func Example() {
	model := fstest.MapFS{"chat_template.jinja": {Data: []byte(
		`{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}`,
	)}}
	template, err := chat.Load(model)
	if err != nil {
		log.Fatal(err)
	}
	text, err := template.Prompt([]chat.Message{{Role: "user", Content: "Hello"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(text)
	// Output: <user>Hello</><assistant>
}
