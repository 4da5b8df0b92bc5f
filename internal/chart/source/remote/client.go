package remote

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	connectTimeout = 10 * time.Second
	silenceTimeout = 30 * time.Second
	requestTimeout = 10 * time.Minute
	maxRedirects   = 10
)

// Access is how one server is reached.
type Access struct {
	// Origin is the only place that gets the login and the client certificate.
	Origin                          string
	Username, Password, BearerToken string
	// CA is trusted beside the system's authorities. Cert and Key are the client's. All are PEM.
	CA, Cert, Key []byte
	// SkipVerify accepts any certificate from Origin.
	SkipVerify bool
}

// HasLogin reports whether there is anything to put in an Authorization header.
func (a Access) HasLogin() bool { return a.Username != "" || a.Password != "" || a.BearerToken != "" }

// NewClient returns a client for which a server that is down, overloaded or untrusted is an error
// of the kind fault.ErrUnavailable. So is a response body that breaks off.
func NewClient(access Access, now func() time.Time) (*http.Client, error) {
	public := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(access.CA) > 0 {
		if public.RootCAs, _ = x509.SystemCertPool(); public.RootCAs == nil {
			public.RootCAs = x509.NewCertPool()
		}
		if !public.RootCAs.AppendCertsFromPEM(access.CA) {
			return nil, errors.New("ca.crt holds no certificate; give one in PEM form")
		}
	}
	private := public.Clone()
	private.InsecureSkipVerify = access.SkipVerify
	if len(access.Cert) > 0 || len(access.Key) > 0 {
		pair, err := tls.X509KeyPair(access.Cert, access.Key)
		if err != nil {
			return nil, errors.New("tls.crt and tls.key are not a certificate and its key; give both in PEM form")
		}
		private.Certificates = []tls.Certificate{pair}
	}
	t := &transport{access: access, own: connections(private), other: connections(public), now: now, holds: map[string]hold{}}
	return &http.Client{Transport: t, CheckRedirect: checkRedirect}, nil
}

func connections(config *tls.Config) *http.Transport {
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	return &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: silenceTimeout / 2},
		IdleConnTimeout:     time.Minute,
	}
}

func checkRedirect(r *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return fmt.Errorf("the server redirected %d times; check the URL", maxRedirects)
	}
	if via[len(via)-1].URL.Scheme == "https" && r.URL.Scheme != "https" {
		return fmt.Errorf("the server redirected from HTTPS to %s, which is not encrypted; repair the redirect", Origin(r.URL))
	}
	r.Header.Del("Referer") // it would carry the query of the previous URL
	if !Covers(Origin(via[0].URL), r.URL) {
		// net/http would keep these for a subdomain or another port.
		r.Header.Del("Authorization")
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			return fmt.Errorf("the server redirected a %s to another host, %s; use the final URL", r.Method, Origin(r.URL))
		}
	}
	return nil
}
