// Package fault sorts the errors of chart sources by what can be done about them.
package fault

import (
	"errors"
	"fmt"
)

// Kinds of error. An error of no kind is reported and retried later.
var (
	// ErrInvalid means that retrying cannot help until the spec changes.
	ErrInvalid = errors.New("invalid chart source")
	// ErrUnavailable means that the source gave no usable answer, so its last good one may stand in.
	ErrUnavailable = errors.New("chart source unavailable")
	// ErrMissing means that a listing lacks what was asked for, so a newer listing may have it.
	ErrMissing = errors.New("not found in the chart source")
	// ErrDamaged means that something in the cache is gone or corrupt, so fetching it again helps.
	ErrDamaged = errors.New("damaged cache")
)

// New formats an error that matches kind without repeating the kind's text.
func New(kind error, format string, args ...any) error {
	return &marked{kind: kind, error: fmt.Errorf(format, args...)}
}

type marked struct {
	error
	kind error
}

func (m *marked) Unwrap() []error { return []error{m.kind, m.error} }
