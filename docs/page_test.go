// These tests hold every Markdown file of the project to the code. CONTRIBUTING.md says
// what they ask of a page.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

var (
	fenced = regexp.MustCompile("(?ms)^ *```([^\n]*)\n(.*?)^ *```")
	inline = regexp.MustCompile("`([^`\n]+)`|(?m:^    (.+))") // an indented line is code too
)

// A page is a Markdown file.
type page struct {
	path string // from the project's root, with slashes
	text string
}

// A snippet is a fenced block of a page, or a piece of code in its prose.
type snippet struct {
	line     int
	language string // what follows a block's opening fence
	text     string
}

func (p page) blocks() (blocks []snippet) {
	for _, at := range fenced.FindAllStringSubmatchIndex(p.text, -1) {
		blocks = append(blocks, snippet{lineAt(p.text, at[4]), p.text[at[2]:at[3]], p.text[at[4]:at[5]]})
	}
	return blocks
}

// prose returns the page's text with its blocks blanked, so that lines keep their numbers.
func (p page) prose() string {
	return fenced.ReplaceAllStringFunc(p.text, func(block string) string {
		return strings.Repeat("\n", strings.Count(block, "\n"))
	})
}

// spans returns the code in the page's prose, with its backquotes or its indent.
func (p page) spans() (spans []snippet) {
	prose := p.prose()
	for _, at := range inline.FindAllStringIndex(prose, -1) {
		spans = append(spans, snippet{line: lineAt(prose, at[0]), text: prose[at[0]:at[1]]})
	}
	return spans
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// sources holds the text of the project's pages, programs and scripts, by their paths from its root.
var sources = sync.OnceValue(func() map[string]string {
	texts := map[string]string{}
	wanted := regexp.MustCompile(`\.(md|go|py|sh|txtar)$|^\.ci/`)
	root := os.DirFS("..")
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name[0] == '.' && name != "." && name != ".ci":
			return fs.SkipDir
		case entry.IsDir() || !wanted.MatchString(name):
			return nil
		}
		text, err := fs.ReadFile(root, name)
		texts[name] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	})
	if err != nil {
		panic(err)
	}
	return texts
})

// pages returns every Markdown file of the project.
func pages() (all []page) {
	for name, text := range sources() {
		if filepath.Ext(name) == ".md" {
			all = append(all, page{name, text})
		}
	}
	return all
}

// exists reports whether the project has a file or a folder, given its path from the root.
func exists(name string) bool {
	_, err := os.Stat(filepath.Join("..", name))
	return err == nil
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}
