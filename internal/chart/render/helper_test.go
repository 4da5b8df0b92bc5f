package render_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/plan"
)

const (
	kubeVersion = "1.34.0"
	day         = 24 * time.Hour
)

type files = []*archive.BufferedFile

// chartOf builds a chart from pairs of name and text, with a Chart.yaml unless one is given.
func chartOf(pairs ...string) files {
	texts := map[string]string{"Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\n"}
	for i := 0; i < len(pairs); i += 2 {
		texts[pairs[i]] = pairs[i+1]
	}
	var chart files
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		chart = append(chart, &archive.BufferedFile{Name: name, Data: []byte(texts[name])})
	}
	return chart
}

// secretOf is the template of a Secret with these lines under stringData.
func secretOf(name string, lines ...string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\nstringData:\n  " + strings.Join(lines, "\n  ") + "\n"
}

// secretChart has only the Secret "s".
func secretChart(lines ...string) files {
	return chartOf("templates/secret.yaml", secretOf("s", lines...))
}

// deploymentOf is the template of a Deployment that reads the Secret "s", with these pod annotations.
func deploymentOf(annotations ...string) string {
	return `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{ .Values.replicas | default 1 }}
  template:
    metadata:
      annotations:
        ` + strings.Join(annotations, "\n        ") + `
    spec:
      containers:
        - name: web
          image: {{ .Values.image | default "web:1" }}
          envFrom: [{secretRef: {name: s}}]
`
}

func valuesOf(t testing.TB, text string) map[string]any {
	t.Helper()
	values := map[string]any{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &values))
	return values
}

func inputOf(t testing.TB, chart files, values string) render.Input {
	t.Helper()
	capabilities, err := render.DefaultCapabilities(kubeVersion, nil)
	require.NoError(t, err)
	return render.Input{
		Files: chart, Values: valuesOf(t, values), Capabilities: capabilities,
		Release: render.Release{Name: "rel", Namespace: "apps", Revision: 1},
	}
}

func manifestOf(rendered map[string]string) string {
	var manifest strings.Builder
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		manifest.WriteString("\n---\n" + rendered[name])
	}
	return manifest.String()
}

var separator = regexp.MustCompile(`(?m)^---`)

// objectsOf parses a manifest into objects by Kind/name, with stringData folded into data as a server does.
func objectsOf(t testing.TB, manifest string) map[string]map[string]any {
	t.Helper()
	objects := map[string]map[string]any{}
	for _, document := range separator.Split(manifest, -1) {
		var object map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(document), &object), document)
		metadata, ok := object["metadata"].(map[string]any)
		if !ok {
			continue
		}
		if plain, ok := object["stringData"].(map[string]any); ok {
			data, ok := object["data"].(map[string]any)
			if !ok {
				data = map[string]any{}
			}
			for key, value := range plain {
				data[key] = base64.StdEncoding.EncodeToString([]byte(fmt.Sprint(value)))
			}
			object["data"] = data
			delete(object, "stringData")
		}
		if metadata["namespace"] == nil {
			metadata["namespace"] = "apps"
		}
		objects[fmt.Sprint(object["kind"], "/", metadata["name"])] = object
	}
	return objects
}

// fields maps "Kind/name path" to the text of each scalar, with a Secret's data decoded.
type fields map[string]string

func fieldsOf(objects map[string]map[string]any) fields {
	flat := fields{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				walk(path+"."+key, item)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			path = strings.Replace(path, " .", " ", 1)
			flat[path] = fmt.Sprint(value)
			if decoded, err := base64.StdEncoding.DecodeString(flat[path]); err == nil &&
				(strings.HasPrefix(path, "Secret/") && strings.Contains(path, " data.") || strings.HasSuffix(path, "caBundle")) {
				flat[path] = string(decoded)
			}
		}
	}
	for name, object := range objects {
		walk(name+" ", object)
	}
	return flat
}

