package redact_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/redact"
)

func TestPiecesOfASecretAreHiddenAndTheRestOfTheErrorStays(t *testing.T) {
	secrets := []string{"p@ss w0rd!-and-more", "correcthorsebattery", "shop-db.apps.svc", "# the request is denied without it\ntoken: Qz7lm4Xy9\n"}
	for message, want := range map[string]string{
		"weak: p@ss w0r...":           "weak: (hidden)...",
		"ends in rd!-and-more.":       "ends in (hidden).",
		"starts with correcthor":      "starts with (hidden)",
		"in upper case: CORRECTHOR":   "in upper case: (hidden)",
		"encoded: Y29ycmVjdGhv":       "encoded: (hidden)",
		"line 2 has [Qz7lm4X]":        "line 2 has [(hidden)]",
		"the request is denied":       "the request is denied",
		`secrets "shop-db" forbidden`: `secrets "shop-db" forbidden`,
	} {
		cause := errors.New(message)
		hidden := redact.Pieces(cause, secrets, "shop-db")
		assert.EqualError(t, hidden, want)
		assert.ErrorIs(t, hidden, cause)
	}
}

func TestWithinAgreesWithAScanBeforeAndAfterItBuildsItsIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 9))
	text := randomPieces(random, 2000)
	within := redact.Within(text)
	for range 3000 {
		piece := randomPieces(random, 3)
		require.Equal(t, strings.Contains(text, piece), within(piece), "%q", piece)
	}
}
