package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "data.csv")
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFineTuneAndLabel(t *testing.T) {
	content := "text,label\n" + strings.Repeat("a ", 40) + ",early\n" // longer than the model reads
	for i := range 79 {
		content += fmt.Sprintf("%c %c,%s\n", "ad"[i%2]+byte(i%3), "ad"[i%2]+byte(i%5%3), []string{"early", "late"}[i%2])
	}
	o := options{
		model: "../../pretrained/bert/testdata/bert-sequence", csv: write(t, content), output: filepath.Join(t.TempDir(), "new"),
		textColumn: "text", labelColumn: "label", epochs: 20, batch: 8, rate: 0.01, seed: 1,
	}
	var out strings.Builder
	if err := run(t.Context(), o, nil, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"which cuts 1 of them", "2 labels, 72 texts to train on, and 8 held out", "100.0%\nsaved"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in:\n%s", want, &out)
		}
	}
	if err := run(t.Context(), o, nil, &out); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("saving over a model: %v", err)
	}

	out.Reset()
	err := run(t.Context(), options{model: o.output}, strings.NewReader("\ufeffd e\r\n"+strings.Repeat("b a ", 40)+"\r\n\xff"), &out)
	if out.String() != "late\nearly\n" || err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("the saved model says %q, %v", &out, err)
	}
}

func TestBadCSV(t *testing.T) {
	const header = "text,label\n"
	for content, want := range map[string]string{
		"review,stars\nfine,5\n":             `starts with "review,stars"`,
		header + "a,b\nc,\n":                 `line 3 has nothing in the column "label"`,
		header + "a,x\nb,y\n":                "at least 10",
		header + strings.Repeat("a,x\n", 10): "the same label",
		header + strings.Repeat("a,x\n", 5) + "a,1\na,2\na,3\na,4\na,5\n": "6 labels for 10 rows",
	} {
		_, _, err := readCSV(write(t, content), "text", "label")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}
