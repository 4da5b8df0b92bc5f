package tiller_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
)

func TestEachTLSMistakeHasItsMessage(t *testing.T) {
	t.Parallel()
	strangers := tillertest.NewCertificates(t, func(ca, _, _ *x509.Certificate) { ca.Subject.CommonName = "Other CA" })
	yesterday := time.Now().Add(-24 * time.Hour)
	for name, test := range map[string]struct {
		flaw        func(ca, server, client *x509.Certificate)
		change      func(*tiller.TLS)
		plainTiller bool
		// want is the cause and the remedy, or nothing if the call works.
		want []string
	}{
		"mutual TLS": {},
		"enable alone checks nothing of Tiller's": {
			change: func(o *tiller.TLS) { o.Enable, o.Verify, o.Hostname, o.CACertPath = true, false, "other", strangers.CA },
		},
		"CA file without a certificate": {
			change: func(o *tiller.TLS) { o.CACertPath = o.KeyPath },
			want:   []string{"the CA file", "has no certificate in it", "give --tiller-tls-ca-cert-path the PEM certificate"},
		},
		"key that does not match": {
			change: func(o *tiller.TLS) { o.KeyPath = strangers.ClientKey },
			want:   []string{"does not match the certificate", "give --tiller-tls-key-path the key"},
		},
		"key and certificate swapped": {
			change: func(o *tiller.TLS) { o.KeyPath, o.CertPath = o.CertPath, o.KeyPath },
			want:   []string{"the client certificate file", "give --tiller-tls-cert-path the PEM certificate"},
		},
		"key file without a key": {
			change: func(o *tiller.TLS) { o.KeyPath = o.CertPath },
			want:   []string{"has no usable key in it", "without a passphrase"},
		},
		"missing file": {
			change: func(o *tiller.TLS) { o.CertPath += ".gone" },
			want:   []string{"--tiller-tls-cert-path", "client.crt.gone", "mount it there"},
		},
		"wrong host name": {
			change: func(o *tiller.TLS) { o.Hostname = "tiller.example" },
			want:   []string{"is for tiller-deploy.kube-system, not for tiller.example", "set --tiller-tls-hostname=tiller-deploy.kube-system"},
		},
		"address without a host name": {
			change: func(o *tiller.TLS) { o.Hostname = "" },
			want:   []string{"not for 127.0.0.1", "set --tiller-tls-hostname=tiller-deploy.kube-system"},
		},
		"Common Name but no SAN": {
			flaw: func(_, server, _ *x509.Certificate) { server.DNSNames = nil },
			want: []string{`has the Common Name "tiller-deploy.kube-system" but no Subject Alternative Name`, "subjectAltName=DNS:tiller-deploy.kube-system"},
		},
		"Tiller's certificate expired": {
			flaw: func(_, server, _ *x509.Certificate) { server.NotAfter = yesterday },
			want: []string{"the certificate of the Tiller at", "expired at " + yesterday.UTC().Format(time.RFC3339), "restart Tiller"},
		},
		"Tiller's certificate not yet valid": {
			flaw: func(_, server, _ *x509.Certificate) { server.NotBefore = time.Now().Add(24 * time.Hour) },
			want: []string{"is not valid before", "clock"},
		},
		"client certificate expired": {
			flaw: func(_, _, client *x509.Certificate) { client.NotAfter = yesterday },
			want: []string{"the client certificate", "expired at", "issue a new one"},
		},
		"CA expired": {
			flaw: func(ca, _, _ *x509.Certificate) { ca.NotAfter = yesterday },
			want: []string{`the CA certificate "CN=Tiller CA" expired at`, "renew it"},
		},
		"another CA": {
			change: func(o *tiller.TLS) { o.CACertPath = strangers.CA },
			want:   []string{`was signed by "CN=Tiller CA"`, "give --tiller-tls-ca-cert-path that authority's"},
		},
		"client certificate of another CA": {
			change: func(o *tiller.TLS) { o.CertPath, o.KeyPath = strangers.ClientCert, strangers.ClientKey },
			want:   []string{"refused the client certificate", "Tiller's --tls-ca-cert"},
		},
		"plain connection to a TLS Tiller": {
			change: func(o *tiller.TLS) { *o = tiller.TLS{} },
			want:   []string{"takes only TLS", "add --tiller-tls-verify"},
		},
		"TLS to a plain Tiller": {
			plainTiller: true,
			change: func(o *tiller.TLS) {
				*o = tiller.TLS{Enable: true, CertPath: strangers.ClientCert, KeyPath: strangers.ClientKey}
			},
			want: []string{"does not speak TLS", "drop --tiller-tls-enable"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var server tillertest.Options
			switch {
			case test.flaw != nil:
				server.TLS = new(tillertest.NewCertificates(t, test.flaw))
			case !test.plainTiller:
				server.TLS = new(tillertest.NewCertificates(t))
			}
			options := tillertest.Start(t, server).ClientOptions()
			if test.change != nil {
				test.change(&options.TLS)
			}
			_, err := tiller.New(options, nil).Get(t.Context(), "absent")
			if test.want == nil {
				require.ErrorIs(t, err, tiller.ErrNotFound, "Tiller has answered")
				return
			}
			require.ErrorIs(t, err, tiller.ErrUnavailable)
			for _, text := range test.want {
				assert.ErrorContains(t, err, text)
			}
		})
	}
}

func TestRepairedFileCountsWithoutARestart(t *testing.T) {
	t.Parallel()
	certificates := tillertest.NewCertificates(t)
	options := tillertest.Start(t, tillertest.Options{TLS: &certificates}).ClientOptions()
	options.TLS.CACertPath = filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(options.TLS.CACertPath, nil, 0o600))
	client := tiller.New(options, nil)
	_, err := client.Get(t.Context(), "absent")
	require.ErrorContains(t, err, "has no certificate in it")

	require.NoError(t, os.Rename(certificates.CA, options.TLS.CACertPath))
	_, err = client.Get(t.Context(), "absent")
	require.ErrorIs(t, err, tiller.ErrNotFound, "Tiller has answered")
}

func TestClientOutlivesTiller(t *testing.T) {
	t.Parallel()
	server := tillertest.Start(t, tillertest.Options{})
	client := server.Client()
	server.Stop()
	_, err := client.Get(t.Context(), "web")
	require.ErrorIs(t, err, tiller.ErrUnavailable)
	assert.ErrorContains(t, err, "does not answer as Tiller does")

	server.Restart()
	_, err = client.Get(t.Context(), "web")
	require.ErrorIs(t, err, tiller.ErrNotFound)
}

func TestOptionsWithoutEffectAreNamed(t *testing.T) {
	t.Parallel()
	assert.Empty(t, tiller.Options{IP: "127.0.0.1", Port: "44134", TLS: tiller.TLS{Enable: true, Verify: true, Hostname: "a"}}.Warnings())
	for want, options := range map[string]tiller.Options{
		"count only together": {IP: "127.0.0.1"},
		"is not checked":      {TLS: tiller.TLS{Enable: true}},
		"while TLS is off":    {TLS: tiller.TLS{CACertPath: "ca.crt"}},
	} {
		require.Len(t, options.Warnings(), 1)
		assert.Contains(t, options.Warnings()[0], want)
	}
	assert.ErrorContains(t, tiller.Options{IP: "127.0.0.1", Port: "grpc"}.Check(), "is not a port number")
}
