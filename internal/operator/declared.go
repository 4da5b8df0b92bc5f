package operator

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
)

// declaredIndex finds the HelmReleases that declare one release.
const declaredIndex = "declaredRelease"

func releaseKey(identity helmrelease.Identity) string {
	return identity.TargetNamespace + "/" + identity.ReleaseName
}

func declaredKeys(object client.Object) []string {
	if release, ok := object.(*v1.HelmRelease); ok {
		return []string{releaseKey(helmrelease.Declared(release))}
	}
	return nil
}
