package vulkan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gradc/gradc/runtime/program"
)

// A toy is a random function whose steps mix some words of memory into others. It is run as it
// was written, and then as it was scheduled, with the commands of each level in a random order.
type toy struct {
	random  *rand.Rand
	kernels []kernel
	memory  [96]uint64
}

func (y *toy) steps(depth int) []program.Step {
	var steps []program.Step
	for range y.random.IntN(6) {
		switch kind := y.random.IntN(10); {
		case kind == 0 && depth < 2:
			steps = append(steps, program.Step{Kind: program.Branch, Body: y.steps(depth), Count: y.random.IntN(2)})
		case kind < 3 && depth < 2:
			counts := []int{0, 1, 3, 7, mostCommands + 5}
			steps = append(steps, program.Step{Kind: program.Repeat, Body: y.steps(depth + 1), Count: counts[y.random.IntN(len(counts)-depth)]})
		default:
			steps = append(steps, y.kernel(depth))
		}
	}
	return steps
}

func (y *toy) kernel(depth int) program.Step {
	s := program.Step{Kernel: len(y.kernels)}
	k := kernel{groups: [3]int{1, 1, 1}, nanos: y.random.IntN(longestBatch / 100)}
	for i := range 1 + y.random.IntN(3) {
		o := program.Operand{Offset: y.random.IntN(64)}
		if depth == 2 {
			o.Strides = []int{0, y.random.IntN(3)}
		}
		s.Operands = append(s.Operands, o)
		k.args = append(k.args, program.Arg{Operand: i, Bytes: y.random.IntN(12), Writes: i == 0})
	}
	y.kernels = append(y.kernels, k)
	return s
}

func (y *toy) execute(s *program.Step, iterations []int) {
	mixed := uint64(s.Kernel)
	for _, i := range iterations {
		mixed = mixed*31 + uint64(i)
	}
	for _, arg := range slices.Backward(y.kernels[s.Kernel].args) {
		words := y.memory[s.Operands[arg.Operand].At(iterations):][:arg.Bytes]
		for i := range words {
			mixed = (mixed ^ words[i] ^ mixed>>29) * 0x9e3779b97f4a7c15
			if arg.Writes {
				words[i] = mixed
			}
		}
	}
}

func (y *toy) asWritten(steps []program.Step, iterations []int) {
	for i := range steps {
		switch s := &steps[i]; s.Kind {
		case program.Run:
			y.execute(s, iterations)
		case program.Branch:
			if s.Count == 1 {
				y.asWritten(s.Body, iterations)
			}
		case program.Repeat:
			for i := range s.Count {
				y.asWritten(s.Body, append(iterations, i))
			}
		}
	}
}

func (y *toy) asScheduled(t *testing.T, nodes []node, q *queue) {
	for _, n := range nodes {
		switch {
		case n.batch != nil:
			commands := slices.Clone(n.batch.commands)
			y.random.Shuffle(len(commands), func(i, j int) { commands[i], commands[j] = commands[j], commands[i] })
			slices.SortStableFunc(commands, func(a, b command) int { return a.level - b.level })
			nanos := 0
			for _, c := range commands {
				y.execute(c.step, q.iterationsOf(&c))
				nanos += c.kernel.nanos
			}
			if len(commands) > mostCommands || nanos > longestBatch {
				t.Fatalf("a batch has %d commands, and takes %d ns", len(commands), nanos)
			}
		case n.step.Kind == program.Branch:
			if n.step.Count == 1 {
				y.asScheduled(t, n.body, q)
			}
		default:
			for pass := range n.passes {
				y.asScheduled(t, n.body, &queue{iterations: append(q.iterations, pass*n.by)})
			}
		}
	}
}

func TestAnyOrderBetweenBarriersGivesTheSameResult(t *testing.T) {
	for seed := range uint64(150) {
		y := &toy{random: rand.New(rand.NewPCG(seed, 0))}
		steps := y.steps(0)
		y.asWritten(steps, nil)
		want := y.memory
		clear(y.memory[:])
		y.asScheduled(t, (&scheduler{kernels: y.kernels}).schedule(steps), new(queue))
		if y.memory != want {
			t.Fatalf("the seed %d gives another result", seed)
		}
	}
}

func TestLevels(t *testing.T) {
	const read, write = false, true
	type use struct {
		offset int
		writes bool
	}
	for _, c := range []struct {
		name       string
		uses       []use // of 8 bytes each
		concurrent int
		want       string
	}{
		{"a read after a write", []use{{0, write}, {7, read}}, -1, "0:1 1:2 "},
		{"a write after a read", []use{{7, read}, {0, write}}, -1, "0:1 1:2 "},
		{"two writes", []use{{0, write}, {0, write}}, -1, "0:1 1:2 "},
		{"two reads", []use{{0, read}, {0, read}}, -1, "1:1 0:1 "},
		{"neighbours", []use{{0, write}, {8, write}}, -1, "1:1 0:1 "},
		{"a step that can run earlier", []use{{0, write}, {0, read}, {8, write}}, -1, "2:1 0:1 1:2 "},
		{"the parts of one result", []use{{0, write}, {0, write}, {0, read}}, 1, "1:1 0:1 2:2 "},
	} {
		var commands []command
		for i, u := range c.uses {
			commands = append(commands, command{
				step:   &program.Step{Kernel: i, Operands: []program.Operand{{Offset: u.offset}}},
				kernel: &kernel{args: []program.Arg{{Bytes: 8, Writes: u.writes}}, concurrent: i == c.concurrent},
			})
		}
		level(commands, nil)
		got := ""
		for _, c := range commands {
			got += fmt.Sprintf("%d:%d ", c.step.Kernel, c.level)
		}
		if got != c.want {
			t.Errorf("%s: the steps and their levels are %s, want %s", c.name, got, c.want)
		}
	}
}

func TestPiecesCoverTheirGridOnce(t *testing.T) {
	for _, pieces := range []int{1, 2, 5, 1000} {
		seen := map[[3]int]int{}
		all := cut(grid{count: [3]int{7, 3, 2}}, pieces)
		for _, g := range all {
			for i := range g.count[0] * g.count[1] * g.count[2] {
				seen[[3]int{g.first[0] + i%g.count[0], g.first[1] + i/g.count[0]%g.count[1], g.first[2] + i/g.count[0]/g.count[1]}]++
			}
		}
		for i := range 42 {
			if seen[[3]int{i % 7, i / 7 % 3, i / 21}] != 1 || len(seen) != 42 || len(all) < min(pieces, 42) {
				t.Fatalf("%d pieces are %v", pieces, all)
			}
		}
	}
}
