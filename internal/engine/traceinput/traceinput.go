// Package traceinput turns charts and manifests into the words and documents that a [redact.Tracer] works on.
// New renders and stored revisions must be read alike, or a trace of one would not fit the other.
package traceinput

import (
	"maps"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// ChartWords returns the words that a chart, which may be nil, can print by itself.
func ChartWords(c *chart.Chart) redact.Vocabulary {
	public := redact.Vocabulary{}
	public.Add("app.kubernetes.io/managed-by: Helm, meta.helm.sh/release-name, release-namespace, charts, templates")
	EachChart(c, func(c *chart.Chart) {
		public.AddJSON(c.Metadata)
		public.AddValues(c.Values)
		public.Add(string(c.Schema))
		for _, file := range slices.Concat(c.Templates, c.Files) {
			if !strings.HasSuffix(file.Name, ".md") {
				public.Add(file.Name, string(file.Data))
			}
		}
	})
	return public
}

// EachChart visits a chart, which may be nil, and all its subcharts.
func EachChart(c *chart.Chart, visit func(*chart.Chart)) {
	if c != nil {
		visit(c)
		for _, sub := range c.Dependencies() {
			EachChart(sub, visit)
		}
	}
}

// Documents returns the notes and objects of a revision, without the values of a Secret's data, which are never shown anyway.
func Documents(contents *manifest.Contents, notes string) []redact.Document {
	documents := []redact.Document{{Source: "NOTES.txt", Content: notes}}
	for _, object := range contents.All() {
		content := object.Object
		if data, hasData := content["data"].(map[string]any); hasData && object.ID().IsCore("Secret") {
			keys := make(map[string]any, len(data))
			for key := range data {
				keys[key] = nil
			}
			content = maps.Clone(content)
			content["data"] = keys
		}
		documents = append(documents, redact.Document{Source: object.Source, Content: content})
	}
	return documents
}
