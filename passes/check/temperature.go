package check

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/attr"
)

// This file finds cosines that are shrunk on their way to a softmax over classes, as when they
// are multiplied by a temperature. No weight can make up for that, since a cosine is bounded.
//
// Cosines that are not scaled at all are left alone: they are a poor choice, but a published one.
// So are soft targets, which may be as flat as the prediction.

// scaledCosines describes logits that are cosines times a bounded factor. It is zero for any others.
type scaledCosines struct {
	bound float64  // on their magnitude
	scale *ir.Node // the last op that shrank them, or nil
}

// shrunkCosines reports the terms that take such logits, with labels.
func (o *objective) shrunkCosines() {
	var known memo[*ir.Value, scaledCosines]
	for _, t := range o.terms {
		logits := o.logitsOf(t)
		if logits == nil {
			continue
		}
		c := o.cosines(logits, &known)
		if c.scale == nil || c.bound >= 0.99 || o.f.c.blamed[c.scale] { // factors that cancel may round to less than 1
			continue
		}
		o.f.c.blamed[c.scale] = true
		fix := "divide the cosines by the temperature, in place of multiplying"
		if c.scale.Op == ir.Div {
			fix = "multiply the cosines by a scale above 1, in place of dividing"
		}
		o.f.c.report(diag.Diagnostic{
			Code:     diag.DoubleSquash,
			Severity: diag.Warning,
			Pos:      c.scale.Pos,
			Message: fmt.Sprintf("double squash: this %s shrinks cosines to logits within ±%.3g, so no class can become more than %.3g times as likely as another",
				called(c.scale), c.bound, math.Exp(2*c.bound)),
			Related: []diag.Related{note(t.value.Def.Pos, "this %s compares their softmax with the labels", called(t.value.Def))},
			Fixes:   []string{fix, "if this is meant, call Allow(diag.DoubleSquash) on the logits"},
		}, logits, o.loss)
	}
}

// logitsOf returns the logits of t if it is a cross-entropy with labels, and otherwise nil.
func (o *objective) logitsOf(t lossTerm) *ir.Value {
	if t.prediction == nil {
		return nil
	}
	marksClasses := func(n *ir.Node) bool { return n.Op == ir.Expect && n.Attrs.Name == attr.Classes }
	picksClass := t.kind == likelihoodTerm && (t.labels == nil || isIndicator(t.labels))
	if !picksClass && !slices.ContainsFunc(callOf(t.value.Def), marksClasses) {
		return nil
	}
	switch p := arranged(t.prediction); {
	case p.Op() == ir.LogSoftmax, p.Op() == ir.Softmax:
		return p.Def.Args[0]
	case picksClass, t.value.Def.Call == "CrossEntropy":
		return p
	}
	return nil
}

// cosines describes v. It overlooks the places that a mask hides, such as a similarity matrix's diagonal.
func (o *objective) cosines(v *ir.Value, known *memo[*ir.Value, scaledCosines]) scaledCosines {
	return known.get(o.f.source(v), func(v *ir.Value) scaledCosines {
		n := v.Def
		switch {
		case n == nil:
			return scaledCosines{}
		case isOneCosine(n):
			return scaledCosines{bound: 1}
		case n.Op == ir.Mul, n.Op == ir.Div:
			return o.scaled(n, known)
		}
		parts := copied(n)
		if n.Op == ir.Convert {
			parts = n.Args
		}
		var widest scaledCosines
		for _, x := range parts {
			if k, ok := o.f.uniform(x); ok && k <= hiddenScore {
				continue
			}
			c := o.cosines(x, known)
			if c.bound == 0 {
				return scaledCosines{}
			}
			if c.bound > widest.bound {
				widest = c
			}
		}
		return widest
	})
}

// scaled describes the result of a product or a quotient.
func (o *objective) scaled(n *ir.Node, known *memo[*ir.Value, scaledCosines]) scaledCosines {
	c := o.cosines(n.Args[0], known)
	factor := n.Args[1]
	if c.bound == 0 && n.Op == ir.Mul {
		c = o.cosines(n.Args[1], known)
		factor = n.Args[0]
	}
	if c.bound == 0 || o.data[factor] { // a gate or a mask
		return scaledCosines{}
	}
	size := o.f.span(factor).abs(n)
	gain := size.hi
	if n.Op == ir.Div {
		gain = 1 / size.lo
	}
	c.bound = product(c.bound, gain)
	if gain < 1 {
		c.scale = n
	}
	return c
}
