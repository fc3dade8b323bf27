//go:build !amd64 || purego

package matrix

const hasAVX2 = false

func dotBlocks(x, y *float64, n int) float64              { panic("unreachable") }
func addScaledBlocks(x, y *float64, n int, alpha float64) { panic("unreachable") }
func rotateBlocks(x, y *float64, n int, c, s float64)     { panic("unreachable") }
