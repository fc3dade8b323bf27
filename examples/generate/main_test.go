package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/examples/generate/digits"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needGo(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("needs the go command")
	}
}

func randomBatch(n int) (images []uint8, labels []int64) {
	images = make([]uint8, n*28*28)
	rand.NewChaCha8([32]byte{byte(n)}).Read(images)
	for i := range n {
		labels = append(labels, int64(i%10))
	}
	return images, labels
}

func checkpoint(t *testing.T, m *gradc.Module) *bytes.Buffer {
	var b bytes.Buffer
	succeed(t, m.SaveTo(&b))
	return &b
}

func TestPackageIsUpToDate(t *testing.T) {
	needGo(t)
	source, err := os.ReadFile("model.go")
	succeed(t, err)
	args := strings.Fields(string(regexp.MustCompile(`//go:generate go (.*)`).FindSubmatch(source)[1]))
	if out, err := exec.Command("go", append(args, "-check")...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestOneEpochLearns(t *testing.T) {
	needGo(t)
	accuracy, err := run(io.Discard, digits.New(gradc.Seed(1)), 1)
	if err != nil || accuracy < 0.94 {
		t.Errorf("the accuracy is %v, and the error %v", accuracy, err)
	}
}

func TestGeneratedCodeGivesTheBitsOfTheCompiler(t *testing.T) {
	for _, backend := range []string{"avx512", "avx2", "neon"} {
		t.Run(backend, func(t *testing.T) {
			m := digits.New(gradc.Seed(7), gradc.Backend(backend))
			if m.Backend() == "" {
				t.Skip("it does not run here")
			}
			prog, err := gradc.Compile(Model, gradc.Seed(7), gradc.Backend(backend))
			succeed(t, err)
			for _, n := range []int{batch, 96, 16, batch} {
				images, labels := randomBatch(n)
				var want float32
				succeed(t, prog.Func("Step").Call(images, labels, &want))
				if got, err := m.Step(images, labels); err != nil || got != want {
					t.Errorf("at batch %d the loss is %v (%v), want %v", n, got, err, want)
				}
			}
			if !bytes.Equal(checkpoint(t, m.Module).Bytes(), checkpoint(t, prog.Module).Bytes()) {
				t.Error("the checkpoints differ")
			}
		})
	}
}

func TestCheckpointsPassBothWays(t *testing.T) {
	images, labels := randomBatch(16)
	trained := digits.New(gradc.Seed(1))
	_, err := trained.Step(images, labels)
	succeed(t, err)
	prog, err := gradc.Compile(Model, gradc.Seed(2))
	succeed(t, err)
	succeed(t, prog.LoadFrom(checkpoint(t, trained.Module)))
	var want []int64
	succeed(t, prog.Func("Predict").Call(images, &want))

	plain := digits.New(gradc.Seed(3), gradc.Backend("go"))
	succeed(t, plain.LoadFrom(checkpoint(t, prog.Module)))
	if got, err := plain.Predict(images, nil); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}

func TestCallsAllocateNothing(t *testing.T) {
	m := digits.New()
	images, labels := randomBatch(16)
	var classes []int64
	if n := testing.AllocsPerRun(5, func() {
		_, err := m.Step(images, labels)
		succeed(t, err)
		classes, err = m.Predict(images, classes)
		succeed(t, err)
	}); n != 0 {
		t.Errorf("a step and a prediction allocate %v times", n)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	want := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
	_, err := digits.New().Step(randomBatch(5))
	want(err, "add -size batch=5 to gradc gen")
	images, labels := randomBatch(16)
	labels[3] = 10
	_, err = digits.New().Step(images, labels)
	want(err, "model.go:")

	t.Setenv("GRADC_BACKEND", "abacus")
	m := digits.New()
	_, stepErr := m.Step(images, labels)
	_, forkErr := m.Fork()
	for _, err := range []error{stepErr, forkErr, m.SaveTo(io.Discard), m.LoadFrom(new(bytes.Buffer)), m.Get("fc1.bias", new([]float32))} {
		want(err, `no back end named "abacus"`)
	}
}

// An inlined op must not pass its own line off as the model's.
func TestKernelsAreNamedAfterTheModel(t *testing.T) {
	source, err := os.ReadFile("digits/gradc_avx2_amd64.s")
	succeed(t, err)
	all, named := bytes.Count(source, []byte("TEXT ·avx2_")), regexp.MustCompile(`TEXT ·avx2_(Step|Predict)_model_\d+`).FindAll(source, -1)
	if all == 0 || len(named) != all {
		t.Errorf("%d of %d kernels are named after a line of model.go", len(named), all)
	}
}
