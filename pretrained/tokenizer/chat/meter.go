package chat

// A short template can loop for years, or double a string until memory runs out. So a
// run has a budget, in bytes. Each value that it makes costs its size, and each statement
// and each item of a loop costs a step. What can make a value many times the size of its
// operands, as 'a' * n does, pays beforehand.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nikolalohinski/gonja/v2/builtins"
	statement "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"

	"github.com/gradc/gradc/internal/limits"
)

const (
	stepCost = 128 // about what gonja holds for an item of a loop
	itemCost = 16  // of a list

	// timeout ends a run that only reads, and so spends little, such as one that searches a long text again and again.
	timeout = 30 * time.Second
)

// A meter watches one run of a template.
type meter struct {
	left     float64 // a float, so that no product overflows
	deadline time.Time
	depth    int
	line     int // of the statement at work
}

func newMeter(budget float64) *meter {
	return &meter{left: budget, deadline: time.Now().Add(timeout)}
}

// fail ends the run.
func (m *meter) fail(err error) {
	message := strings.ReplaceAll(err.Error(), "filtered_expression", "") // how a detour prints
	panic(stop{fmt.Errorf("the template fails at line %d: %.400s", m.line, message)})
}

func (m *meter) spend(count, each int) {
	m.left -= max(0, float64(count)*float64(each))
	if m.left < 0 {
		m.fail(errors.New("it loops too long or makes too much text, and has passed the limit on its work"))
	}
}

// spendOn pays for a value. A part that it has twice counts twice, as it would in print.
func (m *meter) spendOn(v *exec.Value) {
	m.spend(1, itemCost)
	switch dict, isLiteral := v.Interface().(*exec.Dict); {
	case v.IsString():
		m.spend(len(v.String()), 1)
	case isLiteral: // which Iterate would search for each key
		for _, pair := range dict.Pairs {
			m.spendOn(pair.Key)
			m.spendOn(pair.Value)
		}
	case v.IsIterable():
		v.Iterate(func(_, _ int, key, value *exec.Value) bool {
			m.spendOn(key)
			if value != nil {
				m.spendOn(value)
			}
			return true
		}, func() {})
	}
}

// enter begins a statement or an expression, which decrements m.depth when it is done.
func (m *meter) enter() {
	m.depth++
	if m.depth > limits.ChatDepth {
		m.fail(errTooDeep)
	}
	if time.Now().After(m.deadline) {
		m.fail(fmt.Errorf("it has run for %v, which is the limit", timeout))
	}
}

func (m *meter) execute(r *exec.Renderer, s meteredStatement) error {
	outer := m.line
	m.line = s.Position().Line
	m.enter()
	m.spend(1, stepCost+s.text)
	err := nodes.Walk(r, s.Node)
	_, breaks := errors.AsType[*statement.LoopBreakError](err)
	_, continues := errors.AsType[*statement.LoopContinueError](err)
	if err != nil && !breaks && !continues {
		m.fail(cmp.Or(errors.Unwrap(errors.Unwrap(err)), err)) // without gonja's line, and its stack
	}
	m.depth--
	m.line = outer
	return err
}

// evaluate is the filter of a detour.
func (m *meter) evaluate(e *exec.Evaluator, in *exec.Value, _ *exec.VarArgs) *exec.Value {
	d := in.Interface().(*detour)
	m.enter()
	defer func() { m.depth-- }()

	// A lookup makes nothing. Its error may yet meet "is defined", or the filter default.
	var v *exec.Value
	switch n := d.Expression.(type) {
	case *nodes.GetAttribute:
		return e.Eval(n)
	case *nodes.GetItem:
		return item(e.Eval(n.Node), e.Eval(n.Arg))
	case *nodes.Call:
		v = call(e, n)
	case *nodes.BinaryExpression:
		v = m.binary(e, n)
	default:
		v = e.Eval(n)
	}
	_, isSlice := d.Expression.(*nodes.GetSlice)
	_, isFiltered := d.Expression.(*nodes.FilteredExpression)
	switch {
	case v.IsError():
		m.fail(v)
	case d.iterated:
		m.spend(v.Len(), stepCost)
	case d.printed, !isFiltered && !(isSlice && v.IsList()): // a filter has paid, and a list shares its items with its slices
		m.spendOn(v)
	default:
		m.spend(1, itemCost)
	}
	return v
}

// receiver stands for the value whose method is called.
var receiver = &nodes.Name{Name: &tokens.Token{Val: "#receiver"}}

// call evaluates a method's receiver once. gonja does so twice, and a chain of n methods 2^n times.
func call(e *exec.Evaluator, n *nodes.Call) *exec.Value {
	if n.Parent == nil {
		return e.Eval(n)
	}
	environment := *e.Environment
	environment.Context = environment.Context.Inherit()
	environment.Context.Set(receiver.Name.Val, e.Eval(n.Parent))
	bound := *n
	bound.Parent = receiver
	return (&exec.Evaluator{Config: e.Config, Environment: &environment}).Eval(&bound)
}

