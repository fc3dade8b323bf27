// Package gosource gives the examples a text that every user has.
package gosource

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Read returns the source of net/http: its files but the tests, joined in the order of their names.
func Read() ([]byte, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("cannot find Go's source: %w", err)
	}
	dir := filepath.Join(strings.TrimSpace(string(root)), "src", "net", "http")
	entries, err := os.ReadDir(dir) // in the order of their names
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, e := range entries {
		if name := e.Name(); strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			source, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return nil, err
			}
			text = append(text, source...)
		}
	}
	return text, nil
}
