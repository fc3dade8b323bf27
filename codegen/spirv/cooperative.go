package spirv

import (
	"slices"

	"github.com/gradc/gradc/codegen/spirv/asm"
	"github.com/gradc/gradc/ir"
)

// If both operands are widened from one type of half, the halves go to shared memory as they are,
// and each subgroup multiplies a few cooperative matrices of them, on the device's tensor cores.
// The products of halves are exact in F32, so that changes only the order of the sums.
//
// Which thread holds which element of such a matrix is the driver's secret. So the sums pass
// through shared memory on their way to the epilogue, one matrix at a time.

type inMatrices struct {
	*lowering
	*matmul
	shape Matrix
}

const halvesInUnit = 8 // sixteen bytes, to which the rows of a matrix must be aligned

// cooperatively returns the method, if it suits the matmul and the device. It then takes the last step off each prologue.
func (l *lowering) cooperatively(mm *matmul) (inMatrices, bool) {
	var halves [2]*ir.Value
	for i, s := range mm.sides {
		if s.leaves[s.value] != nil || s.value.Op() != ir.Convert {
			return inMatrices{}, false
		}
		halves[i] = s.value.Def.Args[0]
	}
	m := inMatrices{lowering: l, matmul: mm}
	for _, s := range l.device.Matrices {
		suits := s.Operands == halves[0].DType && s.Operands == halves[1].DType &&
			s.M%halvesInUnit == 0 && s.N%halvesInUnit == 0 && s.K%halvesInUnit == 0 && maxTileK%s.K == 0
		if suits && s.M*s.N*s.K > m.shape.M*m.shape.N*m.shape.K {
			m.shape = s
		}
	}
	if m.shape.K == 0 || mm.dtype != ir.F32 || l.device.Subgroup == 0 || len(m.tiles()) == 0 {
		return inMatrices{}, false
	}
	for i, half := range halves {
		mm.sides[i].value = half
	}
	return m, true
}

// matrixTiles are the tiles for a large result, counted in matrices.
var matrixTiles = []tile{
	{sides: [2]int{8, 8}, each: [2]int{4, 2}},
	{sides: [2]int{8, 4}, each: [2]int{4, 2}},
	{sides: [2]int{4, 4}, each: [2]int{2, 2}},
	{sides: [2]int{2, 2}, each: [2]int{1, 1}},
}

func (m inMatrices) matrixSides() [2]int { return [2]int{m.shape.M, m.shape.N} }

func (m inMatrices) tiles() (tiles []tile) {
	for _, t := range matrixTiles {
		t.k = maxTileK
		for i, side := range m.matrixSides() {
			count := min(t.sides[i], ceilPow2(ceilDiv(m.sides[i].own.length(), side)))
			t.each[i] = min(t.each[i], max(count/2, 1)) * side
			t.sides[i] = count * side
		}
		isNew := !slices.ContainsFunc(tiles, func(u tile) bool { return u.sides == t.sides })
		if isNew && m.threads(t).threads <= m.device.Threads && m.sharedBytes(t, 1) <= m.device.SharedBytes {
			tiles = append(tiles, t)
		}
	}
	return tiles
}

func (m inMatrices) threads(t tile) grid {
	subgroups := t.sides[0] / t.each[0] * t.sides[1] / t.each[1]
	return grid{threads: subgroups * m.device.Subgroup, subgroups: true, cooperative: true}
}

func (m inMatrices) sharedBytes(t tile, buffers int) int {
	_, a := m.layout(t, 0)
	_, b := m.layout(t, 1)
	return (buffers*(a+b) + m.threads(t).threads/m.device.Subgroup*m.quads()) * Align
}

// quads returns how many fours of sums a matrix has.
func (m inMatrices) quads() int { return m.shape.M * m.shape.N / quad }

// layout returns how many units lie between two lines of a side's block, and in all of it.
// A line runs the way that the operand does in memory. An odd distance spreads the lines over all banks.
func (m inMatrices) layout(t tile, side int) (stride, units int) {
	lines, length := t.k, t.sides[side]
	if m.sides[side].alongK {
		lines, length = length, lines
	}
	stride = length/halvesInUnit | 1
	return stride, lines * stride
}

// A matrixWriter is the [multiplier] of the method.
type matrixWriter struct {
	t *tileWriter
	m inMatrices

	shared         [2]asm.Array
	subgroup, lane index
	first          [2]index // the subgroup's first row and column in the tile
	counts         [2]int   // of its matrices along each side

	sums, totals variables // matrices, by rows; the totals are those of the earlier runs
}

