// Package bucket rounds lengths up to few sizes, since each new size of a function is compiled.
package bucket

import "math/bits"

// Round returns the first of 8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160 and so on that is at
// least n. From 64 on there are four to each doubling.
func Round(n int) int {
	step := 8
	if n > 32 {
		step = max(16, 1<<bits.Len(uint(n-1))/8)
	}
	return (max(n, 1) + step - 1) / step * step
}
