package stablevalues_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
)

func TestTheExampleOfThePackageComment(t *testing.T) {
	const (
		head     = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData:\n"
		version1 = head + "  password: {{ randAlphaNum 16 }}\n"
		version2 = head + `  cookie: {{ randAlphaNum 16 }}
  {{- $password := randAlphaNum 16 }}
  password: {{ $password }}
  url: postgres://app:{{ $password }}@db
`
	)
	data := func(result *stablevalues.Result) map[string]string {
		var secret corev1.Secret
		require.NoError(t, yaml.Unmarshal([]byte(result.Files["file"]), &secret))
		return secret.StringData
	}
	installed, err := stablevalues.Resolve(jobOf(version1, new(int)))
	require.NoError(t, err)
	password := data(installed)["password"]
	require.Len(t, password, 16)

	for installer, held := range map[string]stablevalues.Table{"skeg": installed.Held, "helm": {}} {
		job := jobOf(version2, new(int))
		job.Held = held
		job.Previous = &stablevalues.Revision{Manifest: installed.Files["file"], Chart: job.Chart, SameValues: true, Foreign: held.IsZero()}
		upgraded, err := stablevalues.Resolve(job)
		require.NoError(t, err, installer)
		assert.Equal(t, password, data(upgraded)["password"], installer)
		assert.Equal(t, "postgres://app:"+password+"@db", data(upgraded)["url"], installer)
		assert.NotEqual(t, password, data(upgraded)["cookie"], installer)
		assert.Len(t, upgraded.Held.Entries(), 2, installer)
		assert.Empty(t, upgraded.Losses, installer)
	}
}
