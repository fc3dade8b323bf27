// Package tutorialtest tests the examples that each show one mistake: as commands,
// against PyTorch, and by applying to their source the fix that gradc offers.
package tutorialtest

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/gradc/gradc/diag"
)

var update = flag.Bool("update", false, "rewrite the message in README.md")

const asCommand = "GRADC_TUTORIAL_MAIN"

// Main is an example's TestMain. It lets the test binary stand in for the command.
func Main(m *testing.M, main func()) {
	if os.Getenv(asCommand) != "" {
		main()
		os.Exit(0)
	}
	m.Run()
}

// run runs the example in an empty folder, and returns its output and exit status.
func run(t *testing.T, args ...string) (string, int) {
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), asCommand+"=1")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// Learns checks that the example succeeds, and that the last loss that it prints
// is at most the given share of the first.
func Learns(t *testing.T, share float64) {
	out, status := run(t)
	losses := regexp.MustCompile(`(?m)^step +\d+  loss (\S+)$`).FindAllStringSubmatch(out, -1)
	if status != 0 || len(losses) < 2 {
		t.Fatalf("exit status %d after\n%s", status, out)
	}
	first, _ := strconv.ParseFloat(losses[0][1], 64)
	last, _ := strconv.ParseFloat(losses[len(losses)-1][1], 64)
	if !(first > 0 && last <= share*first) {
		t.Errorf("the loss does not fall to %v of the first:\n%s", share, out)
	}
}

// A Mistake is what -broken should report, and how main.go reads after the first fix.
type Mistake struct {
	Code     diag.Code
	Line     string // a part of the line at fault
	Fix      string // the start of the first fix
	Old, New string // the edit that the fix asks for
}

// Broken checks that -broken reports m and nothing else, as the README shows it.
// It then edits main.go as the first fix says, and runs TestOracle on the result.
func Broken(t *testing.T, m Mistake) {
	out, status := run(t, "-broken")
	source := string(read(t, "main.go"))
	found := regexp.MustCompile(`(?m)^main\.go:(\d+): (?:error|warning): .* \[(.*)\]$`).FindAllStringSubmatch(out, -1)
	if status != 1 || len(found) != 1 || found[0][2] != string(m.Code) {
		t.Fatalf("want exit status 1 and one %s, got %d and\n%s", m.Code, status, out)
	}
	line, _ := strconv.Atoi(found[0][1])
	if !strings.Contains(strings.Split(source, "\n")[line-1], m.Line) {
		t.Errorf("want the line with %s, got\n%s", m.Line, out)
	}
	if _, fixes, _ := strings.Cut(out, "fix: "); !strings.HasPrefix(fixes, m.Fix) {
		t.Errorf("want the first fix to be %q, got\n%s", m.Fix, out)
	}
	if parts := strings.Split(string(read(t, "README.md")), "```"); *update && len(parts) == 3 {
		check(t, os.WriteFile("README.md", []byte(parts[0]+"```text\n"+out+"```"+parts[2]), 0o666))
	}
	if !strings.Contains(strings.ReplaceAll(string(read(t, "README.md")), "\r", ""), out) {
		t.Errorf("README.md does not show this; test with -update to write it:\n%s", out)
	}
	if !testing.Short() {
		source = replace(t, source, "model(g, false)", "model(g, true)")
		testOracleWith(t, replace(t, source, m.Old, m.New))
	}
}

func replace(t *testing.T, source, old, new string) string {
	if n := strings.Count(source, old); n != 1 {
		t.Fatalf("main.go has %q %d times, not once", old, n)
	}
	return strings.Replace(source, old, new, 1)
}

// testOracleWith runs the example's TestOracle with source in place of main.go.
func testOracleWith(t *testing.T, source string) {
	dir := t.TempDir()
	edited, overlay := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json")
	table, err := json.Marshal(map[string]map[string]string{"Replace": {"main.go": edited}})
	check(t, err)
	check(t, os.WriteFile(edited, []byte(source), 0o666))
	check(t, os.WriteFile(overlay, table, 0o666))
	out, err := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-v", "-run", "^TestOracle$").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: TestOracle ") {
		t.Errorf("after the fix: %v\n%s", err, out)
	}
}
