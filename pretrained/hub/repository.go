package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
)

const configFile = "config.json"

// A repository is a model on the hub, seen through the cache.
type repository struct {
	ctx      context.Context
	revision string
	cache    cache
	client   *client
	offline  error // why the hub is not asked, if it is not

	mu     sync.Mutex
	commit string // "" until the hub has named one
}

// connect finds the commit, and reports a model that cannot be had. It asks for the file that
// nearly every model has, since mirrors serve files and little else.
func (r *repository) connect(offline bool) error {
	if commitPattern.MatchString(r.revision) {
		r.commit = r.revision
	}
	if offline {
		return r.goOffline(errors.New("HF_HUB_OFFLINE is set"))
	}
	_, err := r.fetch(configFile)
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return nil
	case r.ctx.Err() == nil && r.goOffline(err) == nil:
		return nil
	}
	return err
}

// goOffline turns to the commit that was last fetched.
func (r *repository) goOffline(why error) error {
	r.offline = why
	r.commit = r.cache.ref(r.revision)
	if commitPattern.MatchString(r.revision) {
		r.commit = r.revision
	}
	if _, err := os.Stat(r.cache.path("snapshots", r.commit)); r.commit == "" || err != nil {
		return r.notCached()
	}
	return nil
}

// notCached is not an [fs.ErrNotExist]. A caller would take that to mean that the model has no
// such file, and might go on to a wrong result with defaults in its place.
func (r *repository) notCached() error {
	return fmt.Errorf("it is not in the cache, %s, and %v: run once with access to the hub, or give a folder", r.cache.dir, r.offline)
}

// Open opens a file of the model, which it first downloads if need be.
func (r *repository) Open(name string) (fs.File, error) {
	local, err := r.fetch(name)
	if err != nil {
		return nil, r.pathError("open", name, err)
	}
	f, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Stat describes a file without downloading it.
func (r *repository) Stat(name string) (fs.FileInfo, error) {
	local, remote, err := r.find(name)
	switch {
	case err != nil:
		return nil, r.pathError("stat", name, err)
	case local != "":
		return os.Stat(local)
	}
	return fileInfo{path.Base(name), remote.size}, nil
}

func (r *repository) pathError(op, name string, err error) error {
	return &fs.PathError{Op: op, Path: r.client.id + "/" + name, Err: err}
}

// find returns a file's path in the cache, or else what the hub says of it.
func (r *repository) find(name string) (local string, remote remoteFile, err error) {
	if name == "." {
		return "", remote, errors.ErrUnsupported
	} else if !isLocal(name) {
		return "", remote, fs.ErrInvalid
	}
	commit := r.pin("")
	switch {
	case commit == "":
	case r.cache.has("snapshots", commit, name):
		return r.cache.path("snapshots", commit, name), remote, nil
	case r.cache.lacks(commit, name), r.offline != nil && r.cache.has(notServed, commit, name):
		return "", remote, fs.ErrNotExist
	case r.offline != nil:
		return "", remote, r.notCached()
	}

	// A model that is in the cache starts at once when the hub is down, without retries.
	patient := commit != "" || r.cache.ref(r.revision) == ""
	remote, err = r.client.describe(r.ctx, cmp.Or(commit, r.revision), name, patient)
	remote.commit = r.pin(remote.commit)
	if missing, ok := errors.AsType[notFound](err); ok {
		return "", remote, r.recordMissing(remote.commit, name, missing)
	}
	if err == nil && remote.commit == "" {
		err = errors.New("the answer names no commit: check that HF_ENDPOINT is a hub")
	}
	return "", remote, err
}

// pin returns the commit of all files, which is the first one that it was given.
func (r *repository) pin(commit string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commit = cmp.Or(r.commit, commit)
	return r.commit
}

func (r *repository) recordMissing(commit, name string, missing notFound) error {
	switch {
	case commit == "":
		return fmt.Errorf("%w, or there is no such folder or model: check the name", fs.ErrNotExist)
	case missing.certain:
		r.cache.markMissing(noExist, commit, name)
	default:
		r.cache.markMissing(notServed, commit, name)
	}
	return fs.ErrNotExist
}

// fetch returns a file's path in the cache, once it is there.
func (r *repository) fetch(name string) (string, error) {
	local, remote, err := r.find(name)
	if err != nil {
		return "", err
	}
	if local == "" {
		if name == configFile && remote.size > limits.ModelText { // which connect fetches unasked
			return "", fmt.Errorf("%s has %d bytes, and the limit is %s", name, remote.size, memory.Bytes(limits.ModelText))
		}
		if err := r.store(remote); err != nil {
			return "", err
		}
		local = r.cache.path("snapshots", remote.commit, name)
	}
	// Only now, so that a branch never names a commit of which the cache has nothing.
	if r.offline == nil {
		r.cache.setRef(r.revision, r.pin(""))
	}
	return local, nil
}

func (r *repository) store(f remoteFile) error {
	if r.cache.has("snapshots", f.commit, f.name) {
		return nil // without the lock, which a read-only cache does not give
	}
	unlock, err := r.cache.lock(r.ctx, f.etag)
	if err != nil {
		return err
	}
	defer unlock()
	if r.cache.has("snapshots", f.commit, f.name) {
		return nil
	}
	if !r.cache.has("blobs", f.etag) {
		if err := r.client.download(r.ctx, f, r.cache.path("blobs", f.etag)); err != nil {
			return err
		}
	}
	return r.cache.link(f.etag, f.commit, f.name)
}

// A fileInfo describes a file that has not been downloaded.
type fileInfo struct {
	name string
	size int64
}

func (f fileInfo) Name() string       { return f.name }
func (f fileInfo) Size() int64        { return f.size }
func (f fileInfo) Mode() fs.FileMode  { return 0o444 }
func (f fileInfo) ModTime() time.Time { return time.Time{} }
func (f fileInfo) IsDir() bool        { return false }
func (f fileInfo) Sys() any           { return nil }
