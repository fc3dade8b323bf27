package spirv

import (
	"cmp"
	"slices"

	"github.com/gradc/gradc/codegen/kernel"
	"github.com/gradc/gradc/ir"
)

// Memory is fast only if neighbouring threads touch neighbouring bytes, and fastest if each takes
// sixteen at once. So threads are laid along the axis on which most bytes lie side by side, and
// each has a few lanes along it. The other axes follow in the order of the largest operand.

// A walk numbers the points of some axes of a domain. Its digits are outermost first.
type walk []digit

// A digit counts size steps along an axis. An axis may have several.
type digit struct{ axis, size, step int }

func (k walk) sizes() []int {
	sizes := make([]int, len(k))
	for i, d := range k {
		sizes[i] = d.size
	}
	return sizes
}

func (k walk) length() int { return product(k.sizes()) }

// innermost returns the fastest digit, or one of no axis if there is none.
func (k walk) innermost() digit {
	if len(k) == 0 {
		return digit{axis: -1, size: 1}
	}
	return k[len(k)-1]
}

// move returns the coordinates that lie i steps of a walk from those given.
func (w *writer) move(from []index, k walk, i index) []index {
	to := slices.Clone(from)
	for j, count := range w.digits(i, k.sizes()...) {
		to[k[j].axis] = w.add(to[k[j].axis], w.scale(count, k[j].step))
	}
	return to
}

const (
	usualLanes = 4 // which are sixteen bytes of F32
	maxLanes   = 8 // for narrower elements
)

// An arrangement says in which order threads take the points of a domain.
type arrangement struct {
	axis, lanes   int  // the axis that threads are laid along is -1 if there is only one point
	kept, reduced walk // each step has all the lanes, if it is along that axis
	rival         int  // another axis along which many bytes lie side by side, or -1
}

// arrange suits an arrangement to the given accesses. Its lanes divide mostLanes.
func (l *lowering) arrange(d kernel.Domain, mostLanes int, traffic []*access) arrangement {
	var axes []int
	for axis := range d {
		if d[axis].Size > 1 {
			axes = append(axes, axis)
		}
	}
	a := arrangement{axis: -1, lanes: 1, rival: -1}
	if len(axes) == 0 {
		return a
	}
	adjacent, largest := weigh(d, traffic)
	slices.SortStableFunc(axes, func(i, j int) int { return cmp.Compare(abs(largest.strides[j]), abs(largest.strides[i])) })

	// Of two axes with equal claims the later wins, since results lie along it.
	claims := slices.SortedFunc(slices.Values(axes), func(i, j int) int {
		return cmp.Or(cmp.Compare(adjacent[j], adjacent[i]), cmp.Compare(j, i))
	})
	a.axis = claims[0]
	if len(claims) > 1 && 8*adjacent[claims[1]] > adjacent[a.axis] {
		a.rival = claims[1]
	}
	if d.Points() >= l.limits.vectorPoints {
		wanted := min(max(Align/largest.dtype.Size(), usualLanes), maxLanes)
		a.lanes = gcd(d[a.axis].Size, gcd(wanted, mostLanes))
	}

	axes = append(slices.DeleteFunc(axes, func(axis int) bool { return axis == a.axis }), a.axis)
	for _, axis := range axes {
		next := digit{axis, d[axis].Size, 1}
		if axis == a.axis {
			next = digit{axis, d[axis].Size / a.lanes, a.lanes}
		}
		if d[axis].Reduced {
			a.reduced = append(a.reduced, next)
		} else {
			a.kept = append(a.kept, next)
		}
	}
	return a
}

// weigh returns how many bytes lie side by side along each axis, and the access that has the most bytes.
func weigh(d kernel.Domain, traffic []*access) (adjacent []int, largest *access) {
	adjacent = make([]int, len(d))
	largest = &access{array: array{dtype: ir.F32}, strides: make([]int, len(d))}
	most := 0
	for _, a := range traffic {
		if a.formula != nil {
			continue
		}
		bytes := a.dtype.Size()
		for axis, stride := range a.strides {
			if stride != 0 {
				bytes *= d[axis].Size
			}
		}
		for axis, stride := range a.strides {
			if abs(stride) == 1 {
				adjacent[axis] += bytes
			}
		}
		if bytes > most {
			most = bytes
			largest = a
		}
	}
	return adjacent, largest
}

// patchSide is the side of a patch of a transposition. Sixteen F32s are two of the
// sectors in which a GPU's caches are filled.
const patchSide = 16

// patched returns the walk of a map. If operands lie along two axes, as in a transposition,
// neighbouring threads take a square patch of the two, and so use all of each sector that they
// touch. The patches may overhang the domain.
func (a arrangement) patched(d kernel.Domain) walk {
	if a.rival < 0 || d[a.axis].Size <= patchSide {
		return a.kept
	}
	across := min(d[a.rival].Size, patchSide)
	k := slices.DeleteFunc(slices.Clone(a.kept), func(g digit) bool { return g.axis == a.axis || g.axis == a.rival })
	return append(k,
		digit{a.rival, ceilDiv(d[a.rival].Size, across), across},
		digit{a.axis, ceilDiv(d[a.axis].Size, patchSide), patchSide},
		digit{a.rival, across, 1},
		digit{a.axis, patchSide / a.lanes, a.lanes},
	)
}

// eachPoint adds a stage that runs body at each point of a domain that has no reduced axes.
func (l *lowering) eachPoint(d kernel.Domain, mostLanes int, traffic []*access, body func(w *writer, p *point)) {
	a := l.arrange(d, mostLanes, traffic)
	k := a.patched(d)
	l.eachThread(k.length(), func(w *writer, i index) {
		at := w.move(make([]index, len(d)), k, i)
		inside := always
		for axis := range at {
			inside = w.both(inside, w.below(at[axis], d[axis].Size))
		}
		w.when(inside, func() { body(w, newPoint(at, a.axis, a.lanes)) })
	})
}

// eachThread adds a stage that runs body for each index up to n.
func (l *lowering) eachThread(n int, body func(w *writer, i index)) {
	threads := l.threadsFor(n)
	l.dispatch(grid{groups: ceilDiv(n, threads), threads: threads}, func(w *writer) {
		i := w.add(w.scale(w.group, threads), w.thread)
		inside := w.below(i, n)
		i.most = n - 1
		w.when(inside, func() { body(w, i) })
	})
}

// threadsFor returns the size of the workgroups of a dispatch that needs n threads.
func (l *lowering) threadsFor(n int) int {
	return min(max(ceilPow2(n), l.device.Subgroup), l.limits.threads)
}
