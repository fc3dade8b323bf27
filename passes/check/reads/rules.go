package reads

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/axes"
)

// This file says what each op reads for a box of its result.

func (t *Trace) node(n *ir.Node, r Read) {
	b, a, x := r.Box, n.Attrs, n.Args[0]
	switch {
	case n.Op == ir.Window && t.inPlace:
	case moves(n.Op):
		if n.Op == ir.Concat && !t.layered(n.Results[0]) && a.Axis > 0 {
			r.Joined = r.Joined || !slices.ContainsFunc(n.Args, func(v *ir.Value) bool { return !t.fromData(v) })
		}
		if n.Op == ir.Window && !paddedBefore(x) {
			r = r.ahead(n)
		}
		if n.Op == ir.Slice && t.summarizes(n) {
			r.Pooled = true
		}
		moved(n, b, func(v *ir.Value, from Box) { t.add(v, r, from) })
	case n.Op == ir.Softmax || n.Op == ir.Exp:
		t.addOpen(x, r, n.Results[0], nonzero)
	case n.Op == ir.Check || n.Op == ir.LogSoftmax || n.Op == ir.Standardize || n.Op == ir.Custom:
		t.add(x, r, b)
	case n.Op.Is(ir.Elementwise):
		t.elementwise(n, r)
	case n.Op.Is(ir.Reduction):
		from := Whole(x.Shape)
		for axis := range from {
			if to := n.ResultAxis(0, axis); to >= 0 {
				from[axis] = b[to]
			} else if t.layouts.Of(x)[axis].Kind() == axes.Data || t.inPlace {
				r.Pooled = true
			}
		}
		t.add(x, r, from)
	case n.Op == ir.CumSum && t.inPlace:
		t.add(x, r, b)
	case n.Op == ir.CumSum && a.Reverse:
		t.add(x, r.ahead(n), b.with(a.Axis, Span{b[a.Axis].Lo, x.Shape[a.Axis]}))
	case n.Op == ir.CumSum:
		t.add(x, r, b.with(a.Axis, Span{0, b[a.Axis].Hi}))
	case n.Op == ir.Gather && !t.fromData(x): // an embedding
		index := n.Args[1]
		t.add(index, r, slices.Concat(b[:a.Batch], b[a.Axis:][:index.Rank()-a.Batch]))
	case n.Op == ir.Dot:
		t.product(n, r, 0)
		t.product(n, r, 1)
	case n.Op == ir.Conv:
		t.convolution(n, r)
	}
}

// summarizes reports whether the Slice n takes the first or the last place of what
// layers have made of a sequence. Such a place commonly stands for the whole.
func (t *Trace) summarizes(n *ir.Node) bool {
	x := n.Args[0]
	for axis, size := range x.Shape {
		start := n.Attrs.Start[axis]
		oneEnd := size > 1 && n.Results[0].Shape[axis] == 1 && (start == 0 || start == size-1)
		if oneEnd && t.layered(x) && t.layouts.Of(x)[axis].Kind() != axes.Learned {
			return true
		}
	}
	return false
}

// ahead returns r, on whose way n reads later places. The op nearest to the prediction is kept.
func (r Read) ahead(n *ir.Node) Read {
	if r.Ahead == nil {
		r.Ahead = n
	}
	return r
}

// addOpen notes that x is read wherever mask, which has its shape, passes the test.
func (t *Trace) addOpen(x *ir.Value, r Read, mask *ir.Value, test func(number) bool) {
	if !t.fromData(x) {
		return
	}
	for _, b := range t.open(mask, r.Box, -1, test) {
		t.add(x, r, b)
	}
}

func (t *Trace) elementwise(n *ir.Node, r Read) {
	switch {
	case t.corrupts(n), t.narrows(n):
	case n.Op == ir.Select:
		t.addOpen(n.Args[1], r, n.Args[0], nonzero)
		t.addOpen(n.Args[2], r, n.Args[0], zero)
	case n.Op == ir.Mul && n.Args[0] != n.Args[1]:
		t.addOpen(n.Args[0], r, n.Args[1], nonzero)
		t.addOpen(n.Args[1], r, n.Args[0], nonzero)
	case n.Results[0].DType == ir.Bool && n.Call != "OneHot": // a mask tells little of what it is made from
	default:
		for _, arg := range n.Args {
			t.add(arg, r, r.Box)
		}
	}
}

