package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gradc/gradc/internal/limits"
	"github.com/gradc/gradc/internal/sys/memory"
	"github.com/gradc/gradc/internal/sys/robustio"
)

var errDamaged = errors.New("the download is damaged")

// maxUnsized keeps an answer without end from filling the disk. Only text comes without a size. Tests lower it.
var maxUnsized int64 = limits.ModelText

// download puts a file at the path blob, whole and verified, or not at all. What arrives is
// kept beside it until then, for this or a later process to continue.
func (c *client) download(ctx context.Context, f remoteFile, blob string) error {
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return err
	}
	partial := blob + ".incomplete"
	_, err := os.Stat(partial)
	inherited := err == nil
	err = c.complete(ctx, f, partial)
	if errors.Is(err, errDamaged) && inherited {
		// The fault may lie in what an earlier process left.
		os.Remove(partial)
		err = c.complete(ctx, f, partial)
	}
	if errors.Is(err, errDamaged) {
		os.Remove(partial)
		return fmt.Errorf("%w; it has been discarded, so try again", err)
	} else if err != nil {
		return err
	}
	return robustio.Rename(partial, blob)
}

// complete brings the partial file to its full length, and verifies it.
func (c *client) complete(ctx context.Context, f remoteFile, partial string) error {
	file, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	t := &transfer{client: c, remote: f, file: file}
	if err = t.run(ctx); err == nil {
		err = t.verify()
	}
	if err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

// A transfer fills a partial file, in as many requests as that takes.
type transfer struct {
	*client
	remote   remoteFile
	file     *os.File
	length   int64 // of file
	progress *progress
}

func (t *transfer) run(ctx context.Context) (err error) {
	if t.length, err = t.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	t.progress = newProgress(t.settings.progress, t.id+"/"+t.remote.name, t.remote.size)
	defer t.progress.close()

	longest := t.length
	for failures := 1; t.remote.size < 0 || t.length < t.remote.size; failures++ {
		if err = t.receive(ctx); err == nil {
			break
		}
		if t.length > longest { // a poor line may take many requests, and still get there
			longest = t.length
			failures = 1
		}
		if !mayRetry(ctx, err, failures) {
			return t.cut(cmp.Or(ctx.Err(), err))
		}
	}
	return nil
}

func (t *transfer) cut(cause error) error {
	if t.length == 0 || errors.Is(cause, errDamaged) {
		return cause
	}
	return fmt.Errorf("the download was cut after %d bytes, and will resume when you try again: %w", t.length, cause)
}

// receive asks for the rest of the file, and appends what comes.
func (t *transfer) receive(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(t.stallTimeout, func() { cancel(timeout(t.stallTimeout, "HF_HUB_DOWNLOAD_TIMEOUT")) })
	defer stall.Stop()

	resp, err := t.request(ctx, http.MethodGet, t.remote.commit, t.remote.name, t.length)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := t.accept(resp); err != nil {
		return err
	}
	if t.remote.size < 0 && resp.ContentLength >= 0 {
		t.remote.size = t.length + resp.ContentLength
	}
	buffer := make([]byte, 256<<10)
	for {
		n, err := resp.Body.Read(buffer)
		stall.Stop() // a slow disk is no fault of the hub's
		if err := t.write(buffer[:n]); err != nil {
			return err
		}
		stall.Reset(t.stallTimeout)
		switch {
		case err == io.EOF && t.length < t.remote.size:
			return transient{io.ErrUnexpectedEOF}
		case err == io.EOF:
			return nil
		case err != nil:
			return transient{cmp.Or(context.Cause(ctx), err)}
		}
	}
}

// accept makes the file end where the body of resp begins.
func (t *transfer) accept(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusOK: // all of it, whatever was asked for
		t.length = 0
		return t.file.Truncate(0)
	case http.StatusPartialContent:
		if strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.length)) {
			return nil
		}
		return fmt.Errorf("%w: the hub has sent the wrong part", errDamaged)
	case http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("%w: it is longer than the file", errDamaged)
	}
	return t.refusal(resp)
}

func (t *transfer) write(data []byte) error {
	if t.remote.size >= 0 && t.length+int64(len(data)) > t.remote.size {
		return fmt.Errorf("%w: it goes on after its %d bytes", errDamaged, t.remote.size)
	}
	if t.remote.size < 0 && t.length+int64(len(data)) > maxUnsized {
		return fmt.Errorf("%w: the hub gives no size for it, and it goes on after %s, the limit for such a file", errDamaged, memory.Bytes(maxUnsized))
	}
	n, err := t.file.WriteAt(data, t.length)
	t.length += int64(n)
	t.progress.set(t.length)
	return err
}

// verify hashes the file as it is on the disk. The etag of a large file is its SHA-256, and that
// of a small one is git's name for it. Of a mirror's own kind of etag nothing is known.
func (t *transfer) verify() error {
	if t.remote.size >= 0 && t.length != t.remote.size {
		return fmt.Errorf("%w: it has %d bytes in place of %d", errDamaged, t.length, t.remote.size)
	}
	want, err := hex.DecodeString(t.remote.etag)
	var h hash.Hash
	switch {
	case err == nil && len(want) == sha256.Size:
		h = sha256.New()
	case err == nil && len(want) == sha1.Size:
		h = sha1.New()
		fmt.Fprintf(h, "blob %d\x00", t.length)
	default:
		return nil
	}
	if _, err := io.Copy(h, io.NewSectionReader(t.file, 0, t.length)); err != nil {
		return err
	}
	if got := h.Sum(nil); string(got) != string(want) {
		return fmt.Errorf("%w: its hash is %x in place of %x", errDamaged, got, want)
	}
	return nil
}
