package backoff

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDelayAfterFailures(t *testing.T) {
	t.Parallel()
	usual := Exponential{First: time.Second, Limit: 30 * time.Second}
	for _, test := range []struct {
		why      string
		backoff  Exponential
		failures int
		want     time.Duration
	}{
		{"the first failure", usual, 1, time.Second},
		{"none counts as one", usual, 0, time.Second},
		{"each failure doubles it", usual, 5, 16 * time.Second},
		{"the limit cuts a doubling short", usual, 6, 30 * time.Second},
		{"no count overflows", usual, math.MaxInt, 30 * time.Second},
		{"the limit holds for the first delay too", Exponential{First: time.Minute, Limit: time.Second}, 1, time.Second},
		{"the zero value has no delay", Exponential{}, 3, 0},
	} {
		assert.Equal(t, test.want, test.backoff.After(test.failures), test.why)
	}
}
