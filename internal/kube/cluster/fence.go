package cluster

import (
	"context"
	"net/http"
)

type fenceKey struct{}

// WithFence returns a context whose writes are refused whenever check, or an earlier fence of ctx, fails. A cancellation
// would not do: a process that was paused can send a request before the timer that should have stopped it has run.
func WithFence(ctx context.Context, check func(context.Context) error) context.Context {
	return context.WithValue(ctx, fenceKey{}, func(request context.Context) error {
		if err := check(request); err != nil {
			return err
		}
		return checkFence(ctx, request)
	})
}

func checkFence(fenced, request context.Context) error {
	if check, ok := fenced.Value(fenceKey{}).(func(context.Context) error); ok {
		return check(request)
	}
	return nil
}

// Fenced makes a transport honour [WithFence]. The clients of this package do so already.
func Fenced(next http.RoundTripper) http.RoundTripper { return fenced{next} }

type fenced struct{ next http.RoundTripper }

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if ctx := request.Context(); request.Method != http.MethodGet {
		if err := checkFence(ctx, ctx); err != nil {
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
