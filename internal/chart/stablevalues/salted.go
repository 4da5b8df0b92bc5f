package stablevalues

import (
	"crypto/aes"
	"encoding/base64"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// bcryptPrefix starts every hash that Helm makes. Checking a hash of a higher cost could take hours.
const bcryptPrefix = "$2a$10$"

// bcryptLimit is the length of the longest password that can be hashed.
const bcryptLimit = 72

// bcryptRequest is bcrypt, or the second half of htpasswd.
type bcryptRequest struct{ password string }

func (bcryptRequest) sort() Type         { return TypeHash }
func (bcryptRequest) String() string     { return "a bcrypt hash" }
func (r bcryptRequest) inputs() []string { return []string{r.password} }
func (bcryptRequest) pattern() string    { return `\$2a\$10\$[./A-Za-z0-9]{53}` }

func (r bcryptRequest) draw(src *source) (value, error) {
	if src.trial {
		return r.standIn(src, value{})
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(r.password), bcrypt.DefaultCost)
	return value{text: string(hash)}, err
}

func (bcryptRequest) standIn(src *source, _ value) (value, error) {
	return value{text: bcryptPrefix + src.text(alphanumeric, 53, "")}, nil
}

func (r bcryptRequest) mismatch(held *record) string {
	switch {
	case held.Input == inputDigest(r, held.Value):
	case held.Input == "" && strings.HasPrefix(held.Value, bcryptPrefix) &&
		bcrypt.CompareHashAndPassword([]byte(held.Value), []byte(r.password)) == nil:
	default:
		return "the password changed"
	}
	return ""
}

// aesRequest is encryptAES, which draws an initialisation vector.
type aesRequest struct{ password, plaintext string }

func (aesRequest) sort() Type         { return TypeCiphertext }
func (aesRequest) String() string     { return "a text encrypted with AES" }
func (r aesRequest) inputs() []string { return []string{r.password, r.plaintext} }
func (r aesRequest) pattern() string  { return base64Pattern(r.size()) }

// size counts the vector and the padded text.
func (r aesRequest) size() int { return (len(r.plaintext)/aes.BlockSize + 2) * aes.BlockSize }

func (r aesRequest) draw(*source) (value, error) {
	text, err := sprigFunc[func(string, string) (string, error)]("encryptAES")(r.password, r.plaintext)
	return value{text: text}, err
}

// standIn really encrypts, because a chart may decrypt again.
func (r aesRequest) standIn(src *source, _ value) (value, error) { return r.draw(src) }

func (r aesRequest) mismatch(held *record) string {
	if !r.decrypts(held.Value) {
		return "the text or its password changed"
	}
	return ""
}

func (r aesRequest) decrypts(ciphertext string) (same bool) {
	if decoded, err := base64.StdEncoding.DecodeString(ciphertext); err != nil || len(decoded) != r.size() {
		return false
	}
	defer func() { _ = recover() }() // Sprig panics on the padding that a wrong password gives.
	plaintext, err := sprigFunc[func(string, string) (string, error)]("decryptAES")(r.password, ciphertext)
	return err == nil && plaintext == r.plaintext
}
