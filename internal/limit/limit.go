// Package limit marks the errors of input that is too large, too deep or too costly, so that callers can tell
// them from those that another attempt may cure. It touches nothing outside memory.
package limit

import (
	"errors"
	"fmt"
)

// ErrExceeded is matched by every error that names a limit.
var ErrExceeded = errors.New("limit exceeded")

// Errorf formats an error that matches [ErrExceeded] without repeating its text.
func Errorf(format string, args ...any) error { return exceeded{fmt.Errorf(format, args...)} }

type exceeded struct{ error }

func (e exceeded) Unwrap() []error { return []error{ErrExceeded, e.error} }
