package e2e

import (
	"cmp"
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// realChart is a row of index.tsv in the shared folder of charts.
type realChart struct {
	file, name string
	install    rollout
	traits     []string
	generated  map[string][]string
}

// TestRealChartsMatchHelm runs alone, because the charts' APIServices break discovery for everyone.
func TestRealChartsMatchHelm(t *testing.T) {
	for _, chart := range realCharts(t) {
		t.Run(strings.TrimSuffix(chart.file, ".tgz"), func(t *testing.T) {
			// A chart that adds or needs APIs runs alone too: .Capabilities must be the same for both tools.
			if !chart.hasTrait("crds", "templated-crds", "apiservice") && chart.name != "prometheus-pushgateway" {
				t.Parallel()
			}
			h := newHarness(t)
			switch chart.name {
			case "workflow":
				refusedUnwritten(h, chart.install, "extensions/v1beta1")
				return
			case "prometheus-pushgateway":
				refusedUnwritten(h, chart.install, "ServiceMonitor")
				// Both probes take the first of the chart's unsorted users; diffs.tsv caught only one of them differing.
				const deployment = "Deployment/rel-prometheus-pushgateway"
				chart.generated[deployment] = append(chart.generated[deployment], "spec.template.spec.containers[].livenessProbe.httpGet.httpHeaders[].value")
				h.apply(crdYAML("monitoring.coreos.com", "ServiceMonitor", "{type: object, x-kubernetes-preserve-unknown-fields: true}"))
			case "jupyterhub":
				chart.install.values = "hub: {password: example}" // The chart refuses any upgrade without it.
			case "traefik":
				refusedForHangingHook(h, chart.install, "storeconfig")
				chart.install.skipHooks = true
			}
			compareLife(h, chart)
		})
	}
}

// refusedUnwritten expects both tools to refuse, and skeg to name the cause and write nothing.
func refusedUnwritten(h *harness, install rollout, cause string) {
	h.t.Helper()
	h.tool("helm").deploy(install).fails()
	h.tool("skeg").deploy(install).fails(cause)
	assert.Empty(h.t, h.writes("skeg", time.Time{}))
}

func refusedForHangingHook(h *harness, install rollout, hook string) {
	h.t.Helper()
	install.timeout = "3s"
	began := time.Now()
	h.tool("helm").deploy(install).fails()
	h.sweep(began)
	defer h.sweep(began)
	// The timeout bounds the wait for the objects too, which a loaded machine would miss. Hooks are awaited regardless.
	install.spec = []string{"wait: None"}
	h.tool("skeg").deploy(install).fails(hook)
}

func compareLife(h *harness, chart realChart) {
	t := h.t
	upgrade := chart.install
	upgrade.values = withAnnotation(t, upgrade.values, annotationsPath(chart.name))
	helm, skeg := comparison{
		steps:     []step{deployStep("install", chart.install), deployStep("upgrade", upgrade), uninstallStep(upgrade)},
		generated: chart.generated,
		// Under helm the TTL controller races to delete a finished hook Job.
		unordered: regexp.MustCompile(`^delete jobs/`),
	}.run(h)

	assert.NotEmpty(t, objectDifferences(helm[0].objects, helm[1].objects), "the upgrade must change an object")
	assert.Less(t, len(helm[2].objects), len(helm[1].objects), "the uninstall must delete an object")
	var lost []string
	for field, value := range skeg[0].generated {
		// Annotations hold checksums, times and restart triggers, which may follow the upgrade.
		if value != skeg[1].generated[field] && !strings.Contains(field, ".annotations.") && !strings.HasSuffix(field, "Mtime") {
			lost = append(lost, field)
		}
	}
	assert.Empty(t, lost, "skeg must hold generated values through the upgrade")
}

// annotationsPath names values that annotate some object of the chart.
func annotationsPath(chart string) string {
	return cmp.Or(map[string]string{
		"argo-cd":                "server.podAnnotations",
		"cerebro":                "deployment.podAnnotations",
		"harbor":                 "core.podAnnotations",
		"ingress-nginx":          "controller.podAnnotations",
		"jupyterhub":             "hub.podAnnotations",
		"kube-prometheus-stack":  "prometheusOperator.podAnnotations",
		"mariadb":                "primary.podAnnotations",
		"opentelemetry-operator": "manager.podAnnotations",
		"postgresql":             "primary.podAnnotations",
		"redis":                  "master.podAnnotations",
		"traefik":                "deployment.podAnnotations",
	}[chart], "podAnnotations")
}

func withAnnotation(t *testing.T, values, path string) string {
	t.Helper()
	root := map[string]any{}
	require.NoError(t, yaml.Unmarshal([]byte(cmp.Or(values, "{}")), &root))
	parent := root
	for key := range strings.SplitSeq(path, ".") {
		if parent[key] == nil {
			parent[key] = map[string]any{}
		}
		parent = parent[key].(map[string]any)
	}
	parent["example.com/upgraded"] = "once"
	text, err := yaml.Marshal(root)
	require.NoError(t, err)
	return string(text)
}

func (c realChart) hasTrait(traits ...string) bool {
	return slices.ContainsFunc(traits, func(trait string) bool { return slices.Contains(c.traits, trait) })
}

// realCharts skips the test when the shared folder is absent.
func realCharts(t *testing.T) []realChart {
	t.Helper()
	dir := testenv.Shared(t, "charts")
	diffs := readTable(t, filepath.Join(dir, "diffs.tsv"))
	var charts []realChart
	for _, row := range readTable(t, filepath.Join(dir, "index.tsv")) {
		chart := realChart{
			file:      row["file"],
			name:      regexp.MustCompile(`-v?\d.*`).ReplaceAllString(row["file"], ""),
			install:   rollout{chart: filepath.Join(dir, row["file"])},
			traits:    strings.Split(row["traits"], ","),
			generated: map[string][]string{},
		}
		if row["values"] != "-" {
			values, err := os.ReadFile(filepath.Join(dir, row["values"]))
			require.NoError(t, err)
			chart.install.values = string(values)
		}
		for _, diff := range diffs {
			if diff["file"] == chart.file {
				chart.generated[diff["kind"]+"/"+diff["name"]] = strings.Split(diff["fields"], ",")
			}
		}
		charts = append(charts, chart)
	}
	require.NotEmpty(t, charts)
	return charts
}

// readTable returns the rows of a TSV file, keyed by its header.
func readTable(t *testing.T, path string) []map[string]string {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma = '\t'
	lines, err := reader.ReadAll()
	require.NoError(t, err)
	var rows []map[string]string
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, column := range lines[0] {
			row[column] = line[i]
		}
		rows = append(rows, row)
	}
	return rows
}
