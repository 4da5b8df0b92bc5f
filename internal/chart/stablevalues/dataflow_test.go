package stablevalues

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOffsetOf(t *testing.T) {
	for _, tc := range []struct {
		reason, before, after string
		want                  int
	}{
		{"another call drew the same", "1234 1234", "9999 5678", 5},
		{"fixed text has the same", "port 1234 pin 1234", "port 1234 pin 5678", 14},
		{"shifted by a shorter number", "10 1234", "7 5678", 3},
		{"only fixed text has it", "port 1234 a", "port 1234 b", -1},
	} {
		assert.Equal(t, tc.want, offsetOf(tc.before, tc.after, "1234", "5678"), tc.reason)
	}
}
