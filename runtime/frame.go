package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/gradc/gradc/internal/bridge"
	"github.com/gradc/gradc/internal/host"
	"github.com/gradc/gradc/internal/memory"
	"github.com/gradc/gradc/internal/program"
	"github.com/gradc/gradc/runtime/internal/pool"
)

// A frame is the memory of one call in progress. It serves all sizes and forks of
// one function, and grows to fit the largest.
type frame struct {
	module   *Module
	instance *instance
	inputs   []source
	sizes    []int
	shape    []int // reused for any shape that is needed for a moment
	key      [2]int64
	growth   int // the bytes that resizing the destinations will allocate

	arena   []byte
	scratch int // bytes for each thread
	team    *pool.Team

	spaces   [program.InKey + 1][]unsafe.Pointer // by space and index: where operands start
	operands []unsafe.Pointer
	turns    []int // of each enclosing loop
	pending  []pendingCall
	peers    host.Peers // from the start of a call that involves other ranks, until they agree on its outcome
}

type pendingCall struct {
	id int
	host.Pending
}

// frames holds the frames that are not in use. A sync.Pool would drop them at
// collections, and calls would allocate again.
type frames struct {
	mu   sync.Mutex
	free []*frame
}

func (fs *frames) get(fn *function) *frame {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if last := len(fs.free) - 1; last >= 0 {
		fr := fs.free[last]
		fs.free = fs.free[:last]
		return fr
	}
	fr := &frame{
		inputs: make([]source, fn.inputs),
		sizes:  make([]int, len(fn.sizeNames)),
		team:   pool.NewTeam(fn.module.threads),
	}
	fr.spaces[program.InInput] = make([]unsafe.Pointer, fn.inputs)
	fr.spaces[program.InVariable] = make([]unsafe.Pointer, len(fn.module.vars))
	fr.spaces[program.InArena] = []unsafe.Pointer{nil}
	fr.spaces[program.InCache] = []unsafe.Pointer{nil}
	fr.spaces[program.InKey] = []unsafe.Pointer{unsafe.Pointer(&fr.key)}
	return fr
}

// put keeps a frame for the next call, but not the inputs, fork and code that it used.
func (fs *frames) put(fr *frame) {
	fr.team.Dismiss()
	fr.module, fr.instance = nil, nil
	fr.spaces[program.InConstant], fr.spaces[program.InCache][0] = nil, nil
	clear(fr.spaces[program.InVariable])
	clear(fr.spaces[program.InInput])
	clear(fr.inputs)
	clear(fr.operands)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.free = append(fs.free, fr)
}

// enter makes the frame ready to run in, with the inputs that it has read.
func (fr *frame) enter(m *Module, in *instance) error {
	fr.module, fr.instance, fr.turns, fr.growth = m, in, fr.turns[:0], 0
	if fr.arena == nil || len(fr.arena) < in.Arena {
		fr.arena, fr.spaces[program.InArena][0] = nil, nil // its room may be needed
		if err := memory.Claim(in.Arena, func() { fr.arena = allocate(in.Arena) }); err != nil {
			return fr.noRoom("the call's arena", err)
		}
		fr.spaces[program.InArena][0] = address(fr.arena)
	}
	if fr.scratch < in.Scratch || len(fr.operands) < in.operands {
		size := max(fr.scratch, in.Scratch)
		scratch, err := obtain(slices.Repeat([]int{size}, m.threads)...)
		if err != nil {
			return fr.noRoom("the threads' scratch", err)
		}
		fr.scratch, fr.operands = size, make([]unsafe.Pointer, max(len(fr.operands), in.operands))
		fr.team.Equip(len(fr.operands), func(thread int) unsafe.Pointer { return address(scratch[thread]) })
	}
	fr.spaces[program.InConstant] = in.constants
	for i := range fr.inputs {
		fr.spaces[program.InInput][i] = fr.inputs[i].ptr
	}
	return nil
}

func (fr *frame) noRoom(what string, err error) error {
	return fmt.Errorf("%s: no room for %s: %w", fr.instance.Name, what, err)
}

// compute does all of a call that can fail, on one version of the variables.
func (fr *frame) compute(ctx context.Context) error {
	in := fr.instance
	if err := in.reads.take(ctx, toRead); err != nil {
		return err
	}
	defer in.reads.release(toRead)
	for _, used := range [...][]int{in.Reads, in.Cached, in.Writes} {
		for _, v := range used {
			fr.spaces[program.InVariable][v] = address(fr.module.vars[v].data)
		}
	}
	var err error
	if in.interpreted() {
		err = in.Eval(ctx, fr.expose())
	} else if err = fr.prepare(ctx); err == nil {
		err = fr.execute(ctx, in.Compute)
	}
	if err == nil || in.Replay == nil {
		return err
	}
	if _, failed := errors.AsType[*Error](err); failed {
		if better := in.Replay(ctx, fr.expose()); better != nil {
			return better
		}
	}
	return err
}

// prepare brings the cache up to date. The variables behind it cannot change while
// any call is computing, so no call is using a cache that is out of date.
func (fr *frame) prepare(ctx context.Context) error {
	in, c := fr.instance, fr.instance.cache
	stamp := uint64(1)
	for _, v := range in.Cached {
		stamp += fr.module.vars[v].version
	}
	if c.stamp.Load() != stamp {
		if err := c.filling.lock(ctx); err != nil {
			return err
		}
		defer c.filling.unlock()
		if c.data == nil {
			if err := memory.Claim(in.Cache, func() { c.data = address(allocate(in.Cache)) }); err != nil {
				return fr.noRoom("what it keeps between calls", err)
			}
		}
	}
	fr.spaces[program.InCache][0] = c.data
	if c.stamp.Load() == stamp {
		return nil
	}
	if err := fr.execute(ctx, in.Prepare); err != nil {
		return err
	}
	c.stamp.Store(stamp)
	return nil
}

func (fr *frame) commit() error {
	for _, v := range fr.instance.Writes {
		fr.module.vars[v].version++
	}
	return fr.execute(context.Background(), fr.instance.Commit)
}

// expose shows the call's memory to the compiler's hooks.
func (fr *frame) expose() bridge.Call {
	in := fr.instance
	c := bridge.Call{Variables: make([][]byte, len(fr.module.vars)), Arena: fr.arena[:in.Arena], Seed: fr.key[0], Count: fr.key[1], Peers: fr.peers}
	for i := range fr.inputs {
		c.Inputs = append(c.Inputs, fr.inputs[i].bytes())
	}
	for _, v := range slices.Concat(in.Reads, in.Cached, in.Writes) {
		c.Variables[v] = fr.module.vars[v].data
	}
	return c
}

// shapeOf returns the meaningful shape of an output.
func (fr *frame) shapeOf(p *program.Port) []int {
	if p.Bound == nil {
		return p.Shape
	}
	fr.shape = append(fr.shape[:0], p.Shape...)
	fr.shape[p.Bound.Axis] = int(view[int32](fr.arena[p.Bound.Offset:])[0])
	return fr.shape
}

// deliver copies an output to a destination that has been checked.
func (fr *frame) deliver(p *program.Port, dst any) {
	shape := fr.shapeOf(p)
	to, from := destination(dst, p.DType, shape), fr.arena[p.Offset:]
	if p.Bound == nil {
		copy(to, from)
		return
	}
	used := elements(shape[p.Bound.Axis:]) * p.DType.Size()
	stride := elements(p.Shape[p.Bound.Axis:]) * p.DType.Size()
	for ; len(to) > 0; to, from = to[used:], from[stride:] {
		copy(to, from[:used])
	}
}
