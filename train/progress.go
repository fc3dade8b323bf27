package train

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Progress shows how far a run of steps has come, with their mean loss and their
// rate: as a bar on a terminal, and elsewhere as a plain line every ten seconds.
type Progress struct {
	w            io.Writer
	bar          *progressbar.ProgressBar // nil unless w is a terminal
	label        string
	steps, total int
	sum          float64
	start, shown time.Time
	every        time.Duration
}

// NewProgress starts to show the progress of the given number of steps.
func NewProgress(w io.Writer, label string, steps int) *Progress {
	now := time.Now()
	p := &Progress{w: w, label: label, total: steps, start: now, shown: now, every: 10 * time.Second}
	if f, ok := w.(*os.File); ok && steps > 0 && term.IsTerminal(int(f.Fd())) {
		p.every = 100 * time.Millisecond
		p.bar = progressbar.NewOptions(steps, progressbar.OptionSetWriter(w), progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionClearOnFinish())
	}
	return p
}

// Step records a step and its loss.
func (p *Progress) Step(loss float64) {
	p.steps++
	p.sum += loss
	if time.Since(p.shown) < p.every {
		return
	}
	p.shown = time.Now()
	if p.bar == nil {
		fmt.Fprintln(p.w, p.line())
		return
	}
	p.bar.Describe(p.line())
	p.bar.Set(min(p.steps, p.total))
}

// Done replaces the bar with a last line, and returns the mean loss.
func (p *Progress) Done() float64 {
	if p.bar != nil {
		p.bar.Clear()
	}
	fmt.Fprintln(p.w, p.line())
	return p.mean()
}

func (p *Progress) mean() float64 { return p.sum / float64(max(p.steps, 1)) }

func (p *Progress) line() string {
	rate := float64(p.steps) / max(time.Since(p.start), 1).Seconds()
	digits := 0
	if rate < 10 {
		digits = 2
	}
	return fmt.Sprintf("%s: step %d/%d, loss %#.4g, %.*f steps/s", p.label, p.steps, p.total, p.mean(), digits, rate)
}
