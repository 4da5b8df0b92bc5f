package surface

import (
	"fmt"
	"slices"

	"github.com/skeg-dev/skeg/internal/compat/helmoperator"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/operator/metric"
)

// metricFacts puts the labels on the metric's line, since another label changes what queries return.
func metricFacts() (facts []string) {
	for _, one := range slices.Concat(operator.Metrics(), helmoperator.Metrics()) {
		facts = append(facts, fmt.Sprintf("%s %s %v", one.Name, one.Type, slices.Sorted(slices.Values(one.Labels))))
	}
	return facts
}

func (p *page) metrics(all []metric.Description) {
	var rows [][]string
	for _, one := range all {
		rows = append(rows, []string{code(one.Name), one.Type, code(one.Labels...), prose(one.Help)})
	}
	p.table([]string{"Metric", "Type", "Labels", "Meaning"}, rows)
}

func metricsPage() string {
	p := newPage("Metrics", "the controllers' metrics.go", "[Monitoring](../monitoring.md) says how to scrape these, and lists the alerts.")
	p.metrics(operator.Metrics())
	p.block("## Legacy metrics")
	p.block("With `--legacy-apis`, [the Flux Helm Operator's](../legacy.md) are exported too.")
	p.metrics(helmoperator.Metrics())
	return p.String()
}
