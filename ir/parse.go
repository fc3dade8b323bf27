package ir

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/internal/limits"
)

// Parse reads a module in the text form. What it returns passes [Verify]; any
// error is a *[SyntaxError].
func Parse(text string) (m *Module, err error) {
	defer func() {
		r := recover()
		if failure, ok := r.(*SyntaxError); ok {
			err = failure
		} else if r != nil {
			panic(r)
		}
	}()
	p := &parser{variables: map[string]*Variable{}}
	p.init(text)
	return p.module(), nil
}

// A parser reads by recursive descent. It gives up at the first error, by a panic with a
// [SyntaxError] that [Parse] recovers, so that no step has an error to pass on. Each node is
// verified as it is read, so that the error has its line.
type parser struct {
	lexer
	variables map[string]*Variable
	values    map[string]*Value // of the region that is being read
	depth     int
}

// check gives up at the place at, if there is an error.
func check(at scanner.Position, err error) {
	if err != nil {
		failAt(at, "%v", err)
	}
}

func (p *parser) module() *Module {
	if !p.accept("gradc") || !p.accept("ir") {
		p.expected(`the header "gradc ir ` + strconv.Itoa(formatVersion) + `"`)
	}
	at := p.at
	if version := p.int(); version != formatVersion {
		failAt(at, "the text has format version %d, but this gradc reads version %d", version, formatVersion)
	}
	m := new(Module)
	funcs := map[string]bool{}
	for p.endLine(); p.token != scanner.EOF; p.endLine() {
		switch at := p.at; {
		case slices.Contains(variableWords, p.text):
			v := p.variable()
			check(at, declare(p.variables, v))
			m.Variables = append(m.Variables, v)
		case p.accept("optimizer"):
			o := Optimizer{Scope: p.name()}
			p.expect("(")
			p.list(")", func() { o.Params = append(o.Params, p.declared()) })
			m.Optimizers = append(m.Optimizers, o)
		case p.text == "train" || p.text == "func":
			f := p.function()
			if funcs[f.Name] {
				failAt(at, "two functions are named %q", f.Name)
			}
			check(at, verifyFunc(f, p.variables))
			m.Funcs = append(m.Funcs, f)
			funcs[f.Name] = true
		default:
			p.expected("a variable, an optimizer or a function")
		}
	}
	return m
}

func (p *parser) variable() *Variable {
	v := &Variable{Kind: VariableKind(slices.Index(variableWords, p.next())), Name: p.name()}
	p.values = nil
	p.expect(":")
	v.Type = p.typ()
	p.expect("=")
	if !slices.Contains(initWords, p.text) {
		p.expected("one of " + strings.Join(initWords, ", "))
	}
	v.Init.Kind = InitKind(slices.Index(initWords, p.next()))
	p.expect("(")
	switch v.Init.Kind {
	case InitData:
		v.Init.Data = p.array(v.Type).Data
	case InitFill:
		v.Init.A = p.float()
	default:
		v.Init.A = p.float()
		if v.Init.Kind != InitOrthogonal {
			p.expect(",")
			v.Init.B = p.float()
		}
		for p.accept(",") {
			p.expect("zero")
			v.Init.ZeroRows = append(v.Init.ZeroRows, p.int())
		}
	}
	p.expect(")")
	if p.accept("quantized") {
		v.Quantized = p.quantized()
	}
	return v
}

func (p *parser) quantized() (q Quantized) {
	p.expect("(")
	q.Bits = p.int()
	p.expect(",")
	q.Outputs = p.int()
	p.expect(",")
	q.Inputs = p.int()
	if p.accept(",") {
		p.expect("transposed")
		q.Transposed = true
	}
	p.expect(")")
	return q
}

// declared reads the name of a variable.
func (p *parser) declared() *Variable {
	at := p.at
	name := p.name()
	if p.variables[name] == nil {
		failAt(at, "no variable %q has been declared", name)
	}
	return p.variables[name]
}

