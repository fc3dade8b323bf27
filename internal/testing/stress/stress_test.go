package stress

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gradc/gradc"
	"github.com/gradc/gradc/builder"
	"github.com/gradc/gradc/codegen"
	"github.com/gradc/gradc/internal/testing/backends"
)

var full = flag.Bool("full", false, "run the tests at their full sizes")

func sized[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}

type tensor = builder.Tensor

// twoBackends returns the fastest back end and the interpreter.
func twoBackends() []string {
	native := backends.Compiled()
	return append(native[:min(1, len(native))], "interpreter")
}

// nativeBackend returns the option for the fastest back end, which must be machine code.
func nativeBackend(t *testing.T) gradc.Option {
	if len(codegen.Targets()) == 0 {
		t.Skip("no machine code runs here")
	}
	return gradc.Backend(twoBackends()[0])
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func compile(t *testing.T, model func(*builder.Graph), opts ...gradc.Option) *gradc.Program {
	t.Helper()
	p, err := gradc.Compile(model, opts...)
	succeed(t, err)
	return p
}

func checkpoint(t *testing.T, m *gradc.Module) []byte {
	t.Helper()
	var b bytes.Buffer
	succeed(t, m.SaveTo(&b))
	return b.Bytes()
}

const childVariable = "GRADC_STRESS_CHILD"

// child returns a command that runs the same test again, and has [asChild] return note there.
func child(t *testing.T, note string) *exec.Cmd {
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", pattern, fmt.Sprint("-full=", *full))
	cmd.Env = append(os.Environ(), childVariable+"="+note)
	return cmd
}

func asChild() (note string, ok bool) { return os.LookupEnv(childVariable) }

// isolated runs test in a process of its own, which it may restrict for good.
func isolated(t *testing.T, test func()) {
	if _, ok := asChild(); ok {
		test()
		return
	}
	switch out, err := child(t, "isolated").CombinedOutput(); {
	case bytes.Contains(out, []byte("--- SKIP: "+t.Name())):
		t.Skipf("%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())):
		t.Fatalf("%v\n%s", err, out)
	default:
		t.Logf("%s", out)
	}
}
