// Package backoff computes the delay before a retry from a count of failures. It keeps no state, unlike client-go's
// backoffs, so the count can live in a resource's status and outlast a restart.
package backoff

import "time"

// Exponential doubles the delay at each failure, from First up to Limit.
type Exponential struct{ First, Limit time.Duration }

// After returns the delay that follows a number of failures in a row. None counts as one.
func (e Exponential) After(failures int) time.Duration {
	doublings := max(failures-1, 0)
	// Compared this way round, nothing overflows.
	if e.First > e.Limit>>doublings {
		return e.Limit
	}
	return e.First << doublings
}
