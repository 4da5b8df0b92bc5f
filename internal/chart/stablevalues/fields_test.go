package stablevalues

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/jsonshape"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestEveryStoredFieldIsInASample(t *testing.T) {
	samples := testenv.ReopenSamples(t, "testdata/version1/*.json", func(text []byte) (opened Table, err error) {
		err = json.Unmarshal(text, &opened)
		return opened, err
	})
	assert.Empty(t, jsonshape.Unsampled(reflect.TypeFor[storedTable](), samples...), "add a sample with these fields, and change none that is there")
}
