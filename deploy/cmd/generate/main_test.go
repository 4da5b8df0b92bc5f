package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Root(t), name))
	require.NoError(t, err)
	return string(data)
}

func TestFilesAreCurrent(t *testing.T) {
	editors, err := editorSchema()
	require.NoError(t, err)
	assert.Equal(t, string(editors), read(t, schemaFile), "run `make generate`")
	assert.Equal(t, string(crd.Manifest()), read(t, chartCopy), "run `make generate`")
	assert.Equal(t, string(crd.AdmissionPolicy()), read(t, policyCopy), "run `make generate`")
}

func TestSchemaJudgesResources(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(filepath.Join(testenv.Root(t), schemaFile))
	require.NoError(t, err)
	validate := func(document string) error {
		data, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(t, err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		require.NoError(t, err)
		return compiled.Validate(value)
	}
	const head = "apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {name: web, labels: {a: b}}\n"
	require.NoError(t, validate(read(t, "examples/fleet/base/storefront.yaml")))
	require.NoError(t, validate(head+"spec: {chart: {path: .}, values: {any: {thing: [1]}}, commonMetadata: {labels: {a: b}}}"))

	for document, complaint := range map[string]string{
		head + "spec: {}": "chart",
		head + "spec: {chart: {path: .}, value: {}}":                                        "'value'",
		head + "spec: {chart: {path: .}, valuesFrom: [{secretKeyRef: {name: a, keys: b}}]}": "'keys'",
		head + "spec: {chart: {path: .}, wait: true}":                                       "/spec/wait",
		head + "spec: {chart: {path: .}, drift: {mode: Fix}}":                               "'Repair'",
		"{apiVersion: helm.fluxcd.io/v1, kind: HelmRelease, metadata: {}}":                  "skeg.dev/v1",
	} {
		assert.ErrorContains(t, validate(document), complaint, document)
	}
}
