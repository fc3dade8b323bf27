package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
)

// This file finds two layers that one function joins otherwise than the function that trained them.
//
// The route of a layer's input is the layer before it, and the activations and norms since then:
//
//	Step:     out(dropout(gelu(hidden(x))))     hidden, GELU
//	Predict:  out(hidden(x))                    hidden
//
// A route overlooks what may differ between training and use: dropout, pooling, reshapes, constant
// factors, and whatever is added, such as noise or a residual connection. Any other op, such as
// a sample or a rounding, makes it unknown, and a layer with an unknown route is not judged.
// Nor are weights that are rewritten after training, since a norm may have been folded into them.

// routeSteps gives the family of each activation and norm. Those of a family stand in for each other
// on purpose, as a cheaper form does in deployment, or a smoother one for a saliency map.
var routeSteps = map[string]string{
	"ReLU": "ReLU", "ReLU6": "ReLU", "Softplus": "ReLU",
	"GELU": "GELU", "GELUTanh": "GELU",
	"SiLU": "SiLU", "Hardswish": "SiLU",
	"Sigmoid": "Sigmoid", "Hardsigmoid": "Sigmoid",
	"Tanh": "Tanh", "Softsign": "Tanh",
	"LeakyReLU": "LeakyReLU", "PReLU": "LeakyReLU",
	"ELU": "ELU", "CELU": "ELU", "SELU": "SELU", "Mish": "Mish",
	"LayerNorm": "LayerNorm", "RMSNorm": "RMSNorm", "BatchNorm": "BatchNorm", "GroupNorm": "GroupNorm", "InstanceNorm": "InstanceNorm",
}

// maxRouteSteps bounds a known route, which keeps the check linear.
const maxRouteSteps = 8

// A route is the way to a value from the latest layer before it.
type route struct {
	layer  *ir.Node     // nil if there is none
	weight *ir.Variable // the layer's, or nil if the route is unknown
	steps  []*ir.Node   // the first node of each call
}

// key is equal for two routes that do the same.
func (r route) key() routeKey {
	families := each(r.steps, func(n *ir.Node) string { return routeSteps[n.Call] })
	return routeKey{r.weight, strings.Join(slices.Compact(families), " ")}
}

type routeKey struct {
	from  *ir.Variable
	steps string
}

func (r route) String() string {
	if len(r.steps) == 0 {
		return "no activation or norm"
	}
	return strings.Join(each(r.steps, called), " and then ")
}

// A junction is one use of a layer, with the route of its input.
type junction struct {
	f      *function
	layer  *ir.Node
	weight *ir.Variable
	input  route
}

// layerMismatches reports the junctions that no function trains, between two layers that one does.
func (c *checker) layerMismatches(objectives []*objective) {
	trains := setOf(each(objectives, func(o *objective) *function { return o.f }))
	if len(trains) == 0 || len(trains) == len(c.funcs) {
		return
	}
	type link struct {
		to *ir.Variable
		routeKey
	}
	type pair struct{ from, to *ir.Variable }
	trained := map[link]bool{}
	example := map[pair]junction{}
	rewritten := map[*ir.Variable]bool{}
	var used []junction
	for _, f := range c.funcs {
		if !trains[f] {
			used = append(used, f.junctions()...)
			for _, update := range f.updates() {
				if update.Call == "Assign" { // not an optimizer's step
					rewritten[f.version[update.Results[0]]] = true
				}
			}
			continue
		}
		for _, j := range f.junctions() {
			trained[link{j.weight, j.input.key()}] = true
			example[pair{j.input.weight, j.weight}] = j
		}
	}
	type use struct {
		f *function
		pair
	}
	for _, uses := range groupBy(used, func(j junction) use { return use{j.f, pair{j.input.weight, j.weight}} }) {
		j := uses[0]
		if rewritten[j.input.weight] || rewritten[j.weight] {
			continue
		}
		model, ok := example[pair{j.input.weight, j.weight}]
		_, unknown := example[pair{nil, j.weight}]
		// A function that also takes the trained route compares the two.
		agrees := slices.ContainsFunc(uses, func(j junction) bool { return trained[link{j.weight, j.input.key()}] })
		// A table that meets itself compares its own rows, as in a search for similar words.
		if ok && !unknown && !agrees && j.input.weight != j.weight {
			c.reportMismatch(j, model)
		}
	}
}

