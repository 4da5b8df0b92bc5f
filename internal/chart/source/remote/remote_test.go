package remote

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

func TestRedact(t *testing.T) {
	for raw, want := range map[string]string{
		"https://host/path":             "https://host/path",
		"https://token@host/path?sig=x": "https://host/path",
		"https://me:a/b@c@host/path":    "https://host/path",
		"https://me:a?b@host/path":      "https://...",
		"https://host/path?user=a@b":    "https://...",
		"git@host:team/repo":            "host:team/repo",
	} {
		assert.Equal(t, want, Redact(raw))
	}
}

func TestCovers(t *testing.T) {
	for _, row := range []struct {
		from, to string
		want     bool
	}{
		{"https://host", "https://HOST:443/path", true},
		{"http://host", "https://host", true},
		{"https://host", "http://host", false},
		{"https://host", "https://sub.host", false},
		{"https://host", "https://host:8443", false},
		{"http://host:8080", "https://host", false},
		{"ssh://host", "https://host", false},
	} {
		from, _ := url.Parse(row.from)
		to, _ := url.Parse(row.to)
		assert.Equal(t, row.want, Covers(Origin(from), to), row)
	}
}

// pipedClient talks to a server in memory that says what it is given and then falls silent.
func pipedClient(t *testing.T, says string) *http.Client {
	t.Helper()
	client, err := NewClient(Access{}, time.Now)
	require.NoError(t, err)
	client.Transport.(*transport).other.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Read(make([]byte, 4096))
			_, _ = io.WriteString(far, says)
			_, _ = io.Copy(io.Discard, far)
		}()
		return near, nil
	}
	return client
}

func TestSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := &url.URL{Scheme: "http", Host: "127.0.0.1"}
		mute, start := pipedClient(t, ""), time.Now()
		for range 3 {
			_, err := Get(t.Context(), mute, u, nil) //nolint:bodyclose // there is no response
			require.ErrorIs(t, err, fault.ErrUnavailable)
			require.ErrorContains(t, err, "no data for 30s")
		}
		assert.Equal(t, silenceTimeout, time.Since(start), "only the first request waits")

		response, err := Get(t.Context(), pipedClient(t, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"), u, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		require.ErrorIs(t, Copy(io.Discard, response.Body, 9, 9), fault.ErrUnavailable)
	})
}

func TestRedirectKeepsAuthorizationOnlyForTheSameOrigin(t *testing.T) {
	first := &http.Request{URL: &url.URL{Scheme: "https", Host: "host"}}
	for host, want := range map[string]string{"host": "token", "host:8443": "", "sub.host": ""} {
		next := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: host}, Header: http.Header{"Authorization": {"token"}}}
		require.NoError(t, checkRedirect(next, []*http.Request{first}))
		assert.Equal(t, want, next.Header.Get("Authorization"), host)
	}
}
