// Package gosrc turns kernels that were built for [loop.Go] into Go source.
//
// The source gives the same bits on every platform: it rounds each product, and
// keeps subnormal numbers. It forms a pointer only to read or write through it.
//
// This package is gradc's own, and may change in any release.
package gosrc

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"go/token"
	"slices"
	"strings"

	"github.com/gradc/gradc/codegen/loop"
)

// Emit returns the declaration of a function with the given name and the type
// program.Kernel, and the packages that it uses. It needs k.Scratch bytes of scratch.
func Emit(name string, k *loop.Kernel) (source []byte, imports []string, err error) {
	if !token.IsIdentifier(name) {
		return nil, nil, fmt.Errorf("kernel name %q is not a Go identifier", name)
	}
	w := &writer{regs: make([]register, k.Regs), open: []*block{{}}, pointers: make([]bool, k.Operands)}
	w.survey(k.Body)
	w.markEffects(k.Body)
	w.regs[k.Tile.ID].name, w.regs[k.Tile.ID].depth = "tile", 1
	tiles := w.nested(k.Body)

	var text bytes.Buffer
	fmt.Fprintf(&text, "func %s(operands *unsafe.Pointer, first, last int) int {\n", name)
	if slices.Contains(w.pointers, true) {
		fmt.Fprintf(&text, "table := unsafe.Slice(operands, %d)\n", k.Operands)
	}
	for i, used := range w.pointers {
		if used {
			fmt.Fprintf(&text, "p%d := table[%[1]d]\n", i)
		}
	}
	text.WriteString(halfFunctions(tiles))
	fmt.Fprintf(&text, "%sfor tile := int64(first); tile < int64(last); tile++ {\n%s}\nreturn 0\n}\n", &w.open[0].text, tiles)

	imports = []string{"unsafe"}
	if bytes.Contains(text.Bytes(), []byte("math.")) {
		imports = []string{"math", "unsafe"}
	}
	source, err = format.Source(text.Bytes())
	return source, imports, err
}

// A writer does what Go's compiler leaves undone: it drops unused variables,
// which would not compile, and hoists what loops do not change.
type writer struct {
	regs     []register
	open     []*block // by depth: the function, a tile, and the bodies within
	pointers []bool   // which operands are used
	offsets  int      // how many offset variables there are
}

type register struct {
	writes []*loop.Instr
	needed bool
	name   string // empty until it is declared
	depth  int    // of the block that declares it
}

// A block joins its parent only once it is complete, so writing to an outer one hoists.
type block struct {
	text  strings.Builder
	names map[string]string // the variable that holds each shared expression
}

func (b *block) printf(format string, args ...any) { fmt.Fprintf(&b.text, format+"\n", args...) }

// share returns the variable that holds expr, declaring it as name if there is none.
func (b *block) share(name, expr string) string {
	if b.names == nil {
		b.names = map[string]string{}
	}
	if b.names[expr] == "" {
		b.names[expr] = name
		b.printf("%s := %s", name, expr)
	}
	return b.names[expr]
}

func (w *writer) survey(body []loop.Instr) {
	for i := range body {
		r := &w.regs[body[i].Dst.ID]
		r.writes = append(r.writes, &body[i])
		w.survey(body[i].Body)
	}
}

// markEffects marks the registers on which a store, a check or a branch depends.
func (w *writer) markEffects(body []loop.Instr) {
	for i := range body {
		switch in := &body[i]; in.Op {
		case loop.Store, loop.Fail, loop.For, loop.If:
			w.markReads(in)
			w.markEffects(in.Body)
		}
	}
}

func (w *writer) markReads(in *loop.Instr) {
	mark := func(r loop.Reg) {
		if reg := &w.regs[r.ID]; r.ID != 0 && !reg.needed {
			reg.needed = true
			for _, write := range reg.writes {
				w.markReads(write)
			}
		}
	}
	for _, r := range in.Args {
		mark(r)
	}
	for _, t := range in.Addr.Terms {
		mark(t.Reg)
	}
}

func (w *writer) nested(body []loop.Instr) string {
	b := &block{}
	w.open = append(w.open, b)
	for i := range body {
		w.statement(b, &body[i])
	}
	w.open = w.open[:len(w.open)-1]
	return b.text.String()
}

