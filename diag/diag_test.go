package diag_test

import (
	"errors"
	"testing"

	"github.com/gradc/gradc/diag"
)

func helper() diag.Pos { return diag.Here() }

func TestRendering(t *testing.T) {
	d := diag.Diagnostic{
		Code: diag.BackwardTwice, Message: "twice",
		Pos:     helper(),
		Related: []diag.Related{{Pos: diag.Here(), Message: "the first"}, {Message: "no line"}},
		Fixes:   []string{"this", "that"},
	}
	const want = `diag_test.go:10: error: twice [backward-twice]
   10 |  func helper() diag.Pos { return diag.Here() }
diag_test.go:15: called from here
diag_test.go:16: the first
no line
   fix: this
   fix: or that`
	if got := d.Error(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := d.Pos.Caller(1).String() + d.Pos.Caller(9).String(); got != "diag_test.go:15" {
		t.Errorf("the callers are %q", got)
	}
}

func TestList(t *testing.T) {
	var list diag.List
	for range 2 {
		list.Add(diag.Diagnostic{Code: diag.DeadTerm, Severity: diag.Warning, Pos: diag.Here()})
	}
	if len(list) != 1 || list.Err() != nil {
		t.Errorf("one warning, added twice, gives %d findings and the error %v", len(list), list.Err())
	}
	list.Add(diag.Diagnostic{Code: diag.Shape})
	if all, _ := errors.AsType[diag.List](list.Err()); len(all) != 2 {
		t.Errorf("the error holds %v", all)
	}
}
