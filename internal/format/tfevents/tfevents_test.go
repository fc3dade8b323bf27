package tfevents

import (
	"encoding/hex"
	"testing"
	"time"
)

// The bytes are what TensorBoard's RecordWriter makes of the same events.
func TestBytesOfTensorBoard(t *testing.T) {
	now := time.UnixMilli(1700000000250)
	for want, record := range map[string][]byte{
		"1800000000000000a37f4b220900001040fc54d9411a0d627261696e2e4576656e743a32338d2fe9":             Start(now),
		"1e00000000000000d9dc12320900001040fc54d94110ac022a100a0e0a076c6f73732fc3a915cdcccc3dd0a56eea": Scalar(now, 300, "loss/é", 0.1),
	} {
		if got := hex.EncodeToString(record); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
