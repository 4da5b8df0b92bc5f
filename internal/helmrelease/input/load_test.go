package input_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

func release(name string) string {
	return "apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {name: " + name + "}\nspec:\n  chart: {path: chart}\n"
}

const secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"

func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o750))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func loadText(text string) (*input.Set, error) {
	return input.Load(input.Options{Files: []string{"-"}, Stdin: strings.NewReader(text)})
}

func names(set *input.Set) []string {
	var all []string
	for _, r := range set.Releases {
		all = append(all, r.Object.Namespace+"/"+r.Object.Name+" "+yamltext.Place(r.File, r.Line))
	}
	return all
}

func TestFolder(t *testing.T) {
	inFolder(t, map[string]string{
		"r/a.yaml":                     "# first\n" + release("a") + "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nspec: {odd: 1}\n",
		"r/deep/b.YML":                 release("b, namespace: other"),
		"r/list.json":                  `{"apiVersion": "v1", "kind": "List", "items": [` + "\n" + `{"apiVersion": "skeg.dev/v1", "kind": "HelmRelease", "metadata": {"name": "c", "creationTimestamp": null}, "spec": {"chart": {"path": "c"}}, "status": {"later": 1}}]}`,
		"r/values.yaml":                "replicas: 1\n",
		"r/notes.txt":                  "{{",
		"r/.git/x.yaml":                "{{",
		"r/chart/Chart.yaml":           "name: c\n",
		"r/chart/templates/pod.yaml":   "{{ if }}",
		"r/deep/kustomization.yaml":    "resources: [b.YML]\n",
		"r/deep/json-patch-items.yaml": "- op: remove\n",
	})
	set, err := input.Load(input.Options{Files: []string{"r", "r/a.yaml"}, Namespace: "apps"})
	require.NoError(t, err)
	assert.Equal(t, []string{"apps/a r/a.yaml:2", "other/b r/deep/b.YML:1", "apps/c r/list.json:2"}, names(set))
	assert.Equal(t, "r/deep", set.Releases[1].Dir)
	assert.Empty(t, set.Findings)
}

func TestFormsOfOneFile(t *testing.T) {
	text := "# note\n---\n" + release("a") + "  values:\n    text: |\n      x\n      é\n    country: no\n    gone: null\n  suspend: yes\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for form, data := range map[string]string{"plain": text, "crlf": crlf, "bom": "\ufeff" + text, "utf16": utf16} {
		t.Run(form, func(t *testing.T) {
			set, err := loadText(data)
			require.NoError(t, err)
			require.Equal(t, []string{"default/a <stdin>:3"}, names(set))
			r := set.Releases[0]
			assert.True(t, r.Object.Spec.Suspend)
			assert.JSONEq(t, `{"text": "x\né\n", "country": false, "gone": null}`, string(r.Object.Spec.Values.Raw))
			assert.Equal(t, map[string]int{"text": 9, "country": 12, "gone": 13}, r.ValueLines)
			require.Len(t, r.Findings, 1)
			assert.Equal(t, "<stdin>:12: spec.values.country is read as a boolean: no becomes false", r.Findings[0].Message)
		})
	}
}

func TestAllErrorsComeTogether(t *testing.T) {
	inFolder(t, map[string]string{
		"a.yaml":           release("a") + "  targetNamspace: x\n  maxHistory: ten\n",
		"b.yaml":           release("b") + "---\n" + release("b"),
		"c.yaml":           "a:\n\tb: 1\n",
		"d.yaml":           release("d, namespace: other"),
		"values.yaml":      "replicas: 1\n",
		"chart/Chart.yaml": "name: c\n",
	})
	_, err := input.Load(input.Options{
		Files:     []string{"a.yaml", "b.yaml", "c.yaml", "d.yaml", "values.yaml", "chart", "absent.yaml"},
		Namespace: "apps", EnforceNamespace: true,
	})
	require.EqualError(t, err, `a.yaml:6: spec.targetNamspace: unknown field; did you mean targetNamespace?
a.yaml:7: spec.maxHistory: must be a whole number, not a string
b.yaml:7: HelmRelease/apps/b is declared twice, first at b.yaml:1
c.yaml:2: a tab indents this line; YAML needs spaces
d.yaml:3: the namespace "other" is not "apps", which -n asks for; leave out one of them
values.yaml:1: this document lacks apiVersion or kind; name a values file in a HelmRelease's spec.valuesFrom, as fileRef
chart: this folder is a chart; give -f a HelmRelease that names it in spec.chart.path
absent.yaml: no such file or directory`)
}

