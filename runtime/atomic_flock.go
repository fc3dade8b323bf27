//go:build unix && !aix && !solaris

package runtime

import (
	"os"
	"syscall"
)

// protectDraft takes a lock, which ends with the process however that ends. A file
// system that has no locks fails removeIfAbandoned in the same way.
func protectDraft(name string) (release func()) {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	for syscall.Flock(int(f.Fd()), syscall.LOCK_EX) == syscall.EINTR {
	}
	return func() { f.Close() }
}

func removeIfAbandoned(name string) {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer f.Close()
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		os.Remove(name)
	}
}
