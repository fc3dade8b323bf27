package chat

// This file sets up gonja as transformers sets up Jinja. A template comes with a download,
// so it gets no files to read, and runs under the meter of meter.go. As in Python's
// sandbox, it can change no value but a namespace.

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"

	"github.com/gradc/gradc/internal/limits"
)

// A program is a parsed template.
type program struct {
	template *exec.Template
	syntax   *config.Config
}

var errTooDeep = fmt.Errorf("it nests or recurses too deeply: the limit is %d", limits.ChatDepth)

func compile(source string) (_ *program, err error) {
	defer panicAsError(&err)
	syntax := config.New()
	syntax.TrimBlocks = true
	syntax.LeftStripBlocks = true
	source = respell(source)
	checkTokens(source, syntax)
	const name = "/template"
	loader, err := loaders.NewMemoryLoader(map[string]string{name: source})
	if err != nil {
		return nil, err
	}
	template, err := exec.NewTemplate(name, syntax, loader, &exec.Environment{ControlStructures: statements()})
	if wrong, ok := errors.AsType[*parser.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d, near %.40q: %s", wrong.Line, wrong.Raw, wrong.Message) // without the statements around it
	} else if err != nil {
		return nil, errors.Unwrap(err) // without the whole source
	}
	instrument(template.Root())
	return &program{template, syntax}, nil
}

// run renders the template, which may spend so many bytes.
func (p *program) run(variables map[string]any, budget float64) (_ string, err error) {
	defer panicAsError(&err)
	m := newMeter(budget)
	variables[meterName] = m
	environment := &exec.Environment{
		Context: exec.EmptyContext().Update(exec.NewContext(functions)).Update(exec.NewContext(variables)),
		Filters: m.filters(),
		Tests:   tests,
		Methods: m.methods(),
	}
	var text strings.Builder
	if err := exec.NewRenderer(environment, &text, p.syntax, nil, p.template).Execute(); err != nil {
		return "", err
	}
	return text.String(), nil
}

// A stop is the value of a panic that ends the work on a template. An error would not do:
// gonja takes some for false, and buries the others in its account of where they arose.
type stop struct{ error }

// panicAsError is deferred around gonja, which itself panics on some expressions that it does not implement.
func panicAsError(err *error) {
	switch r := recover().(type) {
	case nil:
	case stop:
		*err = r.error
	default:
		*err = fmt.Errorf("the Jinja library failed on the template: %v", r)
	}
}

// checkTokens bounds the parser's recursion, since Go cannot recover from a full stack.
// It also reports the lexer's error, which the parser takes for the end of the text.
func checkTokens(source string, syntax *config.Config) {
	stream := tokens.LexAll(source, syntax)
	depth := 0
	for !stream.End() {
		switch stream.Next().Type {
		case tokens.LeftParenthesis, tokens.LeftBracket, tokens.LeftBrace:
			depth++
		case tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace:
			depth = max(depth-1, 0)
		}
		if depth > limits.ChatDepth {
			panic(stop{errTooDeep})
		}
	}
	if last := stream.Current(); stream.IsError() {
		panic(stop{fmt.Errorf("line %d: %.100s", 1+strings.Count(source[:min(last.Pos, len(source))], "\n"), last.Val)})
	}
}

// statements returns the parsers of the statements that a template may use, for one template.
func statements() *exec.ControlStructureSet {
	parsers := map[string]parser.ControlStructureParser{}
	depth := 0
	for name := range strings.FieldsSeq("break continue filter for if macro raw set with") {
		parse, _ := builtins.ControlStructures.Get(name)
		if name == "set" {
			parse = parseSet
		}
		parsers[name] = func(p, args *parser.Parser) (nodes.ControlStructure, error) {
			depth++
			defer func() { depth-- }()
			if depth > limits.ChatDepth {
				panic(stop{errTooDeep})
			}
			return parse(p, args)
		}
	}
	return exec.NewControlStructureSet(parsers)
}

// A namespace holds variables that outlive a loop. gonja's is a map, which
// could come to hold itself, and would then be printed without end.
type namespace struct{ attributes map[string]*exec.Value }

func (n *namespace) String() string { return "<Namespace>" }

func (n *namespace) GetAttribute(name string) (*exec.Value, bool) {
	if value, ok := n.attributes[name]; ok {
		return value, true
	}
	return exec.AsValue(nil), false
}

// parseSet takes the two targets that Jinja does: "set name" and "set namespace.name".
func parseSet(p, args *parser.Parser) (nodes.ControlStructure, error) {
	var owner *tokens.Token
	if args.Current(tokens.Name) != nil && args.Peek(tokens.Dot) != nil {
		owner = args.Next()
		args.Next()
	}
	name := args.Current(tokens.Name)
	if name == nil || args.Peek(tokens.Assign, tokens.EOF) == nil {
		return nil, p.Error("only one variable, or an attribute of a namespace, can be set", args.Current())
	}
	parse, _ := builtins.ControlStructures.Get("set")
	set, err := parse(p, args)
	if err != nil || owner == nil {
		return set, err
	}
	return &setAttribute{set.(exec.ControlStructure), owner.Val, name.Val}, nil
}

// A setAttribute sets a variable in a scope of its own, and copies it to a namespace.
type setAttribute struct {
	exec.ControlStructure
	owner, name string
}

func (s *setAttribute) Execute(r *exec.Renderer, block *nodes.ControlStructureBlock) error {
	owner, _ := r.Environment.Context.Get(s.owner)
	n, ok := exec.ToValue(owner).Interface().(*namespace)
	if !ok {
		return fmt.Errorf("%s is no namespace, so its attributes cannot be set", s.owner)
	}
	scope := r.Inherit()
	if err := s.ControlStructure.Execute(scope, block); err != nil {
		return err
	}
	value, _ := scope.Environment.Context.Get(s.name)
	n.attributes[s.name] = exec.ToValue(value)
	return nil
}
