package codegen

import (
	"bytes"
	"encoding/gob"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/modtest"
	"github.com/gradc/gradc/internal/testing/randgraph"
	"github.com/gradc/gradc/internal/testing/reference"
	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes"
	"github.com/gradc/gradc/runtime/program"
)

var (
	sourceGraphs = flag.Uint64("source-graphs", 40, "how many random graphs to generate a package for")
	allLarge     = flag.Bool("all-large", false, "generate every large case and run every large narrow matmul, and not some of them")
)

// buildCaller generates a package for m, and returns the path of testdata/caller linked with it.
func buildCaller(t *testing.T, m passes.Planned) string {
	dir, module := t.TempDir(), modtest.Files(t)
	files, err := Source(m, "model")
	if err != nil {
		t.Fatal(err)
	}
	if module["main.go"], err = os.ReadFile("testdata/caller/main.go"); err != nil {
		t.Fatal(err)
	}
	for path, files := range map[string]map[string][]byte{dir: module, filepath.Join(dir, "model"): files} {
		if err := modtest.Write(path, files); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range [][]string{{"vet", "./model"}, {"build", "-o", "caller.exe"}} {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
	}
	return filepath.Join(dir, "caller.exe")
}

// qualifyVariables gives r's variables their arguments as initial values, and names that no other function's have.
func qualifyVariables(r *reference.Reference, prefix string) {
	for _, v := range r.Module.Variables {
		value := r.Args[v.Name]
		v.Name = prefix + "." + v.Name
		v.Init = ir.Init{Kind: program.Data, Data: value.Data}
		r.Args[v.Name] = value
	}
	f := r.Module.Funcs[0]
	for _, ports := range [][]ir.Port{f.Params, f.Results} {
		for i, port := range ports {
			if port.Var != nil {
				ports[i].Name = port.Var.Name
			}
		}
	}
}

func TestGeneratedPackagesAgreeWithTheInterpreter(t *testing.T) {
	if host, _ := exec.Command("go", "env", "GOHOSTARCH").Output(); string(bytes.TrimSpace(host)) != runtime.GOARCH {
		t.Skip("needs a go command whose programs can be run from here")
	}
	var references []*reference.Reference
	var names []string
	for i := range *sourceGraphs {
		seed := *firstSeed + i
		m, args := reference.Primitives(t, randgraph.New(seed, []ir.DType{ir.F32, ir.F32, ir.F64}[seed%3]))
		references = append(references, reference.New(t, m, args))
		names = append(names, fmt.Sprint("Seed", seed))
	}
	for i, c := range largeCases() {
		if i%3 != 1 && !*allLarge { // the third that is left has every kind of kernel, and builds in seconds
			continue
		}
		references = append(references, c.reference(t))
		names = append(names, fmt.Sprint("Large", i))
	}
	for i, pair := range []int{0, 2, 5, 7, 8} { // some of each type, for the extensions that add dot products
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(uint64(i), 1))}
		m, args := c.module(c.matmul(pair, 13, 45, 33))
		references = append(references, reference.New(t, m, args))
		names = append(names, fmt.Sprint("Narrow", i))
	}

	all := new(ir.Module)
	inputs := map[string]map[string][]byte{}
	for i, r := range references {
		f := *r.Module.Funcs[0]
		f.Name = names[i]
		inputs[f.Name] = map[string][]byte{}
		for name, a := range r.Args {
			inputs[f.Name][name] = a.Data
		}
		qualifyVariables(r, f.Name)
		all.Variables = append(all.Variables, r.Module.Variables...)
		all.Funcs = append(all.Funcs, &f)
	}
	caller := buildCaller(t, planned(t, all))

	for _, backend := range append(Targets(), "go") {
		var in, stderr bytes.Buffer
		if err := gob.NewEncoder(&in).Encode(inputs); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(caller, backend)
		cmd.Stdin, cmd.Stderr = &in, &stderr
		out, err := cmd.Output()
		var values map[string]map[string][]byte
		if err != nil || gob.NewDecoder(bytes.NewReader(out)).Decode(&values) != nil {
			t.Fatalf("%s: %v\n%s", backend, err, &stderr)
		}
		for i, f := range all.Funcs {
			var got []*ir.Array
			for j, port := range f.Results {
				data := values[f.Name][port.Name]
				if port.Var != nil {
					data = values[""][port.Var.Name]
				}
				got = append(got, ir.NewArray(references[i].Results[j].Type))
				copy(got[j].Data, data)
			}
			if err := references[i].Check(got); err != nil {
				t.Errorf("%s on %s: %v\n%v", f.Name, backend, err, f)
			}
		}
	}
}

func TestPackagesHaveOnlyTheExtensionsThatTheyUse(t *testing.T) {
	for pair, want := range map[int]string{
		0: "avx512 avx512bf16 avx2 neon neonbf16 go",
		1: "avx512 avx2 neon go",
		7: "avx512 avx512vnni avx2 avx2vnni neon neondot go",
	} {
		c := &narrowCase{Builder: rewrite.New(), Rand: rand.New(rand.NewPCG(1, 1))}
		m, _ := c.module(c.matmul(pair, 8, 8, 8))
		var names []string
		for _, target := range targetsFor(planned(t, m)) {
			names = append(names, target.FullName())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("the operands %d have code for %s, want %s", pair, got, want)
		}
	}
}
