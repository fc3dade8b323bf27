package docs_test

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]*))?\)`) // with no scheme
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the fragments that GitHub gives a page's headings.
func (p page) anchors() (names []string) {
	for _, m := range heading.FindAllStringSubmatch(p.prose(), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

// A destination is where a link leads: a path from the root, and an anchor or "".
type destination struct{ path, anchor string }

func (p page) links() (links []destination) {
	for _, m := range link.FindAllStringSubmatch(inline.ReplaceAllString(p.prose(), ""), -1) {
		to := destination{p.path, m[2]}
		if m[1] != "" {
			to.path = path.Join(path.Dir(p.path), m[1])
		}
		links = append(links, to)
	}
	return links
}

func (p page) checkLinks() (err error) {
	for _, to := range p.links() {
		target := page{to.path, sources()[to.path]}
		switch {
		case !exists(to.path):
			err = errors.Join(err, fmt.Errorf("%s: there is no %s", p.path, to.path))
		case to.anchor != "" && path.Ext(to.path) == ".md" && !slices.Contains(target.anchors(), to.anchor):
			err = errors.Join(err, fmt.Errorf("%s: %s has no heading #%s", p.path, to.path, to.anchor))
		}
	}
	return err
}

func TestEachPageOfTheManualIsLinked(t *testing.T) {
	linked := map[string]bool{}
	for _, p := range pages() {
		for _, to := range p.links() {
			if to.path != p.path {
				linked[to.path] = true
			}
		}
	}
	for _, p := range pages() {
		if path.Dir(p.path) == "docs" && !linked[p.path] {
			t.Errorf("no page links to %s", p.path)
		}
	}
}
