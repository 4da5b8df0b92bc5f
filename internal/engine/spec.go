package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/patch"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const (
	defaultTimeout    = 5 * time.Minute
	defaultMaxHistory = 10
)

// Identity says which Helm release a HelmRelease means.
type Identity struct {
	ReleaseName      string
	TargetNamespace  string
	StorageNamespace string
}

// Declared returns the identity that a HelmRelease's spec gives.
func Declared(release *v1.HelmRelease) Identity {
	target := cmp.Or(release.Spec.TargetNamespace, release.Namespace)
	return Identity{
		ReleaseName:      cmp.Or(release.Spec.ReleaseName, release.Name),
		TargetNamespace:  target,
		StorageNamespace: cmp.Or(release.Spec.StorageNamespace, target),
	}
}

// Installed returns the identity that the operator has acted on, or else the declared one.
func Installed(release *v1.HelmRelease) Identity {
	status := release.Status
	if status.ReleaseName == "" {
		return Declared(release)
	}
	return Identity{ReleaseName: status.ReleaseName, TargetNamespace: status.TargetNamespace, StorageNamespace: status.StorageNamespace}
}

func (i Identity) String() string {
	if i.StorageNamespace != i.TargetNamespace {
		return fmt.Sprintf("%s in namespace %s (records in %s)", i.ReleaseName, i.TargetNamespace, i.StorageNamespace)
	}
	return i.ReleaseName + " in namespace " + i.TargetNamespace
}

func (i Identity) release() manifest.Release {
	return manifest.Release{Name: i.ReleaseName, Namespace: i.TargetNamespace}
}

// Timeout returns how long each of a release's waits may take.
func Timeout(release *v1.HelmRelease) time.Duration {
	if release.Spec.Timeout == nil {
		return defaultTimeout
	}
	return release.Spec.Timeout.Duration
}

func maxHistory(spec v1.HelmReleaseSpec) int {
	if spec.MaxHistory == nil {
		return defaultMaxHistory
	}
	return int(*spec.MaxHistory)
}

func driftOf(spec v1.HelmReleaseSpec) v1.Drift {
	drift := v1.Drift{}
	if spec.Drift != nil {
		drift = *spec.Drift
	}
	drift.Mode = cmp.Or(drift.Mode, v1.DriftRepair)
	return drift
}

func allowed(spec v1.HelmReleaseSpec) []string {
	if spec.Preflight == nil {
		return nil
	}
	return spec.Preflight.Allow
}

func patchSpec(release *v1.HelmRelease) patch.Spec {
	spec := release.Spec
	return patch.Spec{
		Patches: spec.Patches, Images: spec.Images, CommonMetadata: spec.CommonMetadata, Namespace: Declared(release).TargetNamespace,
	}
}

// checkSpec finds what the CRD's schema cannot.
func checkSpec(spec v1.HelmReleaseSpec) error {
	for i, code := range allowed(spec) {
		if !finding.Allowable(code) {
			return fmt.Errorf("spec.preflight.allow[%d]: %q cannot be allowed; use one of %s", i, code, strings.Join(finding.AllowableCodes(), ", "))
		}
	}
	for i, rule := range driftOf(spec).Ignore {
		if _, err := patch.Matches(rule.Target, emptyObject()); err != nil {
			return fmt.Errorf("spec.drift.ignore[%d].target: %w", i, err)
		}
	}
	for i, selector := range spec.Recreate {
		if _, err := patch.Matches(&selector, emptyObject()); err != nil {
			return fmt.Errorf("spec.recreate[%d]: %w", i, err)
		}
	}
	return health.ValidateKinds(spec.HealthChecks)
}
