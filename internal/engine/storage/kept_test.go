package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestKeptValuesKeepOpening(t *testing.T) {
	testenv.ReopenSamples(t, "testdata/kept-v1*.json", decodeKept)
}

func TestUnreadableKeptValuesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 2, "claims": "reshaped"}`:     "upgrade skeg",
		`{"version": 1, "copies": "the-password"}`: "it is damaged",
		`the-password`: "it is damaged",
	} {
		_, err := decodeKept([]byte(text))
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "the-password")
	}
}
