package vulkan

import (
	"slices"

	"github.com/gradc/gradc/runtime/program"
)

// Each queue has two buffers for what passes between a call and the host. One copy takes the first
// part of its staging memory to the device:
//
//	staging memory   status key inputs │ status condition │ operands of host calls │ outputs
//	                 ↓                   ↑                  ↕                        ↑
//	device memory    status key inputs

const (
	statusOffset = 0
	statusBytes  = 4
	keyOffset    = 16
	headerBytes  = 32
)

// A layout says where a function has those parts.
type layout struct {
	inputs            []int
	uploaded          int // the bytes up to the end of the inputs
	status, condition int
	end               int // where the outputs start
}

func layoutOf(f *program.Func) layout {
	l := layout{end: headerBytes, uploaded: headerBytes}
	for i := range f.Inputs {
		bytes := sizeOf(&f.Inputs[i])
		l.inputs = append(l.inputs, l.add(bytes))
		l.uploaded = l.inputs[i] + bytes
	}
	l.status = l.add(statusBytes)
	l.condition = l.add(1)
	return l
}

// add makes room for some bytes, and returns their offset.
func (l *layout) add(bytes int) int {
	offset := (l.end + program.Align - 1) &^ (program.Align - 1)
	l.end = offset + bytes
	return offset
}

func sizeOf(p *program.Port) int {
	bytes := p.DType.Size()
	for _, n := range p.Shape {
		bytes *= n
	}
	return bytes
}

// moves are those at one end of the next submission.
type moves []move

func (ms *moves) add(to, from place, bytes int) {
	if bytes > 0 {
		*ms = append(*ms, move{to, from, bytes})
	}
}

// A transfer is some moves in a command buffer.
type transfer struct {
	moves      moves
	commands   *commandBuffer
	submission uint64 // the last that it was part of
}

// transfers are those of a queue, the latest last. One call mostly has the same as the one before, so they stay recorded.
type transfers []*transfer

const keptTransfers = 64

// find returns a transfer of ms that is not running, or nil if there are no moves.
func (ts *transfers) find(ms moves, s *submitter) (t *transfer, err error) {
	if len(ms) == 0 {
		return nil, nil
	}
	i := slices.IndexFunc(*ts, func(t *transfer) bool { return slices.Equal(t.moves, ms) })
	recorded := i >= 0
	if recorded || len(*ts) == keptTransfers {
		i = max(i, 0)
		t = (*ts)[i]
		*ts = slices.Delete(*ts, i, i+1)
	} else {
		t = new(transfer)
		t.commands, err = s.device.newCommandBuffer()
	}
	if err == nil {
		err = s.wait(t.submission)
	}
	if err == nil && !recorded {
		t.moves = append(t.moves[:0], ms...)
		err = t.commands.recordMoves(ms...)
	}
	if err != nil {
		return nil, err
	}
	*ts = append(*ts, t)
	return t, nil
}

// ensure makes *b a buffer of at least the given size.
func ensure(b **Buffer, p *pool, size int) (err error) {
	if *b != nil && (*b).size >= size {
		return nil
	}
	if *b != nil {
		(*b).Free()
	}
	*b, err = p.allocate(size)
	return err
}
