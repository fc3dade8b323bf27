package ir

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A namer names the values of one function. A name is a stem, such as a layer's
// scope, and an op: "fc1.dot". Only values that share both are numbered, so a
// change to one layer renames nothing in the others.
type namer struct {
	names map[*Value]string
	stems map[*Value]string
	taken map[string]int // how many values have asked for each name
}

func nameValues(f *Func) map[*Value]string {
	nm := namer{map[*Value]string{}, map[*Value]string{}, map[string]int{}}
	for i, v := range f.Body.Params {
		p := f.Params[i]
		name := wordOf(cmp.Or(p.Name, paramWords[p.Role]))
		nm.give(v, name)
		if p.Role != RoleKey {
			nm.stems[v] = name
		}
	}
	nm.region(f.Body)
	return nm.names
}

func (nm namer) region(r *Region) {
	// A node without a scope takes an operand's stem, and failing that, as a
	// constant does, its first user's.
	for _, n := range r.Nodes {
		stem := nm.stemOf(n)
		for _, v := range n.Results {
			nm.stems[v] = stem
		}
	}
	firstUser := map[*Value]string{}
	for _, n := range slices.Backward(r.Nodes) {
		for _, v := range n.Results {
			nm.stems[v] = cmp.Or(nm.stems[v], firstUser[v])
			for _, arg := range n.Args {
				firstUser[arg] = cmp.Or(nm.stems[v], firstUser[arg])
			}
		}
	}
	for _, n := range r.Nodes {
		base := string(n.Op)
		if len(n.Results) > 0 && nm.stems[n.Results[0]] != "" {
			base = nm.stems[n.Results[0]] + "." + base
		}
		if n.Gradient {
			base = "d." + base
		}
		for _, v := range n.Results {
			nm.give(v, base)
		}
		for _, inner := range n.Regions {
			for i, v := range inner.Params {
				arg := n.Args[max(0, len(n.Args)-len(inner.Params)+i)]
				nm.stems[v] = nm.stems[arg]
				nm.give(v, strings.TrimPrefix(nm.stems[v]+".arg", "."))
			}
			nm.region(inner)
		}
	}
}

// stemOf returns n's scope, or else the stem of its last operand that is a
// parameter, such as a weight, or else of its first operand that has one.
func (nm namer) stemOf(n *Node) string {
	if n.Scope != "" {
		return wordOf(n.Scope)
	}
	stem := ""
	for _, arg := range n.Args {
		if s := nm.stems[arg]; s != "" && (stem == "" || arg.Def == nil) {
			stem = s
		}
	}
	return stem
}

func (nm namer) give(v *Value, base string) {
	name := base
	for nm.taken[name] > 0 {
		nm.taken[base]++
		name = base + "." + strconv.Itoa(nm.taken[base])
	}
	nm.taken[name]++
	nm.names[v] = name
}

// wordOf returns a name like s that needs no quotes.
func wordOf(s string) string {
	word := strings.Map(func(r rune) rune {
		if isWordRune(r, 1) {
			return r
		}
		return '_'
	}, s)
	if word == "" || !isWordRune(rune(word[0]), 0) {
		return "_" + word
	}
	return word
}
