package storage

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The sample is frozen, as testdata/state-v1.json is.
func TestStateOfALegacyResourceOpens(t *testing.T) {
	const text = `{"version":1,"manager":{"apiVersion":"helm.fluxcd.io/v1","namespace":"apps","name":"web"},"inherited":{"record":"UID","inputs":"DIGEST"}}`
	state, err := decodeState([]byte(text))
	require.NoError(t, err)
	again, err := json.Marshal(state)
	require.NoError(t, err)
	assert.JSONEq(t, text, string(again))
}
