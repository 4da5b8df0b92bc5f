package sandbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// This test only parses: nothing is dialled.
func TestLoopbackAddress(t *testing.T) {
	for _, row := range []struct{ reason, target, want string }{
		{"IPv4 loopback", "127.0.0.1:8443", "127.0.0.1:8443"},
		{"IPv6 loopback", "[::1]:8443", "[::1]:8443"},
		{"localhost needs no resolver", "localhost:8443", "127.0.0.1:8443"},
		{"another address", "192.0.2.7:443", ""},
		{"a name could resolve to anything", "localhost.example.com:443", ""},
		{"no port", "127.0.0.1", ""},
	} {
		got, ok := loopbackAddress(row.target)
		assert.Equal(t, row.want, got, row.reason)
		assert.Equal(t, row.want != "", ok, row.reason)
	}
}
