package importer

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the table of ops to the docs")

func TestDocsListTheOps(t *testing.T) {
	const path, heading = "../../../docs/onnx.md", "| Topic | Ops |\n|---|---|\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	before, got, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), heading)
	var want string
	for _, topic := range Topics {
		want += fmt.Sprintf("| %s | %s |\n", topic.Name, strings.Join(topic.Ops(), ", "))
	}
	if *update {
		err = os.WriteFile(path, []byte(before+heading+want), 0o666)
	} else if got != want {
		err = fmt.Errorf("%s does not list the ops of the table; run go test -update", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}
