package preflight

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Conflict reports a live object that stands in the release's way and may not be adopted.
func Conflict(live *unstructured.Unstructured) plan.Finding {
	object := manifest.IDOf(live).String()
	if owner := manifest.Owner(live); owner != "" {
		return finding.Error(finding.OwnershipConflict, object, "it exists and belongs to "+owner,
			"Give this release's object another name, or set spec.adopt to Any to take it.")
	}
	return finding.Error(finding.OwnershipConflict, object, "it exists and belongs to no release",
		"Set spec.adopt to Unowned to take it, or give this release's object another name.")
}
