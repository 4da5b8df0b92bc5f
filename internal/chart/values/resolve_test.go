package values_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/finding"
)

func TestOrderOfLayers(t *testing.T) {
	s := scene{
		spec: `
valuesFrom:
  - {secretKeyRef: {name: s, key: text}, targetPath: a}
  - chartFileRef: {path: ./prod.yaml}
  - {configMapKeyRef: {name: absent}, optional: true}
  - configMapKeyRef: {name: c}
  - fileRef: {path: local.yaml}
values: {a: inline, b: inline}`,
		secret:    map[string]string{"text": "target"},
		configMap: document("{a: map, b: map, c: map, d: map}"),
		global:    "{a: global, e: global, f: global}",
		chart:     map[string]string{"prod.yaml": "{d: prod, e: prod}", "values.yaml": "{f: chart, g: chart}"},
	}
	req := s.request(t)
	req.Dir = t.TempDir()
	local := filepath.Join(req.Dir, "local.yaml")
	require.NoError(t, os.WriteFile(local, []byte("{b: file, c: file}"), 0o600))
	layers, err := values.Resolve(t.Context(), req)
	require.NoError(t, err)
	merged, err := layers.Merge()
	require.NoError(t, err)

	assert.Equal(t, parse(t, "{a: target, b: inline, c: file, d: map, e: prod, f: global}"), merged.Values)
	assert.Equal(t, []string{"a", "f"}, merged.SecretPaths)
	assert.Equal(t, []string{"global", "target"}, layers.Secrets)
	assert.Equal(t, []v1.ValuesSource{
		{Layer: "Chart", Source: "chart:values.yaml"},
		{Layer: "Global", Source: "secret/g:values.yaml"},
		{Layer: "ValuesFrom", Source: "chart:prod.yaml"},
		{Layer: "ValuesFrom", Source: "configmap/absent:values.yaml", Absent: true},
		{Layer: "ValuesFrom", Source: "configmap/c:values.yaml"},
		{Layer: "ValuesFrom", Source: local},
		{Layer: "Inline", Source: "spec.values"},
		{Layer: "TargetPath", Source: "secret/s:text", TargetPath: "a"},
	}, layers.Sources)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(unicode.LittleEndian, bom).NewEncoder().String("p: 1\r\nq: 2\r\n")
		require.NoError(t, err)
		return text
	}
	const both = "{p: 1, q: 2}"
	tests := []struct{ reason, text, want, found, err string }{
		{reason: "two documents", text: "p: 1\n---\nq: 2", want: both},
		{reason: "two documents with CRLF", text: "p: 1\r\n---\r\nq: 2\r\n", want: both},
		{reason: "an empty first document", text: "---\n# c\n---\np: 1\nq: 2\n", want: both},
		{reason: "a byte order mark before a comment", text: "\ufeff# c\n---\np: 1\nq: 2\n", want: both},
		{reason: "UTF-16", text: utf16(unicode.UseBOM), want: both},
		{reason: "JSON with tabs", text: "{\n\t\"p\": 1,\n\t\"q\": 2\n}", want: both},
		{reason: "CRLF in a block", text: "p: |\r\n  a\r\n  b\r\n", want: `p: "a\nb\n"`},
		{reason: "nothing", text: "", want: "{}"},
		{reason: "a key twice", text: "p: {a: 1}\np: {b: 2}\n", want: "p: {b: 2}", found: finding.YAMLDuplicateKey},
		{reason: "a merge", text: "p: &p {a: 1}\nq:\n  <<: *p\n  a: 2\n", want: "{p: {a: 1}, q: {a: 2}}"},
		{reason: "a late merge", text: "p: &p {a: 1}\nq:\n  a: 2\n  <<: *p\n", want: "{p: {a: 1}, q: {a: 1}}", found: finding.YAMLMergeOrder},
		{reason: "UTF-16 without a mark", text: utf16(unicode.IgnoreBOM), err: "UTF-16"},
		{reason: "Latin-1", text: "p: MARKER\xfc\n", err: "Latin-1"},
		{reason: "a tab", text: "p: MARKER\nq:\n\tr: 1\n", err: "values.yaml:3: a tab"},
		{reason: "a bare password", text: "MARKER", err: "set targetPath"},
	}
	for _, tt := range tests {
		for _, from := range []string{"secretKeyRef: {name: s}", "configMapKeyRef: {name: c}, optional: true", "chartFileRef: {path: more/values.yaml}"} {
			t.Run(tt.reason+" from "+from, func(t *testing.T) {
				s := scene{spec: "valuesFrom: [{" + from + "}]", secret: document(tt.text), configMap: document(tt.text), chart: map[string]string{"more/values.yaml": tt.text}}
				if tt.err != "" {
					assert.ErrorContains(t, failure(t, s.request(t)), tt.err)
					return
				}
				assert.Equal(t, parse(t, tt.want), s.merge(t).Values)
				var codes string
				for _, found := range s.resolve(t).Findings {
					codes += found.Code
				}
				assert.Equal(t, tt.found, codes)
			})
		}
	}
}

