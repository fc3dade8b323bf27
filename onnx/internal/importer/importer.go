// Package importer turns an ONNX graph into builder calls.
//
// [Link] resolves the file's names, inlines its functions, keeps what the outputs
// need, and finds the values that decide shapes. [Program.Run] then looks each node
// up in a table of ops, which is spread over files by topic. Sizes are concrete, so
// a program runs again for each size, and evaluates on demand what decides a shape.
package importer

import (
	"maps"
	"slices"

	"github.com/gradc/gradc/builder"
)

// The versions of the standard's opset that can be imported.
const (
	OldestOpset = 7
	NewestOpset = 29
)

// The other domains that have ops here.
const (
	runtimeDomain = "com.microsoft" // onnxruntime's
	mlDomain      = "ai.onnx.ml"
)

// newestVersions has the last version of each of those that can be imported.
var newestVersions = map[string]int{runtimeDomain: 1, mlDomain: 5}

type tensor = builder.Tensor

// An op is a row of the table.
type op struct {
	build func(c *call) []tensor

	fixed    []int // the inputs whose values are needed while the graph is built
	settings []int // those in which a lone number is no weight
	states   []int // those that are not trained
	typeOnly []int // those of which only the type matters
}

func many(build func(c *call) []tensor) op { return op{build: build} }

func one(build func(c *call) tensor) op {
	return many(func(c *call) []tensor { return []tensor{build(c)} })
}

func unary(f func(x tensor) tensor) op { return one(func(c *call) tensor { return f(c.in(0)) }) }

func binary(f func(x tensor, y builder.Operand) tensor) op {
	return one(func(c *call) tensor { return f(c.in(0), c.in(1)) })
}

func (o op) fixing(inputs ...int) op  { o.fixed = inputs; return o }
func (o op) setBy(inputs ...int) op   { o.settings = inputs; return o }
func (o op) keeping(inputs ...int) op { o.states = inputs; return o }
func (o op) typedBy(inputs ...int) op { o.typeOnly = inputs; return o }

// A Topic is a part of the table of ops.
type Topic struct {
	Name   string
	Domain string // of its ops; the standard's is ""
	ops    map[string]op
}

// Ops returns the names of the topic's ops, sorted.
func (t Topic) Ops() []string { return slices.Sorted(maps.Keys(t.ops)) }

// Topics is the table of ops.
var Topics = []Topic{
	{"Arithmetic and logic", "", arithmeticOps},
	{"Activations", "", activationOps},
	{"Constants", "", constantOps},
	{"Shapes", "", shapeOps},
	{"Indexing", "", indexOps},
	{"Reductions and sorting", "", reductionOps},
	{"Products", "", productOps},
	{"Convolution and pooling", "", windowOps},
	{"Norms, dropout and losses", "", layerOps},
	{"Resampling", "", samplingOps},
	{"Recurrent layers", "", recurrentOps},
	{"Attention", "", attentionOps},
	{"Signals", "", signalOps},
	{"Control flow", "", controlOps},
	{"Sized by their inputs' values", "", sizedOps},
	{"Quantization", "", quantizeOps},
	{"Quantized products", "", integerOps},
	{"Quantized", runtimeDomain, qlinearOps},
	{"Quantized in blocks", runtimeDomain, blockOps},
	{"Fused layers", runtimeDomain, fusedOps},
	{"Fused attention", runtimeDomain, fusedAttentionOps},
	{"Classical models", mlDomain, classicalOps},
}

func lookup(domain, name string) (op, bool) {
	for _, t := range Topics {
		if o, ok := t.ops[name]; ok && t.Domain == domain {
			return o, true
		}
	}
	return op{}, false
}
