package stablehlo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/gradc/gradc/internal/dtype"
	"github.com/gradc/gradc/ir"
)

// python returns an interpreter that has JAX, or skips the test.
func python(t *testing.T) string {
	t.Helper()
	home, _ := os.UserHomeDir()
	path, err := exec.LookPath(cmp.Or(os.Getenv("GRADC_JAX_PYTHON"), filepath.Join(home, ".cache/gradc-peers/bin/python")))
	if err != nil {
		t.Skipf("this needs JAX: set GRADC_JAX_PYTHON to a Python that has it, or run bench/setup.sh (%v)", err)
	}
	return path
}

// server is one Python process for all tests, since importing JAX is slow. It ends with its input.
var server struct {
	once     sync.Once
	requests *json.Encoder
	replies  *json.Decoder
	log      bytes.Buffer
	err      error
}

func serve(python string) error {
	cmd := exec.Command(python, "-B", "testdata/serve.py")
	cmd.Stderr = &server.log
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	server.requests, server.replies = json.NewEncoder(in), json.NewDecoder(out)
	return errors.Join(inErr, outErr, cmd.Start())
}

// A manifest is what the tests read of the text's first line.
type manifest struct{ Params, Results []port }

type port struct {
	Role, Name, DType string
	Shape             []int
}

func manifestOf(t *testing.T, text []byte) (about manifest) {
	t.Helper()
	header, _, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("// gradc: ")), []byte("\n"))
	if err := json.Unmarshal(header, &about); err != nil {
		t.Fatal(err)
	}
	return about
}

func arrayFor(p port) *ir.Array {
	t, _ := dtype.Parse(p.DType)
	return ir.NewArray(ir.Type{DType: t, Shape: p.Shape})
}

// runOnXLA runs an exported function on values, by name, and returns its results in order.
func runOnXLA(t *testing.T, text []byte, values map[string][]byte) ([]*ir.Array, error) {
	t.Helper()
	return request(t, text, values, 1, manifestOf(t, text).Results)
}

// request has the server take some steps, and expects the results described.
func request(t *testing.T, text []byte, values map[string][]byte, steps int, expected []port) ([]*ir.Array, error) {
	t.Helper()
	path := python(t)
	server.once.Do(func() { server.err = serve(path) })
	if server.err != nil {
		t.Fatal(server.err)
	}
	var reply struct {
		Results [][]byte
		Error   string
	}
	if err := errors.Join(server.requests.Encode(map[string]any{"text": string(text), "values": values, "steps": steps}), server.replies.Decode(&reply)); err != nil {
		t.Fatalf("%s testdata/serve.py has ended: %v\n%s", path, err, &server.log)
	}
	if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	var results []*ir.Array
	for i, p := range expected {
		r := arrayFor(p)
		results = append(results, r)
		if n := copy(r.Data, reply.Results[i]); n != len(reply.Results[i]) || n != r.Bytes() {
			t.Fatalf("result %d, %v, has %d bytes", i, r.Type, len(reply.Results[i]))
		}
	}
	return results, nil
}

// differ finds an element that is off by more than tolerance times the largest wanted, or times floor.
func differ(got, want *ir.Array, tolerance, floor float64) error {
	if !got.Equal(want.Type) || !want.DType.IsFloat() && !slices.Equal(got.Data, want.Data) {
		return fmt.Errorf("got a %v, which is not the %v wanted", got.Type, want.Type)
	}
	for i := range want.Elements() {
		if v := math.Abs(want.At(i)); v > floor && v <= math.MaxFloat64 {
			floor = v
		}
	}
	for i := range want.Elements() {
		if a, b := got.At(i), want.At(i); a != b && (a == a || b == b) && !(math.Abs(a-b) <= tolerance*floor) {
			return fmt.Errorf("element %d of a %v is %v, want %v", i, want.Type, a, b)
		}
	}
	return nil
}