func TestTargetPathDeliversBytesUnchanged(t *testing.T) {
	digests := map[string]bool{}
	for _, text := range []string{"a:1,b:2", `{"k":1}`, `p\w=1`, "x,y=1", "true", "007", "a\r\nb\n", "", "\ufeffa", "\xff\x00", "\xfe\x00"} {
		s := scene{spec: secretAt(`conf.app\.yml.text`), secret: document(text)}
		assert.Equal(t, map[string]any{"conf": map[string]any{"app.yml": map[string]any{"text": text}}}, s.merge(t).Values)
		digest := s.resolve(t).OwnDigest
		assert.False(t, digests[digest], "%q has the digest of other bytes", text)
		digests[digest] = true
	}
}

func TestTargetPathEditsInPlace(t *testing.T) {
	tests := []struct{ reason, path, inline, global, want, err string }{
		{reason: "an inline list", path: "l[1].p", inline: "{l: [a, {u: b}]}", want: "l: [a, {u: b, p: MARKER}]"},
		{reason: "a global list", path: "l[0].p", global: "l: [{u: g}]", want: "l: [{u: g, p: MARKER}]"},
		{reason: "the chart's list", path: "m.l[0].p", want: "m: {l: [{u: chart, p: MARKER}]}"},
		{reason: "a list that was removed", path: "m.l[0].p", inline: "{m: {l: null}}", want: "m: {l: [{p: MARKER}]}"},
		{reason: "the end of a list", path: "l[1]", inline: "{l: [a]}", want: "l: [a, MARKER]"},
		{reason: "new lists", path: "k[0][0]", want: "k: [[MARKER]]"},
		{reason: "a scalar gives way", path: "a.b", inline: "{a: 1}", want: "a: {b: MARKER}"},
		{reason: "a gap", path: "l[2]", inline: "{l: [a]}", err: "the list l has length 1, so the index may be at most 1"},
		{reason: "a key in a list", path: "l.0", inline: "{l: [a]}", err: "name an item, as in l[0]"},
		{reason: "an index in a map", path: "m[0]", err: "m is a map"},
		{reason: "a malformed path", path: "a..b", err: "spec.valuesFrom[0]: targetPath a..b: a key is empty"},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			s := scene{spec: secretAt(tt.path) + "values: " + tt.inline, global: tt.global, secret: document("MARKER"), chart: document("m: {l: [{u: chart}]}")}
			if tt.err != "" {
				assert.ErrorContains(t, failure(t, s.request(t)), tt.err)
				return
			}
			merged := s.merge(t)
			assert.Equal(t, parse(t, tt.want), merged.Values)
			assert.Contains(t, merged.SecretPaths, tt.path)
		})
	}
}

type forbidden struct{ objects }

