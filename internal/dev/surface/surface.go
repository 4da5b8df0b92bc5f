// Package surface describes what users of skeg depend on: as the pages of docs/reference, and as the facts that test/surface freezes.
// It reads the repository's source and runs the go command. No program that is shipped imports it.
package surface

import (
	"context"
	"errors"
	"slices"

	"github.com/skeg-dev/skeg/internal/cli"
)

// Reference returns the generated pages by file name. root is the repository's folder.
func Reference(root string) (map[string]string, error) {
	resource, resourceErr := resourcePage(root)
	findings, findingsErr := findingsPage(root)
	commands := cli.Commands()
	return map[string]string{
		"resource.md": resource, "findings.md": findings, "metrics.md": metricsPage(),
		"cli.md": cliPage(commands), "operator.md": operatorPage(commands), "json.md": jsonPage(commands),
	}, errors.Join(resourceErr, findingsErr)
}

// Facts returns sorted lines by file name. They are so worded that a compatible change only adds lines:
// whatever a user could trip over, such as a new limit on a field, changes a line that is there.
func Facts(ctx context.Context, root string) (map[string][]string, error) {
	api, apiErr := goFacts(ctx, root)
	resource, resourceErr := crdFacts()
	chart, chartErr := chartFacts()
	findings, findingsErr := findingFacts(root)
	names, namesErr := nameFacts(root)
	commands := cli.Commands()
	facts := map[string][]string{
		"go.txt": api, "crd.txt": resource, "chart.txt": chart, "findings.txt": findings, "names.txt": names,
		"cli.txt": cliFacts(commands), "json.txt": jsonFacts(commands), "metrics.txt": metricFacts(),
	}
	for file, lines := range facts {
		slices.Sort(lines)
		facts[file] = slices.Compact(lines)
	}
	return facts, errors.Join(apiErr, resourceErr, chartErr, findingsErr, namesErr)
}
