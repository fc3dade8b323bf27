package main

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

const library = `-- github.com/gradc/gradc/lib --
package lib

import "github.com/gradc/gradc/internal/kind"

const Third = 1.0 / 3

type Kind = kind.Kind

type Value interface{ value() }

type Point struct {
	X int
	secret int
	base
}

type base struct{}

func (base) Name() string
func (Point) value()

func Sum[T int | float64](terms ...T) T
func helper()
-- github.com/gradc/gradc/internal/kind --
package kind

type Kind struct{ Detail *Detail }
type Detail struct{ Bits int }
type Unused struct{ Field int }

func (Kind) Size() int
`

func declarations(t *testing.T, source string) []byte {
	t.Helper()
	m, err := parse([]byte(source))
	if err != nil {
		t.Fatal(err)
	}
	return declare(m.Packages[:1])
}

func TestChanges(t *testing.T) {
	const broken, added, same = "break programs", "additions", "<nil>"
	for _, c := range []struct{ old, new, verdict, name string }{
		{"func Sum", "func sum", broken, "Sum: removed"},
		{"terms ...T", "terms []T", broken, "Sum: changed"},
		{"int | float64", "int", broken, "Sum[T int | float64]: changed"},
		{"1.0 / 3", "1.0 / 4", broken, "Third: value changed"},
		{"X int", "X int64", broken, "Point.X: changed"},
		{"secret int", "secret []int", broken, "old is comparable"},
		{"func (base) Name() string", "", broken, "Name"},
		{"func (Point) value()", "", broken, "Point: no longer implements"},
		{"gradc/lib", "gradc/moved", broken, "lib: removed"},
		{"func (Kind) Size() int", "", broken, "Size: removed"},
		{"Size() int", "Size() int64", broken, "Size: changed"},
		{"Bits int", "bits int", broken, "Bits: removed"},
		{"func helper", "func Helper", added, "Helper: added"},
		{"Bits int", "Bits, Bytes int", added, "Bytes: added"},
		{"secret int", "other string", same, ""},
		{"terms ...T", "xs ...T", same, ""},
		{"Field int", "", same, ""},
	} {
		recorded, current := declarations(t, library), declarations(t, strings.Replace(library, c.old, c.new, 1))
		if got := fmt.Sprint(compare(recorded, current, false)); !strings.Contains(got, c.verdict) || !strings.Contains(got, c.name) {
			t.Errorf("with %q for %q: got %s, want %q and %q", c.new, c.old, got, c.verdict, c.name)
		}
		if err := compare(recorded, current, true); (err != nil) != (c.verdict == broken) {
			t.Errorf("with %q for %q, -write gives %v", c.new, c.old, err)
		}
	}
}

// The declarations must lose nothing that apidiff sees in gradc's real packages.
func TestDeclarationsAreFaithful(t *testing.T) {
	real, err := promised()
	if err != nil {
		t.Fatal(err)
	}
	declared, err := parse(declare(real))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: real}, declared).Changes {
		if !strings.HasPrefix(c.Message, "package ") || !strings.Contains(c.Message, "/internal/") {
			t.Error(c.Message)
		}
	}
}