func (forbidden) Secret(context.Context, string, string) (map[string][]byte, error) {
	return nil, fs.ErrPermission
}

func TestSourcesThatFail(t *testing.T) {
	noChart := func() ([]*archive.BufferedFile, error) { return nil, fmt.Errorf("version 9: %w", values.ErrNotFound) }
	tests := []struct {
		reason, from string
		change       func(*values.Request)
		kind         error
		want         string
		forgiven     bool
	}{
		{"no object", "configMapKeyRef: {name: c}", nil, values.ErrNotFound, "configmap/c not found in namespace apps", true},
		{"no key", "secretKeyRef: {name: s, key: k}", nil, values.ErrNotFound, "has no key k; its keys are [values.yaml]", true},
		{"no file in the chart", "chartFileRef: {path: f}", nil, values.ErrNotFound, "the chart has no file f", true},
		{"no file", "fileRef: {path: f}", func(r *values.Request) { r.Dir = t.TempDir() }, values.ErrNotFound, "f not found", true},
		{"a file in the operator", "fileRef: {path: /f}", nil, values.ErrInvalid, "works only for a release read from a local file", false},
		{"a file outside the chart", "chartFileRef: {path: a/../../f}", nil, values.ErrInvalid, "leaves the chart", false},
		{"no right to read", "secretKeyRef: {name: s}", func(r *values.Request) { r.Reader = forbidden{} }, fs.ErrPermission, "read secret/s", false},
		{"no chart", "chartFileRef: {path: f}", func(r *values.Request) { r.ChartFiles = noChart }, values.ErrNotFound, "open chart: version 9", false},
	}
	for _, tt := range tests {
		t.Run(tt.reason, func(t *testing.T) {
			req := scene{spec: "valuesFrom: [{" + tt.from + "}]", secret: document("a: MARKER")}.request(t)
			if tt.change != nil {
				tt.change(&req)
			}
			err := failure(t, req)
			require.ErrorIs(t, err, tt.kind)
			require.ErrorContains(t, err, tt.want)

			req.Release.Spec.ValuesFrom[0].Optional = true
			_, err = values.Resolve(t.Context(), req)
			assert.Equal(t, tt.forgiven, err == nil, "optional: %v", err)
		})
	}
}

func TestGlobalSourcesMustWorkUnlessIgnored(t *testing.T) {
	req := scene{global: "a: [MARKER"}.request(t)
	req.Globals = append(req.Globals, values.Global{Kind: values.KindConfigMap, Name: "gone"})
	err := failure(t, req)
	require.ErrorContains(t, err, "global values: secret/g:values.yaml:1: invalid YAML")
	require.ErrorContains(t, err, "global values: configmap/gone not found in namespace system")

	req.Release.Spec.GlobalValues = v1.GlobalValuesIgnore
	layers, err := values.Resolve(t.Context(), req)
	require.NoError(t, err)
	assert.Empty(t, layers.GlobalDigest)
}

func TestResolveLeavesTheChartClosed(t *testing.T) {
	req := scene{spec: secretAt("l[3]") + "values: {a: 1}", secret: document("x"), global: "b: 1"}.request(t)
	req.ChartFiles = func() ([]*archive.BufferedFile, error) {
		t.Error("opened the chart")
		return nil, nil
	}
	_, err := values.Resolve(t.Context(), req)
	require.NoError(t, err)
}