func (m *meter) binary(e *exec.Evaluator, n *nodes.BinaryExpression) *exec.Value {
	switch n.Operator.Token.Type {
	case tokens.Multiply:
		return m.multiply(e.Eval(n.Left), e.Eval(n.Right))
	case tokens.Modulo:
		return modulo(e.Eval(n.Left), e.Eval(n.Right))
	}
	return e.Eval(n)
}

func (m *meter) multiply(left, right *exec.Value) *exec.Value {
	if right.IsString() {
		left, right = right, left
	}
	switch {
	case left.IsString() && right.IsInteger():
		m.spend(right.Integer(), len(left.String()))
		return exec.AsValue(strings.Repeat(left.String(), max(right.Integer(), 0)))
	case left.IsInteger() && right.IsInteger():
		return exec.AsValue(left.Integer() * right.Integer())
	case left.IsNumber() && right.IsNumber():
		return exec.AsValue(left.Float() * right.Float())
	}
	return exec.AsValue(errors.New("* is implemented only for numbers, and for a string and a number"))
}

// The filters that a template may use: those that take a value whole, and those that go through its items.
const (
	wholeFilters = "abs attr capitalize count d default e escape first float format indent int last length lower replace round safe string title tojson trim upper"
	itemFilters  = "dictsort items join list map max min reject rejectattr reverse select selectattr sort sum unique wordcount"
)

func (m *meter) filters() *exec.FilterSet {
	set := map[string]exec.FilterFunction{meterName: m.evaluate}
	for cost, names := range map[int]string{0: wholeFilters, stepCost: itemFilters} {
		for name := range strings.FieldsSeq(names) {
			filter, ok := filters[name]
			if !ok {
				filter, _ = builtins.Filters.Get(name)
			}
			set[name] = func(e *exec.Evaluator, in *exec.Value, args *exec.VarArgs) *exec.Value {
				if cost > 0 {
					m.spend(in.Len(), cost)
				}
				m.prepay(name, in, args)
				out := filter(e, in, args)
				if out.IsError() {
					m.fail(fmt.Errorf("the filter %s: %w", name, out))
				}
				if out != in {
					m.spendOn(out)
				}
				return out
			}
		}
	}
	return exec.NewFilterSet(set)
}

// methods returns those that change no value.
func (m *meter) methods() exec.Methods {
	ofString := map[string]exec.Method[string]{}
	for name, method := range stringMethods {
		ofString[name] = func(s string, self *exec.Value, args *exec.VarArgs) (any, error) {
			if name == "join" { // its operands are the filter's, the other way round
				m.spend(args.First().Len(), stepCost+len(s))
			} else {
				m.prepay(name, self, args)
			}
			result, err := method(s, self, args)
			if err != nil {
				m.fail(fmt.Errorf("the method %s: %w", name, err))
			}
			return result, nil
		}
	}
	return exec.Methods{
		Str:   exec.NewMethodSet(ofString),
		Dict:  exec.NewMethodSet(pick(builtins.Methods.Dict, "copy get items keys values")),
		List:  exec.NewMethodSet(pick(builtins.Methods.List, "copy")),
		Bool:  exec.NewMethodSet[bool](nil),
		Int:   exec.NewMethodSet[int](nil),
		Float: exec.NewMethodSet[float64](nil),
	}
}

// wideField finds a field of a format whose width or precision is 100 or more, or is an argument.
var wideField = regexp.MustCompile(`%[^a-zA-Z%]*(\d{3}|\*)|\{[^{}]*:[^{}]*(\d{3}|\{)`)

// prepay pays for the copies that a filter or a method will make of its arguments.
func (m *meter) prepay(name string, in *exec.Value, args *exec.VarArgs) {
	var copies int
	switch name {
	case "join":
		copies = in.Len()
	case "indent":
		copies = 1 + strings.Count(in.String(), "\n")
	case "replace":
		copies = strings.Count(in.String(), args.First().String())
	case "split", "rsplit":
		m.spend(strings.Count(in.String(), cmp.Or(args.First().String(), " ")), itemCost)
		return
	case "format":
		format := strings.ReplaceAll(in.String(), "{{", "")
		if wideField.MatchString(format) {
			m.fail(errors.New("a format with so wide a field is not implemented"))
		}
		copies = strings.Count(format, "{") + strings.Count(format, "%")
	default:
		return
	}
	for _, arg := range slices.AppendSeq(slices.Clone(args.Args), maps.Values(args.KwArgs)) {
		m.spend(copies, len(arg.String()))
		if name == "indent" && arg.IsInteger() {
			m.spend(copies, arg.Integer())
		}
	}
}