func TestNothingIsPassedOverInSilence(t *testing.T) {
	tests := []struct{ reason, text, want string }{
		{"a forgotten separator", release("a") + secretHead, ":7: kind is set twice"},
		{"a misspelt kind", strings.Replace(release("a"), "HelmRelease", "Helmrelease", 1), ":2: kind: must be HelmRelease"},
		{"another kind with a chart", strings.Replace(release("a"), "HelmRelease", "Chart", 1), ":2: kind: must be HelmRelease"},
		{"a misspelt group", strings.Replace(release("a"), "skeg.dev", "skeg.io", 1), ":1: apiVersion: must be skeg.dev/v1"},
		{"another version", strings.Replace(release("a"), "/v1", "/v2", 1), "apiVersion: must be skeg.dev/v1"},
		{"an encrypted release", release("a") + "sops: {mac: x}\n", "encrypted with SOPS"},
		{"plain text under data", secretHead + "data: {k: MARKER!}\n", ":4: data.k: is not base64"},
		{"a map where text belongs", secretHead + "stringData:\n  values.yaml:\n    k: MARKER\n", `:5: stringData.values\.yaml: must be a string, not a map`},
		{"a misspelt stringData", secretHead + "stringdata: {k: MARKER}\n", "did you mean stringData?"},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			_, err := loadText(tt.text)
			require.ErrorContains(t, err, tt.want)
			assert.NotContains(t, err.Error(), "MARKER")
		})
	}
}

func TestEmptyInputWarns(t *testing.T) {
	set, err := loadText("# only a comment\n")
	require.NoError(t, err)
	require.Len(t, set.Findings, 1)
	assert.Equal(t, finding.EmptyInput, set.Findings[0].Code)
}

func TestSecretsAndConfigMaps(t *testing.T) {
	set, err := loadText(secretHead + "data: {old: eA==}\n---\n" + secretHead + "data: {a: eA==, b: eA==}\nstringData: {b: text}\n---\n" +
		"apiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: c, namespace: n1}, data: {a: b}, binaryData: {c: /w==}}]\n")
	require.NoError(t, err)
	require.Len(t, set.Secrets, 1)
	assert.Equal(t, "default", set.Secrets[0].Namespace)
	assert.Equal(t, map[string][]byte{"a": []byte("x"), "b": []byte("text")}, set.Secrets[0].Data)
	require.Len(t, set.ConfigMaps, 1)
	assert.Equal(t, map[string]string{"a": "b"}, set.ConfigMaps[0].Data)
	assert.Equal(t, map[string][]byte{"c": {0xff}}, set.ConfigMaps[0].BinaryData)
	require.Len(t, set.Findings, 1)
	assert.Equal(t, finding.DeclaredTwice, set.Findings[0].Code)
}

func TestEncryptedSecretIsNeverData(t *testing.T) {
	const sealed = "stringData:\n  k: ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]\n"
	for _, text := range []string{secretHead + sealed + "sops: {mac: x}\n", secretHead + sealed} {
		set, err := loadText(text)
		require.NoError(t, err)
		assert.Empty(t, set.Secrets)
		require.Len(t, set.Findings, 1)
		assert.Equal(t, finding.EncryptedManifest, set.Findings[0].Code)
		assert.Equal(t, "Secret/default/s", set.Findings[0].Object)
	}
}

