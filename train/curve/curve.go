// Package curve draws loss curves. It is apart from package train so that only
// programs that draw link gonum/plot and its fonts.
package curve

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
)

// A Chart is losses against steps, with a line for each name. The zero Chart is empty.
type Chart struct {
	Title string
	lines map[string]plotter.XYs
}

// Add adds a point to a line. A loss that is not finite is left out.
func (c *Chart) Add(name string, step int, loss float64) {
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return
	}
	if c.lines == nil {
		c.lines = map[string]plotter.XYs{}
	}
	c.lines[name] = append(c.lines[name], plotter.XY{X: float64(step), Y: loss})
}

// Save draws the chart in a file whose name ends in ".png" or ".svg".
func (c *Chart) Save(path string) error {
	image, err := c.draw(strings.ToLower(filepath.Ext(path)))
	if err != nil {
		return fmt.Errorf("draw %s: %w", path, err)
	}
	return os.WriteFile(path, image, 0o666)
}

func (c *Chart) draw(extension string) ([]byte, error) {
	if extension != ".png" && extension != ".svg" {
		return nil, fmt.Errorf("the name must end in .png or .svg, not %q", extension)
	}
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text, p.Legend.Top = c.Title, "step", "loss", true
	p.Add(plotter.NewGrid())
	for i, name := range slices.Sorted(maps.Keys(c.lines)) {
		line, points, err := plotter.NewLinePoints(c.lines[name])
		if err != nil {
			return nil, err
		}
		line.Color, line.Width, points.Color = plotutil.Color(i), 1.5, plotutil.Color(i)
		if p.Add(line); len(c.lines[name]) == 1 { // which makes no line
			p.Add(points)
		}
		p.Legend.Add(name, line)
	}
	canvas, err := p.WriterTo(7*vg.Inch, 4*vg.Inch, extension[1:])
	if err != nil {
		return nil, err
	}
	var image bytes.Buffer
	_, err = canvas.WriteTo(&image)
	return image.Bytes(), err
}
