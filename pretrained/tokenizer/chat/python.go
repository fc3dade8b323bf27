package chat

// Templates call Python's methods on the messages. These are
// the ones that gonja lacks, or in which it differs from Python.

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/exec"
)

var functions = map[string]any{
	"dict":         func(args *exec.VarArgs) map[string]*exec.Value { return keywords("dict", args) },
	"namespace":    func(args *exec.VarArgs) *namespace { return &namespace{keywords("namespace", args)} },
	"range":        integers,
	"strftime_now": func(format string) (string, error) { return strftime(time.Now(), format) },
	"raise_exception": func(message string) string {
		panic(stop{fmt.Errorf("the template refuses the conversation: %s", message)})
	},
}

func keywords(function string, args *exec.VarArgs) map[string]*exec.Value {
	if len(args.Args) > 0 {
		panic(stop{fmt.Errorf("%s is implemented only for arguments with names", function)})
	}
	return args.KwArgs
}

var filters = map[string]exec.FilterFunction{
	"reverse": reverse,
	"tojson":  stringFilter(toJSON),
	"trim":    stringFilter(strip(strings.TrimFunc)),
}

var tests = exec.NewTestSet(map[string]exec.TestFunction{}).Update(builtins.Tests).Update(exec.NewTestSet(map[string]exec.TestFunction{
	"sequence": func(_ *exec.Context, in *exec.Value, _ *exec.VarArgs) (bool, error) { return in.IsIterable(), nil },
}))

var stringMethods = func() map[string]exec.Method[string] {
	methods := pick(builtins.Methods.Str, "capitalize count endswith format join lower partition removeprefix removesuffix rpartition rsplit splitlines startswith title upper")
	maps.Copy(methods, map[string]exec.Method[string]{
		"find":    find(strings.Index),
		"rfind":   find(strings.LastIndex),
		"strip":   strip(strings.TrimFunc),
		"lstrip":  strip(strings.TrimLeftFunc),
		"rstrip":  strip(strings.TrimRightFunc),
		"replace": replace,
		"split":   split,
	})
	return methods
}()

// pick returns those of gonja's methods that have the given names.
func pick[Receiver any](set *exec.MethodSet[Receiver], names string) map[string]exec.Method[Receiver] {
	methods := map[string]exec.Method[Receiver]{}
	for name := range strings.FieldsSeq(names) {
		methods[name], _ = set.Get(name)
	}
	return methods
}

// item is v[key]. gonja counts a string in bytes, and finds no v[-n] among just n items.
func item(v, key *exec.Value) *exec.Value {
	switch {
	case v.IsError():
		return v
	case key.IsError():
		return key
	case key.IsInteger() && v.CanSlice():
		i := key.Integer()
		if i < 0 {
			i += v.Len()
		}
		if i < 0 || i >= v.Len() {
			return exec.AsValue(nil)
		}
		return v.Index(i)
	}
	if found, ok := v.GetItem(key.Interface()); ok || !key.IsString() {
		return found
	}
	found, _ := v.GetAttribute(key.String())
	return found
}

// modulo is a % b, which in Python has the sign of b.
func modulo(a, b *exec.Value) *exec.Value {
	if !a.IsInteger() || !b.IsInteger() || b.Integer() == 0 {
		return exec.AsValue(errors.New("% is implemented only for integers, of which the second is not 0"))
	}
	return exec.AsValue((a.Integer()%b.Integer() + b.Integer()) % b.Integer())
}

// reverse is the filter, which in gonja sorts too.
func reverse(_ *exec.Evaluator, in *exec.Value, _ *exec.VarArgs) *exec.Value {
	switch {
	case in.IsError():
		return in
	case in.IsString():
		runes := []rune(in.String())
		slices.Reverse(runes)
		return exec.AsValue(string(runes))
	}
	items := exec.ValuesList{}
	in.Iterate(func(_, _ int, item, _ *exec.Value) bool {
		items = append(items, item)
		return true
	}, func() {})
	slices.Reverse(items)
	return exec.AsValue(items)
}

func stringFilter(method exec.Method[string]) exec.FilterFunction {
	return func(_ *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
		if in.IsError() {
			return in
		}
		result, err := method(in.String(), in, args)
		if err != nil {
			return exec.AsValue(err)
		}
		return exec.AsValue(result)
	}
}