func TestDigests(t *testing.T) {
	base := scene{spec: "values: {a: {b: x, c: 1000}, d: null}", global: "g: 1"}.resolve(t)
	assert.Equal(t, "sha256:1a5bc0cf5fe012965e22084055b8025a7cbe551213bddd3eae58fe5156a2dcb8", base.OwnDigest, "another digest for the same values would upgrade every release")
	for _, same := range []scene{
		{spec: fromConfigMap, configMap: document("# c\nd: ~\na: {c: 1e3}\n---\na: {b: 'x'}\n"), global: "g: 1.0 # c"},
		{spec: secretAt("a.b") + "values: {a: {b: old, c: 1000}, d: null}", secret: document("x"), global: "g: 1"},
	} {
		assert.Equal(t, base.OwnDigest, same.resolve(t).OwnDigest, same.spec)
		assert.Equal(t, base.GlobalDigest, same.resolve(t).GlobalDigest, same.spec)
	}
	for _, other := range []string{"{a: {b: x, c: '1000'}, d: null}", "{a: {b: x, c: 1000}}", "{a: {b: x, c: 1000}, d: {}}"} {
		assert.NotEqual(t, base.OwnDigest, scene{spec: "values: " + other}.resolve(t).OwnDigest, other)
	}
	edited := scene{spec: "values: {a: {b: x, c: 1000}, d: null}", global: "g: 2"}.resolve(t)
	assert.Equal(t, base.OwnDigest, edited.OwnDigest)
	assert.NotEqual(t, base.GlobalDigest, edited.GlobalDigest)
	assert.Equal(t, scene{}.resolve(t).OwnDigest, scene{spec: "values: {}"}.resolve(t).OwnDigest)

	kept := scene{spec: fromConfigMap + "values: {m: {b: 1}}", configMap: document(""), global: "m: {a: 1}"}
	cleared := kept
	cleared.configMap = document("m: null")
	assert.NotEqual(t, kept.resolve(t).GlobalDigest, cleared.resolve(t).GlobalDigest, "a layer that only clears a global map changes the result")
}

func TestSecretsHasEveryScalar(t *testing.T) {
	layers := scene{spec: fromSecret + "values: {b: public}", secret: document("a: first\n---\na: second\nb: [{pin: 12345678}, '', null]\n")}.resolve(t)
	assert.Equal(t, []string{"1.2345678e+07", "12345678", "first", "second"}, layers.Secrets)
	require.Len(t, layers.Findings, 1)
	assert.NotContains(t, layers.Findings[0].Message, "345")
}

func TestInlineNumbersWarnOnce(t *testing.T) {
	req := scene{spec: "values: {big: 1000000, word: 'no'}"}.request(t)
	layers, err := values.Resolve(t.Context(), req)
	require.NoError(t, err)
	require.Len(t, layers.Findings, 1)
	assert.True(t, strings.HasPrefix(layers.Findings[0].Message, "spec.values: big is a number"), layers.Findings[0].Message)

	req.File = "web.yaml"
	layers, err = values.Resolve(t.Context(), req)
	require.NoError(t, err)
	assert.Empty(t, layers.Findings, "the reader of the file has warned")
}

func TestParseGlobal(t *testing.T) {
	for _, text := range []string{"secret/a", "configmap/a.b:prod.yaml"} {
		global, err := values.ParseGlobal(text)
		require.NoError(t, err)
		assert.Equal(t, text, global.String())
	}
	for _, text := range []string{"", "a", "file/a", "secret/", "secret/ns/a", "secret/a:", "secret/a:b c"} {
		_, err := values.ParseGlobal(text)
		assert.ErrorContains(t, err, "write secret/NAME[:KEY]", text)
	}
}

func TestReferences(t *testing.T) {
	req := scene{global: "a: 1", spec: `
decryption: {secretRef: {name: keys}}
valuesFrom: [{secretKeyRef: {name: s}}, {secretKeyRef: {name: s, key: k}}, {configMapKeyRef: {name: s}, optional: true}, {chartFileRef: {path: f}}]`}.request(t)
	own := []values.Reference{{"secret", "apps", "s"}, {"configmap", "apps", "s"}, {"secret", "apps", "keys"}}
	assert.Equal(t, append([]values.Reference{{"secret", "system", "g"}}, own...), values.References(req.Release, req.Globals, "system"))
	req.Release.Spec.GlobalValues = v1.GlobalValuesIgnore
	assert.Equal(t, own, values.References(req.Release, req.Globals, "system"))
}
