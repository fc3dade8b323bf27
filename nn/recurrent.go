package nn

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/builder"
)

// An LSTM is a stack of long short-term memory layers.
type LSTM struct{ stack recurrent }

// NewLSTM declares an LSTM. It takes [Layers], [Bidirectional], [BatchFirst],
// [NoBias], and [DropRate] for the dropout between layers.
func NewLSTM(g *builder.Graph, in, hidden int, opts ...Option) *LSTM {
	return &LSTM{newRecurrent(g, "LSTM", lstmCell, in, hidden, opts)}
}

// Apply runs the sequence x [time, batch, in] from states of zeros, and returns
// the last layer's output at each step: [time, batch, directions·hidden].
func (l *LSTM) Apply(x builder.Value) builder.Tensor {
	y, _ := l.stack.run(x)
	return y
}

// From is like Apply, from the given states, and also returns the last ones.
// Each state is [layers·directions, batch, hidden].
func (l *LSTM) From(x, h0, c0 builder.Value) (y, h, c builder.Tensor) {
	y, last := l.stack.run(x, h0, c0)
	return y, last[0], last[1]
}

// A GRU is a stack of gated recurrent units.
type GRU struct{ stack recurrent }

// NewGRU declares a GRU. It takes the options of [NewLSTM].
func NewGRU(g *builder.Graph, in, hidden int, opts ...Option) *GRU {
	return &GRU{newRecurrent(g, "GRU", gruCell, in, hidden, opts)}
}

// Apply is like [LSTM.Apply].
func (r *GRU) Apply(x builder.Value) builder.Tensor {
	y, _ := r.stack.run(x)
	return y
}

// From is like [LSTM.From], with one state.
func (r *GRU) From(x, h0 builder.Value) (y, h builder.Tensor) {
	y, last := r.stack.run(x, h0)
	return y, last[0]
}

// A cell is one step of a recurrent layer. step is given the projections of the
// input and of the first state, which is also the output.
type cell struct {
	gates, states int
	additive      bool // whether step only adds the projections, so that one bias can serve both
	step          func(input, hidden builder.Tensor, state []builder.Tensor) []builder.Tensor
}

var lstmCell = cell{gates: 4, states: 2, additive: true,
	step: func(input, hidden builder.Tensor, state []builder.Tensor) []builder.Tensor {
		z := input.Add(hidden).Chunk(4, -1) // the input, forget, cell and output gates
		c := z[1].Sigmoid().Mul(state[1]).Add(z[0].Sigmoid().Mul(z[2].Tanh()))
		return []builder.Tensor{z[3].Sigmoid().Mul(c.Tanh()), c}
	},
}

var gruCell = cell{gates: 3, states: 1,
	step: func(input, hidden builder.Tensor, state []builder.Tensor) []builder.Tensor {
		x, h := input.Chunk(3, -1), hidden.Chunk(3, -1)
		reset, update := x[0].Add(h[0]).Sigmoid(), x[1].Add(h[1]).Sigmoid()
		return []builder.Tensor{x[2].Add(reset.Mul(h[2])).Tanh().Lerp(state[0], update)}
	},
}

// A recurrent is layers of cells, each in one direction or both.
type recurrent struct {
	cell
	g                      *builder.Graph
	name                   string
	in, hidden, directions int
	batchFirst             bool
	dropout                *Dropout
	sweeps                 []sweep // by layer, then by direction
}

// A sweep is one layer in one direction.
type sweep struct {
	weightIH, weightHH, biasIH, biasHH *builder.Variable
	opts                               []builder.ScanOption
}

