package hub

// The cache has huggingface_hub's layout:
//
//	.locks/models--OWNER--NAME/ETAG.lock    held while that file is downloaded
//	models--OWNER--NAME/
//	    refs/BRANCH                         the commit that the branch had when last asked
//	    blobs/ETAG                          a whole, verified file
//	    blobs/ETAG.incomplete               the start of one
//	    snapshots/COMMIT/FILE               a link to a blob
//	    trees/COMMIT.json                   all the files of a commit, if Python has listed them
//	    .no_exist/COMMIT/FILE               the hub has said that there is no such file
//	    .not_served/COMMIT/FILE             a mirror has answered with a bare 404
//
// The last is ours alone. A bare 404 may be a proxy's passing fault, so it must not be recorded
// where it would be believed for ever. It counts only while nobody can be asked.
//
// Every part of a path here has been checked: a file and a revision by isLocal, a commit and
// an etag by the patterns below.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/gradc/gradc/internal/sys/robustio"
)

var (
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	etagPattern   = regexp.MustCompile(`^[\w-]{1,200}$`)
)

// The folders that record a missing file.
const (
	noExist   = ".no_exist"
	notServed = ".not_served"
)

// A cache is one model's part of the cache.
type cache struct{ dir, locks string }

func newCache(root, id string) cache {
	folder := "models--" + strings.ReplaceAll(id, "/", "--")
	return cache{filepath.Join(root, folder), filepath.Join(root, ".locks", folder)}
}

func (c cache) path(parts ...string) string {
	return filepath.Join(c.dir, filepath.Join(parts...))
}

// ref returns the commit that revision last had, or "".
func (c cache) ref(revision string) string {
	text, _ := os.ReadFile(c.path("refs", revision))
	if !commitPattern.Match(text) {
		return ""
	}
	return string(text)
}

// setRef does its best: a cache that is complete may well be read-only.
func (c cache) setRef(revision, commit string) {
	if revision == commit || c.ref(revision) == commit {
		return
	}
	path := c.path("refs", revision)
	draft := path + "." + rand.Text() + ".tmp"
	if writeFile(draft, commit) != nil || os.Rename(draft, path) != nil {
		os.Remove(draft)
	}
}

// markMissing does its best, like setRef.
func (c cache) markMissing(folder, commit, file string) {
	writeFile(c.path(folder, commit, file), "")
}

// has reports whether there is such a file, or a link that leads to one.
func (c cache) has(parts ...string) bool {
	info, err := os.Stat(c.path(parts...))
	return err == nil && info.Mode().IsRegular()
}

// lacks reports whether the commit is known to have no such file.
func (c cache) lacks(commit, file string) bool {
	if c.has(noExist, commit, file) {
		return true
	}
	var tree struct {
		Version int                 `json:"format_version"`
		Files   map[string]struct{} `json:"files"`
	}
	text, _ := os.ReadFile(c.path("trees", commit+".json"))
	if json.Unmarshal(text, &tree) != nil || tree.Version != 1 {
		return false
	}
	_, listed := tree.Files[file]
	return !listed
}

// lock waits until no other process, Python's included, is downloading the blob.
func (c cache) lock(ctx context.Context, etag string) (unlock func() error, err error) {
	if err := os.MkdirAll(c.locks, 0o777); err != nil {
		return nil, err
	}
	l := flock.New(filepath.Join(c.locks, etag+".lock"), flock.SetPermissions(0o664))
	_, err = l.TryLockContext(ctx, 50*time.Millisecond)
	return l.Close, err
}

// link puts a blob in a snapshot. The caller holds the blob's lock.
func (c cache) link(etag, commit, file string) error {
	blob := c.path("blobs", etag)
	pointer := c.path("snapshots", commit, file)
	if err := os.MkdirAll(filepath.Dir(pointer), 0o777); err != nil {
		return err
	}
	target, err := filepath.Rel(filepath.Dir(pointer), blob)
	if err != nil {
		return err
	}
	os.Remove(pointer) // a link whose blob was deleted
	if os.Symlink(target, pointer) == nil && c.has("snapshots", commit, file) {
		return nil
	}
	// Windows needs a privilege to make a link, and may refuse to follow one on a share. Python moves the blob too.
	return robustio.Rename(blob, pointer)
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o666)
}
