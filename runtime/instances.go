package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// at returns the function at the given sizes.
func (fn *function) at(ctx context.Context, sizes []int) (*instance, error) {
	if in := fn.instances.find(sizes); in != nil {
		return in, nil
	}
	if fn.origin != nil {
		theirs, err := fn.origin.at(ctx, sizes)
		if err != nil {
			return nil, err
		}
		in := fn.module.instantiate(theirs.code)
		if fn.module.shares(fn.origin.module, in.Cached) {
			in.cache = theirs.cache
		}
		return fn.instances.add(in, slices.Contains(fn.permanent, in.code)), nil
	}
	if err := fn.checkSizes(sizes); err != nil {
		return nil, err
	}
	m := fn.module
	if m.specialize == nil {
		return nil, fmt.Errorf("%s: no code was generated for %s: add %s to gradc gen",
			fn.name, fn.describe("", sizes), fn.describe("-size ", sizes))
	}
	if err := m.compiling.lock(ctx); err != nil {
		return nil, err
	}
	own := slices.Clone(sizes) // it may outlive the call
	return await(ctx, func() (*instance, error) {
		defer m.compiling.unlock()
		if in := fn.instances.find(own); in != nil {
			return in, nil
		}
		c, err := fn.compile(own)
		if err != nil {
			return nil, fmt.Errorf("%s at %s: %w", fn.name, fn.describe("", own), err)
		}
		return fn.instances.add(m.instantiate(c), false), nil
	})
}

// await returns what work does, unless ctx ends first: work then goes on alone.
// A panic in it, as from the model's own code, reaches the caller that still waits.
func await(ctx context.Context, work func() (*instance, error)) (*instance, error) {
	if ctx.Done() == nil {
		return work()
	}
	var (
		in       *instance
		err      = errors.New("the model's code ended the goroutine that compiled it")
		panicked any
		done     = make(chan struct{})
	)
	go func() {
		defer close(done)
		defer func() { panicked = recover() }()
		in, err = work()
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-done:
	}
	if panicked != nil {
		panic(panicked)
	}
	return in, err
}

func (fn *function) compile(sizes []int) (*code, error) {
	named := map[string]int{}
	for s, name := range fn.sizeNames {
		named[name] = sizes[s]
	}
	f, err := fn.module.specialize(fn.name, named)
	if err != nil {
		return nil, err
	}
	c, err := fn.load(f)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(c.sizes, sizes) {
		return nil, fmt.Errorf("its body declared its inputs at %s", fn.describe("", c.sizes))
	}
	if c.interpreted() {
		fn.module.interpreting.Store(true)
	}
	return c, nil
}

// maxInstances bounds the sizes that a function keeps, besides its permanent ones.
const maxInstances = 64

// instances is a function's cache of sizes. Finding one takes no lock.
type instances struct {
	adding    sync.Mutex
	all       atomic.Pointer[[]*instance] // the permanent ones first
	permanent int
	clock     atomic.Int64 // advances only when one is added, so that hits rarely write
}

func (c *instances) load() []*instance {
	if all := c.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (c *instances) find(sizes []int) *instance {
	for _, in := range c.load() {
		if slices.Equal(in.sizes, sizes) {
			if now := c.clock.Load(); in.lastUse.Load() != now {
				in.lastUse.Store(now)
			}
			return in
		}
	}
	return nil
}

// add returns in, or one at the same sizes that came first. To make room it drops
// the one that has gone unused for longest.
func (c *instances) add(in *instance, permanent bool) *instance {
	c.adding.Lock()
	defer c.adding.Unlock()
	if first := c.find(in.sizes); first != nil {
		return first
	}
	in.lastUse.Store(c.clock.Add(2) - 1)
	all := slices.Clone(c.load())
	if permanent {
		all = slices.Insert(all, c.permanent, in)
		c.permanent++
	} else {
		all = append(all, in)
	}
	if len(all) > c.permanent+maxInstances {
		oldest := c.permanent
		for i := oldest; i < len(all)-1; i++ {
			if all[i].lastUse.Load() < all[oldest].lastUse.Load() {
				oldest = i
			}
		}
		all = slices.Delete(all, oldest, oldest+1)
	}
	c.all.Store(&all)
	return in
}
