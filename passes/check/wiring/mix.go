package wiring

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/axes"
	"github.com/gradc/gradc/ir/flow"
)

// This file reports ops that run along the batch by accident.
//
// An op counts only if its result goes on, sample by sample, into a prediction. That
// leaves out whatever a loss does with the batch. It must also pass over another axis
// that it could have run along. That leaves out batch norm, which keeps its channels
// apart and so was given its axes with care, and attention among the nodes of a graph.

func (f *function) mixedSamples() {
	// A reduction of all axes takes in the batch, whichever of the shared axes that is.
	batch := f.batch
	if batch == nil && len(f.shared) > 0 {
		batch = f.shared[0]
	}
	if batch == nil || f.passesMessages(batch) {
		return
	}
	perSample := func(roots []*ir.Value) func() flow.Set {
		holds := func(v *ir.Value) bool { return count(f.Of(v), batch) > 0 }
		return sync.OnceValue(func() flow.Set {
			roots = slices.DeleteFunc(slices.Clone(roots), func(v *ir.Value) bool { return !holds(v) })
			// A loop's body sees one row at a time, which may be one sample.
			return f.graph.Walk(func(e flow.Edge) bool { return forward(e) && (holds(e.From) || len(e.Node.Regions) > 0) }, roots...)
		})
	}
	m := mixing{
		function:    f,
		samples:     batch,
		predicted:   perSample(f.predictions),
		targets:     perSample(f.targets),
		labelTotals: sync.OnceValue(f.labelTotals),
		followed:    flow.Set{},
	}
	for _, n := range f.nodes {
		switch {
		case n.Op.Is(ir.Reduction) && n.Results[0].Rank() == 0:
			m.total(n)
		case f.batch == nil:
		case n.Op == ir.Softmax || n.Op == ir.LogSoftmax:
			m.softmax(n)
		case n.Op == ir.Scan:
			m.recurrence(n)
		case n.Op == ir.Standardize || n.Op.Is(ir.Reduction):
			m.norm(n)
		}
	}
}

// passesMessages reports whether an input says which places along o read which others,
// as a list of edges or an adjacency matrix does. They are then a graph's nodes, and not samples.
func (f *function) passesMessages(o *axes.Origin) bool {
	along := func(v *ir.Value, axis int) bool { return f.Of(v)[axis].Whole() == o }
	adjacency := func(v *ir.Value) bool {
		return v.Rank() == 2 && v.Shape[0] == v.Shape[1] && f.Source(v) == axes.Inputs && (along(v, 0) || along(v, 1))
	}
	return slices.ContainsFunc(f.nodes, func(n *ir.Node) bool {
		switch n.Op {
		case ir.Gather:
			return f.fromData(n.Args[0]) && f.fromData(n.Args[1]) && along(n.Args[0], n.Attrs.Axis)
		case ir.Dot:
			return !f.isLayer(n) && slices.ContainsFunc(n.Args, adjacency)
		}
		return false
	})
}

// A mixing is the state of the search for ops along one axis of samples.
type mixing struct {
	*function
	samples            *axes.Origin
	predicted, targets func() flow.Set        // what goes into these, sample by sample
	labelTotals        func() map[string]bool // see [function.labelTotals]
	followed           flow.Set               // by total, which visits each value once
}

// total judges a reduction with no axis, by the ops at which it rejoins the samples.
func (m mixing) total(n *ir.Node) {
	x := n.Args[0]
	l := m.Of(x)
	if count(l, m.samples) != 1 || len(l.Factors()) < 2 {
		return
	}
	// A greatest element or a mean magnitude is a scale, as for a stable softmax or for quantizing.
	scale := n.Op == ir.Amax || n.Op == ir.Amin || x.Op() == ir.Abs
	var culprit *ir.Node
	for _, j := range m.rejoins(n.Results[0]) {
		normalizes := slices.ContainsFunc(l.Factors(), func(other axes.Factor) bool {
			return other.Root() != m.samples && count(m.Of(j.To), other.Root()) > 0
		})
		switch {
		case normalizes && (scale || !j.Gradient || !m.learned(x)):
			return
		case !j.Node.Op.Is(ir.Elementwise) || !j.To.DType.IsFloat() || !m.learned(j.To):
		case !m.learned(x) && n.Op != ir.Sum:
		case n.Op == ir.Mean && j.Node.Op == ir.Sub && twins(x, j.Node.Args[0]): // a baseline, as in a relativistic GAN
		case !m.declared && m.normalizesWhole(n, j):
		case m.predicted()[j.To] && (!scale || j.Node.Op == ir.Add), m.targets()[j.To] && !normalizes:
			culprit = j.Node
		}
	}
	if culprit == nil || m.learned(x) && m.labelTotals()[n.Call] {
		return
	}
	var others []string
	for axis, a := range l {
		if count(axes.Layout{a}, m.samples) == 0 {
			others = append(others, fmt.Sprint(axis))
		}
	}
	d := warning(diag.MixedSamples, n, "mixed samples: this %s has no axis, so it takes in all of %v, and each sample's result depends on the others",
		called(n), x.Type)
	d.Related = []diag.Related{{Pos: culprit.Pos, Message: "this " + called(culprit) + " hands it to every sample"}}
	fix := "give it the axes within one sample"
	if len(others) > 0 && m.batch != nil {
		fix += ", " + strings.Join(others, ", ") + ", and Unsqueeze them where the result must broadcast"
	}
	m.warn(d, n, fix)
}

