package state

import (
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/storage"
)

// helm has no lock and no heartbeat. It is given as long as one of the release's waits may take, and at least this.
const helmPatience = 30 * time.Second

// helmUninstalling is how helm 3 and 4 describe a revision that they are uninstalling. Nothing else tells theirs from skeg's.
const helmUninstalling = "Deletion in progress (or silently failed)"

// HelmBusyUntil returns the time until which helm may still be working on the release, or zero if the records show no such work.
// An uninstall counts only with awaitUninstall, which is for a caller that would install again at once:
// helm would then delete what it wrote.
func HelmBusyUntil(stored *storage.Release, timeout time.Duration, awaitUninstall bool) time.Time {
	switch latest := stored.Latest; {
	case latest == nil:
	case latest.Status.IsPending() && latest.AttemptID == "":
		return latest.Modified.Add(max(helmPatience, timeout))
	case awaitUninstall && latest.Status == common.StatusUninstalling && latest.Info.Description == helmUninstalling:
		return latest.Modified.Add(helmPatience)
	}
	return time.Time{}
}
