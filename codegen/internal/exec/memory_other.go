//go:build !unix && !windows

package exec

import "errors"

func reserve(int) ([]byte, error) { return nil, errors.ErrUnsupported }

func makeExecutable([]byte) error { return errors.ErrUnsupported }

func release([]byte) {}