func (p *parser) function() *Func {
	f := &Func{Train: p.accept("train"), Body: new(Region)}
	p.expect("func")
	f.Name = p.name()
	p.expect("{")
	p.values = map[string]*Value{}
	var origin Origin
	for p.endLine(); !p.accept("}"); p.endLine() {
		switch {
		case p.accept("freeze"):
			for more := true; more; more = p.accept(",") {
				f.Frozen = append(f.Frozen, p.declared())
			}
		case p.token == scanner.Ident && slices.Contains(resultWords, p.text):
			f.Results = append(f.Results, p.port(resultWords))
			p.expect("=")
			f.Body.Results = append(f.Body.Results, p.use())
		case !p.heading(&origin):
			defined := p.definitions()
			if len(defined) == 1 && p.token == scanner.Ident && slices.Contains(paramWords, p.text) {
				f.Params = append(f.Params, p.port(paramWords))
				f.Body.Params = append(f.Body.Params, defined[0])
			} else {
				f.Body.Nodes = append(f.Body.Nodes, p.node(defined, origin))
			}
		}
	}
	return f
}

func (p *parser) port(words []string) Port {
	port := Port{Role: Role(slices.Index(words, p.next()))}
	switch port.Role {
	case RoleKey:
		port.Name = paramWords[RoleKey]
	case RoleVariable:
		port.Var = p.declared()
		port.Name = port.Var.Name
	case RoleLength:
		port.Name = p.name()
		p.expect("[")
		port.Axis = p.int()
		p.expect("]")
	default:
		port.Name = p.name()
	}
	for slices.Equal(words, paramWords) && p.accept("vary") {
		p.expect("(")
		axis := Axis{Index: p.int()}
		p.expect(",")
		axis.Name = p.name()
		if p.accept(",") {
			axis.Max = p.int()
		}
		p.expect(")")
		port.Varying = append(port.Varying, axis)
	}
	if slices.Equal(words, paramWords) && p.accept("named") {
		p.expect("(")
		port.Names = []string{p.name()}
		for p.accept(",") {
			port.Names = append(port.Names, p.name())
		}
		p.expect(")")
	}
	return port
}

// heading reads the origin of the nodes that follow, if that is next.
func (p *parser) heading(origin *Origin) bool {
	if p.text != "forward" && p.text != "gradient" {
		return false
	}
	*origin = Origin{Gradient: p.next() == "gradient"}
	if p.text != ":" {
		origin.Scope = p.name()
	}
	p.expect(":")
	return true
}

// definitions reads what stands before an op.
func (p *parser) definitions() (values []*Value) {
	if p.text == "%" {
		p.list("=", func() { values = append(values, p.define()) })
	}
	return values
}

func (p *parser) define() *Value {
	at := p.at
	p.expect("%")
	name := p.word("a value's name")
	if p.values[name] != nil {
		failAt(at, "%%%s is defined twice", name)
	}
	p.expect(":")
	v := &Value{Type: p.typ()}
	p.values[name] = v
	return v
}

func (p *parser) use() *Value {
	at := p.at
	p.expect("%")
	name := p.word("a value's name")
	if p.values[name] == nil {
		failAt(at, "%%%s is not defined earlier in this region", name)
	}
	return p.values[name]
}

func (p *parser) uses() (values []*Value) {
	for more := p.text == "%"; more; more = p.accept(",") {
		values = append(values, p.use())
	}
	return values
}

func (p *parser) typ() (t Type) {
	at := p.at
	elem, ok := dtype.Parse(p.text)
	if !ok {
		p.expected("a type, such as f32[2,3]")
	}
	t.DType = elem
	p.next()
	p.expect("[")
	p.list("]", func() {
		if p.text == "%" && t.Bound == nil {
			t.Bound = &Bound{Axis: t.Rank(), Len: p.use()}
			p.expect("≤")
		}
		t.Shape = append(t.Shape, p.int())
	})
	check(at, verifyType(t))
	return t
}

func (p *parser) node(results []*Value, origin Origin) *Node {
	at := p.at
	n := &Node{Op: Op(p.word("an op")), Attrs: new(Attrs), Results: results, Origin: origin}
	if _, ok := table[n.Op]; !ok {
		failAt(at, "unknown op %q", n.Op)
	}
	for i, v := range results {
		v.Def = n
		v.Index = i
	}
	n.Args = p.uses()
	if slices.ContainsFunc(n.Args, func(v *Value) bool { return v.Def == n }) {
		failAt(at, "%s uses its own result", n.Op)
	}
	if n.Op == Const && len(results) > 0 {
		n.Attrs.Data = p.array(typeOf(results[0])[0])
	}
	p.attrs(n.Attrs)
	if p.text == "autocast" {
		n.Autocast = p.autocast(n.Op)
	}
	for p.text == "(" {
		n.Regions = append(n.Regions, p.region(origin))
	}
	// To is not written. An op that has one is an op that is wrong without it.
	if verifyNode(n) != nil {
		if len(results) > 0 {
			n.Attrs.To = typeOf(results[0])[0]
		}
		if err := verifyNode(n); err != nil {
			failAt(at, "%s: %v", n.Op, err)
		}
	}
	return n
}

