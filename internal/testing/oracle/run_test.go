package oracle

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

func TestOracleOps(t *testing.T)    { runAll(t, "ops", ops, 689) }
func TestOracleLosses(t *testing.T) { runAll(t, "losses", losses, 287) }

// An opCase is a line of a file of cases, such as ops.jsonl.
type opCase struct {
	tolerance
	F64                         *tolerance // if the case has its own for F64
	OnlyF64                     bool       `json:"only_f64"`
	Float                       string     // the type of its floats, if it runs in only one: see narrow.py
	Name, Op                    string
	Raises                      string // PyTorch's error, if it gives no outputs
	Attrs                       attrs
	Inputs, Outputs, Cotangents []*tensor
	Grads                       map[string]*tensor
	HVP                         struct{ Vectors, Results map[string]*tensor }
}

// A call is a case, as an op's definition sees it.
type call struct {
	attrs
	*opCase
	g  *builder.Graph
	f  *builder.Func
	in map[string]builder.Tensor
	xs []builder.Tensor // the inputs that are not variables, in order
	x  builder.Tensor   // the first of them
}

// shape returns the shape of an input, or nil if the case has none of that name.
func (c *call) shape(name string) []int {
	for _, x := range c.Inputs {
		if x.Name == name {
			return x.Shape
		}
	}
	return nil
}

// operand returns an argument that is an input in some cases and a number in others.
func (c *call) operand(name string) builder.Operand {
	if x, ok := c.in[name]; ok {
		return x
	}
	return c.float(name)
}

// A definition declares any layer that an op needs, and returns the op. The
// inputs that are named as the layer's variables are loaded into those.
type definition func(c *call) func() []builder.Tensor

func runAll(t *testing.T, file string, definitions map[string]definition, count int, skip ...func(setting) bool) {
	cases := load[*opCase](t, file)
	if len(cases) != count {
		t.Errorf("%s has %d cases, want %d", file, len(cases), count)
	}
	for _, c := range cases {
		runCase(t, c.Name, func(t *testing.T, s setting) {
			if slices.ContainsFunc(skip, func(skips func(setting) bool) bool { return skips(s) }) {
				return
			}
			if c.OnlyF64 && s.float != ir.F64 {
				return
			}
			if c.Float != "" {
				if s.float != ir.F32 {
					return
				}
				s.float = typeNamed(c.Float, ir.F32)
			}
			if definitions[c.Op] == nil {
				t.Fatalf("%s has no definition", c.Op)
			}
			if c.Raises == "" {
				c.run(t, s, definitions[c.Op])
			} else if generated == nil {
				c.refuse(t, s, definitions[c.Op])
			}
		})
	}
}

// A trial is a case being built as a function.
type trial struct {
	call
	setting
	inputs []*tensor // of the function
	wants  []*tensor // for its outputs
	names  []string
	loaded map[string]any // the inputs that are variables
}

func (oc *opCase) run(t *testing.T, s setting, define definition) {
	r := &trial{call: call{attrs: oc.Attrs, opCase: oc}, setting: s}
	prog := s.compile(t, r.model(define, func(results list) { r.check(t, results) }))
	must(t, prog.Set(r.loaded))
	tol := s.scaled(oc.tolerance)
	if s.float == ir.F64 && oc.F64 != nil {
		tol = *oc.F64
	}
	for i, got := range s.call(t, prog, r.inputs) {
		s.compare(t, r.names[i], got, r.wants[i], tol)
	}
}

// model returns a model whose function "Run" applies the op, and hands its results to finish.
func (r *trial) model(define definition, finish func(results list)) func(*builder.Graph) {
	r.loaded = map[string]any{}
	return func(g *builder.Graph) {
		r.g = g.WithType(r.setting.float)
		op := define(&r.call)
		g.Func("Run", func(f *builder.Func) {
			r.f, r.in, r.xs, r.inputs, r.wants, r.names = f, map[string]builder.Tensor{}, nil, nil, nil, nil
			for _, v := range g.Variables() {
				r.in[v.Name()] = v.Tensor
			}
			for _, x := range r.Inputs {
				if _, isVariable := r.in[x.Name]; isVariable {
					r.loaded[x.Name] = x.host(r.setting.float)
				} else {
					r.in[x.Name] = r.input(x)
					r.xs = append(r.xs, r.in[x.Name])
				}
			}
			r.x = r.xs[0]
			finish(op())
		})
	}
}

func (r *trial) input(x *tensor) builder.Tensor {
	r.inputs = append(r.inputs, x)
	return r.f.Input(fmt.Sprint("in", len(r.inputs)), x.dtype(r.setting.float), x.Shape...)
}

func (r *trial) output(name string, got builder.Tensor, want *tensor) {
	r.f.Output(name, got)
	r.names, r.wants = append(r.names, name), append(r.wants, want)
}

// check outputs the op's results, their gradients and the Hessian-vector products.
func (r *trial) check(t *testing.T, results []builder.Tensor) {
	if len(results) != len(r.Outputs) {
		t.Fatalf("%d results, want %d", len(results), len(r.Outputs))
	}
	total := r.g.Const(0.0)
	for i, y := range results {
		r.output(fmt.Sprint("output", i), y, r.Outputs[i])
		if dy := r.Cotangents[i]; dy != nil && len(r.Grads) > 0 {
			total = total.Add(r.inner(y, dy))
		}
	}
	grads := r.gradients("grad_", total, r.Grads)
	total = r.g.Const(0.0)
	for _, name := range slices.Sorted(maps.Keys(r.HVP.Vectors)) {
		total = total.Add(r.inner(grads[name], r.HVP.Vectors[name]))
	}
	r.gradients("hvp_", total, r.HVP.Results)
}

// inner returns the sum of the products of x and v.
func (r *trial) inner(x builder.Tensor, v *tensor) builder.Tensor {
	if x.Rank() == 1 && len(v.Shape) == 1 && r.Op == "masked_select" {
		x = x.Padded(0).Narrow(0, 0, v.Shape[0])
	}
	return x.Mul(r.input(v)).Sum()
}

func (r *trial) gradients(prefix string, y builder.Tensor, wants map[string]*tensor) map[string]builder.Tensor {
	if len(wants) == 0 {
		return nil
	}
	all, grads := map[string]builder.Tensor{}, y.Backward(builder.Retain)
	for _, name := range slices.Sorted(maps.Keys(wants)) {
		all[name] = grads.OrZero(r.in[name])
		r.output(prefix+name, all[name], wants[name])
	}
	return all
}
