package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
)

const certificateLife = 3 * 24 * time.Hour

// agedCertificates returns what genCA and genSignedCert would have made at the given time, as template code.
func agedCertificates(t *testing.T, issued time.Time) string {
	t.Helper()
	var code string
	var parent *x509.Certificate
	var signer *rsa.PrivateKey
	for i, name := range []string{"ca", "cert"} {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		require.NoError(t, err)
		template := &x509.Certificate{
			SerialNumber: big.NewInt(int64(i + 1)), Subject: pkix.Name{CommonName: name}, NotBefore: issued, NotAfter: issued.Add(certificateLife),
			KeyUsage:    x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true,
		}
		if parent == nil {
			template.IsCA, template.KeyUsage = true, template.KeyUsage|x509.KeyUsageCertSign
			parent, signer = template, key
		} else {
			template.DNSNames = []string{"hook.example"}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, signer)
		require.NoError(t, err)
		code += fmt.Sprintf("{{ $%s := dict `Cert` %q `Key` %q }}\n", name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
			pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	}
	return code
}

// verifyServing checks a serving certificate against a CA bundle, as the API server does for a webhook.
func verifyServing(t *testing.T, certificate, key, bundle string) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	require.NoError(t, err)
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(bundle)))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "hook.example"})
	require.NoError(t, err)
	return pair.Leaf
}

// No chart can ask for less than a day, so helm installs certificates that have aged already.
func TestCertificatesAreRenewedOnTime(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	const generate = `{{ $ca := genCA "ca" 3 }}{{ $cert := genSignedCert "cert" nil (list "hook.example") 3 $ca }}` + "\n"
	takeOver := func(name, version, caKey string, issued time.Time) (certificate, key, bundle func() string) {
		webhook := h.uniqueName()
		h.removeAtEnd("ValidatingWebhookConfiguration", webhook)
		objects := joinYAML(metadataYAML("v1", "Secret", name, nil)+"data: {tls.crt: {{ b64enc $cert.Cert }}, tls.key: {{ b64enc $cert.Key }}"+caKey+" }",
			webhookYAML(webhook, "{{ b64enc $ca.Cert }}"))
		h.helm("install", name, h.writeChart("app", version, templates(agedCertificates(t, issued)+objects))).ok()
		chart := h.servedChart(h.writeChart("app", version, templates(generate+objects)))
		h.writeRelease(name, chart, "interval: 1h")
		return func() string { return h.secretValue(name, "tls.crt") }, func() string { return h.secretValue(name, "tls.key") }, func() string {
			decoded, err := base64.StdEncoding.DecodeString(field(h.get("ValidatingWebhookConfiguration", webhook), "webhooks.0.clientConfig.caBundle"))
			require.NoError(t, err)
			return string(decoded)
		}
	}
	declare := func(name string) {
		text, err := os.ReadFile(filepath.Join(h.dir, name+".yaml"))
		require.NoError(t, err)
		h.apply(string(text))
	}

	certificate, key, bundle := takeOver("renews", "1.0.0", ", ca.key: {{ b64enc $ca.Key }}", time.Now().Add(15*time.Second-certificateLife*2/3))
	oldCertificate, oldKey, oldBundle := certificate(), key(), bundle()
	declare("renews")
	h.waitFor("the renewal", func() bool { return certificate() != oldCertificate && bundle() != oldBundle })
	assert.Equal(t, oldKey, key())
	assert.Greater(t, time.Until(verifyServing(t, certificate(), key(), oldBundle).NotAfter), certificateLife-time.Hour)
	verifyServing(t, oldCertificate, oldKey, bundle())
	verifyServing(t, certificate(), key(), bundle())

	certificate, _, _ = takeOver("warns", "2.0.0", "", time.Now().Add(-certificateLife*3/4))
	oldCertificate = certificate()
	declare("warns")
	release := h.waitForReady("warns", 2)
	assert.True(t, slices.ContainsFunc(release.Status.Findings, func(found skegv1.Finding) bool { return found.Code == "CertificateNotRenewable" }))
	h.waitForEvent("warns", "CertificateNotRenewable")
	assert.Equal(t, oldCertificate, certificate())
}
