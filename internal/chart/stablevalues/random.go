package stablevalues

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	digits       = "0123456789"
	letters      = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphanumeric = letters + digits
	printable    = alphanumeric + " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

// inline is a request whose value can be picked out of a line of text.
type inline interface {
	request
	// pattern is a regular expression, without groups, for any value that might answer the request.
	pattern() string
}

// repeat works around the limit that package regexp sets on counts.
func repeat(class string, count int) string {
	const limit = 1000
	return strings.Repeat(class+"{1000}", count/limit) + class + "{" + strconv.Itoa(count%limit) + "}"
}

// independent is a random value that is made from no other.
type independent struct{}

func (independent) sort() Type       { return TypeRandom }
func (independent) inputs() []string { return nil }

// textRequest is randAlphaNum, randAlpha, randNumeric or randAscii.
type textRequest struct {
	independent
	alphabet string
	length   int
}

func (r textRequest) names() (words, class string) {
	switch r.alphabet {
	case digits:
		return "digits", "[0-9]"
	case letters:
		return "letters", "[A-Za-z]"
	case alphanumeric:
		return "letters and digits", "[A-Za-z0-9]"
	}
	return "printable characters", "[ -~]"
}

func (r textRequest) String() string {
	words, _ := r.names()
	return fmt.Sprintf("%d %s", r.length, words)
}

func (r textRequest) pattern() string {
	_, class := r.names()
	return repeat(class, r.length)
}

func (r textRequest) draw(src *source) (value, error) {
	return value{text: src.text(r.alphabet, r.length, "")}, nil
}

func (r textRequest) standIn(src *source, unlike value) (value, error) {
	if r.alphabet == printable {
		r.alphabet = alphanumeric
	}
	return value{text: src.text(r.alphabet, r.length, unlike.text)}, nil
}

func (r textRequest) mismatch(held *record) string {
	if len(held.Value) != r.length || strings.Trim(held.Value, r.alphabet) != "" {
		return asksFor(r, held)
	}
	return ""
}

// bytesRequest is randBytes, whose result is in base64.
type bytesRequest struct {
	independent
	count int
}

func (r bytesRequest) String() string { return fmt.Sprintf("%d random bytes", r.count) }

func (r bytesRequest) pattern() string { return base64Pattern(r.count) }

func base64Pattern(bytes int) string {
	return repeat("[A-Za-z0-9+/=]", base64.StdEncoding.EncodedLen(bytes))
}

func (r bytesRequest) draw(src *source) (value, error) {
	return value{text: base64.StdEncoding.EncodeToString(src.bytes(r.count))}, nil
}

func (r bytesRequest) standIn(src *source, unlike value) (value, error) {
	return base64StandIn(src, r.count, unlike)
}

// base64StandIn avoids "+" and "/", which charts escape or replace.
func base64StandIn(src *source, bytes int, unlike value) (value, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(src.text(alphanumeric, base64.RawStdEncoding.EncodedLen(bytes), unlike.text))
	return value{text: base64.StdEncoding.EncodeToString(decoded)}, err
}

func (r bytesRequest) mismatch(held *record) string {
	if decoded, err := base64.StdEncoding.DecodeString(held.Value); err != nil || len(decoded) != r.count {
		return asksFor(r, held)
	}
	return ""
}

// uuidRequest is uuidv4.
type uuidRequest struct{ independent }

var uuidPattern = regexp.MustCompile(`(?i:[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})`)

func (uuidRequest) String() string  { return "a UUID" }
func (uuidRequest) pattern() string { return uuidPattern.String() }

func (uuidRequest) draw(src *source) (value, error) {
	b := src.bytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // Version 4, variant 1.
	return value{text: fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])}, nil
}

func (r uuidRequest) standIn(src *source, unlike value) (value, error) {
	drawn, err := r.draw(src)
	// Charts often cut a UUID short, so its start must differ.
	drawn.text = src.text(digits+"abcdef", 8, unlike.text) + drawn.text[8:]
	return drawn, err
}

func (r uuidRequest) mismatch(held *record) string {
	if held.Value == "" || uuidPattern.FindString(held.Value) != held.Value {
		return asksFor(r, held)
	}
	return ""
}

// intRequest is randInt: from low up to, but not including, high.
type intRequest struct {
	independent
	low, high int
}

func (r intRequest) String() string { return fmt.Sprintf("a number from %d to %d", r.low, r.high-1) }
func (intRequest) pattern() string  { return "-?[0-9]+" }

func (r intRequest) draw(src *source) (value, error) {
	return value{text: strconv.Itoa(r.low + src.rand.IntN(r.high-r.low))}, nil
}

func (r intRequest) standIn(src *source, unlike value) (value, error) {
	for {
		if drawn, err := r.draw(src); drawn != unlike || r.high-r.low == 1 {
			return drawn, err
		}
	}
}

func (r intRequest) mismatch(held *record) string {
	if n, err := strconv.Atoi(held.Value); err != nil || n < r.low || n >= r.high {
		return asksFor(r, held)
	}
	return ""
}

// shuffleRequest is shuffle.
type shuffleRequest struct{ text string }

func (shuffleRequest) sort() Type         { return TypeRandom }
func (r shuffleRequest) inputs() []string { return []string{r.text} }
func (r shuffleRequest) pattern() string  { return repeat(".", len([]rune(r.text))) }

func (r shuffleRequest) String() string {
	return fmt.Sprintf("%d shuffled characters", len([]rune(r.text)))
}

func (r shuffleRequest) draw(src *source) (value, error) {
	runes := []rune(r.text)
	src.rand.Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
	return value{text: string(runes)}, nil
}

func (r shuffleRequest) standIn(src *source, unlike value) (value, error) {
	drawn, err := r.draw(src)
	if runes := []rune(drawn.text); drawn == unlike {
		drawn.text = string(runes[1:]) + string(runes[:1])
	}
	return drawn, err
}

func (r shuffleRequest) mismatch(held *record) string {
	want := []rune(r.text)
	got := []rune(held.Value)
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(want, got) && held.Input != inputDigest(r, held.Value) {
		return "the text that the chart shuffles changed"
	}
	return ""
}

// inputDigest ties a value to the arguments that it answers.
func inputDigest(r request, value string) string {
	if len(r.inputs()) == 0 {
		return ""
	}
	return digest(append([]string{value}, r.inputs()...)...)
}
