package optim

import (
	"strings"

	"github.com/gradc/gradc/builder"
)

// A watcher keeps the statistics that [Watch] asks for. They are states, not outputs, so that a
// function's arguments are the same with and without them, and so that the host finds them by name.
type watcher struct{ layers []watchedLayer }

type watchedLayer struct {
	name                  string
	gradNorm, updateRatio *builder.Variable
}

// An update is what a step did to one parameter.
type update struct {
	param               string
	grad, before, after builder.Tensor
}

// layerOf returns a parameter's scope, or its own name if it has none.
func layerOf(param string) string {
	if dot := strings.LastIndexByte(param, '.'); dot > 0 {
		return param[:dot]
	}
	return param
}

func newWatcher(g *builder.Graph, params []trained) *watcher {
	g = g.Scope("watch").WithType(g.DType().Widened())
	w := &watcher{}
	seen := map[string]bool{}
	for _, p := range params {
		name := layerOf(p.Name())
		if seen[name] {
			continue
		}
		seen[name] = true
		w.layers = append(w.layers, watchedLayer{
			name:        name,
			gradNorm:    g.Scope("grad_norm").State(name, builder.Fill(0)),
			updateRatio: g.Scope("update_ratio").State(name, builder.Fill(0)),
		})
	}
	return w
}

func (w *watcher) record(updates []update) {
	byLayer := map[string][]update{}
	for _, u := range updates {
		byLayer[layerOf(u.param)] = append(byLayer[layerOf(u.param)], u)
	}
	for _, layer := range w.layers {
		if updates := byLayer[layer.name]; len(updates) > 0 {
			layer.record(updates)
		}
	}
}

func (l watchedLayer) record(updates []update) {
	norm := func(of func(update) builder.Tensor) builder.Tensor {
		var squares []builder.Tensor
		for _, u := range updates {
			squares = append(squares, of(u).Detach().Square().Sum().To(l.gradNorm.DType()))
		}
		return builder.Stack(0, squares...).Sum().Sqrt()
	}
	size := norm(func(u update) builder.Tensor { return u.before })
	change := norm(func(u update) builder.Tensor { return u.after.Sub(u.before) })
	l.gradNorm.Assign(norm(func(u update) builder.Tensor { return u.grad }))
	l.updateRatio.Assign(change.Div(builder.Where(size.Gt(0), size, 1)))
}
