package operator

import v1 "github.com/skeg-dev/skeg/api/v1"

// syncRequested reports whether `skeg sync` has asked for a reconcile that has not happened yet.
func syncRequested(release *v1.HelmRelease) bool {
	return release.Annotations[v1.SyncAnnotation] != release.Status.LastHandledSync
}

func forceRequested(release *v1.HelmRelease) bool {
	token := release.Annotations[v1.SyncAnnotation]
	return token != "" && release.Annotations[v1.ForceAnnotation] == token
}

func acknowledgeSync(release *v1.HelmRelease) {
	release.Status.LastHandledSync = release.Annotations[v1.SyncAnnotation]
}
