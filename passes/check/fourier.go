package check

import (
	"fmt"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
)

// Package fft is made of ordinary ops, and its complex numbers are pairs along a last axis.
// So no type tells them from other tensors, and these checks go by the calls that made them.

// partwiseProducts finds a convolution by transforms that was ported with Mul for PyTorch's *. Between
// a transform and its inverse, only that can be meant by the product of two spectra.
func (f *function) partwiseProducts() {
	for _, n := range f.nodes {
		if n.Op != ir.Mul || n.Call != "Mul" {
			continue
		}
		first, second := transformOf(n.Args[0]), transformOf(n.Args[1])
		if first == nil || second == nil || !f.isInverted(n.Results[0], inverseReach) {
			continue
		}
		f.c.report(diag.Diagnostic{
			Code:     diag.PartwiseProduct,
			Severity: diag.Warning,
			Pos:      n.Pos,
			Message:  "partwise product: this Mul multiplies two spectra's real parts, and their imaginary parts, which is not their complex product",
			Related: []diag.Related{
				note(first.Pos, "the first comes from this %s", first.Call),
				note(second.Pos, "the second comes from this %s", second.Call),
			},
			Fixes: []string{"write fft.Mul(z, w) in place of z.Mul(w)", "if this is meant, call Allow(diag.PartwiseProduct) on the product"},
		}, n.Results[0])
	}
}

func hasPairs(v *ir.Value) bool { return v.Rank() > 0 && v.Shape[v.Rank()-1] == 2 }

// keepsParts reports whether n takes the real parts of its operand x to
// the real parts of its result, and the imaginary parts to the imaginary ones.
func keepsParts(n *ir.Node, x *ir.Value) bool {
	if len(n.Results) != 1 || !hasPairs(x) || !hasPairs(n.Results[0]) {
		return false
	}
	parts := x.Rank() - 1
	swaps := n.Op == ir.Slice && n.Attrs.Step[parts] < 0
	return !swaps && n.ResultAxis(slices.Index(n.Args, x), parts) == n.Results[0].Rank()-1
}

// transformOf returns the last node of the transform whose result, or its conjugate, v is a view of, or nil.
func transformOf(v *ir.Value) *ir.Node {
	for ; v.Def != nil && hasPairs(v); v = v.Def.Args[0] {
		switch n := v.Def; {
		case slices.Contains([]string{"FFT", "FFT2", "RFFT", "RFFT2", "STFT", "Conj"}, n.Call):
			return n
		case !n.Op.Is(ir.View|ir.Marker) || !keepsParts(n, n.Args[0]):
			return nil
		}
	}
	return nil
}

// inverseReach is how many ops may lie between a product and its inverse transform.
const inverseReach = 4

// isInverted reports whether the pairs in v reach an inverse transform as they are, but for sums and factors.
//
// A program that swaps, splits or sums the parts knows what they are. It is working
// out a complex product by hand, in which the product of like parts is one term.
func (f *function) isInverted(v *ir.Value, reach int) bool {
	inverted := false
	for _, n := range f.users[v] {
		switch {
		case slices.Contains([]string{"IFFT", "IFFT2", "IRFFT", "IRFFT2", "ISTFT"}, n.Call):
			inverted = true
		case slices.Contains([]string{"Abs", "Power", "Angle"}, n.Call): // these take v for a complex number too
		case !keepsParts(n, v):
			return false
		case reach > 0 && isLinear(n):
			inverted = inverted || f.isInverted(n.Results[0], reach-1)
		}
	}
	return inverted
}

// isLinear reports whether n only arranges, sums or scales.
func isLinear(n *ir.Node) bool {
	switch n.Op {
	case ir.Add, ir.Sub, ir.Neg, ir.Mul, ir.Div, ir.Sum, ir.Mean, ir.Dot, ir.Convert:
		return true
	}
	return copied(n) != nil
}

// emptyBands finds mel filters that are so narrow that they fall between two bins.
func (f *function) emptyBands() {
	for _, n := range f.nodes {
		if n.Op != ir.Const || n.Call != "MelFilters" || n.Results[0].Rank() != 2 {
			continue
		}
		filters := n.Attrs.Data
		bands := filters.Shape[1]
		filled := map[int]bool{}
		for i := range filters.Elements() {
			if filters.At(i) != 0 {
				filled[i%bands] = true
			}
		}
		if len(filled) == bands {
			continue
		}
		f.c.report(diag.Diagnostic{
			Code:     diag.EmptyBand,
			Severity: diag.Warning,
			Pos:      n.Pos,
			Message: fmt.Sprintf("empty band: no bin lies in %d of these %d mel bands, so their power is 0 for every sound",
				bands-len(filled), bands),
			Fixes: []string{"use fewer bands, or longer frames", "if a published model was trained so, call Allow(diag.EmptyBand) on the filters"},
		}, n.Results[0])
	}
}
