// Package robustio replaces and reads files that other programs may have open.
//
// Only Windows needs it. There, os.Rename fails while anyone has either file open, and
// virus scanners and indexers open every new file. Two things help:
//
//   - The rename of an [os.Root] has POSIX semantics where the file system does. It
//     replaces a file whose readers allow deletion, and they go on reading the old one.
//     The Open of a Root allows it, and os.Open does not.
//   - Any other reader can be waited for.
package robustio

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// windows is a variable so that tests on any system can take that path.
var windows = runtime.GOOS == "windows"

// patience is long enough for a reader to get through a checkpoint of some gigabytes.
const patience = 30 * time.Second

// Rename is [os.Rename]. It can replace a file that is open only if from lies in the folder of to, or below it.
func Rename(from, to string) error {
	if !windows {
		return os.Rename(from, to)
	}
	dir := filepath.Dir(to)
	below, err := filepath.Rel(dir, from)
	if err != nil || !filepath.IsLocal(below) {
		return retry(func() error { return os.Rename(from, to) }, errSharingViolation)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	rename := func() error { return root.Rename(below, filepath.Base(to)) }
	if old, err := os.Lstat(to); err == nil && (old.IsDir() || old.Mode()&0o200 == 0) {
		return rename() // waiting would not help
	}
	return retry(rename, errAccessDenied, errSharingViolation)
}

// Remove is [os.Remove].
func Remove(path string) error {
	if !windows {
		return os.Remove(path)
	}
	return retry(func() error { return os.Remove(path) }, errSharingViolation)
}

// Open is [os.Open], but the open file does not hold up a [Rename] over it.
func Open(path string) (f *os.File, err error) {
	if !windows {
		return os.Open(path)
	}
	target, err := filepath.EvalSymlinks(path) // a Root follows no link that leads out of it
	if err != nil {
		return os.Open(path) // a pipe, say, or nothing
	}
	err = retry(func() (err error) {
		f, err = os.OpenInRoot(filepath.Dir(target), filepath.Base(target))
		return err
	}, errSharingViolation)
	return f, err
}

// retry calls try until it gives something other than a busy error, or patience runs out.
func retry(try func() error, busy ...error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		i := slices.IndexFunc(busy, func(code error) bool { return errors.Is(err, code) })
		if i < 0 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the file is protected, or another program has kept it open for %v: %w", patience, busy[i])
		}
		time.Sleep(pause)
	}
}
