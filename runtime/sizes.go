package runtime

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// unknown marks a varying size that no input has settled yet.
const unknown = -1

// inferSizes sets fr.sizes from the inputs, unless they are given. It finds every input
// that does not fit them, so that a wrong argument never causes a compilation.
func (fn *function) inferSizes(fr *frame, given []int) error {
	d := fn.definition
	if len(fr.sizes) == 0 {
		return nil
	}
	for s := range fr.sizes {
		fr.sizes[s] = unknown
	}
	if len(given) > 0 && slices.Min(given) < 0 {
		return d.checkSizes(given)
	}
	copy(fr.sizes, given)
	for i, axes := range d.sizeOf {
		if in := &fr.inputs[i]; in.shaped && axes != nil {
			if len(in.shape) != len(axes) {
				return d.misfit(fr, i)
			}
			for axis, s := range axes {
				if s >= 0 && fr.sizes[s] == unknown {
					fr.sizes[s] = in.shape[axis]
				}
			}
		}
	}
	for open := slices.Contains(fr.sizes, unknown); open; open = slices.Contains(fr.sizes, unknown) {
		progress := false
		for i := range d.sizeOf {
			s, size := d.solve(i, fr.inputs[i].len, fr.sizes)
			if s >= 0 && size == unknown {
				return d.misfit(fr, i)
			}
			if s >= 0 {
				fr.sizes[s], progress = size, true
			}
		}
		if !progress && fn.module.specialize == nil {
			return fn.chooseGenerated(fr)
		}
		if !progress {
			return d.ambiguous(fr.sizes, "pass a *Tensor, or use Sized")
		}
	}
	for i := range d.sizeOf {
		fr.shape = d.inputShape(fr.shape[:0], i, fr.sizes)
		if in := &fr.inputs[i]; in.len != elements(fr.shape) || in.shaped && !slices.Equal(in.shape, fr.shape) {
			return d.misfit(fr, i)
		}
	}
	return nil
}

// solve finds the one unknown size s of an input with n elements. s is -1 unless
// there is exactly one, and size is unknown if no value of it fits.
func (d *definition) solve(input, n int, sizes []int) (s, size int) {
	s, known, power := -1, 1, 0
	for axis, t := range d.sizeOf[input] {
		switch {
		case t < 0:
			known *= d.ports[input].Shape[axis]
		case sizes[t] != unknown:
			known *= sizes[t]
		case s >= 0 && s != t:
			return -1, unknown
		default:
			s, power = t, power+1
		}
	}
	switch {
	case s >= 0 && known == 0 && n > 0:
		return s, unknown
	case s < 0 || known <= 0: // an input that is empty anyway says nothing of s
		return -1, unknown
	case n%known != 0:
		return s, unknown
	case power == 1:
		return s, n / known
	}
	root := math.Round(math.Pow(float64(n/known), 1/float64(power)))
	if math.Pow(root, float64(power)) != float64(n/known) {
		return s, unknown
	}
	return s, int(root)
}

// inputShape appends the shape of an input at the given sizes.
func (d *definition) inputShape(shape []int, input int, sizes []int) []int {
	shape = append(shape, d.ports[input].Shape...)
	for axis, s := range d.sizeOf[input] {
		if s >= 0 {
			shape[axis] = sizes[s]
		}
	}
	return shape
}

// misfit is the error for an input that has no place among the sizes found so far.
func (d *definition) misfit(fr *frame, input int) error {
	in, p := &fr.inputs[input], &d.ports[input]
	if d.sizeOf[input] == nil {
		return d.portError(input, in.fits(p.Shape))
	}
	if p.IsSize() {
		return d.portError(input, sizeMismatch(in.shape[0], fr.sizes[d.sizeOf[input][0]]))
	}
	var dims []string
	for axis, s := range d.sizeOf[input] {
		switch {
		case s < 0:
			dims = append(dims, fmt.Sprint(p.Shape[axis]))
		case fr.sizes[s] == unknown:
			dims = append(dims, d.sizeNames[s])
		default:
			dims = append(dims, fmt.Sprintf("%s=%d", d.sizeNames[s], fr.sizes[s]))
		}
	}
	got := fmt.Sprintf("%d elements do", in.len)
	if in.shaped {
		got = fmt.Sprintf("the shape %v does", in.shape)
	}
	return d.portError(input, fmt.Errorf("%s not fit %v[%s]", got, p.DType, strings.Join(dims, ",")))
}

func sizeMismatch(got, want int) error {
	return fmt.Errorf("got %d, but the call's other sizes make it %d", got, want)
}

func (d *definition) ambiguous(sizes []int, advice string) error {
	var open []string
	for s, size := range sizes {
		if size == unknown {
			open = append(open, d.sizeNames[s])
		}
	}
	noun := "sizes"
	if len(open) == 1 {
		noun = "size"
	}
	return fmt.Errorf("%s: the lengths of the inputs leave the %s %s open: %s", d.name, noun, list(open), advice)
}

// describe writes sizes as "batch=3 time=8", with a prefix before each.
func (d *definition) describe(prefix string, sizes []int) string {
	parts := make([]string, len(sizes))
	for s, size := range sizes {
		parts[s] = fmt.Sprintf("%s%s=%d", prefix, d.sizeNames[s], size)
	}
	return strings.Join(parts, " ")
}

func (d *definition) checkSizes(sizes []int) error {
	for s, size := range sizes {
		if size < 0 {
			return fmt.Errorf("%s: %s is %d, and cannot be negative", d.name, d.sizeNames[s], size)
		}
		if most := d.sizeMax[s]; most > 0 && size > most {
			return fmt.Errorf("%s: %s is %d, above its Max of %d", d.name, d.sizeNames[s], size, most)
		}
	}
	for i := range d.inputs {
		if elements(d.inputShape(nil, i, sizes)) < 0 {
			return d.portError(i, fmt.Errorf("too large at %s", d.describe("", sizes)))
		}
	}
	return nil
}
