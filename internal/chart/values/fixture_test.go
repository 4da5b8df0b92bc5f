package values_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/values"
)

// objects holds entries by kind/namespace/name, as the CLI does for the objects in its files.
type objects map[string]map[string]string

func (o objects) Secret(_ context.Context, namespace, name string) (map[string][]byte, error) {
	return o.read("secret/" + namespace + "/" + name)
}

func (o objects) ConfigMap(_ context.Context, namespace, name string) (map[string][]byte, error) {
	return o.read("configmap/" + namespace + "/" + name)
}

func (o objects) read(id string) (map[string][]byte, error) {
	if o[id] == nil {
		return nil, values.ErrNotFound
	}
	entries := map[string][]byte{}
	for key, text := range o[id] {
		entries[key] = []byte(text)
	}
	return entries, nil
}

// scene is a release in the namespace apps, with an operator in the namespace system.
type scene struct {
	// spec is YAML.
	spec string
	// secret and configMap are the entries of the Secret s and the ConfigMap c.
	secret, configMap map[string]string
	// global, when set, is the content of --global-values secret/g.
	global string
	chart  map[string]string
}

func chartFile(name string) string { return "apiVersion: v2\nversion: 1.0.0\nname: " + name + "\n" }

func (s scene) chartFiles() map[string]string {
	files := map[string]string{"Chart.yaml": chartFile("top")}
	maps.Copy(files, s.chart)
	return files
}

func (s scene) request(t *testing.T) values.Request {
	t.Helper()
	req := values.Request{
		Release:           &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "apps"}},
		OperatorNamespace: "system",
		Reader:            objects{"secret/apps/s": s.secret, "configmap/apps/c": s.configMap, "secret/system/g": {"values.yaml": s.global}},
		ChartFiles: func() ([]*archive.BufferedFile, error) {
			var files []*archive.BufferedFile
			all := s.chartFiles()
			for _, name := range slices.Sorted(maps.Keys(all)) {
				files = append(files, &archive.BufferedFile{Name: name, Data: []byte(all[name])})
			}
			return files, nil
		},
	}
	require.NoError(t, yaml.Unmarshal([]byte(s.spec), &req.Release.Spec))
	if s.global != "" {
		req.Globals = []values.Global{{Kind: values.KindSecret, Name: "g"}}
	}
	return req
}

func (s scene) resolve(t *testing.T) *values.Layers {
	t.Helper()
	layers, err := values.Resolve(t.Context(), s.request(t))
	require.NoError(t, err)
	return layers
}

func (s scene) merge(t *testing.T) *values.Merged {
	t.Helper()
	merged, err := s.resolve(t).Merge()
	require.NoError(t, err)
	return merged
}

// failure returns the error of whichever stage fails.
func failure(t *testing.T, req values.Request) error {
	t.Helper()
	layers, err := values.Resolve(t.Context(), req)
	if err == nil {
		_, err = layers.Merge()
	}
	require.Error(t, err)
	require.NotContains(t, err.Error(), "MARKER")
	return err
}

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	parsed := map[string]any{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
	return parsed
}

func document(text string) map[string]string { return map[string]string{"values.yaml": text} }

const (
	fromSecret    = "valuesFrom: [{secretKeyRef: {name: s}}]\n"
	fromConfigMap = "valuesFrom: [{configMapKeyRef: {name: c}}]\n"
)

func secretAt(path string) string {
	return "valuesFrom: [{secretKeyRef: {name: s}, targetPath: '" + path + "'}]\n"
}
