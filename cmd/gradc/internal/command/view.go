package command

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/gradc/gradc/cmd/gradc/internal/viewer"
)

var viewCommand = &command{
	name:     "view",
	synopsis: "-o FILE.html [-profile] [MODEL]",
	summary:  "write a page that shows a model's graphs, memory and kernels",
	help: `View writes one HTML page that needs no network: the forward and gradient graphs,
the buffers over time, the kernels, which loss term trains which parameter, and
what check finds. A click on anything shows its line, so the page holds a copy of
the model's source files. A model with errors gets a page too, and exit status 1.`,
	required: []string{"o"},
	setup: func(flags *flag.FlagSet) func(*model) error {
		path := flags.String("o", "", "the `file` to write")
		profile := flags.Bool("profile", false, "run each function on random inputs, and show the time of its kernels")
		return func(m *model) error { return writePage(m, *path, *profile) }
	},
}

func writePage(m *model, path string, profile bool) error {
	ext := filepath.Ext(path)
	if !strings.EqualFold(ext, ".html") && !strings.EqualFold(ext, ".htm") {
		return usagef("-o must name a .html file, not %s", path)
	}
	findings, err := m.diagnose()
	if err != nil {
		return err
	}
	module := m.whole
	var profiles map[string]viewer.Profile
	if findings.Err() == nil {
		if module, err = m.module(); err == nil && profile {
			profiles, err = measure(module)
		}
		if err != nil {
			return err
		}
	}
	var page bytes.Buffer
	if err := viewer.Write(&page, strings.TrimSuffix(filepath.Base(path), ext), module, findings, profiles); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(path, page.Bytes(), 0o666); err != nil {
		return err
	}
	m.findings = findings
	return m.accept()
}
