package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Attention and its derivative. The attention pass makes them from the ops that a model
// spells out, so that the flash pass can compute them without ever holding all the scores.
const (
	// Attention (q, k, v, keep, terms...) is attention before it is normalised. q is
	// [batch..., queries, width], k is [batch..., keys, width] and v is [batch..., keys, out].
	// keep and the terms have the axes of the scores, [batch..., queries, keys], any of
	// which may have the size 1 instead. The region takes a score and the terms' elements
	// at its place, all scalars, and returns its logit:
	//
	//	logit = region(q·k, terms...)
	//	peak  = the greatest logit of each query, and at least the lowest finite float
	//	e     = exp(logit - peak)
	//	sum   = Σ e * keep * v
	//	total = Σ e
	//
	// The results are sum, total and peak. No gradient passes through peak, which cancels in
	// sum/total. The log-sum-exp is peak + log(total).
	Attention Op = "attention"

	// AttentionGrad (dsum, dtotal, peak, q, k, v, keep, terms...) returns the cotangents of an
	// Attention's operands, and computes its scores again to do so. The first region is the
	// Attention's. The second takes the cotangent of a logit and then the first's parameters,
	// and returns their cotangents. What is not a float gets zeros.
	AttentionGrad Op = "attention_grad"
)

// GradOperands is how many operands an [AttentionGrad] has before those of its [Attention].
const GradOperands = 3

// IsAttention reports whether op is [Attention] or [AttentionGrad]. Their regions are
// formulas for one element, to which neither operands nor results are bound whole.
//
// It is for gradc's own packages, and may change in any release.
func (op Op) IsAttention() bool { return op == Attention || op == AttentionGrad }

func inferAttention(n *Node) ([]Type, error) {
	if len(n.Regions) != 1 {
		return nil, fmt.Errorf("takes 1 region, not %d", len(n.Regions))
	}
	return attentionResults(n.Args, n.Regions[0])
}

func inferAttentionGrad(n *Node) ([]Type, error) {
	if len(n.Regions) != 2 {
		return nil, fmt.Errorf("takes 2 regions, not %d", len(n.Regions))
	}
	given, operands := typeOf(n.Args[:GradOperands]...), n.Args[GradOperands:]
	want, err := attentionResults(operands, n.Regions[0])
	if err != nil {
		return nil, err
	}
	if !equalTypes(given, want) {
		return nil, fmt.Errorf("the first operands must be %v, not %v", want, given)
	}
	params := typeOf(n.Regions[0].Params...)
	return typeOf(operands...), requireSignature(n.Regions[1], slices.Concat(params[:1], params), params)
}

func attentionResults(args []*Value, logit *Region) ([]Type, error) {
	q, k, v := args[0], args[1], args[2]
	if err := floats.require(args[:4]...); err != nil {
		return nil, err
	}
	if q.DType.IsHalf() {
		return nil, fmt.Errorf("takes f32 or f64, not %v", q.Type) // the sums, which are not normalised, would overflow
	}
	batch := q.Rank() - 2
	fits := func(x *Value) bool {
		return x.Rank() == q.Rank() && slices.Equal(x.Shape[:batch], q.Shape[:batch]) && x.Elements() > 0
	}
	if batch < 0 || !fits(q) || !fits(k) || !fits(v) || k.Shape[batch+1] != q.Shape[batch+1] || k.Shape[batch] != v.Shape[batch] {
		return nil, fmt.Errorf("%v, %v and %v are not the queries, keys and values of one batch, or are empty", q.Type, k.Type, v.Type)
	}
	rows := slices.Clip(q.Shape[:batch+1])
	scores := append(rows, k.Shape[batch])
	for _, x := range args[3:] {
		if !slices.EqualFunc(x.Shape, scores, func(size, full int) bool { return size == full || size == 1 }) {
			return nil, fmt.Errorf("%v does not stretch to the scores %v", x.Type, scores)
		}
	}
	params := []Type{{DType: q.DType}}
	for _, term := range args[4:] {
		params = append(params, Type{DType: term.DType})
	}
	perQuery := Type{DType: q.DType, Shape: rows}
	sum := Type{DType: q.DType, Shape: append(rows, v.Shape[batch+1])}
	return []Type{sum, perQuery, perQuery}, requireSignature(logit, params, params[:1])
}

func requireSignature(r *Region, params, results []Type) error {
	if !equalTypes(typeOf(r.Params...), params) || !equalTypes(typeOf(r.Results...), results) {
		return fmt.Errorf("a region must take %v and return %v", params, results)
	}
	return nil
}

// verifyFormula checks that r has only constants and pure elementwise ops, on scalars.
func verifyFormula(r *Region) error {
	for _, n := range r.Nodes {
		if n.Op != Const && !n.Op.Is(Elementwise) || n.Op.Is(Effect) || n.Results[0].Rank() != 0 {
			return errors.New("its regions may hold only elementwise ops on scalars, and no checks")
		}
	}
	return nil
}
