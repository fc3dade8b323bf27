package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"image"
	"image/png"
	"io"
	"io/fs"
	"log"
	"os"
	"slices"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/nn"
	"github.com/gradc/gradc/optim"
	"github.com/gradc/gradc/pretrained/hub"
	"github.com/gradc/gradc/pretrained/resnet"
	"github.com/gradc/gradc/pretrained/vision"
)

var (
	modelName = flag.String("model", "microsoft/resnet-50", "with two pictures: a ResNet's `name` on the hub, or its folder")
	outPath   = flag.String("o", "adversarial.png", "with two pictures: the PNG `file` to write")
	levels    = flag.Int("radius", 8, "with two pictures: the most `levels` of 255 by which a pixel moves")
	goal      = flag.Float64("similarity", 0.95, "with two pictures: the `cosine` at which to stop")
	maxSteps  = flag.Int("steps", 200, "with two pictures: the most steps")
)

// given reports whether any of the flags was set.
func given(names ...string) (found bool) {
	flag.Visit(func(f *flag.Flag) { found = found || slices.Contains(names, f.Name) })
	return found
}

func wantsPictures() bool {
	return flag.NArg() > 0 || given("model", "o", "radius", "similarity", "steps")
}

func picturesMain() {
	if flag.NArg() != 2 || given("broken", "seed") || *levels < 0 {
		fmt.Fprintln(os.Stderr, "usage: adversarial [-model NAME_OR_FOLDER] [-o FILE] PICTURE TARGET")
		os.Exit(2)
	}
	log.SetFlags(0)
	if err := run(os.Stdout, *modelName, flag.Arg(0), flag.Arg(1), *outPath); err != nil {
		log.Fatal("adversarial: ", err)
	}
}

func run(w io.Writer, model, picturePath, targetPath, out string) error {
	picture, err := readPicture(picturePath, out)
	if err != nil {
		return err
	}
	target, err := readPicture(targetPath, out)
	if err != nil {
		return err
	}
	files, err := hub.Open(context.Background(), model)
	if err != nil {
		return err
	}
	a, err := newAttack(files, picture, target)
	if err != nil {
		return err
	}
	if err := a.move(w); err != nil {
		return err
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		return err
	}
	if err := os.WriteFile(out, file.Bytes(), 0o666); err != nil {
		return err
	}
	fmt.Fprintln(w, "wrote", out)
	return nil
}

func readPicture(path, out string) (*image.NRGBA, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, _ := file.Stat()
	if outInfo, err := os.Stat(out); err == nil && os.SameFile(info, outInfo) {
		return nil, fmt.Errorf("the result would replace %s: choose another file with -o", path)
	}
	picture, err := vision.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return picture, nil
}

// An attack moves a picture in place.
type attack struct {
	prog         *gradc.Program
	preprocessor *vision.Preprocessor
	picture      *image.NRGBA
}

func newAttack(files fs.FS, picture, target *image.NRGBA) (*attack, error) {
	config, err := resnet.ReadConfig(files)
	if err != nil {
		return nil, err
	}
	preprocessor, err := vision.LoadPreprocessor(files)
	if err != nil {
		return nil, err
	}
	targetValues, err := preprocessor.Batch(target)
	if err != nil {
		return nil, err
	}
	weights, err := resnet.Weights(files, gradc.Except("attack"))
	if err != nil {
		return nil, err
	}
	prog, err := gradc.Compile(func(g *builder.Graph) {
		net := resnet.New(g, config)
		g.Scope("resnet").Freeze()
		goal := net.Features(g.Const(gradc.Values[float32](targetValues), targetValues.Shape()...))
		similarity := func(values builder.Tensor) builder.Tensor {
			return nn.CosineSimilarity(net.Features(values), goal, 1).Sum()
		}
		g.Func("Similarity", func(f *builder.Func) {
			f.Output("similarity", similarity(f.Input("values", ir.F32, targetValues.Shape()...)))
		})

		// A picture's bytes are rows of red, green, blue and alpha. Alpha gets no gradient, and so stays.
		shape := []int{1, picture.Rect.Dy(), picture.Rect.Dx(), 4}
		own := g.Scope("attack")
		change := own.Param("change", builder.Fill(0), shape...)
		opt := optim.NewAdam(own.Scope("opt"), own.Params(), optim.LR(0.5), optim.Maximize())
		g.Func("Step", func(f *builder.Func) {
			original := f.Input("original", ir.U8, shape...).To(ir.F32)
			colours := original.Add(change).Narrow(3, 0, 3).Permute(0, 3, 1, 2)
			opt.Step(similarity(preprocessor.Apply(colours)).Backward())

			moved := original.Add(change.Clamp(-*levels, *levels)).Clamp(0, 255)
			change.Assign(moved.Sub(original))
			f.Output("moved", moved.Round().To(ir.U8))
		})
	}, weights)
	return &attack{prog, preprocessor, picture}, err
}

// move takes steps until the goal is met or they run out, and reports after every tenth.
func (a *attack) move(w io.Writer) error {
	original := bytes.Clone(a.picture.Pix)
	for step := 0; ; step++ {
		if last := step >= *maxSteps; last || step%10 == 0 {
			similarity, err := a.similarity()
			if err != nil {
				return err
			}
			fmt.Fprintf(w, "step %4d  similarity %.4f\n", step, similarity)
			if last || similarity >= *goal {
				return nil
			}
		}
		if err := a.prog.Func("Step").Call(original, a.picture.Pix); err != nil {
			return err
		}
	}
}

// similarity is what any user of the model would find: it is the preprocessor that rounds.
func (a *attack) similarity() (float64, error) {
	values, err := a.preprocessor.Batch(a.picture)
	if err != nil {
		return 0, err
	}
	var similarity float32
	err = a.prog.Func("Similarity").Call(values, &similarity)
	return float64(similarity), err
}
