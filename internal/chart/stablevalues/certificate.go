package stablevalues

import (
	"bytes"
	cryptorand "crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

// certificate is what the certificate functions return to templates.
type certificate struct{ Cert, Key string }

type lifetime struct {
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
}

func (l lifetime) twoThirds() time.Time {
	return l.NotAfter.Add(-l.NotAfter.Sub(l.NotBefore) / 3).Truncate(time.Second)
}

func (l lifetime) expiry(now time.Time) string {
	if now.After(l.NotAfter) {
		return "expired on " + l.NotAfter.Format(time.DateOnly)
	}
	return "expires on " + l.NotAfter.Format(time.DateOnly)
}

// certRequest is genCA, genSelfSignedCert, genSignedCert or one of their WithKey forms.
type certRequest struct {
	isCA       bool
	commonName string
	ips        []net.IP
	hosts      []string
	days       int
	// issuer is nil for a certificate that signs itself.
	issuer *certificate
	// anyIssuer accepts a held certificate whoever signed it.
	anyIssuer bool
	// key is empty unless the chart supplies one.
	key string
}

func (r certRequest) sort() Type {
	if r.isCA {
		return TypeCA
	}
	return TypeCertificate
}

func (r certRequest) String() string { return fmt.Sprintf("a %s for %d days", r.sort(), r.days) }

func (r certRequest) inputs() []string {
	inputs := append([]string{r.commonName, r.key}, r.hosts...)
	if r.issuer != nil {
		inputs = append(inputs, r.issuer.Cert, r.issuer.Key)
	}
	return inputs
}

func (r certRequest) draw(src *source) (value, error) {
	key := r.key
	if key == "" {
		var err error
		if key, err = certificateKey(src); err != nil {
			return value{}, err
		}
	}
	return r.sign(r.template(src), key)
}

func (r certRequest) standIn(src *source, _ value) (value, error) {
	cheap := *src
	cheap.trial = true
	return r.draw(&cheap)
}

// template has the fields that Helm's certificates have.
func (r certRequest) template(src *source) *x509.Certificate {
	template := &x509.Certificate{
		SerialNumber:          new(big.Int).SetBytes(src.bytes(16)),
		Subject:               pkix.Name{CommonName: r.commonName},
		IPAddresses:           r.ips,
		DNSNames:              r.hosts,
		NotBefore:             src.now,
		NotAfter:              src.now.Add(day * time.Duration(r.days)),
		KeyUsage:              x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		IsCA:                  r.isCA,
	}
	if r.isCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	return template
}

func (r certRequest) sign(template *x509.Certificate, keyText string) (value, error) {
	key, err := parseKey(keyText)
	if err != nil {
		return value{}, err
	}
	parent := template
	signer := key
	if r.issuer != nil {
		if parent, err = parseCertificate(r.issuer.Cert); err != nil {
			return value{}, err
		}
		if signer, err = parseKey(r.issuer.Key); err != nil {
			return value{}, err
		}
	}
	der, err := x509.CreateCertificate(cryptorand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return value{}, fmt.Errorf("sign certificate: %w", err)
	}
	return value{text: encodePEM(labelCertificate, der), key: keyText}, nil
}

func (r certRequest) mismatch(held *record) string {
	cert, err := parseCertificate(held.Value)
	switch {
	case err != nil:
		return "the held one is damaged"
	case cert.Subject.CommonName != r.commonName:
		return "the chart now asks for another common name"
	case r.key != "" && !keyBelongs(r.key, cert):
		return "the chart now supplies another key"
	case !r.anyIssuer && !r.issued(cert):
		return "another CA signs it now"
	}
	if added, removed := r.nameChanges(cert); len(added)+len(removed) > 0 {
		return "the chart now asks for other host names or addresses"
	}
	if held.Days != r.days {
		return fmt.Sprintf("the chart now asks for %d days instead of %d", r.days, held.Days)
	}
	return ""
}

// issued reports whether cert comes from the issuer that the request names.
func (r certRequest) issued(cert *x509.Certificate) bool {
	parent := cert
	if r.issuer != nil {
		var err error
		if parent, err = parseCertificate(r.issuer.Cert); err != nil {
			return false
		}
	}
	return bytes.Equal(cert.RawIssuer, parent.RawSubject) &&
		parent.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// nameChanges compares the requested host names and addresses with those of cert, in any order.
func (r certRequest) nameChanges(cert *x509.Certificate) (added, removed []string) {
	want := altNames(r.hosts, r.ips)
	got := altNames(cert.DNSNames, cert.IPAddresses)
	return without(want, got), without(got, want)
}

func altNames(hosts []string, ips []net.IP) []string {
	names := slices.Clone(hosts)
	for _, ip := range ips {
		names = append(names, ip.String())
	}
	return names
}

func without(items, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(unwanted, item) })
}

// withNames takes the two lists that templates pass.
func (r certRequest) withNames(ips, hosts []any) (certRequest, error) {
	for i, item := range ips {
		text, _ := item.(string)
		ip := net.ParseIP(text)
		if ip == nil {
			return r, fmt.Errorf("item %d of the certificate's addresses is no IP address", i+1)
		}
		r.ips = append(r.ips, ip)
	}
	for i, item := range hosts {
		host, ok := item.(string)
		if !ok {
			return r, fmt.Errorf("item %d of the certificate's host names is no string", i+1)
		}
		r.hosts = append(r.hosts, host)
	}
	return r, nil
}

// buildCustomCert replaces sprig's only because that returns a type of its own.
func buildCustomCert(encodedCert, encodedKey string) (certificate, error) {
	cert, certErr := base64.StdEncoding.DecodeString(encodedCert)
	key, keyErr := base64.StdEncoding.DecodeString(encodedKey)
	if certErr != nil || keyErr != nil {
		return certificate{}, errors.New("the certificate and the key must be in base64")
	}
	if _, err := parseCertificate(string(cert)); err != nil {
		return certificate{}, err
	}
	if _, err := parseKey(string(key)); err != nil && !strings.Contains(string(key), keyLabel("dsa")) {
		return certificate{}, err
	}
	return certificate{Cert: string(cert), Key: string(key)}, nil
}
