package importer

import (
	"slices"
	"strings"

	"github.com/gradc/gradc/ir"
)

// A class whose name is a string is known by its place among the names. Such a value
// keeps the names, and only ops that pick and arrange elements may read it.

var moversOfClasses = []string{"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Gather", "ArrayFeatureExtractor"}

// Classes returns the strings that the integers of the i-th output stand for, or nil.
func (p *Program) Classes(i int) []string { return p.main.results[i].names() }

func (v *value) names() []string {
	if v == nil {
		return nil
	}
	return v.classes
}

func indicesOf(names []string) *ir.Array {
	return ir.ArrayOf(generate(len(names), func(i int) int64 { return int64(i) }), len(names))
}

// classesOf returns the names that the node's i-th result keeps.
func (n *node) classesOf(i int) []string {
	if names, _ := n.attrs["classlabels_strings"].([]string); strings.HasSuffix(n.kind, "Classifier") && i == 0 && len(names) > 0 {
		return names
	}
	if slices.Contains(moversOfClasses, n.kind) {
		return at(n.in, 0).names()
	}
	return nil
}

// readsStrings reports whether the node would need the names themselves.
func (n *node) readsStrings() bool {
	read := slices.Clone(n.in)
	if len(read) > 0 && slices.Contains(moversOfClasses, n.kind) {
		read = read[1:]
	}
	for _, g := range n.graphs {
		read = append(read, g.results...)
	}
	return slices.ContainsFunc(read, func(v *value) bool { return v.names() != nil })
}