// normalizesWhole reports whether j shifts or scales a value by its own total n, as suits one
// field, image or graph, whose rows labels alone do not tell from samples. Two uses of a layer's outputs
// are no such norm: a sum that makes them shares, and the centring of a dueling head.
func (m mixing) normalizesWhole(n *ir.Node, j flow.Edge) bool {
	x := n.Args[0]
	if m.unmapped(x) != m.unmapped(j.To) {
		return false
	}
	if !slices.ContainsFunc(m.Of(x).Factors(), func(factor axes.Factor) bool { return factor.Kind == axes.Learned }) {
		return true
	}
	if j.Node.Op == ir.Sub && slices.ContainsFunc(m.trace().Out(j.To), func(e flow.Edge) bool {
		return e.Node.Op == ir.Add && m.unmapped(e.To) != m.unmapped(x)
	}) {
		return false
	}
	return n.Call != "Sum" && n.Call != "Norm"
}

// unmapped returns the one value with samples of which v is a function, element by element.
func (m mixing) unmapped(v *ir.Value) *ir.Value {
	for range nearby {
		if v = flow.Bare(v); !v.Op().Is(ir.Elementwise) {
			break
		}
		operands := slices.DeleteFunc(slices.Clone(v.Def.Args), func(x *ir.Value) bool { return count(m.Of(x), m.samples) == 0 })
		if len(slices.Compact(operands)) != 1 {
			break
		}
		v = operands[0]
	}
	return v
}

// labelTotals returns the calls that reduce all axes on the way to a label. The same call on the way
// to a prediction is part of the loss, which then ignores a common offset or scale.
func (f *function) labelTotals() map[string]bool {
	var labels []*ir.Value
	for _, c := range f.comparisons {
		labels = append(labels, c.label)
	}
	calls := map[string]bool{}
	for v := range f.graph.Walk(forward, labels...) {
		if v.Op().Is(ir.Reduction) && v.Rank() == 0 {
			calls[v.Def.Call] = true
		}
	}
	return calls
}

// twins reports whether x and y are two results of one layer or call.
func twins(x, y *ir.Value) bool {
	if x == y || x.Def == nil || y.Def == nil {
		return false
	}
	return x.Def.Call == y.Def.Call && x.Def.Scope == y.Def.Scope && slices.Equal(x.Shape, y.Shape)
}

// rejoins returns the edges at which what is made of a total meets the samples again.
// Such an edge has a Gradient if the whole way does.
func (m mixing) rejoins(total *ir.Value) []flow.Edge {
	var found []flow.Edge
	queue := []flow.Edge{{To: total, Gradient: true}}
	for i := 0; i < len(queue); i++ {
		for _, e := range m.trace().Out(queue[i].To) {
			e.Gradient = e.Gradient && queue[i].Gradient
			switch {
			case count(m.Of(e.To), m.samples) > 0:
				found = append(found, e)
			case !m.followed[e.To] && m.Source(e.To)&axes.Noise <= m.Source(total)&axes.Noise: // noise may be scaled to the batch
				m.followed[e.To] = true
				queue = append(queue, e)
			}
		}
	}
	return found
}

// sequence returns an axis of an input, other than the batch, that l holds.
func (m mixing) sequence(l axes.Layout) *axes.Origin {
	for _, factor := range l.Factors() {
		if factor.Kind == axes.Data && factor.Root() != m.batch && m.role(factor.Origin) != features {
			return factor.Origin
		}
	}
	return nil
}

func (m mixing) softmax(n *ir.Node) {
	l := m.Of(n.Args[0])
	if !m.isBatch(l[n.Attrs.Axis]) || !m.predicted()[n.Results[0]] {
		return
	}
	if count(l, m.batch) > 1 {
		attends := slices.ContainsFunc(m.uses(n.Results[0]), func(e flow.Edge) bool { return e.Node.Op == ir.Dot })
		if attends {
			m.across(n, m.sequence(l), "attends")
		}
		return
	}
	// Scores with no other axis are a list to be ranked.
	for axis, a := range slices.Backward(l) {
		if len(a) > 0 && axis != n.Attrs.Axis {
			d := warning(diag.MixedSamples, n, "mixed samples: this %s runs along axis %d of %v, the batch, so the samples compete",
				called(n), n.Attrs.Axis, n.Args[0].Type)
			m.warn(d, n, fmt.Sprintf("use axis %d", axis))
			return
		}
	}
}

