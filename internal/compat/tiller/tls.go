package tiller

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

// config returns nil while TLS is off.
func (t TLS) config(host string) (*tls.Config, error) {
	if !t.on() {
		return nil, nil
	}
	pair, err := t.keyPair()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		// Go would withhold a certificate from another authority, and Tiller would then report a missing one.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		ServerName:           cmp.Or(t.Hostname, host),
		InsecureSkipVerify:   !t.Verify,
		NextProtos:           []string{"h2"},
		MinVersion:           tls.VersionTLS12,
	}
	if t.Verify && t.CACertPath != "" {
		authority, err := readFile("--tiller-tls-ca-cert-path", t.CACertPath)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authority) {
			return nil, fmt.Errorf("the CA file %s has no certificate in it; give --tiller-tls-ca-cert-path the PEM certificate of the authority that signed Tiller's, which begins with -----BEGIN CERTIFICATE-----", t.CACertPath)
		}
	}
	return config, nil
}

func (t TLS) keyPair() (tls.Certificate, error) {
	certificate, err := readFile("--tiller-tls-cert-path", t.CertPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readFile("--tiller-tls-key-path", t.KeyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(certificate) {
		return tls.Certificate{}, fmt.Errorf("the client certificate file %s has no certificate in it; give --tiller-tls-cert-path the PEM certificate, and --tiller-tls-key-path its key", t.CertPath)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	switch {
	case err == nil:
		return pair, nil
	case strings.Contains(err.Error(), "does not match"): // crypto/tls has no type for this
		return pair, fmt.Errorf("the key %s does not match the certificate %s; give --tiller-tls-key-path the key that this certificate was issued for", t.KeyPath, t.CertPath)
	default:
		return pair, fmt.Errorf("the key file %s has no usable key in it (%w); give --tiller-tls-key-path a PEM private key without a passphrase",
			t.KeyPath, err)
	}
}

func readFile(flag, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the file of %s: %w; mount it there, readable by the operator's user, or change the flag", flag, err)
	}
	return data, nil
}

// explain names the mistake behind a failed handshake.
func (t TLS) explain(err error, address string, config *tls.Config) error {
	if wrong, ok := errors.AsType[x509.HostnameError](err); ok {
		return explainName(wrong, address)
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && !invalid.Cert.Equal(refused.UnverifiedCertificates[0]) {
			return fmt.Errorf("the CA certificate %q %s; renew it, and give it to Tiller and to --tiller-tls-ca-cert-path", invalid.Cert.Subject,
				outOfDate(invalid.Cert))
		}
		return fmt.Errorf("the certificate of the Tiller at %s %s; issue a new one, put it in Tiller's Secret and restart Tiller", address,
			outOfDate(invalid.Cert))
	}
	if unknown, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of the Tiller at %s was signed by %q, which %s does not vouch for (%w); give --tiller-tls-ca-cert-path that authority's certificate",
			address, unknown.Cert.Issuer, cmp.Or(t.CACertPath, "the system's list of authorities"), unknown)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("the Tiller at %s does not speak TLS; start it with --tls-verify, or drop --tiller-tls-enable and --tiller-tls-verify", address)
	}
	if isAlert(err) && strings.Contains(err.Error(), "certificate") {
		if own := config.Certificates[0].Leaf; time.Now().After(own.NotAfter) || time.Now().Before(own.NotBefore) {
			return fmt.Errorf("the client certificate %s %s; issue a new one from the authority that Tiller trusts", t.CertPath, outOfDate(own))
		}
		return fmt.Errorf("the Tiller at %s refused the client certificate %s (%w); use one for client authentication, signed by the authority in Tiller's --tls-ca-cert", address, t.CertPath, err)
	}
	return fmt.Errorf("the TLS handshake with the Tiller at %s failed (%w); check that Tiller runs with --tls or --tls-verify, and read its log", address, err)
}

func explainName(wrong x509.HostnameError, address string) error {
	names := append([]string{}, wrong.Certificate.DNSNames...)
	for _, ip := range wrong.Certificate.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) > 0 {
		return fmt.Errorf("the certificate of the Tiller at %s is for %s, not for %s; set --tiller-tls-hostname=%s, or issue one with that name",
			address, strings.Join(names, ", "), wrong.Host, names[0])
	}
	kind := "DNS"
	if net.ParseIP(wrong.Host) != nil {
		kind = "IP"
	}
	return fmt.Errorf("the certificate of the Tiller at %s has the Common Name %q but no Subject Alternative Name, and only the latter counts; issue it again with subjectAltName=%s:%s",
		address, wrong.Certificate.Subject.CommonName, kind, wrong.Host)
}

func outOfDate(certificate *x509.Certificate) string {
	if time.Now().Before(certificate.NotBefore) {
		return "is not valid before " + certificate.NotBefore.UTC().Format(time.RFC3339) + ", by this machine's clock"
	}
	return "expired at " + certificate.NotAfter.UTC().Format(time.RFC3339)
}

// isAlert reports whether the other side ended a TLS connection and said why.
func isAlert(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "remote error"
}

// speaksTLS begins a handshake that trusts nobody, and so ends at the server's certificate.
func speaksTLS(ctx context.Context, conn net.Conn) bool {
	err := tls.Client(conn, &tls.Config{
		ServerName: serviceName, RootCAs: x509.NewCertPool(), NextProtos: []string{"h2"},
	}).HandshakeContext(ctx)
	_, sawCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return sawCertificate || isAlert(err)
}
