package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/storage"
)

func TestHelmBusyUntil(t *testing.T) {
	modified := time.Unix(1000, 0)
	for _, row := range []struct {
		reason                 string
		status                 common.Status
		attemptID, description string
		timeout                time.Duration
		awaitUninstall         bool
		want                   time.Time
	}{
		{reason: "helm has finished", status: common.StatusDeployed},
		{reason: "helm gets the release's timeout", status: common.StatusPendingUpgrade, timeout: time.Hour, want: modified.Add(time.Hour)},
		{reason: "but no less than 30 s", status: common.StatusPendingInstall, timeout: time.Second, want: modified.Add(30 * time.Second)},
		{reason: "skeg's own revision has a lock to go by", status: common.StatusPendingUpgrade, attemptID: "2-a"},
		{reason: "a person need not wait for helm's uninstall", status: common.StatusUninstalling, description: helmUninstalling},
		{reason: "skeg's own uninstall is not helm's", status: common.StatusUninstalling, awaitUninstall: true},
		{
			reason: "helm may uninstall skeg's revision, and gets 30 s whatever the timeout", status: common.StatusUninstalling,
			attemptID: "2-a", description: helmUninstalling, timeout: time.Hour, awaitUninstall: true, want: modified.Add(30 * time.Second),
		},
	} {
		latest := &storage.Revision{Header: storage.Header{Status: row.status, AttemptID: row.attemptID, Modified: modified}}
		latest.Info.Description = row.description
		assert.Equal(t, row.want, HelmBusyUntil(&storage.Release{Latest: latest}, row.timeout, row.awaitUninstall), row.reason)
	}
	assert.Zero(t, HelmBusyUntil(&storage.Release{}, time.Hour, true), "nothing is stored")
}
