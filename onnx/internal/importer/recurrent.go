package importer

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
)

var recurrentOps = map[string]op{
	"RNN":  recurrence{gates: 1, states: 1, activations: []string{"Tanh"}, step: rnnStep}.op(),
	"GRU":  recurrence{gates: 3, states: 1, activations: []string{"Sigmoid", "Tanh"}, step: gruStep}.op(),
	"LSTM": recurrence{gates: 4, states: 2, activations: []string{"Sigmoid", "Tanh", "Tanh"}, step: lstmStep}.op(),
}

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
}

// A cell is what one direction's steps share.
type cell struct {
	weight, bias, peepholes tensor // of the states; peepholes may be invalid
	f                       []func(tensor) tensor
	clip                    func(tensor) tensor
	resetAfter, coupled     bool
}

func rnnStep(k cell, x tensor, states []tensor) []tensor {
	return []tensor{k.f[0](k.clip(x.Add(states[0].Linear(k.weight)).Add(k.bias)))}
}

func gruStep(k cell, x tensor, states []tensor) []tensor {
	h, n := states[0], states[0].Dim(1)
	weighted := func(h tensor, first, size int) tensor {
		return h.Linear(k.weight.Narrow(0, first, size)).Add(k.bias.Narrow(0, first, size))
	}
	gates := k.f[0](k.clip(x.Narrow(1, 0, 2*n).Add(weighted(h, 0, 2*n)))).Chunk(2, 1)
	update, reset, candidate := gates[0], gates[1], x.Narrow(1, 2*n, n)
	if k.resetAfter {
		candidate = candidate.Add(reset.Mul(weighted(h, 2*n, n)))
	} else {
		candidate = candidate.Add(weighted(reset.Mul(h), 2*n, n))
	}
	return []tensor{k.f[1](k.clip(candidate)).Lerp(h, update)}
}

func lstmStep(k cell, x tensor, states []tensor) []tensor {
	const input, output, forget, candidate = 0, 1, 2, 3
	parts := x.Add(states[0].Linear(k.weight)).Add(k.bias).Chunk(4, 1)
	gate := func(i int, memory tensor) tensor {
		if k.peepholes.Valid() {
			return k.f[0](k.clip(parts[i].Add(memory.Mul(k.peepholes.Chunk(3, 0)[i]))))
		}
		return k.f[0](k.clip(parts[i]))
	}
	written, kept := gate(input, states[1]), gate(forget, states[1])
	if k.coupled {
		kept = written.Neg().Add(1)
	}
	memory := kept.Mul(states[1]).Add(written.Mul(k.f[1](k.clip(parts[candidate]))))
	return []tensor{gate(output, memory).Mul(k.f[2](memory)), memory}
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
	k := cell{clip: func(x tensor) tensor { return x }, resetAfter: c.flag("linear_before_reset"), coupled: c.flag("input_forget")}
	if limit := attr(c, "clip", 0.0); limit > 0 {
		k.clip = func(x tensor) tensor { return x.Clamp(-limit, limit) }
	}

	parts := make([][]tensor, 1+r.states) // of each result, by direction
	for d := range directions {
		biases := bias.Index(0, d).Chunk(2, 0)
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
		weighted := x.Linear(c.in(weightInput).Index(0, d)).Add(biases[0])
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

// scan returns the outputs of one direction, and then its last states. Past the
// length of a sequence, its states stay and its outputs are 0.
func (r recurrence) scan(c *call, k cell, x tensor, first []tensor, reverse bool) []tensor {
	rows := []tensor{x}
	if c.has(lengthsInput) {
		rows = append(rows, c.places(ir.I64, x.Dim(0), 0, 3).Lt(along(c.in(lengthsInput).To(ir.I64), 1, 3)))
	}
	last, outputs := c.turns(x.Dim(0), x.Dim(0) == 1, reverse, first, rows, func(states, row []tensor) (next, outputs []tensor) {
		if next = r.step(k, row[0], states); len(row) == 1 {
			return next, next[:1]
		}
		outputs = []tensor{builder.Where(row[1], next[0], 0)}
		return generate(len(next), func(i int) tensor { return builder.Where(row[1], next[i], states[i]) }), outputs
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
