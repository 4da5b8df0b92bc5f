package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// Calls of the push hook within this time fold into one refresh.
const pushHookDelay = time.Second

func listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w; choose another address", address, err)
	}
	return listener, nil
}

func (h *Manager) serve(ctx context.Context, listener net.Listener) error {
	pushed := make(chan struct{}, 1)
	go debounce(ctx, pushed, pushHookDelay, func() {
		h.Options.Charts.Refresh()
		h.wake(WakeSources)
	})
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "OK") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if err := h.unready(request.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprint(w, "OK")
	})
	routes.Handle("GET /metrics", promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("POST /api/v1/sync-git", func(w http.ResponseWriter, _ *http.Request) {
		signal(pushed)
		_, _ = fmt.Fprint(w, "OK")
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
	return nil
}

func signal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// debounce calls do once for all the signals that arrive within delay of the first.
func debounce(ctx context.Context, signals <-chan struct{}, delay time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if !cluster.Sleep(ctx, delay) {
			return
		}
		select {
		case <-signals:
		default:
		}
		do()
	}
}
