package signature

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

const (
	simpleSigningType = "cosign container image signature"
	statementType     = "application/vnd.in-toto+json"
	// signPredicate tells a signature from an attestation, such as a scan report, made with the same key.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// Cosign checks signatures of one manifest that were made with a key. It consults no transparency log.
type Cosign struct {
	keys   []crypto.PublicKey
	digest string
}

// NewCosign trusts every PEM public key in keys.
func NewCosign(keys map[string][]byte, manifestDigest string) (*Cosign, error) {
	c := &Cosign{digest: manifestDigest}
	for _, data := range keys {
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
				c.keys = append(c.keys, key)
			}
		}
	}
	if len(c.keys) == 0 {
		return nil, errors.New("the chart.verify.secretRef Secret holds no PEM public key; add cosign.pub")
	}
	return c, nil
}

// Simple checks a payload and its base64 signature, in the simple-signing layout.
func (c *Cosign) Simple(payload []byte, encodedSignature string) bool {
	signature, err := base64.StdEncoding.DecodeString(encodedSignature)
	var claim struct {
		Critical struct {
			Type  string `json:"type"`
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	return err == nil && c.signed(payload, signature) && json.Unmarshal(payload, &claim) == nil &&
		claim.Critical.Type == simpleSigningType && claim.Critical.Image.Digest == c.digest
}

// Bundle checks a Sigstore bundle: an in-toto statement in a DSSE envelope.
func (c *Cosign) Bundle(data []byte) bool {
	var bundle struct {
		Envelope struct {
			Payload     []byte `json:"payload"`
			PayloadType string `json:"payloadType"`
			Signatures  []struct {
				Sig []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	e := &bundle.Envelope
	if json.Unmarshal(data, &bundle) != nil || e.PayloadType != statementType || len(e.Signatures) != 1 {
		return false
	}
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
	return c.signed(message, e.Signatures[0].Sig) && c.isSubjectOf(e.Payload)
}

func (c *Cosign) isSubjectOf(payload []byte) bool {
	type subject struct {
		Digest map[string]string `json:"digest"`
	}
	var statement struct {
		PredicateType string    `json:"predicateType"`
		Subject       []subject `json:"subject"`
	}
	return json.Unmarshal(payload, &statement) == nil && statement.PredicateType == signPredicate &&
		slices.ContainsFunc(statement.Subject, func(s subject) bool { return "sha256:"+s.Digest["sha256"] == c.digest })
}

func (c *Cosign) signed(message, signature []byte) bool {
	sum256 := sha256.Sum256(message)
	sum384 := sha512.Sum384(message)
	sum512 := sha512.Sum512(message)
	return slices.ContainsFunc(c.keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey: // for the larger curves, the hash depends on cosign's version
			return ecdsa.VerifyASN1(key, sum256[:], signature) || ecdsa.VerifyASN1(key, sum384[:], signature) ||
				ecdsa.VerifyASN1(key, sum512[:], signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil
		case ed25519.PublicKey:
			return ed25519.Verify(key, message, signature) ||
				ed25519.VerifyWithOptions(key, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
		}
		return false
	})
}
