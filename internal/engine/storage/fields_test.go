package storage

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/jsonshape"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestEveryStoredFieldIsInASample(t *testing.T) {
	samples := testenv.ReopenSamples(t, "testdata/state-v1*.json", decodeState)
	assert.Empty(t, jsonshape.Unsampled(reflect.TypeFor[State](), samples...), "add a sample with these fields, and change none that is there")
}