func (c *checker) reportMismatch(j, trained junction) {
	layerName := func(v *ir.Variable) string { return strings.TrimSuffix(v.Name, ".weight") }
	d := diag.Diagnostic{
		Code:     diag.LayerMismatch,
		Severity: diag.Warning,
		Pos:      j.layer.Pos,
		Message: fmt.Sprintf("layer mismatch: between %s and %s, %s has %v, but %s trains them with %v",
			layerName(j.input.weight), layerName(j.weight), j.f.Name, j.input, trained.f.Name, trained.input),
		Fixes: []string{"apply the same ops in both, best by one Go function that both call",
			"if this is meant, call Allow(diag.LayerMismatch) on the layer's result"},
	}
	for _, side := range []junction{j, trained} {
		for _, n := range side.input.steps {
			d.Related = append(d.Related, note(n.Pos, "%s has this %s", side.f.Name, called(n)))
		}
	}
	if len(trained.input.steps) == 0 {
		d.Related = append(d.Related, note(trained.layer.Pos, "%s applies %s here", trained.f.Name, layerName(j.weight)))
	}
	c.report(d, j.layer.Results[0])
}

// junctions returns the uses of layers in f.
func (f *function) junctions() (all []junction) {
	for _, n := range f.nodes {
		if weight, input := f.layerOperands(n); weight != nil {
			all = append(all, junction{f, n, weight, f.route(input)})
		}
	}
	return all
}

// layerOperands returns the weight and the input of n, if it is a linear layer, a convolution or an embedding.
func (f *function) layerOperands(n *ir.Node) (weight *ir.Variable, input *ir.Value) {
	if n.Op != ir.Dot && n.Op != ir.Conv && n.Op != ir.ConvInput && n.Op != ir.Gather {
		return nil, nil
	}
	for i, x := range n.Args {
		if v := f.version[f.source(arranged(x))]; isParameter(v) {
			return v, n.Args[1-i]
		}
	}
	return nil, nil
}

func (f *function) route(v *ir.Value) route { return f.routes.get(f.source(v), f.findRoute) }

func (f *function) findRoute(v *ir.Value) route {
	n := v.Def
	if n == nil || f.version[v] != nil {
		return route{}
	}
	if weight, _ := f.layerOperands(n); weight != nil || len(n.Regions) > 0 {
		return route{layer: n, weight: weight}
	}
	// The route goes through the operand that comes from the latest layer.
	var r route
	forked := false
	for _, x := range n.Args {
		switch other := f.route(x); {
		case other.layer == nil:
		case other.layer == r.layer:
			forked = true
		case r.layer == nil || f.order[other.layer] > f.order[r.layer]:
			r = other
			forked = false
		}
	}
	switch {
	case r.weight == nil:
	case routeSteps[n.Call] != "":
		return r.through(n)
	case n.Call == "Dropout", isPooling(n), !forked && f.keepsRoute(n):
		return r
	}
	return route{layer: r.layer}
}

// through returns r after n, which is one of the nodes of an activation or a norm.
func (r route) through(n *ir.Node) route {
	switch last := len(r.steps) - 1; {
	case last >= 0 && r.steps[last].Call == n.Call:
		return r
	case len(r.steps) == maxRouteSteps:
		return route{layer: r.layer}
	}
	r.steps = append(slices.Clip(r.steps), n)
	return r
}

func isPooling(n *ir.Node) bool {
	return strings.Contains(n.Call, "MaxPool") || strings.Contains(n.Call, "AvgPool")
}

// isUniform reports whether v is one constant in every place.
func isUniform(v *ir.Value) bool {
	_, ok := rewrite.Uniform(v)
	return ok
}

// keepsRoute reports whether a route overlooks n.
func (f *function) keepsRoute(n *ir.Node) bool {
	switch n.Op {
	case ir.Mean:
		return true
	case ir.Add:
		// A shift by a constant turns one activation into another: sigmoid(x) = tanh(x/2)/2 + 1/2.
		return !slices.ContainsFunc(n.Args, isUniform)
	case ir.Convert:
		return n.Results[0].DType.IsFloat()
	case ir.Mul, ir.Div:
		return isUniform(n.Args[1])
	case ir.Select:
		return f.isDropout(n)
	}
	return n.Op.Is(ir.View | ir.Marker)
}
