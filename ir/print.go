package ir

import (
	"encoding/base64"
	"fmt"
	"math"
	"runtime"
	"strconv"
	"strings"
)

// String returns m in the text form. The text holds no positions, and is the
// same on every machine.
func (m *Module) String() string {
	var p printer
	p.line("gradc ir %d", formatVersion)
	if len(m.Variables) > 0 {
		p.line("")
	}
	for _, v := range m.Variables {
		p.line("%s %s: %v = %s%s", variableWords[v.Kind], quote(v.Name), v.Type, formatInit(v), formatQuantized(v.Quantized))
	}
	for _, o := range m.Optimizers {
		p.line("optimizer %s(%s)", quote(o.Scope), join(o.Params, variableName))
	}
	for _, f := range m.Funcs {
		p.line("")
		p.function(f)
	}
	return p.text.String()
}

// String returns f as it appears in its module's text.
func (f *Func) String() string {
	var p printer
	p.function(f)
	return p.text.String()
}

type printer struct {
	text  strings.Builder
	depth int
	names map[*Value]string
}

func (p *printer) line(format string, args ...any) {
	if format != "" {
		p.text.WriteString(strings.Repeat("  ", p.depth))
	}
	fmt.Fprintf(&p.text, format+"\n", args...)
}

func (p *printer) function(f *Func) {
	p.names = nameValues(f)
	if f.Train {
		p.text.WriteString("train ")
	}
	p.line("func %s {", quote(f.Name))
	p.depth++
	if len(f.Frozen) > 0 {
		p.line("freeze %s", join(f.Frozen, variableName))
	}
	for i, port := range f.Params {
		source := paramWords[port.Role]
		if port.Role != RoleKey {
			source += " " + quote(port.Name)
		}
		for _, axis := range port.Varying {
			source += fmt.Sprintf(" vary(%d, %s", axis.Index, quote(axis.Name))
			if axis.Max != 0 {
				source += fmt.Sprintf(", %d", axis.Max)
			}
			source += ")"
		}
		if len(port.Names) > 0 {
			source += " named(" + join(port.Names, quote) + ")"
		}
		p.line("%s = %s", p.definition(f.Body.Params[i]), source)
	}
	p.nodes(f.Body, Origin{})
	p.line("")
	for i, port := range f.Results {
		name := quote(port.Name)
		if port.Role == RoleLength {
			name += fmt.Sprintf("[%d]", port.Axis)
		}
		p.line("%s %s = %s", resultWords[port.Role], name, p.use(f.Body.Results[i]))
	}
	p.depth--
	p.line("}")
}

// nodes prints r's nodes, with a heading wherever their origin changes.
func (p *printer) nodes(r *Region, under Origin) {
	for _, n := range r.Nodes {
		if n.Scope != under.Scope || n.Gradient != under.Gradient {
			under = n.Origin
			heading := "forward"
			if n.Gradient {
				heading = "gradient"
			}
			if n.Scope != "" {
				heading += " " + quote(n.Scope)
			}
			p.line("")
			p.line("%s:", heading)
		}
		p.node(n)
	}
}

func (p *printer) node(n *Node) {
	text := string(n.Op)
	if len(n.Results) > 0 {
		text = join(n.Results, p.definition) + " = " + text
	}
	if len(n.Args) > 0 {
		text += " " + join(n.Args, p.use)
	}
	if n.Op == Const {
		text += " " + formatArray(n.Attrs.Data)
	}
	for _, f := range n.Attrs.fields() {
		text += formatField(f)
	}
	if n.Autocast != 0 && n.Op.Autocasts() {
		text += " autocast=" + n.Autocast.String()
	}
	for _, r := range n.Regions {
		p.line("%s (%s) {", text, join(r.Params, p.definition))
		p.depth++
		p.nodes(r, n.Origin)
		p.line("%s", strings.TrimSpace("return "+join(r.Results, p.use)))
		p.depth--
		text = "}"
	}
	p.line("%s", text)
}

func (p *printer) use(v *Value) string { return "%" + p.names[v] }

func (p *printer) definition(v *Value) string {
	t := v.Type.String()
	if v.Bound != nil {
		t = strings.Replace(t, "≤", p.use(v.Bound.Len)+"≤", 1)
	}
	return p.use(v) + ": " + t
}

func join[T any](list []T, format func(T) string) string {
	parts := make([]string, len(list))
	for i, item := range list {
		parts[i] = format(item)
	}
	return strings.Join(parts, ", ")
}

func variableName(v *Variable) string { return quote(v.Name) }

// quote returns a name from a model as one token.
func quote(name string) string {
	if wordOf(name) == name {
		return name
	}
	return strconv.Quote(name)
}

// formatField returns " name=value", or nothing for a zero value.
func formatField(f field) string {
	var value string
	switch v := f.value.(type) {
	case *bool:
		if *v {
			return " " + f.name
		}
	case *int:
		if *v != 0 {
			value = strconv.Itoa(*v)
		}
	case *float64:
		if math.Float64bits(*v) != 0 {
			value = formatFloat(*v, 64)
		}
	case *string:
		if *v != "" {
			value = strconv.Quote(*v)
		}
	case *Formula:
		if *v != (Formula{}) {
			value = strconv.Quote(v.String())
		}
	case *[]int:
		if len(*v) > 0 {
			value = "[" + strings.ReplaceAll(join(*v, strconv.Itoa), " ", "") + "]"
		}
	}
	if value == "" {
		return ""
	}
	return " " + f.name + "=" + value
}

func formatInit(v *Variable) string {
	word, args := initWords[v.Init.Kind], formatFloat(v.Init.A, 64)
	switch v.Init.Kind {
	case InitFill:
		return word + "(" + args + ")"
	case InitNormal, InitUniform:
		args += ", " + formatFloat(v.Init.B, 64)
	case InitData:
		data := NewArray(v.Type)
		copy(data.Data, v.Init.Data)
		runtime.KeepAlive(v) // the data may be mapped memory, which v keeps
		return word + "(" + formatArray(data) + ")"
	}
	for _, row := range v.Init.ZeroRows {
		args += ", zero " + strconv.Itoa(row)
	}
	return word + "(" + args + ")"
}

func formatQuantized(q Quantized) string {
	if q == (Quantized{}) {
		return ""
	}
	text := fmt.Sprintf(" quantized(%d, %d, %d", q.Bits, q.Outputs, q.Inputs)
	if q.Transposed {
		text += ", transposed"
	}
	return text + ")"
}

// maxListed is how many elements an array may have and still be written as a list.
const maxListed = 64

func formatArray(a *Array) string {
	if a.Elements() > maxListed {
		return `"` + base64.StdEncoding.EncodeToString(a.Data) + `"`
	}
	elems := make([]string, a.Elements())
	for i := range elems {
		switch a.DType {
		case F32, F64, BF16, F16:
			elems[i] = formatFloat(a.At(i), 8*a.DType.Widened().Size())
		case I64:
			elems[i] = strconv.FormatInt(Elems[int64](a)[i], 10)
		case Bool:
			elems[i] = strconv.FormatBool(a.At(i) != 0)
		case I32, U8, I8:
			elems[i] = strconv.Itoa(int(a.At(i)))
		}
	}
	if a.Rank() == 0 {
		return elems[0]
	}
	return "[" + strings.Join(elems, ", ") + "]"
}

func formatFloat(v float64, bits int) string {
	return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(v, 'g', -1, bits), "+"))
}
