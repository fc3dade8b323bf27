package gosrc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gradc/gradc/codegen/cpu/looptest"
	"github.com/gradc/gradc/codegen/loop"
	"github.com/gradc/gradc/internal/dtype"
)

func ExampleEmit() {
	b := loop.NewBuilder(loop.Go, 2)
	sum := b.Var(b.Float(loop.F32, 0))
	b.For(100, func(i loop.Reg) {
		x := b.Load(loop.F32, dtype.F32, loop.Addr{Operand: 1}.Indexed(i, 4).Indexed(b.Tile(), 400), 1)
		b.Update(sum, loop.FMA, x, x, sum)
	})
	b.Store(dtype.F32, loop.Addr{Operand: 2}.Indexed(b.Tile(), 4), b.Do(loop.Sqrt, sum), 1)

	source, imports, err := Emit("norms", b.Kernel())
	fmt.Printf("%v %v\n%s", imports, err, source)
	// Output:
	// [math unsafe] <nil>
	// func norms(operands *unsafe.Pointer, first, last int) int {
	// 	table := unsafe.Slice(operands, 3)
	// 	p1 := table[1]
	// 	p2 := table[2]
	// 	c2 := float32(0)
	// 	for tile := int64(first); tile < int64(last); tile++ {
	// 		r3 := c2
	// 		o1 := 400 * tile
	// 		for i4 := range int64(100) {
	// 			o2 := o1 + 4*i4
	// 			r5 := *(*float32)(unsafe.Add(p1, o2))
	// 			r3 = float32(r5*r5) + r3
	// 		}
	// 		r6 := float32(math.Sqrt(float64(r3)))
	// 		o3 := 4 * tile
	// 		*(*float32)(unsafe.Add(p2, o3)) = r6
	// 	}
	// 	return 0
	// }
}

func TestNameMustBeAnIdentifier(t *testing.T) {
	if source, _, err := Emit("f() {}; func g", loop.NewBuilder(loop.Go, 0).Kernel()); err == nil {
		t.Errorf("no error, and the source\n%s", source)
	}
}

// A run is what the driver reads and writes for each kernel.
type run struct {
	Operands            [][]byte
	First, Last, Status int
}

const driver = `package main

import ("encoding/json"; "math"; "os"; "unsafe")

func main() {
	var runs []struct {
		Operands            [][]byte
		First, Last, Status int
	}
	if err := json.NewDecoder(os.Stdin).Decode(&runs); err != nil {
		panic(err)
	}
	for i, r := range runs {
		var table []unsafe.Pointer
		for _, data := range r.Operands {
			table = append(table, unsafe.Pointer(unsafe.SliceData(data)))
		}
		runs[i].Status = kernels[i](&table[0], r.First, r.Last)
	}
	json.NewEncoder(os.Stdout).Encode(runs)
}
`

func TestRandomKernels(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no go command to compile the kernels")
	}
	var cases []*looptest.Case
	for seed := range 40 {
		cases = append(cases, looptest.NewCase(loop.Go, seed))
	}
	cases = append(cases, looptest.F16Case(loop.Go))
	var runs []run
	source, list := []byte(driver), ""
	for seed, c := range cases {
		name := fmt.Sprint("seed", seed)
		function, _, err := Emit(name, c.Kernel)
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, run{c.Operands, c.First, c.Last, 0})
		source, list = append(source, function...), list+name+","
	}
	source = fmt.Appendf(source, "var kernels = []func(*unsafe.Pointer, int, int) int{%s}\n", list)
	file := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(file, source, 0o666); err != nil {
		t.Fatal(err)
	}
	input, err := json.Marshal(runs)
	if err != nil {
		t.Fatal(err)
	}
	goTool := func(args ...string) []byte {
		cmd := exec.Command("go", append(args, file)...)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %s: %v", args[0], err)
		}
		return output
	}
	goTool("vet")
	var results []run
	if err := json.Unmarshal(goTool("run", "-gcflags=-d=checkptr"), &results); err != nil {
		t.Fatal(err)
	}
	for seed, c := range cases {
		if err := c.Check(results[seed].Status, results[seed].Operands); err != nil {
			t.Fatalf("seed %d: %v\n%v", seed, err, c.Kernel)
		}
	}
}
