package engine

import (
	"context"
	"fmt"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/input"
	"github.com/skeg-dev/skeg/plan"
)

// emptiedMaps warns where a server-side apply of a file would give the operator other values than the file has.
func (e *Engine) emptiedMaps(ctx context.Context, declared input.Release) (findings []plan.Finding) {
	next := declared.Object
	if isFromCluster(declared) || e.home.Reader == nil || !values.HasEmptyMap(next) {
		return nil
	}
	// A file can be planned without the right to read HelmReleases.
	live, _ := getRelease(ctx, e.home.Reader, next.Namespace, next.Name)
	if live == nil {
		return nil
	}
	for _, path := range values.EmptiedByApply(live, next) {
		findings = append(findings, finding.Warning(finding.EmptiedMap, "",
			fmt.Sprintf("spec.values: %s becomes {}, for which a server-side apply stores null, and that removes the chart's defaults for it", path),
			"Leave the key out."))
	}
	return findings
}
