package fluxv1

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"
)

const (
	packaged = "chart: {repository: 'https://charts.example.com', name: app, version: 1.0.0}\n"
	inGit    = "chart: {git: 'https://example.com/r.git', path: app}\n"
)

func decode(t *testing.T, api API, spec string) (*HelmRelease, error) {
	t.Helper()
	var parsed map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(spec), &parsed))
	return Decode(map[string]any{"apiVersion": string(api), "kind": "HelmRelease", "metadata": map[string]any{"namespace": "apps", "name": "web"}, "spec": parsed})
}

func TestTranslate(t *testing.T) {
	const always = "crds: Create\ndrift: {mode: Ignore}\n"
	const plain = always + "releaseName: apps-web\nwait: None\n"
	for _, c := range []struct {
		why        string
		api        API
		spec, want string
		gaps       []string
	}{
		{why: "the defaults are the old ones", api: V1, spec: packaged, want: packaged + plain},
		{why: "another target is part of the name", api: V1, spec: packaged + "targetNamespace: prod", want: packaged + always + "wait: None\nreleaseName: apps-prod-web\ntargetNamespace: prod"},
		{why: "the own namespace as target is not", api: V1, spec: packaged + "targetNamespace: apps", want: packaged + plain + "targetNamespace: apps"},
		{why: "v1beta1 never saw newer fields", api: Beta, spec: packaged + "targetNamespace: prod\nwait: true", want: packaged + plain, gaps: []string{"spec.targetNamespace", "spec.wait"}},
		{why: "a misspelt field is named", api: V1, spec: packaged + "releasename: x", want: packaged + plain, gaps: []string{"spec.releasename"}},
		{why: "the flag gives the branch", api: V1, spec: inGit, want: "chart: {git: 'https://example.com/r.git', path: app, ref: main}\n" + plain},
		{why: "but not to v1beta1", api: Beta, spec: inGit, want: "chart: {git: 'https://example.com/r.git', path: app, ref: master}\n" + plain},
		{
			why: "a rollback implies waiting", api: V1, spec: packaged + "timeout: 90\nrollback: {enable: true, retry: true, disableHooks: true}",
			want: packaged + always + "releaseName: apps-web\ntimeout: 1m30s\nfailurePolicy: Rollback\nmaxRetries: 5", gaps: []string{"spec.rollback.disableHooks"},
		},
		{
			why: "zero retries are endless", api: V1, spec: packaged + "wait: false\nrollback: {enable: true, retry: true, maxRetries: 0}",
			want: packaged + plain + "failurePolicy: Rollback\nmaxRetries: 2147483647",
		},
		{why: "Helm 2's force recreates", api: Beta, spec: packaged + "forceUpgrade: true", want: packaged + plain + "recreate: [{kind: '.*'}]"},
		{why: "Helm 3's does not", api: V1, spec: packaged + "forceUpgrade: true", want: packaged + plain, gaps: []string{"spec.forceUpgrade"}},
		{
			why: "values keep their order, and what cannot be named stays required", api: V1,
			spec: packaged + `
values: {a: 1}
valuesFrom:
  - configMapKeyRef: {name: common, key: k, optional: true}
  - secretKeyRef: {name: db, namespace: other, optional: true}
  - externalSourceRef: {url: 'https://user:token@example.com/v.yaml', optional: true}
  - chartFileRef: {path: ../prod.yaml}
valueFileSecrets: [{name: first}]`,
			want: packaged + plain + `
values: {a: 1}
valuesFrom:
  - secretKeyRef: {name: first}
  - {configMapKeyRef: {name: common, key: k}, optional: true}
  - secretKeyRef: {name: web-values-2}
  - configMapKeyRef: {name: web-values-3}
  - configMapKeyRef: {name: web-values-4}`,
			gaps: []string{"spec.valuesFrom[1].secretKeyRef", "spec.valuesFrom[2].externalSourceRef", "spec.valuesFrom[3].chartFileRef"},
		},
	} {
		t.Run(c.why, func(t *testing.T) {
			old, err := decode(t, c.api, c.spec)
			require.NoError(t, err)
			release, gaps, err := Translate(old, "main")
			require.NoError(t, err)
			got, err := sigsyaml.Marshal(release.Spec)
			require.NoError(t, err)
			assert.YAMLEq(t, c.want, string(got))
			var fields []string
			for _, gap := range gaps {
				fields = append(fields, gap.Field)
				assert.NotContains(t, gap.Message, "token")
			}
			assert.Equal(t, c.gaps, fields)
		})
	}
}

func TestTheMigrateAnnotationDoesNothingOnTiller(t *testing.T) {
	old, err := decode(t, V1, packaged)
	require.NoError(t, err)
	old.Annotations = map[string]string{MigrateAnnotation: "true"}
	assert.Empty(t, old.Unhonoured(Helm3))
	require.Len(t, old.Unhonoured(Helm2), 1)
	assert.Contains(t, old.Unhonoured(Helm2)[0].Message, "spec.helmVersion v3")
}

func TestBadSpecsNameTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		"chart: {git: 'ssh://example.com/r.git'}":                    "spec.chart is incomplete",
		"chart: {repository: 's3://bucket', name: a, version: '1'}":  "no downloader plugin",
		"chart: {repository: 'https://x.test', name: a, version: 1}": "spec.chart.version must be text in quotes",
		packaged + "timeout: 5m":                                     "spec.timeout must be a whole number",
		packaged + "releaseName: Web":                                "set spec.releaseName",
		packaged + "helmVersion: v4":                                 "use v2 or v3",
		packaged + "values: text":                                    "spec.values must be a map",
		packaged + "valueFileSecrets: [{}]":                          "spec.valueFileSecrets[0] names nothing",
	} {
		old, err := decode(t, V1, spec)
		if err == nil {
			_, _, err = Translate(old, "")
		}
		assert.ErrorContains(t, err, want)
	}
}