func TestKustomize(t *testing.T) {
	inFolder(t, map[string]string{
		"base/kustomization.yaml": "resources: [web.yaml]\n",
		"base/web.yaml":           release("db") + "---\n" + release("web") + "  values:\n    kept: 1.10\n    changed: 1\n    word: no\n",
		"shared/patch.yaml":       release("web") + "  values: {changed: 2000000}\n",
		"prod/kustomization.yaml": "namespace: prod\nnamePrefix: p-\nresources: [../base]\npatches: [{path: ../shared/patch.yaml}]\n" +
			"secretGenerator: [{name: s, literals: [k=v], options: {disableNameSuffixHash: true}}]\n",
	})
	_, err := input.Load(input.Options{Kustomize: []string{"prod"}})
	require.ErrorContains(t, err, "--load-restrictor LoadRestrictionsNone")

	set, err := input.Load(input.Options{Kustomize: []string{"prod"}, LoadRestrictor: "LoadRestrictionsNone"})
	require.NoError(t, err)
	require.Equal(t, []string{"prod/p-db base/web.yaml:1", "prod/p-web base/web.yaml:7"}, names(set))
	web := set.Releases[1]
	assert.Equal(t, "base", web.Dir)
	assert.Empty(t, web.Object.Annotations)
	assert.JSONEq(t, `{"kept": 1.1, "changed": 2000000, "word": "no"}`, string(web.Object.Spec.Values.Raw), "as kubectl apply -k sends it")
	assert.Equal(t, map[string]int{"kept": 13}, web.ValueLines)
	require.Len(t, web.Findings, 2)
	assert.Contains(t, web.Findings[0].Message, "base/web.yaml: spec.values.changed is a number")
	assert.Contains(t, web.Findings[1].Message, "base/web.yaml:13: spec.values.kept is a number")
	require.Len(t, set.Secrets, 1)
	assert.Equal(t, "v", string(set.Secrets[0].Data["k"]))
}

func TestKustomizationLeavesNoSchemaBehind(t *testing.T) {
	inFolder(t, map[string]string{
		"kustomization.yaml": "resources: [a.yaml]\nopenapi: {path: schema.json}\n",
		"a.yaml":             release("a"),
		"schema.json": `{"definitions": {"w": {"type": "object",
			"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}]}}}`,
	})
	_, err := input.Load(input.Options{Kustomize: []string{"."}})
	require.NoError(t, err)
	assert.Nil(t, openapi.SchemaForResourceType(kyaml.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}))
	assert.NotNil(t, openapi.SchemaForResourceType(kyaml.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}))
}

func TestKustomizeErrors(t *testing.T) {
	inFolder(t, map[string]string{
		"typo/kustomization.yaml":    "resources: [a.yaml]\n",
		"typo/a.yaml":                release("a") + "  valeus: {}\n",
		"literal/kustomization.yaml": "secretGenerator: [{name: s, literals: [MARKER]}]\n",
		"env/kustomization.yaml":     "secretGenerator: [{name: s, envs: [a.env]}]\n",
		"env/a.env":                  "k=MARKER\xff\n",
		"unnamed/kustomization.yaml": "resources: [a.yaml]\n",
		"unnamed/a.yaml":             "apiVersion: v1\nkind: Secret\nstringData: {k: MARKER}\n",
		"alias/kustomization.yaml":   "resources: [a.yaml]\n",
		"alias/a.yaml":               secretHead + "stringData: {k: *MARKER}\n",
		"twice/kustomization.yaml":   "resources: [a.yaml]\n",
		"twice/a.yaml":               secretHead + "stringData: {k: MARKER, k: MARKER}\n",
		"patch/kustomization.yaml":   "patches: [{patch: 'stringData: {k: MARKER}'}]\n",
		"empty/a.yaml":               "",
	})
	tests := []struct {
		opts input.Options
		want string
	}{
		{input.Options{Kustomize: []string{"typo"}}, "typo/a.yaml:6: spec.valeus: unknown field; did you mean values?"},
		{input.Options{Files: []string{"typo"}}, "use -k"},
		{input.Options{Files: []string{"typo/kustomization.yaml"}}, "use -k"},
		{input.Options{Kustomize: []string{"typo/a.yaml"}}, "needs a folder"},
		{input.Options{Kustomize: []string{"empty"}}, "kustomization.yaml"},
		{input.Options{Kustomize: []string{"literal"}}, "literal"},
		{input.Options{Kustomize: []string{"env"}}, "env source"},
		{input.Options{Kustomize: []string{"unnamed"}}, "missing metadata.name"},
		{input.Options{Kustomize: []string{"alias"}}, "a.yaml"},
		{input.Options{Kustomize: []string{"twice"}}, "duplicate key"},
		{input.Options{Kustomize: []string{"patch"}}, "patch"},
		{input.Options{LoadRestrictor: "none"}, "LoadRestrictionsNone"},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			_, err := input.Load(tt.opts)
			require.ErrorContains(t, err, tt.want)
			assert.NotContains(t, err.Error(), "MARKER")
		})
	}
}