// recurrence judges a loop that takes the samples for its steps, and the steps for its samples.
func (m mixing) recurrence(n *ir.Node) {
	carries := n.Attrs.Carries
	overBatch := slices.ContainsFunc(n.Args[carries:][:n.Attrs.Scanned], func(rows *ir.Value) bool { return m.isBatch(m.Of(rows)[0]) })
	if !overBatch || carries == 0 || !m.predicted().Any(n.Results[carries:]) {
		return
	}
	body := n.Regions[0]
	read := new(flow.Graph).Depends(body.Results[carries:]...)
	for i, state := range body.Params[:carries] {
		// A state with one axis has only features.
		if read[state] && state.Rank() > 1 && m.learned(body.Results[i]) {
			if m.declared && state.Shape[0] == 1 && isRecurrent(n) {
				d := warning(diag.MixedSamples, n, "mixed samples: this %s takes the batch for one sequence, and carries its state from each sample to the next", called(n))
				m.warn(d, n, "swap the first two axes of its input with Transpose, and swap them back in its result")
				return
			}
			m.across(n, m.sequence(m.Of(state)[:state.Rank()-1]), "carries its state")
			return
		}
	}
}

func isRecurrent(n *ir.Node) bool { return n.Call == "LSTM" || n.Call == "GRU" || n.Call == "RNN" }

// across reports an attention or a loop along the batch, which keeps the places of a sequence apart.
func (m mixing) across(n *ir.Node, sequence *axes.Origin, verb string) {
	layer := isRecurrent(n) || n.Call == "MultiheadAttention"
	// Labels alone do not tell samples from the nodes of a graph, along which a model may well
	// run. Such a model runs along the other axis too. Nor do they tell samples from steps,
	// if every sequence is to follow the same labels.
	if sequence == nil || !m.declared && (m.traversed()[sequence.Root()] || m.sharesLabels(sequence.Root())) {
		return
	}
	d := warning(diag.MixedSamples, n, "mixed samples: this %s %s across the batch, and not along %s", called(n), verb, m.describe(sequence))
	fix := "swap the two axes of its input with Transpose, and swap them back in its result"
	fixes := []string{fix}
	switch {
	case layer && m.batch.Axis < sequence.Axis || layer && m.batch.Input != sequence.Input && sequence.Axis > 0:
		fixes = []string{"give the layer nn.BatchFirst(), without which it takes [time, batch, width]; if it has that, do not transpose its input"}
	case layer:
		fixes = []string{"take nn.BatchFirst() from the layer, since its input is [time, batch, width]", fix}
	}
	// With one label for each step, a sound model has the same graph.
	if !m.declared {
		fixes = append(fixes, fmt.Sprintf(`if axis %d of %s holds steps, and not samples, call it "time" with Named`, m.batch.Axis, m.ports[m.batch.Input].Name))
	}
	m.warn(d, n, fixes...)
}

// sharesLabels reports whether the predictions along o, an axis with no name, all have one label.
func (f *function) sharesLabels(o *axes.Origin) bool {
	return f.role(o) == unnamed && !slices.Contains(f.shared, o) &&
		slices.ContainsFunc(f.comparisons, func(c comparison) bool { return count(f.Of(c.prediction), o) > 0 })
}

// traversedAxes returns the axes along which any softmax, loop or convolution runs.
func (f *function) traversedAxes() map[*axes.Origin]bool {
	found := map[*axes.Origin]bool{}
	for _, n := range f.nodes {
		switch a := n.Attrs; {
		case n.Op == ir.Softmax:
			found[f.Of(n.Args[0])[a.Axis].Whole()] = true
		case n.Op == ir.Scan && a.Scanned > 0:
			found[f.Of(n.Args[a.Carries])[0].Whole()] = true
		case n.Op == ir.Conv:
			for _, factor := range f.Of(n.Args[0])[2:].Factors() {
				found[factor.Root()] = true
			}
		}
	}
	return found
}

// norm judges the norms that are meant to treat each sample alone.
func (m mixing) norm(n *ir.Node) {
	if !slices.Contains([]string{"LayerNorm", "RMSNorm", "GroupNorm", "InstanceNorm", "Normalize"}, n.Call) {
		return
	}
	l := m.Of(n.Args[0])
	i := slices.IndexFunc(n.Attrs.Axes, func(axis int) bool { return m.isBatch(l[axis]) })
	if i < 0 || count(l, m.batch) > 1 || len(l.Factors()) < 2 || !m.predicted()[flow.Bare(n.Results[0])] && !m.rejoinsPrediction(n) {
		return
	}
	d := warning(diag.MixedSamples, n, "mixed samples: this %s runs along axis %d of %v, the batch", called(n), n.Attrs.Axes[i], n.Args[0].Type)
	m.warn(d, n, "normalize along the features alone")
}

func (m mixing) rejoinsPrediction(n *ir.Node) bool {
	return slices.ContainsFunc(m.rejoins(n.Results[0]), func(e flow.Edge) bool { return m.predicted()[e.To] })
}
