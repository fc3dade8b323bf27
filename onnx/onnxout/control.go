package onnxout

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/onnx/onnxpb"
)

// inner returns a graph to go inside g.
func (g *graph) inner() *graph {
	return &graph{Graph: &onnxpb.Graph{Name: g.claim("body")}, names: g.names, values: map[*ir.Value]string{}}
}

func (g *graph) input(t ir.Type) string {
	name := g.claim("input")
	g.Inputs = append(g.Inputs, portOf(name, t))
	return name
}

// result makes x an output. That must be a value of this very graph.
func (g *graph) result(x string, t ir.Type) {
	g.Outputs = append(g.Outputs, portOf(g.op("Identity", nil, x), t))
}

// finish writes r, on the named operands, as the rest of g.
func (g *graph) finish(r *ir.Region, args []string) *onnxpb.Graph {
	for i, p := range r.Params {
		g.values[p] = args[i]
	}
	for _, v := range r.Results {
		g.result(g.value(v), v.Type)
	}
	return g.Graph
}

func (g *graph) cond(n *ir.Node) []string {
	args := g.all(n.Args)
	then, otherwise := g.inner().finish(n.Regions[0], args[1:]), g.inner().finish(n.Regions[1], args[1:])
	return g.node("If", attrs{set("then_branch", then), set("else_branch", otherwise)}, len(n.Results), args[0])
}

var (
	turnType = ir.Type{DType: ir.I64}
	flagType = ir.Type{DType: ir.Bool}
)

// scan is a Loop, since ONNX's Scan needs something to go through.
func (g *graph) scan(n *ir.Node) []string {
	a, args, body := *n.Attrs, g.all(n.Args), g.inner()
	iteration, params := body.input(turnType), slices.Clone(args)
	body.result(body.input(flagType), flagType)
	if a.Reverse {
		iteration = body.op("Sub", nil, body.number(ir.I64, float64(a.Count-1)), iteration)
	}
	for i := range a.Carries + a.Scanned {
		if i < a.Carries {
			params[i] = body.input(n.Args[i].Type)
		} else {
			params[i] = body.op("Gather", nil, args[i], iteration)
		}
	}
	inputs := append([]string{g.number(ir.I64, float64(a.Count)), g.number(ir.Bool, 1)}, args[:a.Carries]...)
	results := slices.Clone(g.node("Loop", attrs{set("body", body.finish(n.Regions[0], params))}, len(n.Results), inputs...))
	for i := a.Carries; a.Reverse && i < len(results); i++ {
		results[i] = g.flip(results[i])
	}
	return results
}

func (g *graph) while(n *ir.Node) []string {
	args, body, carries := g.all(n.Args), g.inner(), n.Attrs.Carries
	params := slices.Clone(args)
	body.input(turnType)
	for i := range carries {
		params[i] = body.input(n.Args[i].Type)
	}
	results := []string{g.number(ir.Bool, 0)} // the condition, once the loop has ended
	if carries == 1 {
		return results
	}
	return append(results, g.node("Loop", attrs{set("body", body.finish(n.Regions[0], params))}, carries-1, append([]string{""}, args[:carries]...)...)...)
}
