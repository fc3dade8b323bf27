package wiring

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/axes"
)

// This file reports ops that line up two axes of one size which hold different things,
// such as scores folded as batch·heads with a mask folded as heads·batch.

// misalignments reports the first such op, since the later ones follow from it.
func (f *function) misalignments() bool {
	for _, n := range f.nodes {
		if !n.Op.Is(ir.Elementwise) && n.Op != ir.Dot && n.Op != ir.Concat && n.Op != ir.Gather {
			continue
		}
		first := slices.IndexFunc(n.Args, f.fromData)
		for other := first + 1; other < len(n.Args); other++ {
			if f.fromData(n.Args[other]) && f.misaligned(n, first, other) {
				return true
			}
		}
	}
	return false
}

// misaligned judges the axes of n's operands i and j that become one axis of its result.
func (f *function) misaligned(n *ir.Node, i, j int) bool {
	x, y := n.Args[i], n.Args[j]
	for p, a := range f.Of(x) {
		to := n.ResultAxis(i, p)
		if to < 0 || n.Op == ir.Concat && to == n.Attrs.Axis {
			continue
		}
		for q, b := range f.Of(y) {
			if n.ResultAxis(j, q) != to || slices.Equal(a, b) {
				continue
			}
			if o := displaced(a, b); o != nil {
				f.reportFolds(n, o, x, y, a, b)
				return true
			}
			if f.crossed(n, a, y, b) || f.crossed(n, b, x, a) {
				return true
			}
		}
	}
	return false
}

// displaced returns an axis of an input that is a factor of both a and b, at different strides.
func displaced(a, b axes.Axis) *axes.Origin {
	if len(a) < 2 || len(b) < 2 || pairsAll(a, b) || pairsAll(b, a) {
		return nil
	}
	sameSizes := slices.EqualFunc(a, b, func(f, g axes.Factor) bool { return f.Size == g.Size })
	for i, f := range a {
		if f.Kind != axes.Data || f.Cut != nil {
			continue
		}
		found, inPlace := false, false
		for j, g := range b {
			// Two inputs' axes that never met elsewhere are known to be one only by their size.
			alike := f.Root() == g.Root() || !sameSizes && g.Kind == axes.Data && f.Input != g.Input && (f.Root().Name == "" || g.Root().Name == "")
			if !alike || f.Size != g.Size || g.Cut != nil {
				continue
			}
			inPlace = inPlace || a[i+1:].Size() == b[j+1:].Size()
			// Each against a repetition of the other makes all pairs.
			pairs := sameSizes && a[j].Kind <= axes.Unknown && b[i].Kind <= axes.Unknown
			found = found || !pairs
		}
		if found && !inPlace {
			return f.Origin
		}
	}
	return nil
}

// pairsAll reports whether tiled is m copies of n rows, and spread is m rows with n copies of each.
// Each row of one then meets each row of the other once, however the rows were folded.
func pairsAll(tiled, spread axes.Axis) bool {
	// The pairs may be made within each sample.
	for len(tiled) > 2 && len(spread) > 2 && tiled[0] == spread[0] {
		tiled = tiled[1:]
		spread = spread[1:]
	}
	outer, inner := tiled[0], spread[len(spread)-1]
	return outer.Kind == axes.Blank && inner.Kind == axes.Blank && outer.Size*inner.Size == tiled.Size()
}

func (f *function) reportFolds(n *ir.Node, o *axes.Origin, x, y *ir.Value, a, b axes.Axis) {
	code, title := diag.ScrambledAxes, "scrambled axes"
	if o.Root() == f.batch || f.batch == nil && o.Axis == 0 {
		code, title = diag.MixedSamples, "mixed samples"
	}
	d := warning(code, n, "%s: this %s lines up axes that are folded in different orders, %s and %s", title, called(n), f.folding(a), f.folding(b))
	for _, v := range []*ir.Value{x, y} {
		if fold := f.foldOf(v); fold != nil {
			d.Related = append(d.Related, diag.Related{Pos: fold.Pos, Message: fmt.Sprintf("this %s folds %v", called(fold), fold.Results[0].Type)})
		}
	}
	fix := "put the axes of both in one order, with Transpose, before they are merged"
	switch {
	case a[0].Kind == axes.Blank || b[0].Kind == axes.Blank:
		fix = "use RepeatInterleave in place of Repeat, so that the copies of each row lie together"
	case a[len(a)-1].Kind == axes.Blank || b[len(b)-1].Kind == axes.Blank:
		fix = "use Repeat in place of RepeatInterleave, so that whole copies follow each other"
	}
	f.warn(d, n, fix)
}

// folding returns a as in "(batch 8 × 2)".
func (f *function) folding(a axes.Axis) string {
	words := make([]string, len(a))
	for i, factor := range a {
		words[i] = fmt.Sprint(factor.Size)
		if factor.Root() == f.batch {
			words[i] += " samples"
		} else if factor.Kind == axes.Blank {
			words[i] += " copies"
		}
	}
	return "(" + strings.Join(words, " × ") + ")"
}

// foldOf returns the reshape that merged the axes of v, or nil.
func (f *function) foldOf(v *ir.Value) *ir.Node {
	folded := func(v *ir.Value) bool {
		return slices.ContainsFunc(f.Of(v), func(a axes.Axis) bool { return len(a) > 1 })
	}
	for v.Def != nil {
		i := slices.IndexFunc(v.Def.Args, folded)
		if i < 0 {
			return v.Def
		}
		v = v.Def.Args[i]
	}
	return nil
}

// crossed reports it if a is the batch, and b, an axis of y, is another axis of an input that has the batch.
// Only sizes that happen to be equal let that compile.
func (f *function) crossed(n *ir.Node, a axes.Axis, y *ir.Value, b axes.Axis) bool {
	if !f.declared || !f.isBatch(a) || f.isBatch(b) || b.Whole() == nil || b.Kind() != axes.Data || !f.learned(y) {
		return false
	}
	input := f.Of(b[0].Input)
	if count(input, f.batch) == 0 || len(input) == 2 && !b[0].Input.DType.IsInt() { // a matrix may pair the samples
		return false
	}
	d := warning(diag.MixedSamples, n, "mixed samples: this %s lines up the batch with %s, which only happens to have the same size",
		called(n), f.describe(b[0].Origin))
	f.warn(d, n, "declare the batch with a size of its own, so that a shape error shows the op that takes the wrong axis")
	return true
}
