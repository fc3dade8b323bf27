package hlo

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gradc/gradc/ir"
)

// A writer writes ops in MLIR's generic form, which is the same for all of them.
type writer struct {
	text   bytes.Buffer
	depth  int
	values int

	status []value // the status so far; nil if checks are left out
	checks []string
}

// A value is a named tensor in the text.
type value struct {
	name string
	ir.Type
}

// A block is a region of an op. body writes its ops, and returns its results.
type block struct {
	params []ir.Type
	body   func(params []value) []value
}

func (w *writer) fresh(t ir.Type) value {
	w.values++
	return value{"%" + strconv.Itoa(w.values-1), t}
}

func (w *writer) freshAll(ts []ir.Type) []value { return each(ts, w.fresh) }

func (w *writer) line(format string, args ...any) {
	w.text.WriteString(strings.Repeat("  ", w.depth))
	fmt.Fprintf(&w.text, format+"\n", args...)
}

// op writes an op with one result. Its name is in the StableHLO dialect unless it names another.
func (w *writer) op(name string, t ir.Type, attrs string, args ...value) value {
	return w.nested(name, []ir.Type{t}, attrs, args)[0]
}

// nested writes an op with any number of results and regions.
func (w *writer) nested(name string, ts []ir.Type, attrs string, args []value, blocks ...block) []value {
	if !strings.Contains(name, ".") {
		name = "stablehlo." + name
	}
	results := w.freshAll(ts)
	text := fmt.Sprintf("%q(%s)", name, names(args))
	if len(results) > 0 {
		text = names(results) + " = " + text
	}
	open := " ({"
	for _, b := range blocks {
		params := w.freshAll(b.params)
		w.line("%s%s ^entry(%s):", text, open, declarations(params))
		w.depth++
		w.statement("stablehlo.return", b.body(params))
		w.depth--
		text, open = "}", ", {"
	}
	if len(blocks) > 0 {
		text += ")"
	}
	if attrs != "" {
		text += " {" + attrs + "}"
	}
	w.line("%s : (%s) -> (%s)", text, types(args), types(results))
	return results
}

func (w *writer) statement(name string, args []value) { w.nested(name, nil, "", args) }

func (w *writer) constant(a *ir.Array) value {
	var literal string
	switch {
	case a.Elements() == 0:
	case a.DType == ir.Bool && a.Elements() > 1: // MLIR's versions differ in how they pack these
		return w.op("convert", a.Type, "", w.constant(&ir.Array{Type: retyped(a.Type, ir.U8), Data: a.Data}))
	case a.DType == ir.Bool:
		literal = strconv.FormatBool(a.At(0) != 0)
	case a.Elements() > 1 || !(math.Abs(a.At(0)) < 1<<53):
		literal = fmt.Sprintf(`"0x%X"`, a.Data)
	case a.DType.IsFloat():
		if literal = strconv.FormatFloat(a.At(0), 'e', -1, 64); !strings.Contains(literal, ".") {
			literal = strings.Replace(literal, "e", ".0e", 1)
		}
	default:
		literal = strconv.FormatInt(int64(a.At(0)), 10)
	}
	return w.op("constant", a.Type, fmt.Sprintf("value = dense<%s> : %s", literal, tensor(a.Type)))
}

func (w *writer) scalar(t ir.DType, v float64) value { return w.constant(ir.Scalar(t, v)) }

// full writes a tensor with v in every element.
func (w *writer) full(t ir.Type, v float64) value {
	x := w.scalar(t.DType, v)
	if t.Rank() == 0 {
		return x
	}
	return w.op("broadcast_in_dim", t, array("broadcast_dimensions", nil), x)
}

var elementTypes = map[ir.DType]string{
	ir.F32: "f32", ir.F64: "f64", ir.I32: "i32", ir.I64: "i64", ir.U8: "ui8", ir.Bool: "i1",
	ir.BF16: "bf16", ir.F16: "f16", ir.I8: "i8",
}

func tensor(t ir.Type) string {
	return "tensor<" + strings.Join(append(each(t.Shape, strconv.Itoa), elementTypes[t.DType]), "x") + ">"
}

func retyped(t ir.Type, elements ir.DType) ir.Type { return ir.Type{DType: elements, Shape: t.Shape} }
func reshaped(t ir.Type, shape []int) ir.Type      { return ir.Type{DType: t.DType, Shape: shape} }

func names(vs []value) string { return join(vs, func(v value) string { return v.name }) }
func types(vs []value) string { return join(vs, func(v value) string { return tensor(v.Type) }) }

func declarations(vs []value) string {
	return join(vs, func(v value) string { return v.name + ": " + tensor(v.Type) })
}

func typesOf(vs []value) []ir.Type { return each(vs, func(v value) ir.Type { return v.Type }) }

// list returns "[1, 2]".
func list(numbers []int) string { return "[" + join(numbers, strconv.Itoa) + "]" }

// array returns an attribute that holds numbers.
func array(name string, numbers []int) string {
	if len(numbers) == 0 {
		return name + " = array<i64>"
	}
	return name + " = array<i64: " + join(numbers, strconv.Itoa) + ">"
}

// padding returns the attribute of a window's padding.
func padding(low, high []int) string {
	pairs := join(span(0, len(low)), func(i int) string { return list([]int{low[i], high[i]}) })
	return fmt.Sprintf("padding = dense<[%s]> : tensor<%dx2xi64>", pairs, len(low))
}

func integer(name string, n int) string { return fmt.Sprintf("%s = %d : i64", name, n) }

func attributes(attrs ...string) string { return strings.Join(attrs, ", ") }

// span returns the numbers from first up to, and excluding, end.
func span(first, end int) (numbers []int) {
	for i := first; i < end; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func join[T any](items []T, show func(T) string) string { return strings.Join(each(items, show), ", ") }

func each[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
