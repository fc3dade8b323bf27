package ir_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/irtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// sample returns a text that uses all of the format.
func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/sample.ir")
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func parse(t testing.TB, text string) *ir.Module {
	t.Helper()
	m, err := ir.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTextAsEditorsSaveIt(t *testing.T) {
	clean := sample(t)
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark":  "\ufeff" + clean,
		"tabs":             strings.ReplaceAll(clean, "  ", "\t"),
		"trailing blanks":  strings.ReplaceAll(clean, "\n", " \t\n"),
		"no final newline": strings.TrimSpace(clean),
		"comments":         "// a model\n\n" + strings.ReplaceAll(clean, "\n", " // note\n"),
	} {
		if got := parse(t, text).String(); got != clean {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	for seed := range uint64(150) {
		rng := rand.New(rand.NewPCG(seed, 2))
		m := irtest.Module(randgraph.Smooth(rng, randgraph.Draw(rng, 4)...))
		back := parse(t, m.String())
		if err := sameRegion(rewrite.Mapping{}, m.Funcs[0].Body, back.Funcs[0].Body); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if back.String() != m.String() {
			t.Fatalf("seed %d: the text changed", seed)
		}
	}
}

// sameRegion compares two regions without the printer's help.
func sameRegion(m rewrite.Mapping, r, s *ir.Region) error {
	sameTypes := func(a, b []*ir.Value) bool {
		return slices.EqualFunc(rewrite.Types(a), rewrite.Types(b), ir.Type.Equal)
	}
	if !sameTypes(r.Params, s.Params) || len(r.Nodes) != len(s.Nodes) {
		return errors.New("the parameters or the numbers of nodes differ")
	}
	m.Set(r.Params, s.Params)
	for i, n := range r.Nodes {
		o := s.Nodes[i]
		a, b := *n.Attrs, *o.Attrs
		if a.Data != nil && !slices.Equal(a.Data.Data, b.Data.Data) {
			return fmt.Errorf("the data of node %d differs", i)
		}
		a.Data, b.Data, a.To, b.To = nil, nil, ir.Type{}, ir.Type{} // the results' types stand for To
		if n.Op != o.Op || n.Origin != o.Origin || fmt.Sprint(a) != fmt.Sprint(b) || !slices.Equal(m.Get(n.Args), o.Args) ||
			!sameTypes(n.Results, o.Results) || len(n.Regions) != len(o.Regions) {
			return fmt.Errorf("node %d, %s, differs", i, n.Op)
		}
		m.Set(n.Results, o.Results)
		for k, inner := range n.Regions {
			if err := sameRegion(m, inner, o.Regions[k]); err != nil {
				return err
			}
		}
	}
	if !slices.Equal(m.Get(r.Results), s.Results) {
		return errors.New("the results differ")
	}
	return nil
}

// An attribute that is added to Attrs must be added to the text form too.
func TestEveryAttributeIsWritten(t *testing.T) {
	for field := range reflect.TypeFor[ir.Attrs]().Fields() {
		m := irtest.Parse(t, "func F {\n%x: f32[] = input x\n%y: f32[] = neg %x\n}")
		if field.Name != "To" && field.Name != "Data" {
			n, before := m.Funcs[0].Body.Nodes[0], m.String()
			value := reflect.ValueOf(n.Attrs).Elem().FieldByIndex(field.Index)
			for _, v := range []any{[]int{1}, "a", true, 1, ir.Formula{X: "a"}} {
				if v := reflect.ValueOf(v); value.IsZero() && v.CanConvert(field.Type) {
					value.Set(v.Convert(field.Type))
				}
			}
			if m.String() == before {
				t.Errorf("%s is not written", field.Name)
			}
		}
	}
}

func TestAChangeToOneLayerIsLocal(t *testing.T) {
	text := func(extra int) []string {
		b := rewrite.New(ir.Type{DType: ir.F32, Shape: []int{3}})
		h := b.Region.Params[0]
		for layer := range 6 {
			b.Origin.Scope = fmt.Sprint("fc", layer)
			if layer == extra {
				h = b.Scale(h, 3)
			}
			h = b.Op(ir.Tanh, b.Scale(h, 2))
			b.Origin.Scope = ""
			h = b.Shift(h, 1)
		}
		return strings.Split(irtest.Module(b.Return(h)).String(), "\n")
	}
	before := text(-1)
	for _, line := range text(2) {
		if !slices.Contains(before, line) && !strings.HasPrefix(line, "  %fc2.") {
			t.Errorf("a change to fc2 changed %q", line)
		}
	}
}

func TestParseErrors(t *testing.T) {
	body := func(lines string) string { return "gradc ir 1\nfunc F {\n  %x: f32[2] = input x\n" + lines + "\n}\n" }
	deep := strings.Repeat("once () {\n", 100)
	for text, want := range map[string]string{
		"":                                     `1:1: expected the header "gradc ir 1", found the end of the text`,
		"\ufeffgradc ir 2":                     "1:10: the text has format version 2",
		"\xff\xfeg\x00":                        "1:1: the text is UTF-16",
		"gradc ir 1\nfunc F {\n":               "found the end of the text",
		"gradc ir 1\nfunc \"F {\n}":            "literal not terminated",
		"gradc ir 1\nfunc F {\n}\nfunc F {\n}": `4:1: two functions are named "F"`,
		"gradc ir 1\nparam w: i32[] = normal(0, 1)":                    `2:1: variable "w": only floats can start at random`,
		"gradc ir 1\nparam w: f32[9999999999] = fill(0)":               "2:10: too large: f32[9999999999] has a size outside",
		body("  %y: f32[2] = frob %x"):                                 `4:16: unknown op "frob"`,
		body("  %y: f32[2] = neg %z"):                                  "4:20: %z is not defined earlier",
		body("  %y: f32[2] = neg %y"):                                  "4:16: neg uses its own result",
		body("  %x: f32[2] = neg %x"):                                  "4:3: %x is defined twice",
		body("  %y: f32[3] = neg %x"):                                  "4:16: neg: gives [f32[2]], not [f32[3]]",
		body("  %y: fp8[2] = neg %x"):                                  `4:7: expected a type`,
		body("  %y: f32[] = sum %x axes=[1]"):                          "4:15: sum: f32[2] has no axis 1",
		body("  %y: f32[] = sum %x axs=[0]"):                           `4:22: the attribute "axs" is unknown`,
		body("  %y: f32[2] = neg %x carries=1"):                        "neg: has no carries",
		body("  %y: f32[2] = neg %x autocast=bf16"):                    "neg takes no autocast",
		body(`  %y: f32[] = dot %x, %x formula="k,k->" autocast=i8`):   "expected bf16 or f16",
		body("  %y: u8[] = const 256"):                                 "4:20: expected an element that fits u8",
		body("  %y: f32[] = const 1e39"):                               "4:21: expected an element that fits f32",
		body("  %y: f16[] = const 65520"):                              "4:21: expected an element that fits f16",
		body("  %y: i8[] = const -129"):                                "4:21: expected an element that fits i8",
		body("  %y: f32[2000000000] = const [1]"):                      "4:31: f32[2000000000] has 2000000000 elements, not 1",
		body(`  %y: bool[] = const "Ag=="`):                            "a bool is neither 0 nor 1",
		body("  store w = %x"):                                         `4:9: no variable "w"`,
		body("  output y = %x\n  output y = %x"):                       `2:1: "y" is listed twice`,
		body("  once () {\n    return %x\n  }"):                        "5:12: %x is not defined earlier in this region",
		body("  %t: bool[] = const true\n  %u: bool[] = host_wait %t"): "takes at least 2 operands",
		body("  %y: f32[2] = input y vary(0, a) vary(0, b)"):           "must vary under one name",
		body("  %y: f32[2,3] = input y vary(0, a) vary(1, a)"):         `"a" have the sizes 2 and 3`,
		body("  %n: i32[] = input n\n  %y: f32[%n≤2] = limit %x, %n\n  output y = %y\n  length y[0] = %n"): "a length of its own",
		body(deep): "regions nest more than 64 deep",
	} {
		_, err := ir.Parse(text)
		if _, ok := errors.AsType[*ir.SyntaxError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %v, want %s", text, err, want)
		}
	}
}

func ExampleParse() {
	m, err := ir.Parse(`gradc ir 1
func Slope {
  %x: f32[3] = input x
  %y: f32[3] = tanh %x
  %pass: bool[] = backward %y, %x
  %dx: f32[3] = grad %pass, %x
  output dx = %dx
}`)
	if err != nil {
		panic(err)
	}
	fmt.Print(m.Funcs[0])
	// Output:
	// func Slope {
	//   %x: f32[3] = input x
	//   %x.tanh: f32[3] = tanh %x
	//   %x.backward: bool[] = backward %x.tanh, %x
	//   %x.grad: f32[3] = grad %x.backward, %x
	//
	//   output dx = %x.grad
	// }
}

func TestTheManual(t *testing.T) {
	page, err := os.ReadFile("../docs/ir.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, op := range ir.Ops() {
		if !strings.Contains(string(page), "`"+string(op)+"`") {
			t.Errorf("docs/ir.md does not list %s", op)
		}
	}
}
