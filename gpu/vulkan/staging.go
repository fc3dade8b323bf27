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

// A transfer is the moves at one end of a submission. They are mostly the same each time, and so stay recorded.
type transfer struct {
	moves      []move // for the next submission
	commands   *commandBuffer
	recorded   []move
	submission uint64 // the last that it was part of
}

func (t *transfer) add(to, from place, bytes int) {
	if bytes > 0 {
		t.moves = append(t.moves, move{to, from, bytes})
	}
}

// prepare makes t's command buffer that of its moves.
func (t *transfer) prepare(s *submitter) (err error) {
	if err := s.wait(t.submission); err != nil {
		return err
	}
	if slices.Equal(t.moves, t.recorded) {
		return nil
	}
	if t.commands == nil {
		t.commands, err = s.device.newCommandBuffer()
		if err != nil {
			return err
		}
	}
	t.recorded = t.recorded[:0]
	if err := t.commands.recordMoves(t.moves...); err != nil {
		return err
	}
	t.recorded = append(t.recorded, t.moves...)
	return nil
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
