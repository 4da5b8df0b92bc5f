package tillertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Hostname is the name in Tiller's certificate.
const Hostname = "tiller-deploy.kube-system"

// Certificates are the paths of PEM files: an authority, and a pair each for Tiller and for its client.
type Certificates struct {
	CA                    string
	ServerCert, ServerKey string
	ClientCert, ClientKey string
}

// NewCertificates makes a working set. Each flaw may change the authority's, the server's and the client's before signing.
func NewCertificates(t testing.TB, flaws ...func(ca, server, client *x509.Certificate)) Certificates {
	t.Helper()
	template := func(name string, usages ...x509.ExtKeyUsage) *x509.Certificate {
		return &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: usages,
			NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		}
	}
	ca := template("Tiller CA")
	server := template(Hostname, x509.ExtKeyUsageServerAuth)
	client := template("operator", x509.ExtKeyUsageClientAuth)
	ca.IsCA = true
	ca.BasicConstraintsValid = true
	ca.KeyUsage = x509.KeyUsageCertSign
	server.DNSNames = []string{Hostname}
	for _, flaw := range flaws {
		flaw(ca, server, client)
	}

	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	var caKey *ecdsa.PrivateKey
	issue := func(name string, certificate *x509.Certificate) (certPath, keyPath string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		require.NoError(t, err)
		if certificate == ca {
			caKey = key
		}
		signed, err := x509.CreateCertificate(rand.Reader, certificate, ca, key.Public(), caKey)
		require.NoError(t, err)
		private, err := x509.MarshalPKCS8PrivateKey(key)
		require.NoError(t, err)
		return write(name+".crt", "CERTIFICATE", signed), write(name+".key", "PRIVATE KEY", private)
	}
	var c Certificates
	c.CA, _ = issue("ca", ca)
	c.ServerCert, c.ServerKey = issue("server", server)
	c.ClientCert, c.ClientKey = issue("client", client)
	return c
}
