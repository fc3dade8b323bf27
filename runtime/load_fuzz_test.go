package runtime

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gradc/gradc/internal/testing/fuzztest"
)

func FuzzLoad(f *testing.F) {
	moment := vector("opt.m", F64, 2)
	moment.Optimizer = true
	m := holding(f, vector("a", F32, 2, 1), vector("flag", Bool, 2), vector("n", I64), vector("none", U8, 0), moment,
		vector("brain", BF16, 1), vector("half", F16, 1), vector("code", I8, 2))
	zeros := checkpoint(f, m)
	succeed(f, m.Set(map[string]any{"a": []float32{1, 2}, "flag": []bool{true, false}, "n": int64(7), "opt.m": []float64{3, 4}}))
	halves := fileOf(`{"a":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},"opt.m":{"dtype":"BF16","shape":[2],"data_offsets":[4,8]},
		"n":{"dtype":"I64","shape":[],"data_offsets":[8,16]},"flag":{"dtype":"BOOL","shape":[2],"data_offsets":[16,18]},
		"none":{"dtype":"U8","shape":[0],"data_offsets":[18,18]},"code":{"dtype":"I8","shape":[2],"data_offsets":[18,20]},
		"brain":{"dtype":"BF16","shape":[1],"data_offsets":[20,22]},"half":{"dtype":"F32","shape":[1],"data_offsets":[22,26]}}`,
		"\x00\x3e\x00\xc0\xc0\x3f\x00\xc0seven...\x01\x00\x80\x7f\xc0\x3f\x00\x00\x80\x3f")
	succeed(f, m.LoadFrom(strings.NewReader(halves), WeightsOnly()))
	seeds := slices.Repeat([][]byte{checkpoint(f, m), checkpoint(f, m, WeightsOnly()), []byte(halves)}, 6)
	for _, want := range slices.Sorted(maps.Keys(badFiles)) {
		seeds = append(seeds, []byte(badFiles[want]))
	}
	fuzztest.Target{
		Seeds: seeds,
		Edits: []fuzztest.Edit{
			fuzztest.Byte, fuzztest.Cut, inHeader(fuzztest.Cut), inHeader(fuzztest.Number),
			inHeader(fuzztest.Swap(`"[\w.]*"`, `"F16"`, `"BF16"`, `"I8"`, "null")),
			inHeader(fuzztest.Swap(`\[[\d,]*\]`, "[]", "null", "{}")),
		},
		Variants: 500,
		Check: func(t *testing.T, file []byte) {
			for _, opts := range [][]Option{nil, {WeightsOnly()}} {
				succeed(t, m.LoadFrom(bytes.NewReader(zeros)))
				before := checkpoint(t, m) // not always zeros: no Load lowers the count of forks
				var err error
				fuzztest.Frugal(t, len(file), func() { err = m.LoadFrom(bytes.NewReader(file), opts...) })
				if after := checkpoint(t, m); err != nil && !bytes.Equal(after, before) {
					t.Errorf("a Load that failed with %q changed the module", err)
				} else if err == nil && !holdsAllOf(t, after, file) {
					t.Errorf("the module holds %q", after)
				}
			}
		},
	}.Run(f)
}

// inHeader applies an edit to a file's header, and corrects the header's length.
func inHeader(edit fuzztest.Edit) fuzztest.Edit {
	return func(rng *rand.Rand, file []byte) []byte {
		if header, data := splitFile(file); len(header) > 0 {
			return []byte(fileOf(string(edit(rng, header)), string(data)))
		}
		return file
	}
}

func splitFile(file []byte) (header, data []byte) {
	if len(file) < 8 || binary.LittleEndian.Uint64(file) > uint64(len(file)-8) {
		return nil, nil
	}
	end := 8 + binary.LittleEndian.Uint64(file)
	return file[8:end], file[end:]
}

// holdsAllOf reports whether saved has the bytes of each weight in loaded that needed no
// conversion. It finds them without the help of package safetensors.
func holdsAllOf(t *testing.T, saved, loaded []byte) bool {
	find := func(file []byte, name string) (dtype string, data []byte) {
		header, data := splitFile(file)
		var entries map[string]json.RawMessage
		var entry struct {
			DType   string
			Offsets [2]int `json:"data_offsets"`
		}
		succeed(t, json.Unmarshal(header, &entries))
		succeed(t, json.Unmarshal(entries[name], &entry))
		return entry.DType, data[entry.Offsets[0]:entry.Offsets[1]]
	}
	return !slices.ContainsFunc([]string{"a", "flag", "n", "brain", "half", "code"}, func(name string) bool {
		gotType, got := find(saved, name)
		wantType, want := find(loaded, name)
		return gotType == wantType && !bytes.Equal(got, want)
	})
}
