package flash

import (
	"slices"

	"github.com/gradc/gradc/ir"
	"github.com/gradc/gradc/ir/rewrite"
	"github.com/gradc/gradc/passes/attention/block"
	"github.com/gradc/gradc/passes/decompose"
)

// The scores are cut in a grid of equal blocks, numbered row by row. Before the loop, the mask is
// evaluated to a list of the blocks that are seen. That takes a few instructions for each pair of
// a query and a key, shared by all heads, and the hoist pass keeps the list of a fixed mask.
//
// Where a length is no multiple of the block's, the last block starts early, and so overlaps
// the one before. Nothing is then read out of range, and the overlap's logits are set to -Inf.

const (
	// A block grows until it has enoughScores, over the whole batch, to keep many threads busy, and
	// its few buffers still fit a shared cache. It stops before there are fewer than minRows rows
	// of blocks, at which a causal mask computes an eighth more than it needs.
	enoughScores = 1 << 19
	minRows      = 8

	// A target may want larger blocks, and gets them up to mostScores.
	mostScores = 1 << 23
)

// A cut divides an axis of the given length in count blocks of one size.
type cut struct{ length, size, count int }

// gridOf cuts the queries and the keys of scores of the given shape.
func gridOf(scores []int, wantedSide int) (queries, keys cut) {
	rows := len(scores) - 2
	batch := ir.Type{Shape: scores[:rows]}.Elements()
	side := block.MinSide
	for batch*side*side < enoughScores && 2*side*minRows <= scores[rows] {
		side *= 2
	}
	for side < wantedSide && batch*min(2*side, scores[rows])*min(2*side, scores[rows+1]) <= mostScores {
		side *= 2
	}
	return evenly(scores[rows], side), evenly(scores[rows+1], side)
}

// evenly cuts a length in blocks of at most side, which overlap as little as alignment allows.
func evenly(length, side int) cut {
	size := min(ceilDiv(ceilDiv(length, ceilDiv(length, side)), block.Alignment)*block.Alignment, length)
	return cut{length, size, ceilDiv(length, size)}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// A side is where a block lies along one axis.
type side struct {
	block.Span
	own *ir.Value // the first place that the block before does not have; nil if no blocks overlap
}

// at emits the side of the block with the index i.
func (c cut) at(b *rewrite.Builder, i *ir.Value) side {
	if c.count == 1 {
		return side{}
	}
	start := b.Scale(i, float64(c.size))
	if c.length%c.size == 0 {
		return side{Span: block.Span{Start: start, Size: c.size}}
	}
	return side{block.Span{Start: b.Op(ir.Min, start, b.Like(i, float64(c.length-c.size))), Size: c.size}, start}
}

// A place is one block, and the reader of the loop's body.
type place struct {
	*block.Reader
	queries, keys side
}

// counted emits which of the block's scores no other block has, or returns nil if that is all.
func (at place) counted(shape []int) (mask *ir.Value) {
	for i, s := range []side{at.queries, at.keys} {
		if s.own == nil {
			continue
		}
		own := at.Op(ir.Le, at.Broadcast(s.own, shape, nil), s.Places(at.Builder, shape, len(shape)-2+i))
		if mask != nil {
			own = at.Op(ir.And, mask, own)
		}
		mask = own
	}
	return mask
}

var counter = ir.Type{DType: ir.I32}

// walk emits a loop over the blocks that are seen, and returns its last carries.
// body takes the carries, and returns the next.
func (l lowering) walk(b *rewrite.Builder, a decompose.Attention, first []*ir.Value, body func(at place, carries []*ir.Value) []*ir.Value) []*ir.Value {
	queries, keys := gridOf(a.Scores(), l.wantedSide)
	list, count := blocksSeen(b, a, queries, keys)

	// Before the body's carries come whether to go on, and how many blocks are done.
	none := b.Full(counter, 0)
	carries := slices.Concat([]*ir.Value{b.Op(ir.Lt, none, count), none}, first)
	r := block.NewReader(b.Nested(rewrite.Types(carries)...).Share())
	done, own := r.Region.Params[1], r.Region.Params[2:]

	number := done
	if list != nil {
		number = r.Op(ir.Gather, r.Capture(list), done)
	}
	row, column := r.Div(number, r.Like(number, float64(keys.count))), r.Op(ir.Rem, number, r.Like(number, float64(keys.count)))
	next := body(place{r, queries.at(r.Builder, row), keys.at(r.Builder, column)}, own)

	done = r.Shift(done, 1)
	again := r.Op(ir.Lt, done, r.Capture(count))
	loop := r.Return(slices.Concat([]*ir.Value{again, done}, next)...)
	return b.EmitNode(ir.While, ir.Attrs{Carries: len(carries)}, []*ir.Region{loop}, slices.Concat(carries, r.Captures)...)[2:]
}

// blocksSeen emits the numbers of the blocks that are seen, in order, and their count.
// The list is nil if there is no mask.
func blocksSeen(b *rewrite.Builder, a decompose.Attention, queries, keys cut) (list, count *ir.Value) {
	blocks := queries.count * keys.count
	level := block.LevelOf(a.Regions[0])
	if level == nil {
		return nil, b.Full(counter, float64(blocks))
	}
	seen := b.Reshape(seenGrid(b, a, level, queries, keys), blocks)

	// Each block that is seen is written at its rank among those, and the others all after the end.
	ones := b.Convert(seen, ir.I32)
	rank := b.Sub(b.Emit(ir.CumSum, ir.Attrs{}, ones), ones)
	room := b.Full(ir.Type{DType: ir.I32, Shape: []int{blocks + 1}}, 0)
	list = b.Op(ir.ScatterSet, room, b.Select(seen, rank, b.Like(rank, float64(blocks))), b.Iota(seen.Shape, 0))
	return list, b.Sum(ones, 0)
}

// seenGrid emits whether each block is seen. It takes a row of blocks at a time, so that it never holds the whole mask.
func seenGrid(b *rewrite.Builder, a decompose.Attention, level *ir.Region, queries, keys cut) *ir.Value {
	r := block.NewReader(b.Nested(counter).Share())
	row := r.Return(r.Seen(a, level, queries.at(r.Builder, r.Region.Params[0]).Span, keys.size))
	if queries.count == 1 { // with no loop, layers that have one mask share the work as a common subexpression
		return b.Inline(row, slices.Concat([]*ir.Value{b.Full(counter, 0)}, r.Captures)...)[0]
	}
	args := slices.Concat([]*ir.Value{b.Iota([]int{queries.count}, 0)}, r.Captures)
	return b.EmitNode(ir.Scan, ir.Attrs{Count: queries.count, Scanned: 1}, []*ir.Region{row}, args...)[0]
}
