package values_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

func TestFleetExample(t *testing.T) {
	t.Chdir(filepath.Join(testenv.Root(t), "examples", "fleet"))
	site, err := loader.LoadDir("charts/site")
	require.NoError(t, err)
	var files []*archive.BufferedFile
	for _, file := range site.Raw {
		files = append(files, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	var got []string
	for _, cluster := range []string{"eu", "us"} {
		set, err := input.Load(input.Options{Kustomize: []string{"clusters/" + cluster}})
		require.NoError(t, err)
		require.Len(t, set.Secrets, 1)
		secret := set.Secrets[0]
		for _, r := range set.Releases {
			layers, err := values.Resolve(t.Context(), values.Request{
				Release: r.Object, File: r.File, Dir: r.Dir, ValueLines: r.ValueLines,
				ChartFiles: func() ([]*archive.BufferedFile, error) { return files, nil },
				Globals:    []values.Global{{Kind: values.KindSecret, Name: "cluster-values"}}, OperatorNamespace: "skeg-system",
				Reader: objects{"secret/" + secret.Namespace + "/" + secret.Name: document(string(secret.Data["values.yaml"]))},
			})
			require.NoError(t, err)
			merged, err := layers.Merge()
			require.NoError(t, err)
			assert.Empty(t, merged.Findings)
			name, err := merged.Effective("global.cluster", true)
			require.NoError(t, err)
			replicas, err := merged.Explain("replicas", true)
			require.NoError(t, err)
			got = append(got, fmt.Sprintf("%s in %s: %v from %s", r.Object.Name, name, replicas[0].Value, replicas[0].Place()))
		}
	}
	assert.Equal(t, []string{
		"storefront in eu-prod-1: 2 from global secret/cluster-values:values.yaml:4",
		"privacy in eu-prod-1: 1 from clusters/eu/privacy.yaml:12",
		"storefront in us-prod-1: 3 from global secret/cluster-values:values.yaml:4",
		"outlet in us-prod-1: 3 from global secret/cluster-values:values.yaml:4",
	}, got)
}
