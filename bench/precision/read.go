package main

import (
	"log"
	"runtime"
	"sync/atomic"

	"github.com/gradc/gradc/internal/sys/memory"
)

const cacheLine = 64

// checksum keeps the compiler from dropping the loads.
var checksum atomic.Uint32

// reading measures how long the machine takes to bring so many bytes from memory, with no help
// from gradc's compiler. Each thread loads one byte of each cache line, from eight
// places at a time: a single stream is a third slower.
func reading(bytes, threads int) turn {
	block, err := memory.NewBlock(bytes)
	if err != nil {
		log.Fatal(err)
	}
	ones := make([]byte, 1<<20)
	for i := range ones {
		ones[i] = 1
	}
	for at := 0; at < bytes; at += len(ones) {
		block.Write(at, ones[:min(len(ones), bytes-at)])
	}
	return func() (figures, error) {
		defer runtime.KeepAlive(block)
		// The threads spin between steps, as waking one takes too long.
		var finished atomic.Int64
		read := func(thread, step int) {
			checksum.Add(uint32(touch(block.Bytes[thread*bytes/threads : (thread+1)*bytes/threads])))
			finished.Add(1)
			for finished.Load() < int64(step*threads) {
			}
		}
		for thread := 1; thread < threads; thread++ {
			go func() {
				for step := range *steps {
					read(thread, step+1)
				}
			}()
		}
		step := 0
		seconds, err := median(func() error {
			step++
			read(0, step)
			return nil
		})
		return figures{Seconds: seconds, Bytes: bytes}, err
	}
}

func touch(data []byte) (sum byte) {
	n := len(data) / 8
	a, b, c, d := data[:n], data[n:][:n], data[2*n:][:n], data[3*n:][:n]
	e, f, g, h := data[4*n:][:n], data[5*n:][:n], data[6*n:][:n], data[7*n:][:n]
	for i := 0; i < n; i += cacheLine {
		sum += a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]
	}
	return sum
}