func (m inMatrices) start(t *tileWriter) multiplier {
	c := &matrixWriter{t: t, m: m}
	c.subgroup, c.lane = t.divide(t.thread, m.device.Subgroup)
	place := t.digits(c.subgroup, t.tile.sides[0]/t.tile.each[0], t.tile.sides[1]/t.tile.each[1])
	for side, size := range m.matrixSides() {
		_, units := m.layout(t.tile, side)
		c.shared[side] = t.Shared(asm.I32.Times(4), t.buffers*units)
		c.first[side] = t.scale(place[side], t.tile.each[side])
		c.counts[side] = t.tile.each[side] / size
	}
	c.sums = t.newVariables(c.counts[0]*c.counts[1], c.zero())
	if t.mm.hasRuns(c.run()) {
		c.totals = t.newVariables(len(c.sums), c.zero())
	}
	return c
}

func (c *matrixWriter) zero() vector {
	return vector{c.t.Splat(asm.F32.Matrix(c.m.shape.M, c.m.shape.N, asm.UseC), c.t.scalar(ir.F32, 0))}
}

func (c *matrixWriter) width() int { return halvesInUnit }

// run is longer than in registers, since a sum is rounded only once for each matrix's K.
func (c *matrixWriter) run() int { return c.t.limits.runK * halvesInUnit }

// slot returns the unit that starts at a row or column, and a k.
func (c *matrixWriter) slot(buffer index, side int, own, k index) asm.Pointer {
	t := c.t
	line, along := k, own
	if c.m.sides[side].alongK {
		line, along = own, k
	}
	stride, units := c.m.layout(t.tile, side)
	unit, _ := t.divide(along, halvesInUnit)
	return t.At(c.shared[side], t.valueOf(t.add(t.scale(buffer, units), t.add(t.scale(line, stride), unit))))
}

func (c *matrixWriter) put(buffer index, side int, own, k index, halves vector) {
	c.t.Store(c.slot(buffer, side, own, k), c.t.pack(halves, c.m.shape.Operands.Size()))
}

// load returns the subgroup's matrices of a side, from a k on.
func (c *matrixWriter) load(buffer index, side, k int) (matrices []asm.Value) {
	shape := c.m.shape
	element := asm.F16
	if shape.Operands == ir.BF16 {
		element = asm.BF16
	}
	typ, byColumns := element.Matrix(shape.M, shape.K, asm.UseA), !c.m.sides[side].alongK
	if side == 1 {
		typ, byColumns = element.Matrix(shape.K, shape.N, asm.UseB), c.m.sides[side].alongK
	}
	stride, _ := c.m.layout(c.t.tile, side)
	for i := range c.counts[side] {
		first := c.slot(buffer, side, c.first[side].plus(i*c.m.matrixSides()[side]), fixed(k))
		matrices = append(matrices, c.t.LoadMatrix(typ, first, stride, byColumns))
	}
	return matrices
}

func (c *matrixWriter) multiply(buffer index) {
	t := c.t
	for k := 0; k < t.tile.k; k += c.m.shape.K {
		rows, columns := c.load(buffer, 0, k), c.load(buffer, 1, k)
		for i, sum := range c.sums {
			t.Store(sum, t.Do(asm.CooperativeMatrixMulAdd, rows[i/len(columns)], columns[i%len(columns)], t.Load(sum)))
		}
	}
}

func (c *matrixWriter) endRun() {
	t := c.t
	t.set(c.totals, t.combine(reduction{ir.Sum, ir.F32}, t.get(c.totals), t.get(c.sums)))
	t.set(c.sums, c.zero())
}

func (c *matrixWriter) eachQuad(visit func(row, column index, sums vector)) {
	t, shape, size := c.t, c.m.shape, c.t.device.Subgroup
	finished := c.sums
	if c.totals != nil {
		c.endRun()
		finished = c.totals
	}
	quads := c.m.quads()
	shared := t.Shared(asm.F32.Times(quad), t.grid.threads/size*quads)
	own := t.scale(c.subgroup, quads)
	t.loop(asm.DoNotUnroll, len(finished), func(i index) {
		for j, sum := range finished { // matrices can be chosen at run time only by a branch
			t.when(t.below(i.plus(-j), 1), func() { t.StoreMatrix(t.At(shared, t.valueOf(own)), t.Load(sum), shape.N/quad) })
		}
		t.SubgroupBarrier()
		matrix := t.digits(i, c.counts[:]...)
		row := t.add(c.first[0], t.scale(matrix[0], shape.M))
		column := t.add(c.first[1], t.scale(matrix[1], shape.N))
		t.loop(asm.MayUnroll, ceilDiv(quads, size), func(step index) {
			q := t.add(t.scale(step, size), c.lane)
			t.when(t.below(q, quads), func() {
				at := t.digits(q, shape.M, shape.N/quad)
				sums := t.Scalars(t.Load(t.At(shared, t.valueOf(t.add(own, q)))))
				visit(t.add(row, at[0]), t.add(column, t.scale(at[1], quad)), sums)
			})
		})
		t.SubgroupBarrier()
	})
}