// isSpace is Python's str.isspace, which includes ASCII's four separators.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || 0x1C <= r && r <= 0x1F
}

func strip(trim func(string, func(rune) bool) string) exec.Method[string] {
	return func(s string, _ *exec.Value, args *exec.VarArgs) (any, error) {
		if chars := args.First(); !chars.IsNil() {
			set := map[rune]bool{}
			for _, r := range chars.String() {
				set[r] = true
			}
			return trim(s, func(r rune) bool { return set[r] }), nil
		}
		return trim(s, isSpace), nil
	}
}

func find(index func(s, sub string) int) exec.Method[string] {
	return func(s string, _ *exec.Value, args *exec.VarArgs) (any, error) {
		var sub string
		if err := args.Take(exec.PositionalArgument("sub", nil, exec.StringArgument(&sub))); err != nil {
			return nil, err
		}
		at := index(s, sub)
		if at < 0 {
			return -1, nil
		}
		return utf8.RuneCountInString(s[:at]), nil
	}
}

func replace(s string, _ *exec.Value, args *exec.VarArgs) (any, error) {
	var old, replacement string
	var count int
	err := args.Take(
		exec.PositionalArgument("old", nil, exec.StringArgument(&old)),
		exec.PositionalArgument("new", nil, exec.StringArgument(&replacement)),
		exec.KeywordArgument("count", exec.AsValue(-1), exec.IntArgument(&count)),
	)
	return strings.Replace(s, old, replacement, count), err
}

func split(s string, _ *exec.Value, args *exec.VarArgs) (any, error) {
	if len(args.Args) == 0 && len(args.KwArgs) == 0 {
		return strings.FieldsFunc(s, isSpace), nil
	}
	var separator string
	var most int
	err := args.Take(
		exec.PositionalArgument("sep", nil, exec.StringArgument(&separator)),
		exec.KeywordArgument("maxsplit", exec.AsValue(-1), exec.IntArgument(&most)),
	)
	if most < 0 {
		return strings.Split(s, separator), err
	}
	return strings.SplitN(s, separator, most+1), err
}

// keepSeparators undoes the two escapes that Go writes and Python does not.
var keepSeparators = strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")

// toJSON takes only a string. Templates apply it to other values when they are given tools.
func toJSON(s string, value *exec.Value, args *exec.VarArgs) (any, error) {
	if !value.IsString() || args.GetKeywordArgument("ensure_ascii", false).IsTrue() {
		return nil, errors.New("tojson is implemented only for a string, without ensure_ascii")
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(s)
	return keepSeparators.Replace(strings.TrimSuffix(out.String(), "\n")), err
}

// maxRange is the longest range that Jinja's sandbox allows.
const maxRange = 100_000

// integers is Python's range. gonja's is a channel, which leaks if a loop breaks.
func integers(args *exec.VarArgs) ([]int, error) {
	if len(args.Args) == 1 {
		args.Args = []*exec.Value{exec.AsValue(0), args.Args[0]}
	}
	var start, stop, step int
	err := args.Take(
		exec.PositionalArgument("start", nil, exec.IntArgument(&start)),
		exec.PositionalArgument("stop", nil, exec.IntArgument(&stop)),
		exec.PositionalArgument("step", exec.AsValue(1), exec.IntArgument(&step)),
	)
	list := []int{}
	for i := start; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(list) == maxRange {
			return nil, fmt.Errorf("a range has more than %d items", maxRange)
		}
		list = append(list, i)
	}
	return list, err
}

// layouts gives Go's layout for each directive of strftime.
var layouts = map[byte]string{
	'Y': "2006", 'y': "06", 'm': "01", 'B': "January", 'b': "Jan", 'd': "02", 'A': "Monday", 'a': "Mon",
	'H': "15", 'I': "03", 'p': "PM", 'M': "04", 'S': "05", '%': "%",
}

func strftime(t time.Time, format string) (string, error) {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(format, "%")
		out.WriteString(text)
		if !found {
			return out.String(), nil
		}
		if rest == "" || layouts[rest[0]] == "" {
			return "", fmt.Errorf("strftime_now does not implement %%%.1s", rest)
		}
		out.WriteString(t.Format(layouts[rest[0]]))
		format = rest[1:]
	}
}
