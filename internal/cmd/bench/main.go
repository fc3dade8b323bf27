// Bench times one workload of bench/WORKLOADS.md or of bench/real, and prints the
// line of JSON that bench/compare.py reads.
//
//	go run ./internal/cmd/bench -workload mlp -threads 2 -seconds 3
//
// With the tag gpu it has the back end vulkan too, which $GRADC_BACKEND chooses.
//
// With -plan FILE.csv it places that file's buffers instead, and prints its rows
// with their offsets.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/internal/testing/workload/realistic"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/passes/plan"
	"github.com/gradc/gradc/passes/target"
	"github.com/gradc/gradc/runtime/program"
)

var names = strings.Join(append(workload.Names(), realistic.Names()...), ", ")

var (
	name        = flag.String("workload", "mlp", "one of "+names)
	dir         = flag.String("dir", defaultDir(), "the `folder` of the real workloads' weights and batches")
	precision   = flag.String("precision", "f32", "f32, or bf16 for mixed precision")
	turns       = flag.Bool("turns", false, "time again, and print again, for each line of standard input")
	threads     = flag.Int("threads", 1, "threads for a step")
	seconds     = flag.Float64("seconds", 3, "how long to time for")
	scale       = flag.Int("scale", 1, "multiply the batch and the widths of mlp, cnn and gpt by this")
	add         = flag.Int("add", 0, "and then add this to them")
	showPlan    = flag.Bool("print", false, "print the workload's plan, and time nothing")
	showProfile = flag.Bool("profile", false, "also print the time of each kernel, to standard error")
	matmulSide  = flag.Int("matmul", 0, "print the GFLOP/s of the kernels of a square matmul with this `side`, and time no workload")
	problem     = flag.String("plan", "", "a CSV `file` of buffers to place, with the columns lower, upper and size")
)

type result struct {
	Peer      string  `json:"peer"`
	Workload  string  `json:"workload"`
	Threads   int     `json:"threads"`
	NsPerStep int64   `json:"ns_per_step"`
	CompileMs float64 `json:"compile_ms"`
	Loss1     float64 `json:"loss1"`
	Loss3     float64 `json:"loss3"`
	Loss5     float64 `json:"loss5"`
	TempBytes int     `json:"temp_bytes"`
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *problem != "" {
		return place(*problem, os.Stdout)
	}
	if *matmulSide > 0 {
		return timeMatmul(*matmulSide, gradc.Threads(*threads))
	}
	w, err := chosen()
	if err != nil {
		return err
	}
	switch model := w.Model; *precision {
	case "bf16":
		w.Model = func(g *builder.Graph) {
			g.Autocast(ir.BF16)
			model(g)
		}
	case "f32":
	default:
		return fmt.Errorf("-precision is %q, not f32 or bf16", *precision)
	}
	if *showPlan {
		p, err := planOf(w)
		if err == nil {
			_, err = fmt.Print(p)
		}
		return err
	}

	opts := []gradc.Option{gradc.Threads(*threads)}
	profile := new(gradc.Profile)
	if *showProfile {
		opts = append(opts, gradc.Profiling(profile))
		defer func() { fmt.Fprint(os.Stderr, profile) }()
	}
	res := result{Peer: "gradc", Workload: *name, Threads: *threads}
	t, err := start(w, opts, &res)
	if err != nil {
		return err
	}
	if res.TempBytes, err = tempBytes(w); err != nil {
		return err
	}
	profile.Reset()
	for lines := bufio.NewScanner(os.Stdin); ; {
		step, err := t.median(time.Duration(*seconds * float64(time.Second)))
		if err != nil {
			return err
		}
		res.NsPerStep = step.Nanoseconds()
		if err := json.NewEncoder(os.Stdout).Encode(res); err != nil || !*turns || !lines.Scan() {
			return err
		}
	}
}

func defaultDir() string {
	cache, _ := os.UserCacheDir() // without one, the files are not found, and that is reported
	return filepath.Join(cache, "gradc-bench")
}

func chosen() (workload.Workload, error) {
	if slices.Contains(realistic.Names(), *name) {
		return realistic.New(*name, *dir)
	}
	w, ok := workload.New(*name, func(size int) int { return size**scale + *add })
	if !ok {
		return w, fmt.Errorf("there is no workload %q; there are %s", *name, names)
	}
	return w, nil
}

// tempBytes returns the size of a step's arena, without its outputs.
func tempBytes(w workload.Workload) (int, error) {
	p, err := planOf(w)
	if err != nil {
		return 0, err
	}
	bytes := p.Arena
	for _, output := range p.Results {
		if output.Space == program.InArena {
			bytes -= output.Bytes
		}
	}
	return bytes, nil
}

func planOf(w workload.Workload) (*plan.Plan, error) {
	model, findings := builder.Build(w.Model)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	m, err := passes.Compile(passes.Checked{Module: model.Module}, target.CPU())
	if err != nil {
		return nil, err
	}
	return m.Plans[slices.IndexFunc(m.Funcs, func(f *ir.Func) bool { return f.Name == "Step" })], nil
}
