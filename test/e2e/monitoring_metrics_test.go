package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// namesIn returns the metrics and the labels that a query names.
func namesIn(query string) (metrics, labels []string) {
	query = regexp.MustCompile(`"[^"]*"|\[[^]]*]`).ReplaceAllString(query, "")
	word := regexp.MustCompile(`\b[a-zA-Z_][\w:]*`)
	query = regexp.MustCompile(`\{[^}]*}|\b(by|without|on|ignoring|group_left|group_right) \([^)]*\)`).ReplaceAllStringFunc(query, func(list string) string {
		labels = append(labels, word.FindAllString(list[strings.IndexAny(list, "{("):], -1)...)
		return ""
	})
	query = regexp.MustCompile(`\w+\(|\b(sum|min|max|count|and|or|unless)\b`).ReplaceAllString(query, " ")
	return word.FindAllString(query, -1), labels
}

// unserved lists what a query names that is not in a scrape.
func unserved(query, scrape string) (missing []string) {
	metrics, labels := namesIn(query)
	// Prometheus adds these to every series.
	carried := []string{"job", "instance", "namespace"}
	for _, metric := range metrics {
		series := regexp.MustCompile(`(?m)^` + metric + `[{ ].*`).FindString(scrape)
		if series == "" {
			missing = append(missing, metric)
		}
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(series, -1) {
			carried = append(carried, label[1])
		}
	}
	return append(missing, slices.DeleteFunc(labels, func(label string) bool { return slices.Contains(carried, label) })...)
}

func TestAlertsAndDashboardNameOnlyServedMetrics(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	address := h.startOperator().listeningOn()
	chart := h.writeChart("app", "1.0.0", templates(configMapYAML("ca", `cert: {{ (genCA "ca" 365).Cert | quote }}`)))
	h.applyRelease("web", h.servedChart(chart))
	h.applyRelease("lost", h.newRepository().chart("absent", "1.0.0"))
	h.waitForReady("web", 1)
	h.remove("ConfigMap", "ca")

	queries := dashboardQueries(t)
	for _, rule := range alertRules(t) {
		queries = append(queries, rule.Expr)
	}
	var scrape string
	h.waitUntil(func() (bool, string) {
		_, scrape = h.fetchFrom(address, "/metrics")
		for _, query := range queries {
			if missing := unserved(query, scrape); len(missing) > 0 {
				return false, fmt.Sprintf("%s, named by %s", missing, query)
			}
		}
		return true, ""
	})
	assert.Equal(t, []string{"skeg_queue", "shard"}, unserved(`sum by (shard) (rate(skeg_queue{job="a"}[5m]))`, scrape), "the check can fail")
}
