package operator

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
)

// declaredIndex finds the HelmReleases that declare one release.
const declaredIndex = "declaredRelease"

func releaseKey(identity engine.Identity) string {
	return identity.TargetNamespace + "/" + identity.ReleaseName
}

func declaredKeys(object client.Object) []string {
	if release, ok := object.(*v1.HelmRelease); ok {
		return []string{releaseKey(engine.Declared(release))}
	}
	return nil
}
