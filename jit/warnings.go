package jit

import (
	"fmt"
	"hash/maphash"
	"io"
	"log"
	"slices"
	"sync"

	"github.com/gradc/gradc/diag"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes/check"
)

// warnings holds a program's warnings, and shows each when it first arises. All
// the program's sizes and forks share it.
type warnings struct {
	out io.Writer // nil for the standard logger

	mu   sync.Mutex
	list diag.List
}

// logOnce lets the standard logger hear once of what is a fact about the process, and not about one program.
var logOnce = map[diag.Code]*sync.Once{diag.Interpreted: {}, diag.SoftwareGPU: {}}

func (w *warnings) add(found ...diag.Diagnostic) {
	w.mu.Lock()
	w.list = append(w.list, found...)
	w.mu.Unlock()
	for _, d := range found {
		switch {
		case w.out != nil:
			fmt.Fprintln(w.out, d) // a warning that cannot be written must not stop the program
		case logOnce[d.Code] != nil:
			logOnce[d.Code].Do(func() { log.Print("gradc: ", d) })
		default:
			log.Print("gradc: ", d)
		}
	}
}

func (w *warnings) all() diag.List {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.list)
}

// checkResized warns of what is wrong with f, which was built at new sizes, and
// was not wrong at the earlier ones. A body may take another branch there.
//
// The program is running by now, so even an error is only shown.
func (c *compiler) checkResized(f *ir.Func, sizes map[string]int) {
	for _, size := range sizes {
		if size < 2 {
			return // a sound body may well do less with one step or one sample
		}
	}
	if !c.checked.add(f) {
		return
	}
	m := *c.model.Module
	// The other functions stay, since they may train what this one does not.
	m.Funcs = append(slices.Clip(m.Funcs), f)
	known := c.warnings.all()
	for _, d := range check.Run(&m) {
		// A message names shapes, so it differs from size to size.
		if !slices.ContainsFunc(known, func(e diag.Diagnostic) bool { return e.Code == d.Code && e.Pos.SameLine(d.Pos) }) {
			d.Severity = diag.Warning
			c.warnings.add(d)
		}
	}
}

// outlines is a set of functions, each known by its name and its ops. Views are left
// out, since they come and go with the sizes.
type outlines map[uint64]bool

var outlineSeed = maphash.MakeSeed()

// add reports whether f's outline is new.
func (o outlines) add(f *ir.Func) bool {
	text := []byte(f.Name)
	for n := range f.Body.All() {
		if !n.Op.Is(ir.View) {
			text = append(append(text, 0), n.Op...)
		}
	}
	sum := maphash.Bytes(outlineSeed, text)
	isNew := !o[sum]
	o[sum] = true
	return isNew
}