func (w *writer) statement(b *block, in *loop.Instr) {
	dst, a := &w.regs[in.Dst.ID], w.regs[in.Args[0].ID].name
	switch in.Op {
	case loop.For:
		head := "range " + cmp.Or(a, fmt.Sprintf("int64(%d)", in.Imm))
		if dst.needed {
			dst.name = fmt.Sprint("i", in.Dst.ID)
			dst.depth = len(w.open)
			head = dst.name + " := " + head
		}
		b.printf("for %s {\n%s}", head, w.nested(in.Body))
	case loop.If:
		b.printf("if %s {\n%s}", isTrue(in.Args[0].Kind, a), w.nested(in.Body))
	case loop.Fail:
		b.printf("if %s {\nreturn %d\n}", isTrue(in.Args[0].Kind, a), in.Imm)
	case loop.Store:
		b.printf("%s = %s", w.element(in), narrow(in.Args[0].Kind, in.Elem, a))
	case loop.Const, loop.Iota:
		if dst.needed && len(dst.writes) == 1 {
			dst.name = w.open[0].share(fmt.Sprint("c", in.Dst.ID), literal(in.Dst.Kind, in.Imm))
			return
		}
		fallthrough
	default:
		if dst.needed {
			w.assign(in)
		}
	}
}

// assign writes in, in the outermost block that can hold it.
func (w *writer) assign(in *loop.Instr) {
	dst := &w.regs[in.Dst.ID]
	pinned := len(dst.writes) > 1 || in.Lanes > 0 // an accumulator or a load stays where it is
	depth := 1
	var args [3]string
	for i, r := range in.Args {
		if arg := &w.regs[r.ID]; r.ID != 0 {
			args[i] = arg.name
			depth = max(depth, arg.depth)
			pinned = pinned || len(arg.writes) > 1
		}
	}
	if pinned {
		depth = len(w.open) - 1
	}
	b := w.open[depth]
	v := w.value(in, args)

	if dst.name != "" {
		set := func(expr string) string {
			if expr == dst.name {
				return ""
			}
			return dst.name + " = " + expr + "\n"
		}
		switch {
		case v.cond == "":
			b.text.WriteString(set(v.then))
		case v.otherwise == dst.name:
			b.printf("if %s {\n%s}", v.cond, set(v.then))
		default:
			b.printf("if %s {\n%s} else {\n%s}", v.cond, set(v.then), set(v.otherwise))
		}
		return
	}
	dst.name = fmt.Sprint("r", in.Dst.ID)
	dst.depth = depth
	switch k := in.Dst.Kind; {
	case v.cond == "":
		b.printf("%s := %s", dst.name, v.then)
	case k.IsFloat():
		// Go chooses between integers without a branch, but not between floats.
		bits := dst.name + "bits"
		b.printf("%s := %s\nif %s {\n%[1]s = %[4]s\n}", bits, toBits(k, v.otherwise), v.cond, toBits(k, v.then))
		b.printf("%s := %s", dst.name, fromBits(k, bits))
	default:
		b.printf("%s := %s\nif %s {\n%[1]s = %[4]s\n}", dst.name, v.otherwise, v.cond, v.then)
	}
}

// element returns the memory that in reads or writes. Each term of its address
// joins an integer offset in the block that declares the term's register.
func (w *writer) element(in *loop.Instr) string {
	terms := slices.SortedStableFunc(slices.Values(in.Addr.Terms), func(a, b loop.Term) int {
		return cmp.Compare(w.regs[a.Reg.ID].depth, w.regs[b.Reg.ID].depth)
	})
	offset := ""
	for _, t := range terms {
		r := &w.regs[t.Reg.ID]
		w.offsets++
		offset = w.open[r.depth].share(fmt.Sprint("o", w.offsets), plus(offset, fmt.Sprintf("%d*%s", t.Scale, r.name)))
	}
	if in.Op == loop.Gather {
		offset = plus(offset, "4*int64("+w.regs[in.Args[0].ID].name+")")
	}
	if in.Addr.Offset != 0 {
		offset = plus(offset, fmt.Sprint(in.Addr.Offset))
	}
	w.pointers[in.Addr.Operand] = true
	pointer := fmt.Sprint("p", in.Addr.Operand)
	if offset != "" {
		pointer = "unsafe.Add(" + pointer + ", " + offset + ")"
	}
	return "*(*" + elemTypes[in.Elem] + ")(" + pointer + ")"
}

func plus(sum, term string) string {
	if sum == "" || term[0] == '-' {
		return sum + term
	}
	return sum + "+" + term
}
