package vulkan

import (
	"slices"
	"time"

	"github.com/gradc/gradc/runtime/program"
)

// A list of steps becomes a list of nodes, which the host follows. Most are batches. A Repeat is
// unrolled into its batch. If it is long, the host drives a loop whose body is as many iterations as
// fill one batch, and the rest are unrolled after that:
//
//	repeat 10000 { a; b }     →     loop 4 times, by 2048 { batch(a b a b …) }; batch(a b a b …)
//
// A Branch, a While, a host call, a routine and any loop around one are left to the host.

const (
	// A desktop's driver resets a GPU that spends about two seconds in one submission, and a call
	// can be cancelled only between two. The times here are those of a slow device of its kind.
	longestBatch    = int(100 * time.Millisecond)
	longestDispatch = int(time.Second) // one that is cut leaves the GPU half idle at the end of each piece

	mostCommands = 4096 // in a batch, which bounds the memory of a recording
)

// A node is a batch, or else a step that the host takes.
type node struct {
	batch        *batch
	step         *program.Step
	body, orElse []node
	passes, by   int // a Repeat's body runs so many times, and each is so many iterations
}

// A batch is dispatches that need nothing of the host, and are one command buffer.
type batch struct {
	index    int // among those of its function
	commands []command
	moves    bool // whether an address depends on an iteration that the host counts
}

// A command is a dispatch of a step, or of a piece of it.
type command struct {
	step   *program.Step
	kernel *kernel
	grid   grid
	level  int

	// iterations has, for each enclosing loop, what must be added to the host's count of them.
	iterations []int
	firstCheck int // its checks are numbered from there, in the order in which the function would meet them
}

// A scheduler makes the nodes of one function.
type scheduler struct {
	kernels []kernel
	batches int
	checks  []command // those that have any, in order

	iterations []int
	driven     []bool // for each enclosing loop, whether the host counts its iterations
}

// A sequence is a list of nodes whose last batch is still open.
type sequence struct {
	*scheduler
	nodes    []node
	commands []command
	nanos    int
}

func (s *scheduler) schedule(steps []program.Step) []node {
	q := &sequence{scheduler: s}
	q.add(steps)
	q.close()
	return q.nodes
}

func (q *sequence) add(steps []program.Step) {
	for i := range steps {
		switch s := &steps[i]; s.Kind {
		case program.Run, program.Copy:
			if isDispatch(s) {
				q.dispatch(s)
			}
		case program.Repeat:
			q.repeat(s)
		case program.While:
			q.close()
			q.nodes = append(q.nodes, node{step: s, body: q.drive(s, 1), by: 1})
		default:
			q.close()
			q.nodes = append(q.nodes, node{step: s, body: q.schedule(s.Body), orElse: q.schedule(s.Else)})
		}
	}
}

// isDispatch reports whether a kernel or a copy has a shader. A copy of nothing has none.
func isDispatch(s *program.Step) bool { return s.Kind == program.Run || s.Count > 0 }

func (q *sequence) dispatch(s *program.Step) {
	k := &q.kernels[s.Kernel]
	c := command{step: s, kernel: k, iterations: slices.Clone(q.iterations)}
	if len(s.Failures) > 0 {
		if n := len(q.checks); n > 0 {
			c.firstCheck = q.checks[n-1].firstCheck + len(q.checks[n-1].step.Failures)
		}
		q.checks = append(q.checks, c)
	}
	pieces := cut(grid{count: k.groups}, k.nanos/longestDispatch+1)
	for _, c.grid = range pieces {
		nanos := k.nanos / len(pieces)
		if q.nanos+nanos > longestBatch || len(q.commands) == mostCommands {
			q.close()
		}
		q.commands = append(q.commands, c)
		q.nanos += nanos
	}
}

// cut divides a grid in at least so many pieces, or else in single workgroups.
func cut(g grid, pieces int) []grid {
	longest := slices.Max(g.count[:])
	if pieces <= 1 || longest <= 1 {
		return []grid{g}
	}
	axis := slices.Index(g.count[:], longest)
	first, second := g, g
	first.count[axis] = longest / 2
	second.first[axis] += longest / 2
	second.count[axis] -= longest / 2
	return append(cut(first, (pieces+1)/2), cut(second, (pieces+1)/2)...)
}

// close ends the open batch.
func (q *sequence) close() {
	if len(q.commands) == 0 {
		return
	}
	b := &batch{index: q.batches, commands: q.commands}
	q.batches++
	for _, c := range b.commands {
		for _, o := range c.step.Operands {
			b.moves = b.moves || movesWith(o, q.driven)
		}
	}
	level(b.commands, q.driven)
	q.nodes = append(q.nodes, node{batch: b})
	q.commands = nil
	q.nanos = 0
}

// movesWith reports whether o's address depends on any of the loops that are marked.
func movesWith(o program.Operand, loops []bool) bool {
	for depth, stride := range o.Strides {
		if stride != 0 && depth < len(loops) && loops[depth] {
			return true
		}
	}
	return false
}

func (q *sequence) repeat(s *program.Step) {
	commands, nanos, ok := q.measure(s.Body)
	by := 1
	if ok {
		if commands == 0 {
			return
		}
		by = max(1, min(mostCommands/commands, longestBatch/max(nanos, 1)))
		if float64(commands)*float64(s.Count) <= mostCommands {
			by = s.Count + 1 // recordings that stay are worth several batches
		}
	}
	passes := s.Count / by
	if passes > 0 {
		q.close()
		q.nodes = append(q.nodes, node{step: s, body: q.drive(s, by), passes: passes, by: by})
	}
	q.unroll(s, passes*by, s.Count, false)
}

// drive returns the nodes of some iterations of a loop that the host drives.
func (s *scheduler) drive(loop *program.Step, iterations int) []node {
	body := &sequence{scheduler: s}
	body.unroll(loop, 0, iterations, true)
	return body.nodes
}

// unroll adds some iterations of a loop. If the host drives it, they end a batch.
func (q *sequence) unroll(loop *program.Step, from, to int, driven bool) {
	depth := len(q.iterations)
	q.driven = append(q.driven, driven)
	for i := from; i < to; i++ {
		q.iterations = append(q.iterations[:depth], i)
		q.add(loop.Body)
	}
	if driven {
		q.close()
	}
	q.iterations = q.iterations[:depth]
	q.driven = q.driven[:depth]
}

// measure returns the size of steps when they are unrolled, unless they need the host or are too many.
func (s *scheduler) measure(steps []program.Step) (commands, nanos int, ok bool) {
	for i := range steps {
		switch step := &steps[i]; step.Kind {
		case program.Run, program.Copy:
			if isDispatch(step) {
				commands++
				nanos += s.kernels[step.Kernel].nanos
			}
		case program.Repeat:
			inner, innerNanos, ok := s.measure(step.Body)
			if !ok || float64(inner)*float64(step.Count) > mostCommands {
				return 0, 0, false
			}
			commands += inner * step.Count
			nanos += innerNanos * step.Count
		default:
			return 0, 0, false
		}
	}
	return commands, nanos, true
}
