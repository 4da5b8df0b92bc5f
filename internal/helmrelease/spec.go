package helmrelease

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/health"
)

const (
	defaultTimeout    = 5 * time.Minute
	defaultMaxHistory = 10
)

// Timeout returns how long each of a release's waits may take.
func Timeout(release *v1.HelmRelease) time.Duration {
	if release.Spec.Timeout == nil {
		return defaultTimeout
	}
	return release.Spec.Timeout.Duration
}

// MaxHistory returns how many revisions are kept, or 0 for all.
func MaxHistory(spec v1.HelmReleaseSpec) int {
	if spec.MaxHistory == nil {
		return defaultMaxHistory
	}
	return int(*spec.MaxHistory)
}

// Drift returns spec.drift with its defaults.
func Drift(spec v1.HelmReleaseSpec) v1.Drift {
	drift := v1.Drift{}
	if spec.Drift != nil {
		drift = *spec.Drift
	}
	drift.Mode = cmp.Or(drift.Mode, v1.DriftRepair)
	return drift
}

// AllowedFindings returns the codes of the findings that spec.preflight.allow lowers to warnings.
func AllowedFindings(spec v1.HelmReleaseSpec) []string {
	if spec.Preflight == nil {
		return nil
	}
	return spec.Preflight.Allow
}

// Patches returns all that changes the objects after they are rendered.
func Patches(release *v1.HelmRelease) patch.Spec {
	spec := release.Spec
	return patch.Spec{
		Patches: spec.Patches, Images: spec.Images, CommonMetadata: spec.CommonMetadata, Namespace: Declared(release).TargetNamespace,
	}
}

// Validate finds the mistakes that the CRD's schema cannot.
func Validate(spec v1.HelmReleaseSpec) error {
	empty := &unstructured.Unstructured{Object: map[string]any{}}
	for i, code := range AllowedFindings(spec) {
		if !finding.Allowable(code) {
			return fmt.Errorf("spec.preflight.allow[%d]: %q cannot be allowed; use one of %s", i, code, strings.Join(finding.AllowableCodes(), ", "))
		}
	}
	for i, rule := range Drift(spec).Ignore {
		if _, err := patch.Matches(rule.Target, empty); err != nil {
			return fmt.Errorf("spec.drift.ignore[%d].target: %w", i, err)
		}
	}
	for i, selector := range spec.Recreate {
		if _, err := patch.Matches(&selector, empty); err != nil {
			return fmt.Errorf("spec.recreate[%d]: %w", i, err)
		}
	}
	return health.ValidateKinds(spec.HealthChecks)
}
