package robustio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// waited renames a file that is held for some time, after which the outcome is then.
		waited := func(held time.Duration, then error) (time.Duration, error) {
			start := time.Now()
			err := retry(func() error {
				if time.Since(start) < held {
					return &os.LinkError{Op: "rename", Err: errSharingViolation}
				}
				return then
			}, errAccessDenied, errSharingViolation)
			return time.Since(start).Truncate(time.Second), err
		}
		if took, err := waited(5*time.Second, nil); err != nil || took != 5*time.Second {
			t.Errorf("a reader that leaves gives %v after %v", err, took)
		}
		if took, err := waited(time.Hour, nil); !errors.Is(err, errSharingViolation) || !strings.Contains(err.Error(), "another program") || took != patience {
			t.Errorf("a reader that stays gives %v after %v", err, took)
		}
		if took, err := waited(0, fs.ErrNotExist); err != fs.ErrNotExist || took != 0 {
			t.Errorf("a lasting error gives %v after %v", err, took)
		}
	})
}

func TestRenameOverAnOpenFile(t *testing.T) {
	defer func(was bool) { windows = was }(windows)
	windows = true
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(t.TempDir())
	draft := filepath.Join("staging", "m")
	check(os.Mkdir("staging", 0o777))
	check(os.WriteFile("m", []byte("old"), 0o666))
	check(os.WriteFile(draft, []byte("new"), 0o666))
	reader, err := Open("m")
	check(err)
	defer reader.Close()
	check(Rename(draft, "m"))

	old, _ := io.ReadAll(reader)
	if now, _ := os.ReadFile("m"); string(old) != "old" || string(now) != "new" {
		t.Errorf("the reader has %q, and the file %q", old, now)
	}
	check(Remove("staging"))
	if _, err := Open(draft); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestRenameIntoAnotherFolder(t *testing.T) {
	defer func(was bool) { windows = was }(windows)
	windows = true
	from, to := filepath.Join(t.TempDir(), "blob"), filepath.Join(t.TempDir(), "m")
	err := errors.Join(os.WriteFile(from, []byte("new"), 0o666), Rename(from, to))
	if got, _ := os.ReadFile(to); err != nil || string(got) != "new" {
		t.Errorf("the file has %q, with the error %v", got, err)
	}
}
