package stablevalues

import (
	"crypto"
	"crypto/ed25519"
	cryptorand "crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	labelCertificate = "CERTIFICATE"
	labelRSA         = "RSA PRIVATE KEY"
)

// keyLabel returns the PEM label of a type that genPrivateKey knows, or "".
func keyLabel(keyType string) string {
	return map[string]string{"rsa": labelRSA, "dsa": "DSA PRIVATE KEY", "ecdsa": "EC PRIVATE KEY", "ed25519": "PRIVATE KEY"}[keyType]
}

// keyRequest is genPrivateKey.
type keyRequest struct{ keyType string }

func (keyRequest) sort() Type       { return TypeKey }
func (r keyRequest) String() string { return "a key of type " + r.keyType }
func (keyRequest) inputs() []string { return nil }

func (r keyRequest) draw(src *source) (value, error) {
	if src.trial {
		return r.standIn(src, value{})
	}
	return value{text: sprigFunc[func(string) string]("genPrivateKey")(r.keyType)}, nil
}

func (r keyRequest) standIn(src *source, _ value) (value, error) {
	key, err := standInKey(src, keyLabel(r.keyType))
	return value{text: key}, err
}

func (r keyRequest) mismatch(held *record) string {
	if block, _ := pem.Decode([]byte(held.Value)); block == nil || block.Type != keyLabel(r.keyType) {
		return asksFor(r, held)
	}
	return ""
}

// standInKey is an Ed25519 key, which costs microseconds, under the label that the chart expects.
func standInKey(src *source, label string) (string, error) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(src.bytes(ed25519.SeedSize)))
	return encodePEM(label, der), err
}

// certificateKey makes the key that Helm makes for a certificate.
func certificateKey(src *source) (string, error) {
	if src.trial {
		return standInKey(src, labelRSA)
	}
	key, err := rsa.GenerateKey(cryptorand.Reader, 2048)
	if err != nil {
		return "", fmt.Errorf("generate RSA key: %w", err)
	}
	return encodePEM(labelRSA, x509.MarshalPKCS1PrivateKey(key)), nil
}

func encodePEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// parseKey goes by the content and not by the label, which for a stand-in is false.
func parseKey(text string) (crypto.Signer, error) {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			if signer, ok := key.(crypto.Signer); ok {
				return signer, nil
			}
		}
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("parse private key: want an RSA, ECDSA or Ed25519 key in PEM")
}

func parseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("parse certificate: want PEM")
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("parse certificate: %w", err)
	}
	return cert, nil
}

func keyBelongs(keyText string, cert *x509.Certificate) bool {
	key, err := parseKey(keyText)
	if err != nil {
		return false
	}
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}

var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z ]+)-----((?:[A-Za-z0-9+/=\s]|\\n)+)-----END [A-Z ]+-----`)

// findPEM returns the blocks whose label ends in suffix, also where they are indented or escaped.
func findPEM(text, suffix string) []string {
	var blocks []string
	for _, match := range pemBlock.FindAllStringSubmatch(text, -1) {
		body := strings.Join(strings.Fields(strings.ReplaceAll(match[2], `\n`, " ")), "")
		if der, err := base64.StdEncoding.DecodeString(body); err == nil && strings.HasSuffix(match[1], suffix) {
			blocks = append(blocks, encodePEM(match[1], der))
		}
	}
	return blocks
}

// needle returns the part of a value by which to find it. For PEM that is the first line of the
// body, which survives indenting and quoting.
func needle(text string) string {
	if lines := strings.SplitN(text, "\n", 3); len(lines) == 3 && strings.HasPrefix(text, "-----BEGIN ") {
		return lines[1]
	}
	return text
}
