package values

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that an object, a key or a file does not exist.
	ErrNotFound = errors.New("not found")
	// ErrNotGiven is the ErrNotFound of a [Reader] that has only files, and no cluster.
	ErrNotGiven = fmt.Errorf("%w among the given files, and no cluster is read; add its manifest with -f", ErrNotFound)
	// ErrInvalid means that the HelmRelease itself must change. Broken content of a source does not wrap it.
	ErrInvalid = errors.New("invalid values reference")
)

// classified is an error of one of the kinds above that has its own words.
type classified struct {
	kind    error
	message string
}

func (e classified) Error() string { return e.message }
func (e classified) Unwrap() error { return e.kind }

func notFoundf(format string, args ...any) error {
	return classified{ErrNotFound, fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return classified{ErrInvalid, fmt.Sprintf(format, args...)}
}
