// Package clock times intervals as short as a kernel.
//
// [time.Now] does that everywhere but on Windows. There it moves only with the timer's
// interrupt, in steps of 0.5 to 16 ms, so this package reads the performance counter.
package clock

import "time"

// An Instant is a reading of a monotonic clock.
type Instant time.Duration

// Since returns the time that has passed since start.
func Since(start Instant) time.Duration { return time.Duration(Now() - start) }
