package gpu_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/gpu/vulkan"
	"github.com/gradc/gradc/internal/testing/gputest"
	"github.com/gradc/gradc/internal/testing/workload"
	"github.com/gradc/gradc/internal/testing/workload/realistic"
)

var (
	workloads = flag.String("workloads", "tiny,cosine", "the `names` of those to train, or all")
	dataDir   = flag.String("data", "", "the `folder` of the real workloads' files, which bench/setup.sh makes")
)

func TestWorkloadsGivePyTorchsLosses(t *testing.T) {
	// Steps are split as for a discrete GPU, so that the log shows what that would be given.
	d := gputest.Device(t)
	defer func(kind vulkan.Kind) { d.Kind = kind }(d.Kind)
	d.Kind = vulkan.Discrete

	references := map[string]map[string]float64{}
	for _, path := range []string{"../bench/reference.json", "../bench/real/reference.json"} {
		text, err := os.ReadFile(path)
		succeed(t, err)
		succeed(t, json.Unmarshal(text, &references))
	}
	names := strings.Split(*workloads, ",")
	if *workloads == "all" {
		names = slices.Concat(workload.Names(), realistic.Names())
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			w, isSmall := workload.New(name, workload.Defined)
			steps := 5
			if !isSmall {
				var err error
				w, err = realistic.New(name, *dataDir)
				succeed(t, err)
				steps = 3
			}
			r, err := w.Compile(onGPU(t))
			succeed(t, err)
			var counts vulkan.Counts
			for step := 1; step <= steps; step++ {
				counts = countsOf(t, r.Step)
				if step != 1 && step != steps {
					continue
				}
				want := references[name][fmt.Sprint("loss", step)]
				off := math.Abs(r.Loss()/want - 1)
				t.Logf("loss %d is %.9g, off by %.1e", step, r.Loss(), off)
				if !(off <= references[name]["rtol"]) {
					t.Errorf("want %.9g", want)
				}
			}
			t.Logf("a step takes %+v", counts)
		})
	}
}
