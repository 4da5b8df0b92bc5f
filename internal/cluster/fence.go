package cluster

import (
	"context"
	"net/http"
)

type fenceKey struct{}

// WithFence returns a context whose writes are refused whenever check fails. A cancellation would not do:
// a process that was paused can send a request before the timer that should have stopped it has run.
func WithFence(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, check)
}

// Fenced makes a transport honour [WithFence]. The clients of this package do so already.
func Fenced(next http.RoundTripper) http.RoundTripper { return fenced{next} }

type fenced struct{ next http.RoundTripper }

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if check, ok := request.Context().Value(fenceKey{}).(func() error); ok && request.Method != http.MethodGet {
		if err := check(); err != nil {
			return nil, refuse(request, err)
		}
	}
	return f.next.RoundTrip(request)
}

// refuse closes the body of a request that is not sent, as a transport must.
func refuse(request *http.Request, err error) error {
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return err
}