// corrupts reports whether n hides or disturbs the input before the first layer, as a
// denoiser's or a masked language model's ops do.
func (t *Trace) corrupts(n *ir.Node) bool {
	y := n.Results[0]
	if t.layered(y) || len(n.Args) == 1 || n.Call == "Embedding" {
		return false
	}
	source := t.layouts.Source(y)
	if n.Call == "Dropout" {
		return !source.Has(axes.Params) // that of an embedding leaves enough to tell the token
	}
	if n.Op == ir.Select {
		return t.layouts.Source(n.Args[0]) != 0
	}
	both := t.fromData(n.Args[0]) && t.fromData(n.Args[1])
	embeddings := n.Op == ir.Add && t.layouts.Source(n.Args[0]).Has(axes.Params) && t.layouts.Source(n.Args[1]).Has(axes.Params)
	return source.Has(axes.Noise) || both && !embeddings && n.Call != "RMSNorm"
}

// narrows reports whether n lets only part of a code through, as the noise of a
// variational model and the straight-through estimator of a quantizer do.
func (t *Trace) narrows(n *ir.Node) bool {
	if n.Op != ir.Add && n.Op != ir.Mul {
		return false
	}
	x, y := n.Args[0], n.Args[1]
	if t.layouts.Source(x).Has(axes.Noise) != t.layouts.Source(y).Has(axes.Noise) {
		return true
	}
	return n.Op == ir.Add && (x.Op() == ir.Detach || y.Op() == ir.Detach)
}

// product follows the operand i of a Dot, for which the other one acts as a mask.
func (t *Trace) product(n *ir.Node, r Read, i int) {
	x, other, f := n.Args[i], n.Args[1-i], n.Attrs.Formula
	if !t.fromData(x) {
		return
	}
	letters := [2]string{f.X, f.Y}
	mine, theirs := letters[i], letters[1-i]
	// spans gives the axes that have the letters their spans in the result, or else in b.
	spans := func(v *ir.Value, letters string, b Box) Box {
		box := Whole(v.Shape)
		for axis, letter := range letters {
			if k := strings.IndexRune(theirs, letter); k >= 0 && b != nil {
				box[axis] = b[k]
			} else if k := strings.IndexRune(f.Out, letter); k >= 0 {
				box[axis] = r.Box[k]
			}
		}
		return box
	}
	keys := strings.LastIndexFunc(theirs, func(letter rune) bool { return !strings.ContainsRune(f.Out, letter) })
	queries := strings.LastIndexFunc(theirs, func(letter rune) bool { return !strings.ContainsRune(mine, letter) })
	weights := spans(other, theirs, nil)
	layer := !t.fromData(other) && t.layouts.Source(other).Has(axes.Params)
	attends := keys >= 0 && queries >= 0 && other.Shape[keys] == other.Shape[queries]
	if attends && layer {
		// A layer may mix the places of embedded tokens, as attention does.
		l := t.layouts.Of(x)
		hasFeatures := slices.ContainsFunc(l, func(a axes.Axis) bool { return a.Kind() == axes.Learned })
		along := strings.IndexByte(mine, theirs[keys])
		attends = hasFeatures && along >= 0 && l[along].Kind() == axes.Data
	} else if attends {
		l := t.layouts.Of(other)
		attends = l[queries].Kind() != axes.Learned && l[keys].Kind() != axes.Learned
	}
	if layer {
		r.Layers++
	}
	switch {
	case attends && t.inPlace:
		r.Layers++
		t.add(x, r, spans(x, mine, weights.with(keys, weights[queries])))
		return
	case !layer && !attends && t.fromData(other):
		// Scores are left out, since the values tell as much. So is attention to another sequence.
		return
	}
	open := t.open(other, weights, keys, nonzero)
	for _, b := range open {
		way := r
		if attends && b[keys].Hi > weights[queries].Hi && r.Ahead == nil {
			way.Ahead, way.Masked = n, t.pattern(other)&(1<<keys) != 0
		}
		t.add(x, way, spans(x, mine, b))
	}
}

func (t *Trace) convolution(n *ir.Node, r Read) {
	x, w, a := n.Args[0], n.Args[1], n.Attrs
	r.Layers++
	// Of several groups, that of the last filter is followed.
	perGroup := w.Shape[0] / a.Groups
	group := (r.Box[1].Hi - 1) / perGroup
	filters := Whole(w.Shape).with(0, Span{max(r.Box[1].Lo, group*perGroup), r.Box[1].Hi})
	for _, taps := range t.open(w, filters, w.Rank()-1, nonzero) {
		from, way := r.Box.with(1, taps[1].shifted(group*w.Shape[1])), r
		if t.inPlace {
			t.convolveInPlace(n, r, from, taps)
			continue
		}
		for i := range a.Step {
			from[2+i] = covered(r.Box[2+i], taps[2+i], a.Step[i], a.Dilate[i]).shifted(-a.Low[i]).within(x.Shape[2+i])
			if from[2+i].Hi > r.Box[2+i].Hi && !paddedBefore(x) {
				way = r.ahead(n)
			}
		}
		t.add(x, way, from)
	}
}

