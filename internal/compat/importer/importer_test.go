package importer

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// secret stands wherever a value must not be printed.
const secret = "hunter2hunter2"

// A row is one import from files. want is a part of the last resource, by path.
type row struct {
	why, given string
	want       map[string]string
	// lost has the start of each entry that is not carried over; note and fails, a part of a note and of the error.
	lost        []string
	note, fails string
	// stored has a part of an entry in a Secret, by name/key.
	stored map[string]string
}

func importText(t *testing.T, text string, options Options) []Result {
	t.Helper()
	set, err := input.Load(input.Options{Files: []string{"-"}, Stdin: strings.NewReader(text), Raw: true})
	require.NoError(t, err)
	options.Tools = Tools()
	results, err := Import(t.Context(), Files(set.Objects, "default"), options)
	require.NoError(t, err)
	printed, err := Resources(results)
	require.NoError(t, err)
	asJSON, err := json.Marshal(results)
	require.NoError(t, err)
	assert.NotContains(t, printed+string(asJSON), secret)
	_, err = input.Load(input.Options{Files: []string{"-"}, Stdin: strings.NewReader(printed)})
	require.NoError(t, err, "plan -f accepts what is printed")
	return results
}

func check(t *testing.T, options Options, rows []row) {
	t.Helper()
	for _, r := range rows {
		t.Run(r.why, func(t *testing.T) {
			results := importText(t, r.given, options)
			require.NotEmpty(t, results)
			r.check(t, results[len(results)-1])
		})
	}
}

func (r row) check(t *testing.T, result Result) {
	t.Helper()
	if r.fails != "" {
		assert.Contains(t, result.Error+result.Skipped, r.fails)
		assert.Nil(t, result.Release)
		return
	}
	require.NotNil(t, result.Release, result.Remarks())
	encoded, err := json.Marshal(result.Release)
	require.NoError(t, err)
	var resource any
	require.NoError(t, json.Unmarshal(encoded, &resource))
	for at, text := range r.want {
		path, err := yamltext.ParsePath(at)
		require.NoError(t, err)
		var want any
		require.NoError(t, yaml.Unmarshal([]byte(text), &want))
		got, _ := path.Lookup(resource)
		assert.Equal(t, want, got, at)
	}
	require.Len(t, result.NotCarried, len(r.lost), result.Remarks())
	for i, start := range r.lost {
		assert.True(t, strings.HasPrefix(result.NotCarried[i].String(), start), "%q starts with %q", result.NotCarried[i], start)
	}
	assert.Contains(t, strings.Join(result.Remarks(), "\n"), r.note)
	entries := map[string]string{}
	for _, made := range result.Secrets {
		for key, data := range made.Data {
			entries[made.Name+"/"+key] = string(data)
		}
	}
	assert.Len(t, entries, len(r.stored), entries)
	for key, part := range r.stored {
		assert.Contains(t, entries[key], part, key)
	}
}

func document(apiVersion, kind, metadata, rest string) string {
	return "---\n{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {" + metadata + "}, " + rest + "}\n"
}

func TestLegacy(t *testing.T) {
	const chart = "chart: {repository: 'https://charts.example.com', name: web, version: 1.0.0}"
	old := func(metadata, spec string) string {
		return document("helm.fluxcd.io/v1", "HelmRelease", "name: web, namespace: apps, "+metadata, "spec: {"+spec+"}")
	}
	check(t, Options{GitRef: "main"}, []row{
		{
			why: "the old name and storage stay", given: old("", chart+", helmVersion: v3, targetNamespace: shop, values: {password: "+secret+", a: 1}"),
			want:   map[string]string{"spec.releaseName": "apps-shop-web", "spec.storageNamespace": "", "spec.suspend": "", "spec.values": "{a: 1}", "spec.failurePolicy": "Stop"},
			stored: map[string]string{"web-imported-values/values.yaml": secret},
		},
		{why: "what may be on Tiller waits", given: old("", chart), want: map[string]string{"spec.suspend": "true"}, note: "skeg migrate apps-web"},
		{
			why: "image automation ends", given: old("annotations: {fluxcd.io/automated: true}", "chart: {git: 'git@example.com:a', path: web}"),
			want: map[string]string{"spec.chart.ref": "main", "metadata.annotations": ""}, lost: []string{"metadata.annotations"}, note: "mounted key",
		},
		{why: "gaps are listed", given: old("", chart+", valuesFrom: [{externalSourceRef: {url: 'https://example.com/?t="+secret+"'}}]"), lost: []string{"spec.valuesFrom[0]"}},
		{why: "half a chart", given: old("", "chart: {name: web}"), fails: "spec.chart is incomplete"},
	})
}

func record(t *testing.T, revision int, status common.Status, values map[string]any, manifest string) string {
	t.Helper()
	data, err := storage.EncodeRecord(&helm.Release{
		Name: "web", Namespace: "shop", Version: revision, Info: &helm.Info{Status: status}, Config: values, Manifest: manifest,
		Chart: &helmchart.Chart{Metadata: &helmchart.Metadata{Name: "site", Version: "1.2.3"}},
	})
	require.NoError(t, err)
	number := string(rune('0' + revision))
	return document("v1", "Secret", "name: sh.helm.release.v1.web.v"+number+", namespace: records, labels: {owner: helm, name: web, version: '"+number+"', status: "+string(status)+"}",
		"stringData: {release: "+string(data)+"}")
}

