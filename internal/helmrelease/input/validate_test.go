package input_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
)

// declaration is a HelmRelease and the error that it must get, if any.
type declaration struct{ text, want string }

func declarations() []declaration {
	whole := func(metadata, spec, want string) declaration {
		return declaration{"apiVersion: skeg.dev/v1\nkind: HelmRelease\nmetadata: {" + metadata + "}\nspec: {" + spec + "}\n", want}
	}
	chart := func(fields, want string) declaration { return whole("name: a", "chart: {"+fields+"}", want) }
	spec := func(fields, want string) declaration { return whole("name: a", "chart: {path: c}, "+fields, want) }
	metadata := func(fields, want string) declaration { return whole(fields, "chart: {path: c}", want) }
	const repository = "repository: 'oci://r', name: c"
	long := strings.Repeat("a", 54)
	return []declaration{
		chart(repository+", version: '1.10'", ""),
		chart("git: g, ref: main, path: p", ""),
		chart("path: c, git: null", ""),
		chart(repository+", version: 1.10", `spec.chart.version: must be a string, not a number; quote it, as in "1.10"`),
		chart("", "spec.chart: set repository, git or path"),
		chart(repository+", path: p", "repository excludes git and path"),
		chart("repository: 'oci://r'", "repository and name go together"),
		chart("path: c, version: '1'", "version and verify need repository"),
		chart("path: c, ref: ''", "ref needs git"),
		chart("repository: charts.example.com, name: c", "must be a URL that starts with"),
		chart("repo: 'oci://r', name: c", "spec.chart.repo: unknown field; did you mean repository?"),
		chart("path: ''", "must not be empty"),
		chart("path: c, digest: abc", "must be a string that matches ^sha256:"),
		chart("path: c, secretRef: {}", "spec.chart.secretRef.name: is required"),
		chart("path: c, values: {}", "did you mean spec.values?"),
		whole("name: a", "chart: podinfo", "spec.chart: must be a map, not a string"),
		whole("name: a", "", "spec.chart: is required"),
		whole("name: a", "Chart: {path: c}", "did you mean chart?"),
		spec("values: {any: [null]}, interval: 1h30m, maxHistory: 0, wait: null, commonMetadata: {labels: {a: null}}", ""),
		spec("version: '1'", "did you mean spec.chart.version?"),
		spec("frobnicate: 1", "the fields here are adopt, "),
		spec("values: text", "spec.values: must be a map"),
		spec("wait: true", "must be one of Ready, None, not a boolean"),
		spec("wait: ready", `"ready" is not one of Ready, None`),
		spec("suspend: 'true'", "must be true or false"),
		spec("timeout: 300", "must be a duration such as"),
		spec("interval: 1d", "must be a duration such as"),
		spec("interval: 10ms", "must be at least 1s"),
		spec("interval: 99999999999h", "must be at least 1s"),
		spec("maxHistory: -1", "must be at least 0"),
		spec("maxHistory: 1.5", "must be a whole number"),
		spec("maxHistory: 1.0000000001", "must be a whole number"),
		spec("maxHistory: 1e20", "is too large"),
		spec("maxHistory: 3000000000", "is too large"),
		spec("targetNamespace: My_Apps", "lower-case letters"),
		spec("releaseName: "+long, "has 54 characters, and the limit is 53"),
		spec("valuesFrom: [{secretKeyRef: {name: s}, targetPath: a}]", ""),
		spec("valuesFrom: [{secretKeyRef: {name: s}, fileRef: {path: f}}]", "spec.valuesFrom[0]: set exactly one of"),
		spec("valuesFrom: [{}]", "set exactly one of"),
		spec("valuesFrom: [null]", "must be a map, not empty"),
		spec("valuesFrom: ["+strings.Repeat("{fileRef: {path: f}},", 101)+"]", "has 101 items"),
		spec("patches: [{patch: [{op: remove}]}]", "put | after the key"),
		spec("preflight: {allow: [A, A]}", "listed twice"),
		spec("drift: {ignore: [{paths: []}]}", "at least 1 item"),
		spec("commonMetadata: {labels: {a: yes}}", "must be a string, not a boolean"),
		metadata("", "metadata.name: is required"),
		metadata("name: Web", "metadata.name: a lowercase RFC 1123"),
		metadata("name: a, lables: {}", "did you mean labels?"),
		metadata("name: a, labels: {a: b c}", "metadata.labels.a:"),
		metadata("name: a, annotations: {a b: c}", "metadata.annotations.a b:"),
		metadata("name: "+long, "shorten metadata.name"),
		whole("name: "+long, "chart: {path: c}, releaseName: a", ""),
	}
}

func TestEachFaultGetsOneMessage(t *testing.T) {
	for _, d := range declarations() {
		set, err := loadText(d.text)
		if d.want == "" {
			require.NoError(t, err, d.text)
			assert.NoError(t, input.Validate(set.Releases[0].Object), d.text)
		} else if assert.ErrorContains(t, err, d.want, d.text) {
			assert.NotContains(t, err.Error(), "\n", d.text)
		}
	}
}

func TestValidate(t *testing.T) {
	r := &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1.HelmReleaseSpec{Chart: v1.Chart{Path: "c"}}}
	require.NoError(t, input.Validate(r))

	r.Spec.Hooks, r.Spec.Timeout, r.Spec.Values = "Never", &metav1.Duration{Duration: time.Millisecond}, &runtime.RawExtension{Raw: []byte("[]")}
	require.EqualError(t, input.Validate(r), "spec.hooks: \"Never\" is not one of Run, Skip\nspec.timeout: must be at least 1s\nspec.values: must be a map, not a list")

	r.Spec.Values.Raw = []byte("a: 1")
	require.ErrorContains(t, input.Validate(r), "spec.values: is not JSON")
}