func newRecurrent(g *builder.Graph, name string, kind cell, in, hidden int, opts []Option) recurrent {
	c := config{layers: 1}.with(g, "New"+name, opts, "Layers", "Bidirectional", "BatchFirst", "NoBias", "DropRate")
	if c.layers < 1 || hidden < 1 {
		g.Errorf("New%s needs at least one layer and one hidden unit, not %d and %d", name, c.layers, hidden)
		c.layers, hidden = 1, 1
	}
	r := recurrent{
		cell: kind, g: g, name: name, in: in, hidden: hidden, directions: 1,
		batchFirst: c.batchFirst, dropout: NewDropout(g, c.dropRate),
	}
	if c.bidirectional {
		r.directions = 2
	}
	for layer := range c.layers {
		for _, side := range []string{"", "_reverse"}[:r.directions] {
			param := func(name string, cols ...int) *builder.Variable {
				dims := append([]int{kind.gates * hidden}, cols...)
				return g.Param(fmt.Sprintf("%s_l%d%s", name, layer, side), defaultInit(hidden), dims...)
			}
			s := sweep{weightIH: param("weight_ih", in), weightHH: param("weight_hh", hidden)}
			if !c.noBias {
				s.biasIH, s.biasHH = param("bias_ih"), param("bias_hh")
			}
			if side != "" {
				s.opts = append(s.opts, builder.Reverse())
			}
			r.sweeps = append(r.sweeps, s)
		}
		in = hidden * r.directions
	}
	return r
}

// run returns the outputs for x and, if it is given first states, the last ones.
func (r recurrent) run(x builder.Value, first ...builder.Value) (y builder.Tensor, last []builder.Tensor) {
	y = op(r.g, r.name, x, func(t builder.Tensor) builder.Tensor {
		if t.Rank() != 3 || t.Dim(2) != r.in {
			return r.g.Errorf("this %s takes sequences of three axes and width %d, not %v", r.name, r.in, t)
		}
		t = r.timeFirst(t)
		shape := []int{len(r.sweeps), t.Dim(1), r.hidden}
		for _, state := range first {
			if s := builder.TensorOf(state); !slices.Equal(s.Shape(), shape) {
				return r.g.Errorf("this %s's states are [layers·directions, batch, hidden], here %v, not %v", r.name, shape, s)
			}
		}

		ends := make([][]builder.Tensor, len(first))
		var outputs []builder.Tensor
		for i, s := range r.sweeps {
			if len(outputs) == r.directions {
				t, outputs = r.dropout.Apply(builder.Cat(-1, outputs...)), nil
			}
			state, output := r.scan(s, t, r.start(i, t, first))
			outputs = append(outputs, output)
			for k := range ends {
				ends[k] = append(ends[k], state[k])
			}
		}
		for _, end := range ends {
			last = append(last, builder.Stack(0, end...))
		}
		return r.timeFirst(builder.Cat(-1, outputs...))
	}, first...)
	if last == nil {
		last = slices.Repeat([]builder.Tensor{y}, len(first)) // poisoned
	}
	return y, last
}

// timeFirst swaps the batch and time axes of a layer with BatchFirst.
func (r recurrent) timeFirst(x builder.Tensor) builder.Tensor {
	if r.batchFirst {
		return x.Transpose(0, 1)
	}
	return x
}

// start returns the first state of sweep i, which runs over x.
func (r recurrent) start(i int, x builder.Tensor, first []builder.Value) []builder.Tensor {
	if first == nil {
		return slices.Repeat([]builder.Tensor{r.g.Const(0.0, x.Dim(1), r.hidden)}, r.states)
	}
	state := make([]builder.Tensor, len(first))
	for k, all := range first {
		state[k] = builder.TensorOf(all).Index(0, i)
	}
	return state
}

// scan runs one sweep. The inputs of all steps are projected at once, before the loop.
func (r recurrent) scan(s sweep, x builder.Tensor, first []builder.Tensor) (last []builder.Tensor, outputs builder.Tensor) {
	inputs, inner := x.Linear(s.weightIH), s.biasHH
	if inner != nil && r.additive {
		inputs, inner = inputs.Add(s.biasIH.Add(inner)), nil
	} else {
		inputs = addBias(inputs, s.biasIH)
	}
	return builder.Scan(first, inputs, func(state []builder.Tensor, input builder.Tensor) ([]builder.Tensor, builder.Tensor) {
		next := r.step(input, addBias(state[0].Linear(s.weightHH), inner), state)
		return next, next[0]
	}, s.opts...)
}
