package importer

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn/functional"
)

var recurrentOps = map[string]op{
	"RNN":  recurrence{gates: 1, states: 1, activations: []string{"Tanh"}, step: rnnStep}.op(),
	"GRU":  recurrence{gates: 3, states: 1, activations: []string{"Sigmoid", "Tanh"}, step: gruStep}.op(),
	"LSTM": lstm.op(),
}

var lstm = recurrence{gates: 4, states: 2, activations: []string{"Sigmoid", "Tanh", "Tanh"}, step: lstmStep}

// The inputs of a recurrent op.
const (
	sequenceInput = iota
	weightInput
	recurrentInput
	biasInput
	lengthsInput
	firstStateInput
	peepholeInput = 7
)

// A recurrence is a kind of recurrent op.
type recurrence struct {
	gates, states int
	activations   []string // by default
	// step returns the next states, the first of which is the output. x is the weighted input.
	step func(k cell, x tensor, states []tensor) []tensor
	// project multiplies x by one direction's part of an input. If it is nil, that is a matrix of floats.
	project func(c *call, x tensor, input, direction int) tensor
}

// A cell is what one direction's steps share.
type cell struct {
	weight, bias, peepholes tensor                    // of the states; peepholes may be invalid
	project                 func(state tensor) tensor // by the whole weight
	f                       []functional.Activation
	limit                   float64 // on what enters a gate or a candidate, if positive
	resetAfter, coupled     bool
}

// clipped returns the i-th activation, of an operand that is kept within the limit.
func (k cell) clipped(i int) functional.Activation {
	if k.limit > 0 {
		return func(x tensor) tensor { return k.f[i](x.Clamp(-k.limit, k.limit)) }
	}
	return k.f[i]
}

func rnnStep(k cell, x tensor, states []tensor) []tensor {
	return []tensor{k.clipped(0)(x.Add(k.project(states[0])).Add(k.bias))}
}

func gruStep(k cell, x tensor, states []tensor) []tensor {
	state, n := states[0], states[0].Dim(1)
	project := func(h tensor, first, size int) tensor {
		return h.Linear(k.weight.Narrow(0, first, size)).Add(k.bias.Narrow(0, first, size))
	}
	gru := functional.GRU{Gate: k.clipped(0), Candidate: k.clipped(1)}
	gates := project(state, 0, 2*n).SplitSizes(1, n, n)
	h := functional.GRUGates{Update: gates[0], Reset: gates[1]}
	if k.resetAfter {
		h.Candidate = project(state, 2*n, n)
	} else {
		gru.ProjectReset = func(reset tensor) tensor { return project(reset, 2*n, n) }
	}
	z := x.SplitSizes(1, n, n, n)
	return []tensor{gru.Step(functional.GRUGates{Update: z[0], Reset: z[1], Candidate: z[2]}, h, state)}
}

func lstmStep(k cell, x tensor, states []tensor) []tensor {
	n := states[0].Dim(1)
	unit := functional.LSTM{Gate: k.clipped(0), Candidate: k.clipped(1), Output: k.f[2], Coupled: k.coupled}
	if k.peepholes.Valid() {
		p := k.peepholes.SplitSizes(0, n, n, n)
		unit.Peepholes = functional.LSTMGates{Input: p[0], Output: p[1], Forget: p[2]}
	}
	z := x.Add(k.project(states[0])).Add(k.bias).SplitSizes(1, n, n, n, n)
	output, memory := unit.Step(functional.LSTMGates{Input: z[0], Output: z[1], Forget: z[2], Candidate: z[3]}, states[1])
	return []tensor{output, memory}
}

func (r recurrence) op() op { return many(r.build) }