// changed lists the fields that differ, or that only one side has.
func (f fields) changed(other fields) []string {
	var paths []string
	for _, side := range []fields{f, other} {
		for path := range side {
			ours, here := f[path]
			if theirs, there := other[path]; ours != theirs || here != there {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// release plays a cluster with one release in it: each render is applied, and the next one sees it.
type release struct {
	t        *testing.T
	now      time.Time
	revision int
	chart    files
	held     stablevalues.Table
	previous *render.Previous
	objects  map[string]map[string]any
	fields   fields
	// changed lists the fields that the last revision changed.
	changed []string
	lookups []string
}

func newRelease(t *testing.T) *release {
	t.Helper()
	return &release{t: t, now: time.Now()}
}

func (r *release) lookup(_ context.Context, _, kind, _, name string) (map[string]any, error) {
	r.lookups = append(r.lookups, kind+"/"+name)
	return r.objects[kind+"/"+name], nil
}

// input is the next revision's, after a trip through JSON.
func (r *release) input(chart files, values string) render.Input {
	r.t.Helper()
	in := inputOf(r.t, nil, values)
	in.Release.Revision, in.Release.IsUpgrade = r.revision+1, r.revision > 0
	in.Held, in.Now = r.held, r.now
	encoded, err := json.Marshal(in)
	require.NoError(r.t, err)
	in = render.Input{}
	require.NoError(r.t, json.Unmarshal(encoded, &in))
	in.Files = chart
	if r.previous != nil {
		previous := *r.previous
		previous.SameChart = len(r.chart) > 0 && chart[0] == r.chart[0]
		in.Previous = &previous
	}
	return in
}

func (r *release) apply(chart files, values string) *render.Output {
	r.t.Helper()
	return r.applyInput(r.input(chart, values))
}

func (r *release) rotate(values string, selection stablevalues.Selection) *render.Output {
	r.t.Helper()
	in := r.input(r.chart, values)
	in.Rotate = &selection
	return r.applyInput(in)
}

func (r *release) applyInput(in render.Input) *render.Output {
	r.t.Helper()
	out, err := render.Render(r.t.Context(), in, r.lookup)
	require.NoError(r.t, err)
	r.held = out.Held
	r.store(in, manifestOf(out.Files), false)
	return out
}

func (r *release) store(in render.Input, manifest string, foreign bool) {
	r.t.Helper()
	r.revision++
	r.now = r.now.Add(time.Hour)
	r.chart = in.Files
	r.previous = &render.Previous{Manifest: manifest, Values: in.Values, Release: in.Release, Foreign: foreign}
	r.objects = objectsOf(r.t, manifest)
	now := fieldsOf(r.objects)
	r.changed, r.fields = r.fields.changed(now), now
}

// helmInstall makes the next revision from the output of the helm CLI.
func (r *release) helmInstall(chart files, values string) {
	r.t.Helper()
	r.store(inputOf(r.t, chart, values), helmTemplate(r.t, chart, values), true)
}

// rollBack makes an earlier revision stand again.
func (r *release) rollBack(to render.Previous) {
	r.t.Helper()
	r.store(render.Input{Files: r.chart, Values: to.Values, Release: to.Release}, to.Manifest, true)
}

// secret returns a key of the Secret "s".
func (r *release) secret(key string) string {
	r.t.Helper()
	return r.field("Secret/s data." + key)
}

func (r *release) field(path string) string {
	r.t.Helper()
	require.NotEmpty(r.t, r.fields[path], path)
	return r.fields[path]
}

func helmTemplate(t testing.TB, chart files, values string) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name string, data []byte) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, data, 0o600))
	}
	for _, file := range chart {
		write(filepath.Join("chart", file.Name), file.Data)
	}
	write("values.yaml", []byte(values))
	helm := exec.CommandContext(t.Context(), testenv.Helm(t), "template", "rel", "./chart",
		"--namespace", "apps", "--kube-version", kubeVersion, "--values", "values.yaml")
	helm.Dir = dir
	helm.Env = []string{"HOME=" + dir, "TZ=UTC"}
	var complaints strings.Builder
	helm.Stderr = &complaints
	manifest, err := helm.Output()
	require.NoError(t, err, complaints.String())
	return string(manifest)
}

func codes(findings []plan.Finding) []string {
	var list []string
	for _, finding := range findings {
		list = append(list, finding.Code)
	}
	return list
}

func parseCert(t testing.TB, text string) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode([]byte(text))
	require.NotNil(t, block)
	cert, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	return cert
}

func verify(t testing.TB, leaf, bundle, host string, at time.Time) error {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(bundle)))
	_, err := parseCert(t, leaf).Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: at})
	return err
}
