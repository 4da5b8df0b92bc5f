package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// startEgress serves the socket through which config/egress.yaml makes the API server reach webhook URLs.
func (s *Sandbox) startEgress(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", s.path("egress.sock"))
	if err != nil {
		return fmt.Errorf("listen for the API server's outgoing traffic: %w", err)
	}
	server := &http.Server{Handler: http.HandlerFunc(tunnelToLoopback), ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // It returns only when closed.
	s.cleanups = append(s.cleanups, server.Close)
	return nil
}

func tunnelToLoopback(w http.ResponseWriter, r *http.Request) {
	address, ok := loopbackAddress(r.RequestURI)
	if !ok {
		http.Error(w, "the sandbox dials only loopback", http.StatusForbidden)
		return
	}
	backend, err := new(net.Dialer).DialContext(r.Context(), "tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer backend.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()

	// An error on either side ends the tunnel, and the API server reports it.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(backend, client)
		backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}

// loopbackAddress returns the address to dial for host:port, if that is on loopback. It resolves no names.
func loopbackAddress(target string) (string, bool) {
	if host, port, err := net.SplitHostPort(target); err == nil && host == "localhost" {
		target = net.JoinHostPort(loopback, port)
	}
	address, err := netip.ParseAddrPort(target)
	if err != nil || !address.Addr().IsLoopback() {
		return "", false
	}
	return address.String(), true
}
