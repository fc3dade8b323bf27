// Package opaque is a device for tests, whose memory the runtime cannot see.
//
// It wraps another device, and behaves as one with memory of its own would: all that
// goes in or comes out is a copy, a new buffer holds rubbish, and so does a call's
// staging memory once the call has ended. A runtime that relies on sharing memory
// with its device, or that breaks the order of a call, fails on it.
package opaque

import (
	"bytes"
	"context"
	"errors"

	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/runtime/device"
	"github.com/gradc/gradc/runtime/program"
)

// Wrap returns a device that computes on d.
func Wrap(d device.Device) device.Device { return wrapper{d} }

type wrapper struct{ inner device.Device }

// rubbish makes NaNs of floats, and -1 of integers.
const rubbish = 0xff

func spoil(data []byte) {
	for i := range data {
		data[i] = rubbish
	}
}

// copyOf returns a copy of data that is aligned for any element.
func copyOf(data []byte) []byte {
	c := memory.Allocate(len(data))
	copy(c, data)
	return c
}

func (w wrapper) Allocate(n int) (device.Buffer, error) {
	b, err := w.inner.Allocate(n)
	if err != nil {
		return nil, err
	}
	return &buffer{b}, b.CopyIn(0, bytes.Repeat([]byte{rubbish}, n))
}

func (w wrapper) Zeros(n int) (device.Buffer, error) { return w.Upload(make([]byte, n)) }

func (w wrapper) Upload(data []byte) (device.Buffer, error) {
	b, err := w.Allocate(len(data))
	if err != nil {
		return nil, err
	}
	return b, b.CopyIn(0, data)
}

func (w wrapper) Load(f *program.Func, constants []device.Buffer) (device.Code, error) {
	return w.inner.Load(f, unwrapAll(nil, constants))
}

func (w wrapper) NewQueue() device.Queue {
	q := &queue{inner: w.inner.NewQueue()}
	q.call.Variable = func(i int) device.Buffer { return unwrap(q.outer.Variable(i)) }
	return q
}

type buffer struct{ inner device.Buffer }

func (b *buffer) CopyIn(offset int, data []byte) error { return b.inner.CopyIn(offset, data) }

func (b *buffer) CopyOut() ([]byte, error) {
	data, err := b.inner.CopyOut()
	return copyOf(data), err
}

// Free makes any later use panic.
func (b *buffer) Free() {
	b.inner.Free()
	b.inner = nil
}

func unwrap(b device.Buffer) device.Buffer { return b.(*buffer).inner }

// unwrapAll appends the inner buffers to list.
func unwrapAll(list, buffers []device.Buffer) []device.Buffer {
	for _, b := range buffers {
		list = append(list, unwrap(b))
	}
	return list
}

type queue struct {
	inner device.Queue
	outer *device.Call // nil between calls
	call  device.Call  // the same, as the inner device sees it

	staging [][]byte // kept from call to call
	staged  int      // how many of those this call has used
}

// stage returns a copy of data that lasts until the call ends.
func (q *queue) stage(data []byte) []byte {
	if q.staged == len(q.staging) {
		q.staging = append(q.staging, nil)
	}
	if len(q.staging[q.staged]) < len(data) {
		q.staging[q.staged] = memory.Allocate(len(data))
	}
	block := q.staging[q.staged][:len(data)]
	copy(block, data)
	q.staged++
	return block
}

func (q *queue) Begin(call *device.Call) error {
	if q.outer != nil {
		panic("opaque: Begin during a call")
	}
	q.outer = call
	q.staged = 0
	q.call.Code = call.Code
	q.call.Arena = unwrap(call.Arena)
	q.call.Entries = unwrapAll(q.call.Entries[:0], call.Entries)
	q.call.Wanted = call.Wanted
	q.call.Key = call.Key
	q.call.Profile = call.Profile
	q.call.Inputs = q.call.Inputs[:0]
	for _, data := range call.Inputs {
		q.call.Inputs = append(q.call.Inputs, q.stage(data))
	}
	err := q.inner.Begin(&q.call)
	if err != nil {
		q.outer = nil
	}
	return err
}

func (q *queue) Run(ctx context.Context, phase device.Phase) error {
	q.call.Peers = q.outer.Peers
	err := q.inner.Run(ctx, phase)
	if failure, ok := errors.AsType[*device.Failure](err); ok {
		failure.Steps = stepper{failure.Steps}
	}
	return err
}

func (q *queue) Output(offset, n int) ([]byte, error) {
	data, err := q.inner.Output(offset, n)
	return q.stage(data), err
}

func (q *queue) End() {
	if q.outer == nil {
		panic("opaque: End outside a call")
	}
	q.inner.End()
	q.outer = nil
	for _, block := range q.staging[:q.staged] {
		spoil(block)
	}
}

type stepper struct{ device.Stepper }

func (s stepper) Read(o *program.Operand, iterations []int, n int) []byte {
	return copyOf(s.Stepper.Read(o, iterations, n))
}
