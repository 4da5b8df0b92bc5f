package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A frozen sample of format 1, as an operator published it.
func TestPublishedSettingsOpen(t *testing.T) {
	sample := map[string]string{
		"version": "1", "global-values": "secret/globals:values.yaml\nconfigmap/site:eu.yaml\n", "update-chart-deps": "false",
		"default-service-account": "deployer", "allow-source": "https://charts.example.com\noci://registry.example.com/charts",
	}
	settings, err := parseSettings(sample)
	require.NoError(t, err)
	assert.Len(t, settings.Globals, 2)
	assert.Equal(t, sample, settings.data())

	_, err = parseSettings(map[string]string{"version": "2"})
	require.ErrorContains(t, err, "use the operator's version of skeg")
}