func (r recurrence) build(c *call) []tensor {
	direction, batchFirst := c.choice("direction", "forward", "reverse", "bidirectional"), c.flag("layout")
	timeFirst := func(x tensor) tensor {
		if ranked(x, 3); batchFirst {
			return x.Transpose(0, 1)
		}
		return x
	}
	x, weights, directions := timeFirst(c.in(sequenceInput)), ranked(c.in(recurrentInput), 3), 1
	if direction == "bidirectional" {
		directions = 2
	}
	size := attr(c, "hidden_size", weights.Dim(2))
	if !slices.Equal(weights.Shape(), []int{directions, r.gates * size, size}) {
		refuse("the weight %v does not fit the direction %s and the hidden_size %d", weights, direction, size)
	}
	bias := c.full(x.DType(), 0, directions, 2*r.gates*size)
	if c.has(biasInput) {
		bias = c.in(biasInput)
	}
	functions := r.functions(c, directions)
	k := cell{limit: attr(c, "clip", 0.0), resetAfter: c.flag("linear_before_reset"), coupled: c.flag("input_forget")}

	parts := make([][]tensor, 1+r.states) // of each result, by direction
	for d := range directions {
		biases := bias.Index(0, d).SplitSizes(0, r.gates*size, r.gates*size)
		k.weight, k.bias, k.f = weights.Index(0, d), biases[1], functions[d*len(r.activations):]
		if c.has(peepholeInput) {
			k.peepholes = c.in(peepholeInput).Index(0, d)
		}
		first := generate(r.states, func(i int) tensor {
			if !c.has(firstStateInput + i) {
				return c.full(x.DType(), 0, x.Dim(1), size)
			}
			return timeFirst(c.in(firstStateInput+i)).Index(0, d)
		})
		k.project = func(state tensor) tensor { return state.Linear(k.weight) }
		if r.project != nil {
			k.project = func(state tensor) tensor { return r.project(c, state, recurrentInput, d) }
		}
		weighted := r.weigh(c, x, d).Add(biases[0])
		for i, y := range r.scan(c, k, weighted, first, direction == "reverse" || d == 1) {
			parts[i] = append(parts[i], y)
		}
	}
	results := []tensor{builder.Stack(1, parts[0]...)}
	if batchFirst {
		results[0] = results[0].MoveAxis(2, 0)
	}
	for _, states := range parts[1:] {
		results = append(results, timeFirst(builder.Stack(0, states...)))
	}
	return results
}

// weigh multiplies the sequence by one direction's weight.
func (r recurrence) weigh(c *call, x tensor, direction int) tensor {
	if r.project != nil {
		return r.project(c, x, weightInput, direction)
	}
	return x.Linear(c.in(weightInput).Index(0, direction))
}

// scan returns the outputs of one direction, and then its last states. Past the
// length of a sequence, its states stay and its outputs are 0.
func (r recurrence) scan(c *call, k cell, x tensor, first []tensor, reverse bool) []tensor {
	rows := []tensor{x}
	if c.has(lengthsInput) {
		rows = append(rows, c.places(ir.I64, x.Dim(0), 0, 3).Lt(along(c.in(lengthsInput).To(ir.I64), 1, 3)))
	}
	last, outputs := c.iterate(x.Dim(0), x.Dim(0) == 1, reverse, first, rows, func(states, row []tensor) (next, outputs []tensor) {
		if next = r.step(k, row[0], states); len(row) == 1 {
			return next, next[:1]
		}
		held, output := functional.Hold(row[1], states, next)
		return held, []tensor{output}
	})
	return append(outputs, last...)
}

// functions returns the activations of all directions. Those that have an alpha
// or a beta take them in turn.
func (r recurrence) functions(c *call, directions int) []func(tensor) tensor {
	names := attr(c, "activations", slices.Repeat(r.activations, directions))
	if len(names) < directions*len(r.activations) {
		refuse("it needs %d activations, not %v", directions*len(r.activations), names)
	}
	taker := func(name string) func(float64) float64 {
		list := attr[[]float64](c, name, nil)
		return func(v float64) float64 {
			if len(list) > 0 {
				v, list = list[0], list[1:]
			}
			return v
		}
	}
	alpha, beta := taker("activation_alpha"), taker("activation_beta")
	with := func(f func(tensor, float64) tensor, a float64) func(tensor) tensor {
		return func(x tensor) tensor { return f(x, a) }
	}
	plain := map[string]func(tensor) tensor{
		"relu": tensor.ReLU, "tanh": tensor.Tanh, "sigmoid": tensor.Sigmoid, "softsign": tensor.Softsign, "softplus": tensor.Softplus,
	}
	return generate(len(names), func(i int) func(tensor) tensor {
		switch name := strings.ToLower(names[i]); {
		case plain[name] != nil:
			return plain[name]
		case name == "leakyrelu":
			return with(tensor.LeakyReLU, alpha(0.01))
		case name == "thresholdedrelu":
			return with(thresholded, alpha(1))
		case name == "elu":
			return with(tensor.ELU, alpha(1))
		case name == "hardsigmoid":
			a, b := alpha(0.2), beta(0.5)
			return func(x tensor) tensor { return hardSigmoid(x, a, b) }
		case name == "affine":
			a, b := alpha(1), beta(0)
			return func(x tensor) tensor { return x.Mul(a).Add(b) }
		case name == "scaledtanh":
			a, b := alpha(1), beta(1)
			return func(x tensor) tensor { return x.Mul(b).Tanh().Mul(a) }
		}
		panic(refusalf("the activation %q is not supported", names[i]))
	})
}