// autocast reads the mark of mixed precision, which follows the attributes.
func (p *parser) autocast(op Op) DType {
	if !op.Autocasts() {
		p.failf("%s takes no autocast", op)
	}
	p.next()
	p.expect("=")
	t, _ := dtype.Parse(p.text)
	if !t.IsHalf() {
		p.expected("bf16 or f16")
	}
	p.next()
	return t
}

func (p *parser) attrs(a *Attrs) {
	for fields := a.fields(); p.token == scanner.Ident && p.text != "autocast"; {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == p.text })
		if i < 0 {
			p.failf("the attribute %.40q is unknown, or is given twice", p.text)
		}
		p.next()
		p.attr(fields[i].value)
		fields = slices.Delete(fields, i, i+1)
	}
}

func (p *parser) attr(value any) {
	if flag, ok := value.(*bool); ok {
		*flag = true
		return
	}
	p.expect("=")
	switch v := value.(type) {
	case *int:
		*v = p.int()
	case *float64:
		*v = p.float()
	case *string:
		*v = p.name()
	case *[]int:
		p.expect("[")
		p.list("]", func() { *v = append(*v, p.int()) })
	case *Formula:
		at := p.at
		in, out, arrow := strings.Cut(p.name(), "->")
		x, y, comma := strings.Cut(in, ",")
		*v = Formula{x, y, out}
		if !arrow || !comma {
			failAt(at, `a formula looks like "mk,kn->mn"`)
		}
	}
}

func (p *parser) region(origin Origin) *Region {
	outer := p.values
	p.values = map[string]*Value{} // a region is closed
	p.depth++
	if p.depth > limits.Depth {
		p.failf("regions nest more than %d deep", limits.Depth)
	}
	r := new(Region)
	p.expect("(")
	p.list(")", func() { r.Params = append(r.Params, p.define()) })
	p.expect("{")
	for p.endLine(); !p.accept("return"); p.endLine() {
		if !p.heading(&origin) {
			r.Nodes = append(r.Nodes, p.node(p.definitions(), origin))
		}
	}
	r.Results = p.uses()
	p.endLine()
	p.expect("}")
	p.values = outer
	p.depth--
	return r
}

// array reads elements of the type t. Memory is taken only for what the text holds.
func (p *parser) array(t Type) *Array {
	at := p.at
	var data []byte
	element := func() { data = append(data, p.element(t.DType).Data...) }
	switch {
	case p.token == scanner.String:
		var err error
		data, err = base64.StdEncoding.DecodeString(p.name())
		check(at, err)
	case p.accept("["):
		p.list("]", element)
	default:
		element()
	}
	if len(data) != t.Bytes() {
		failAt(at, "%v has %d elements, not %g", t, t.Elements(), float64(len(data))/float64(t.DType.Size()))
	}
	a := NewArray(t)
	copy(a.Data, data)
	return a
}

func (p *parser) element(t DType) *Array {
	return number(&p.lexer, "an element that fits "+t.String(), func(s string) (*Array, error) {
		switch t {
		case Bool:
			v, err := strconv.ParseBool(s)
			return ArrayOf([]bool{v}), err
		case U8:
			v, err := strconv.ParseUint(s, 10, 8)
			return ArrayOf([]uint8{uint8(v)}), err
		case I8, I32:
			v, err := strconv.ParseInt(s, 10, 8*t.Size())
			return Scalar(t, float64(v)), err
		case I64:
			v, err := strconv.ParseInt(s, 10, 64)
			return ArrayOf([]int64{v}), err
		case F32, F64, BF16, F16:
			v, err := strconv.ParseFloat(s, 8*t.Widened().Size())
			if dtype.Overflows(t, v) {
				err = strconv.ErrRange
			}
			return Scalar(t, v), err
		}
		panic("ir: no element has the type " + t.String())
	})
}
