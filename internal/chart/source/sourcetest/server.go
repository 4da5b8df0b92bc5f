package sourcetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Options say what an HTTP server demands. The zero value is plain HTTP, open to all.
type Options struct {
	// TLS serves HTTPS with a certificate of its own authority. ClientCert implies it.
	TLS, ClientCert    bool
	Username, Password string
	BearerToken        string
}

// Request is a request that a server received.
type Request struct {
	Method, Path, Query string
	Header              http.Header
	ClientCert          bool
}

// Server is an HTTP server that records its requests and can be made to fail.
type Server struct {
	// URL has no trailing slash.
	URL string

	credentials map[string][]byte

	mu        sync.Mutex
	requests  []Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// NewServer serves handler until the test ends.
func NewServer(t testing.TB, options Options, handler http.Handler) *Server {
	t.Helper()
	s := &Server{credentials: map[string][]byte{}}
	for key, value := range map[string]string{"username": options.Username, "password": options.Password, "bearerToken": options.BearerToken} {
		if value != "" {
			s.credentials[key] = []byte(value)
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := s.record(r); intercept != nil && intercept(w, r) {
			return
		}
		if !options.admits(r) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "refused "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if options.TLS || options.ClientCert {
		server.TLS = s.tlsConfig(t, options.ClientCert)
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (o Options) admits(r *http.Request) bool {
	if o.BearerToken != "" {
		return r.Header.Get("Authorization") == "Bearer "+o.BearerToken
	}
	username, password, _ := r.BasicAuth()
	return o.Username == "" || username == o.Username && password == o.Password
}

func (s *Server) record(r *http.Request) func(http.ResponseWriter, *http.Request) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, Request{
		Method: r.Method, Path: r.URL.Path, Query: r.URL.RawQuery, Header: r.Header.Clone(),
		ClientCert: r.TLS != nil && len(r.TLS.PeerCertificates) > 0,
	})
	return s.intercept
}

// Host is the server's address and port.
func (s *Server) Host() string { return s.URL[strings.LastIndex(s.URL, "/")+1:] }

// Credentials is the data of a Secret that opens the server, without the named keys.
func (s *Server) Credentials(without ...string) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range s.credentials {
		if !slices.Contains(without, key) {
			data[key] = value
		}
	}
	return data
}

// Requests returns the requests so far whose path contains part.
func (s *Server) Requests(part string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool { return !strings.Contains(r.Path, part) })
}

// Intercept shows each request to handle first, which reports whether it has answered. Nil ends that.
func (s *Server) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = handle
}

// SetDown makes the server drop every connection unanswered, or work again.
func (s *Server) SetDown(down bool) {
	s.Intercept(func(http.ResponseWriter, *http.Request) bool {
		if down {
			panic(http.ErrAbortHandler)
		}
		return false
	})
}

func (s *Server) tlsConfig(t testing.TB, clientCert bool) *tls.Config {
	t.Helper()
	cert, key := selfSigned(t)
	pair, err := tls.X509KeyPair(cert, key)
	require.NoError(t, err)
	s.credentials["ca.crt"] = cert
	// Always asking lets a test see a certificate that went to the wrong server.
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12}
	if clientCert {
		s.credentials["tls.crt"], s.credentials["tls.key"] = selfSigned(t)
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs = x509.NewCertPool()
		config.ClientCAs.AppendCertsFromPEM(s.credentials["tls.crt"])
	}
	return config
}

func selfSigned(t testing.TB) (certPEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		IsCA:        true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}
