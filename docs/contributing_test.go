package docs_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// patched returns the files that a page's diffs change or add, by their absolute paths.
func patched(t *testing.T, page string) map[string]string {
	files := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```diff(\n.*?)\n```").FindAllStringSubmatch(page, -1) {
		for _, hunk := range strings.Split(block[1], "\n--- ")[1:] {
			name, diff, _ := strings.Cut(hunk+"\n", "\n")
			path, err := filepath.Abs(filepath.Join("..", name))
			if err != nil {
				t.Fatal(err)
			}
			before, after := without(diff, '+'), without(diff, '-')
			if before != "" && files[path] == "" {
				files[path] = read(t, path)
			}
			if n := strings.Count(files[path], before); n != 1 {
				t.Fatalf("%s has these lines %d times:\n%s", name, n, before)
			}
			files[path] = strings.Replace(files[path], before, after, 1)
		}
	}
	return files
}

func TestContributingPage(t *testing.T) {
	t.Parallel()
	write := func(name, text string) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		return path
	}
	replace := map[string]string{}
	for path, text := range patched(t, read(t, "../CONTRIBUTING.md")) {
		if strings.HasSuffix(path, "_test.go") { // it reads its own comments, so its source must exist
			text = "//line " + write(filepath.Base(path), text) + ":1\n" + text
		}
		replace[path] = write(filepath.Base(path), text)
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("go", "test", "-overlay", write("overlay.json", string(overlay)), "-vet=off", "-v", "-run", "Walkthrough", "../passes").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: TestWalkthrough") {
		t.Errorf("%v\n%s", err, out)
	}
}