func TestHelm(t *testing.T) {
	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(t.TempDir(), "none"))
	inSecret := document("v1", "Secret", "name: a", "stringData: {url: 'db/"+secret+"'}")
	check(t, Options{InlineValues: true, Repositories: map[string]string{"": "https://other.example.com", "site": "oci://example.com/charts"}}, []row{
		{
			why:   "the deployed revision counts, not a failed one after it",
			given: record(t, 3, common.StatusFailed, map[string]any{"n": 3}, "") + record(t, 2, common.StatusDeployed, map[string]any{"n": 2}, ""),
			want: map[string]string{
				"spec.values": "{'n': 2}", "metadata.namespace": "records", "spec.targetNamespace": "shop", "spec.storageNamespace": "records", "spec.failurePolicy": "Stop",
				"spec.chart": "{repository: 'oci://example.com/charts', name: site, version: 1.2.3}",
			},
		},
		{
			why: "a value that ends up in a Secret is secret, whatever its key", given: record(t, 1, common.StatusDeployed, map[string]any{"word": secret}, inSecret),
			stored: map[string]string{"web-imported-values/values.yaml": secret},
		},
		{why: "--set makes integers", given: record(t, 1, common.StatusFailed, map[string]any{"size": 2e6}, ""), note: "size is a large number"},
		{
			why:   "Flux's release is for Flux's importer",
			given: record(t, 1, common.StatusDeployed, nil, document("v1", "Service", "name: a, labels: {helm.toolkit.fluxcd.io/name: web, helm.toolkit.fluxcd.io/namespace: x}", "")),
			fails: "skeg import flux",
		},
		{
			why:   "skeg's release may have a resource already",
			given: strings.Replace(record(t, 1, common.StatusDeployed, nil, ""), "owner: helm", "owner: helm, skeg.dev/revision: a", 1), fails: "skeg has deployed it",
		},
		{why: "a damaged record", given: document("v1", "Secret", "name: x, labels: {owner: helm, name: web}", "stringData: {release: "+secret+"}"), fails: "is damaged"},
	})
	check(t, Options{}, []row{{
		why: "an unknown repository is not guessed", given: record(t, 1, common.StatusDeployed, nil, ""),
		want: map[string]string{"spec.chart": "{path: ./site-1.2.3.tgz}", "spec.suspend": "true"}, lost: []string{"Helm does not record"},
	}})
	assert.Empty(t, importText(t, record(t, 1, common.StatusFailed, nil, "")+record(t, 2, common.StatusUninstalled, nil, ""), Options{}))
}

// importOne asks for one tool, since helm's importer would take a record too.
func importOne(t *testing.T, tool Tool, given string) Result {
	t.Helper()
	set, err := input.Load(input.Options{Files: []string{"-"}, Stdin: strings.NewReader(given), Raw: true})
	require.NoError(t, err)
	results, err := Import(t.Context(), Files(set.Objects, "default"), Options{Tools: []Tool{tool}})
	require.NoError(t, err)
	require.Len(t, results, 1)
	return results[0]
}

func oldInRecords(apiVersion, spec string) string {
	return document(apiVersion, "HelmRelease", "name: web, namespace: records",
		"spec: {releaseName: web, chart: {repository: 'https://charts.example.com', name: web, version: 1.0.0}, "+spec+"}")
}

func TestAValueInTheReleasesSecretIsNotPrinted(t *testing.T) {
	const values = "{word: " + secret + ", a: 1}"
	live := document("v1", "Secret", "name: a, namespace: shop", "stringData: {url: 'db/"+secret+"'}")
	stored := record(t, 1, common.StatusDeployed, nil, live)
	for tool, given := range map[Tool]string{
		Flux:   stored + fluxWith("storageNamespace: records, values: "+values),
		Legacy: stored + oldInRecords("helm.fluxcd.io/v1", "values: "+values),
		ArgoCD: live + document("argoproj.io/v1alpha1", "Application", "name: web, namespace: argocd",
			"spec: {"+argoLocal+argoSyncs+"source: {"+argoSource+", helm: {valuesObject: "+values+"}}}, status: {resources: [{kind: Secret, namespace: shop, name: a}]}"),
	} {
		t.Run(string(tool), func(t *testing.T) {
			row{want: map[string]string{"spec.values": "{a: 1}"}, stored: map[string]string{"web-imported-values/values.yaml": secret}}.check(t, importOne(t, tool, given))
		})
	}
}

func TestValuesThatOnlyTheReleaseHasAreNotDropped(t *testing.T) {
	const beta = "flux.weave.works/v1beta1"
	with, without := record(t, 1, common.StatusDeployed, map[string]any{"replicas": 3}, ""), record(t, 1, common.StatusDeployed, nil, "")
	row{want: map[string]string{"spec.suspend": "true"}, lost: []string{"spec.resetValues"}}.check(t, importOne(t, Legacy, with+oldInRecords(beta, "")))
	row{note: "declares no values"}.check(t, importOne(t, Legacy, oldInRecords(beta, "")))
	for _, given := range []string{without + oldInRecords(beta, ""), with + oldInRecords(beta, "resetValues: true"), with + oldInRecords(beta, "values: {a: 1}")} {
		row{want: map[string]string{"spec.suspend": ""}}.check(t, importOne(t, Legacy, given))
	}
}

func checkout(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return folder
}
