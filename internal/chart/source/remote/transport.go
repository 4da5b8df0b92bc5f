package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/skeg-dev/skeg/internal/chart/source/fault"
)

const (
	// shortWait is the longest Retry-After that a request sits out instead of failing.
	shortWait   = 2 * time.Second
	defaultHold = 15 * time.Second
	maxHold     = time.Hour
)

var errSilent = fmt.Errorf("no data for %s: %w", silenceTimeout, context.DeadlineExceeded)

type transport struct {
	access     Access
	own, other *http.Transport
	now        func() time.Time

	mu    sync.Mutex
	holds map[string]hold // by origin
}

// hold keeps requests from a server that asked for a pause, or that lets them time out.
type hold struct {
	until time.Time
	err   error
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	origin := Origin(r.URL)
	if err := t.held(origin); err != nil {
		return nil, err
	}
	for retried := false; ; retried = true {
		response, err := t.send(r)
		if err != nil {
			return nil, t.unreachable(r, err)
		}
		if status := response.StatusCode; status < 500 && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
			return response, nil
		}
		_ = response.Body.Close()
		wait, asked := retryAfter(response, t.now())
		if !asked {
			return nil, fault.New(fault.ErrUnavailable, "%s answered %s; try again later", origin, statusText(response.StatusCode))
		}
		if retried || wait > shortWait || r.Body != nil {
			return nil, t.hold(origin, wait, fault.New(fault.ErrUnavailable, "%s answered %s; try again after %s",
				origin, statusText(response.StatusCode), t.now().Add(wait).UTC().Format(time.RFC3339)))
		}
		select {
		case <-time.After(wait):
		case <-r.Context().Done():
		}
	}
}

func (t *transport) send(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	silence := time.AfterFunc(silenceTimeout, func() { cancel(errSilent) })
	overall := time.AfterFunc(requestTimeout, func() { cancel(fmt.Errorf("not done after %s", requestTimeout)) })
	stop := func() {
		silence.Stop()
		overall.Stop()
		cancel(nil)
	}
	r = r.Clone(ctx)
	if r.Header.Get("User-Agent") == "" {
		r.Header.Set("User-Agent", "skeg")
	}
	connections := t.other
	if Covers(t.access.Origin, r.URL) {
		connections = t.own
		if t.access.BearerToken != "" {
			r.Header.Set("Authorization", "Bearer "+t.access.BearerToken)
		} else if t.access.HasLogin() {
			r.SetBasicAuth(t.access.Username, t.access.Password)
		}
	}
	response, err := connections.RoundTrip(r)
	if err != nil {
		stop()
		return nil, err
	}
	response.Body = &body{ReadCloser: response.Body, origin: Origin(r.URL), silence: silence, stop: stop}
	return response, nil
}

func (t *transport) unreachable(r *http.Request, cause error) error {
	remedy := "check the URL, the network and the proxy variables"
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var socket *net.OpError
	switch {
	case errors.As(cause, &untrusted):
		remedy = "if a private authority signed it, put that in ca.crt of the chart.secretRef Secret"
	case errors.As(cause, &notTLS):
		cause = errors.New("it does not speak TLS")
		remedy = "use http://, or chart.plainHTTP for a registry"
	case strings.Contains(cause.Error(), "remote error: tls:"):
		remedy = "if it wants a client certificate, put one in tls.crt and tls.key of the chart.secretRef Secret"
	case errors.As(cause, &socket) && socket.Source != nil:
		cause = socket.Err // the local port differs each time, and would change a status that quotes it
	}
	err := fault.New(fault.ErrUnavailable, "cannot reach %s: %w; %s", Origin(r.URL), cause, remedy)
	if timeout := net.Error(nil); errors.As(cause, &timeout) && timeout.Timeout() && r.Context().Err() == nil {
		return t.hold(Origin(r.URL), defaultHold, err)
	}
	return err
}

func (t *transport) hold(origin string, wait time.Duration, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holds[origin] = hold{t.now().Add(wait), err}
	return err
}

func (t *transport) held(origin string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.holds, func(_ string, h hold) bool { return !t.now().Before(h.until) })
	return t.holds[origin].err
}

func retryAfter(response *http.Response, now time.Time) (wait time.Duration, asked bool) {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxHold), true
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(date.Sub(now), 0), maxHold), true
	}
	return defaultHold, response.StatusCode == http.StatusTooManyRequests
}

// body ends a download that has fallen silent.
type body struct {
	io.ReadCloser
	origin  string
	silence *time.Timer
	stop    func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.silence.Reset(silenceTimeout)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fault.New(fault.ErrUnavailable, "the download from %s broke off: %w; try again later", b.origin, err)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}
