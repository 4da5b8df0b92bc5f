package chartfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

func TestBuildAgreesWithHelmAndSharesNothing(t *testing.T) {
	files := Files{
		{Name: "Chart.yaml", Data: []byte(metadata)},
		{Name: "values.yaml", Data: []byte("a: {list: [1, null, {b: 2.5}]}\n---\nc: yes\n")},
		{Name: "files/values.yaml", Data: []byte("not: the defaults")},
		{Name: "charts/sub/Chart.yaml", Data: []byte(metadata)},
		{Name: "charts/sub/values.yaml", Data: []byte("own: 1")},
		{Name: "charts/sub/charts/deep/Chart.yaml", Data: []byte(metadata)},
		{Name: "charts/sub/charts/deep/values.yaml"},
	}
	want, err := loader.LoadFiles(files)
	require.NoError(t, err)
	for range 3 {
		got, err := Build(files)
		require.NoError(t, err)
		require.Equal(t, want, got)
		got.Values["a"].(map[string]any)["list"].([]any)[0] = "changed"
	}

	files[4].Data = []byte("[")
	_, wantErr := loader.LoadFiles(files)
	_, err = Build(files)
	assert.EqualError(t, err, wantErr.Error())
}
