//go:build !unix || aix || solaris

package runtime

import (
	"os"
	"time"
)

// Without flock, a draft counts as abandoned once nothing has written to it for long.

func protectDraft(string) (release func()) { return func() {} }

func removeIfAbandoned(name string) {
	if info, err := os.Lstat(name); err == nil && time.Since(info.ModTime()) > time.Hour {
		os.Remove(name)
	}
}
