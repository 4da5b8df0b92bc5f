package stablevalues

import (
	cryptorand "crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

// request is what one call of a generator asks for.
type request interface {
	sort() Type
	// String describes the request for messages. It never holds a secret.
	String() string
	// inputs lists the arguments that may themselves be generated.
	inputs() []string
	draw(*source) (value, error)
	// standIn returns a value for an experiment: cheap, safe in any syntax, and different from unlike.
	standIn(src *source, unlike value) (value, error)
	// mismatch says why a held value does not answer the request, or "" if it does.
	mismatch(held *record) string
}

// value is a generator's result. Only certificates have a key.
type value struct{ text, key string }

// source is where new values come from.
type source struct {
	rand *rand.Rand
	now  time.Time
	// trial says that no value leaves the process, so stand-ins will do for costly ones.
	trial bool
}

func newSource(now time.Time) *source {
	return &source{rand: rand.New(systemRandom{}), now: now.UTC()} //nolint:gosec // It reads crypto/rand.
}

// newTrialSource gives the same values every time, so that a comparison is never decided by chance.
func newTrialSource(now time.Time) *source {
	return &source{rand: rand.New(rand.NewPCG(1, 2)), now: now.UTC(), trial: true} //nolint:gosec // Its values are only compared.
}

type systemRandom struct{}

func (systemRandom) Uint64() uint64 {
	var buffer [8]byte
	_, _ = cryptorand.Read(buffer[:]) // It never fails.
	return binary.LittleEndian.Uint64(buffer[:])
}

// text draws from alphabet, and differs from unlike at each position even when case is ignored.
func (s *source) text(alphabet string, length int, unlike string) string {
	drawn := make([]byte, max(length, 0))
	for i := range drawn {
		drawn[i] = alphabet[s.rand.IntN(len(alphabet))]
		for i < len(unlike) && strings.EqualFold(string(drawn[i]), unlike[i:i+1]) {
			drawn[i] = alphabet[s.rand.IntN(len(alphabet))]
		}
	}
	return string(drawn)
}

func (s *source) bytes(count int) []byte {
	drawn := make([]byte, count)
	for i := range drawn {
		drawn[i] = byte(s.rand.UintN(256)) //nolint:gosec // It is below 256.
	}
	return drawn
}

// probesWithRealValue reports whether a real value is as cheap and as tame as a stand-in.
func probesWithRealValue(r request) bool {
	switch r := r.(type) {
	case textRequest:
		return r.alphabet != printable
	case uuidRequest, intRequest, shuffleRequest, clockRequest:
		return true
	}
	return false
}

// asksFor words the most common mismatch.
func asksFor(r request, held *record) string {
	return "the chart now asks for " + r.String() + " instead of " + held.Request
}

var sprigFuncs = sync.OnceValue(func() template.FuncMap { return sprig.TxtFuncMap() })

// sprigFunc returns one of the functions that Helm's own engine would call.
func sprigFunc[F any](name string) F {
	return sprigFuncs()[name].(F) //nolint:forcetypeassert // Tests call each one.
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}
