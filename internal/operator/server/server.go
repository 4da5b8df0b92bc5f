// Package server is the operator's HTTP endpoint: probes, metrics and the push hook. It touches no cluster.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Handlers are what the routes call.
type Handlers struct {
	// Unready says why the operator cannot work now, or returns nil.
	Unready func(context.Context) error
	// Pushed is called for each call of the push hook, and must not block.
	Pushed func()
}

// Listen opens the address of --listen.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen %s: %w; choose another address", address, err)
	}
	return listener, nil
}

// Serve answers requests until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handlers Handlers) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "OK") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if err := handlers.Unready(request.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprint(w, "OK")
	})
	routes.Handle("GET /metrics", promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("POST /api/v1/sync-git", func(w http.ResponseWriter, _ *http.Request) {
		handlers.Pushed()
		_, _ = fmt.Fprint(w, "OK")
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
	return nil
}
