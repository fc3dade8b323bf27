package spirv

import "github.com/gradc/gradc/codegen/kernel"

// LowerTiny is [Lower] with limits so small that small tensors need wide loads, many workgroups, parts,
// runs, merges and levels. With wide set, its indices have 64 bits.
func LowerTiny(k *kernel.Kernel, site Site, d Device, wide bool) []Stage {
	lim := limits{
		threads: 16, cores: 2, fill: 1 << 11, groups: 7, narrow: usualLimits.narrow, vectorPoints: 1, splitSteps: 2,
		scanChunk: 3, sortBlock: 3, segmentBlock: 2,
		partK: 8, runK: maxTileK,
	}
	if wide {
		lim.cores = 0
		lim.fill = 8
		lim.narrow = 0
	}
	return lowerWithin(lim, k, site, d)
}