// convolveInPlace follows a convolution that keeps its input's places, counted from the
// first. One that is padded only before them may have more results than that.
func (t *Trace) convolveInPlace(n *ir.Node, r Read, from, taps Box) {
	x := n.Args[0]
	for x.Op() == ir.Pad {
		x = x.Def.Args[0]
	}
	for i, step := range n.Attrs.Step {
		if step != 1 || n.Results[0].Shape[2+i] < x.Shape[2+i] {
			return
		}
	}
	for axis, size := range x.Shape {
		from[axis] = from[axis].within(size)
	}
	if t.pattern(n.Args[1]) == 0 || t.readsCentre(n, taps) {
		t.add(x, r, from)
		for v := n.Args[0]; v != x; v = v.Def.Args[0] {
			t.reads[v] = []Read{} // for Through: it is on the way, though it is stepped over
		}
	}
}

// readsCentre reports whether the taps of a masked kernel hold the one at its own place.
func (t *Trace) readsCentre(n *ir.Node, taps Box) bool {
	for i, low := range n.Attrs.Low {
		if own := low / n.Attrs.Dilate[i]; n.Args[0].Op() == ir.Pad || own < taps[2+i].Lo || own >= taps[2+i].Hi {
			return false
		}
	}
	return true
}

// paddedBefore reports whether x is padded as for a causal window.
func paddedBefore(x *ir.Value) bool {
	return x.Op() == ir.Concat || x.Op() == ir.Pad && slices.Max(x.Def.Attrs.High) == 0
}

// control follows a Checkpoint, a Cond, a Vmap or a Scan.
func (t *Trace) control(n *ir.Node) {
	if n.Op == ir.While {
		return
	}
	carries, count := n.Attrs.Carries, n.Attrs.Count
	for _, body := range n.Regions {
		if n.Op != ir.Scan && n.Op != ir.Vmap {
			results := make([][]Read, len(n.Results))
			for i, v := range n.Results {
				results[i] = t.reads[v]
			}
			t.iteration(n, body, results, Span{})
			continue
		}
		for i, v := range n.Results {
			for _, r := range t.reads[v] {
				results, iterations := make([][]Read, len(n.Results)), at(count-1)
				switch {
				case i >= carries:
					iterations, r.Box = r.Box[0], r.Box[1:]
				case n.Attrs.Reverse:
					iterations, r.Pooled = at(0), true
				default:
					r.Pooled = true
				}
				results[i] = []Read{r}
				t.loop(n, results, iterations)
			}
		}
	}
}

// loop follows the results of some iterations, and the carries that these take from the iterations before.
func (t *Trace) loop(n *ir.Node, results [][]Read, iterations Span) {
	carried := t.iteration(n, n.Regions[0], results, iterations)
	// An LSTM's cell state is read by way of its hidden state, one iteration further back.
	for range 2 {
		if t.inPlace || n.Attrs.Carries == 0 {
			return
		}
		// What one iteration reads of its carries, the one before has made. Earlier iterations
		// than that count only once the same is read again.
		before, earlier := at(iterations.Hi-2), Span{0, iterations.Hi - 1}
		if n.Attrs.Reverse {
			before, earlier = at(iterations.Lo+1), Span{iterations.Lo + 1, n.Attrs.Count}
			for _, reads := range carried {
				for i := range reads {
					reads[i] = reads[i].ahead(n)
				}
			}
		}
		if iterations = before.within(n.Attrs.Count); iterations.size() <= 0 {
			return
		}
		next := t.iteration(n, n.Regions[0], carried, iterations)
		if slices.EqualFunc(next, carried, func(a, b []Read) bool { return len(a) > 0 || len(b) == 0 }) {
			t.iteration(n, n.Regions[0], next, earlier.within(n.Attrs.Count))
			return
		}
		carried = next
	}
}

// iteration follows the reads of a region's results to n's operands, and returns those of the carries.
func (t *Trace) iteration(n *ir.Node, body *ir.Region, results [][]Read, iterations Span) (carried [][]Read) {
	inner := &Trace{Tracer: t.Tracer, reads: map[*ir.Value][]Read{}, inPlace: t.inPlace, always: t.always}
	for i, reads := range results {
		for _, r := range reads {
			inner.add(body.Results[i], r, r.Box)
		}
	}
	inner.walk(body.Results...)
	args := n.Args[len(n.Args)-len(body.Params):]
	for i, p := range body.Params {
		if i < n.Attrs.Carries {
			carried = append(carried, inner.reads[p])
			continue
		}
		for _, r := range inner.reads[p] {
			if i < n.Attrs.Carries+n.Attrs.Scanned {
				r.Box = slices.Concat(Box{iterations}, r.Box)
			}
			t.add(args[i], r, r.Box)
		}
	}
	return carried
}
