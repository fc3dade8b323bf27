package vision

import (
	"context"
	"fmt"
	"image"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
)

// A Classifier gives logits for pictures. It is safe for concurrent use.
type Classifier struct {
	preprocessor *Preprocessor
	labels       []string
	run          *gradc.Func
}

// CompileClassifier is what a family's LoadClassifier ends with. It compiles the layer that
// declare returns, for the pictures that the preprocessor in files makes. opts are those of
// [gradc.Compile], and give the weights.
func CompileClassifier(files fs.FS, labels []string, declare func(*builder.Graph) nn.Layer, opts ...gradc.Option) (*Classifier, error) {
	p, err := LoadPreprocessor(files)
	if err != nil {
		return nil, err
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		model := declare(g)
		g.Func("Classify", func(f *builder.Func) {
			f.Output("logits", model.Apply(f.Input("pixel_values", ir.F32, 1, 3, p.crop.Height, p.crop.Width)))
		})
	}, opts...)
	if err != nil {
		return nil, err
	}
	return &Classifier{p, slices.Clone(labels), prog.Func("Classify")}, nil
}

// Labels names the logits.
func (c *Classifier) Labels() []string { return slices.Clone(c.labels) }

// Classify returns the logits of each picture.
func (c *Classifier) Classify(ctx context.Context, pictures []image.Image) ([][]float32, error) {
	if err := checkPictures(pictures); err != nil {
		return nil, err
	}
	// One picture is work enough for a call. So there is one size to compile, and memory does not
	// grow with their number.
	logits := make([][]float32, len(pictures))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, picture := range pictures {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return c.run.CallContext(ctx, c.preprocessor.appendValues(nil, picture), &logits[i])
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return logits, nil
}

func checkPictures(pictures []image.Image) error {
	for i, picture := range pictures {
		if picture == nil || picture.Bounds().Empty() {
			return fmt.Errorf("picture %d has no pixels", i+1)
		}
	}
	return nil
}
