// Package helmrelease answers questions about a HelmRelease from the resource alone: which Helm release it means,
// the defaults of its spec, and what it depends on. It reaches no cluster.
package helmrelease

import (
	"cmp"
	"fmt"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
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

// Owner returns the release as the labels and annotations of its objects name it.
func (i Identity) Owner() manifest.Release {
	return manifest.Release{Name: i.ReleaseName, Namespace: i.TargetNamespace}
}
