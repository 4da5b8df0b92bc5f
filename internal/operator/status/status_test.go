package status

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// summary lists a release's conditions as "Type=Status/Reason".
func summary(release *v1.HelmRelease) (lines []string) {
	for _, condition := range release.Status.Conditions {
		lines = append(lines, fmt.Sprintf("%s=%s/%s", condition.Type, condition.Status, condition.Reason))
	}
	return lines
}

func TestEachMarkReplacesEveryOther(t *testing.T) {
	t.Parallel()
	marks := []struct {
		mark  func(*v1.HelmRelease)
		state string
		want  []string
	}{
		{func(r *v1.HelmRelease) { MarkProgressing(r, "Why", "") }, "Progressing", []string{"Ready=False/Why", "Reconciling=True/Why"}},
		{func(r *v1.HelmRelease) { MarkRetrying(r, "Why", "") }, "Progressing", []string{"Ready=False/Why", "Reconciling=True/Retrying"}},
		{func(r *v1.HelmRelease) { MarkStalled(r, "Why", "") }, "Stalled", []string{"Ready=False/Why", "Stalled=True/Why"}},
		{MarkUpToDate, "Ready", []string{"Ready=True/Deployed"}},
		{func(r *v1.HelmRelease) { MarkSuspended(r) }, "Suspended", []string{"Ready=Unknown/Suspended"}},
	}
	for _, before := range marks {
		for _, test := range marks {
			release := &v1.HelmRelease{}
			before.mark(release)
			release.Generation = 2
			test.mark(release)
			assert.Equal(t, test.want, summary(release), "after %s", before.state)
			assert.Equal(t, test.state, State(release))
			assert.EqualValues(t, 2, release.Status.ObservedGeneration)
		}
	}
}

func TestARetryNamesItsTime(t *testing.T) {
	t.Parallel()
	release := &v1.HelmRelease{Status: v1.HelmReleaseStatus{Retry: &v1.Retry{Failures: 1, NextAttempt: metav1.Unix(60, 0)}}}
	MarkRetrying(release, "Why", "refused")
	assert.Equal(t, "refused; next attempt at 1970-01-01T00:01:00Z", release.Status.Conditions[0].Message)
	assert.Equal(t, "Failing", State(release))
}

func TestReadyFollowsHealth(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		why     string
		unready health.State
		spec    v1.HelmReleaseSpec
		state   string
	}{
		{"a rollout is no fault", health.Progressing, v1.HelmReleaseSpec{}, "Ready"},
		{"a broken object", health.Failed, v1.HelmReleaseSpec{}, "Unhealthy"},
		{"without a wait, Ready ignores health", health.Failed, v1.HelmReleaseSpec{Wait: v1.WaitNone}, "Ready"},
	} {
		release := &v1.HelmRelease{Spec: test.spec}
		SetHealth(release, []health.Result{{State: test.unready}})
		MarkUpToDate(release)
		assert.Equal(t, test.state, State(release), test.why)
		assert.True(t, WasApplied(release), test.why)
	}
}

func TestOnlyAChangeGetsAnEvent(t *testing.T) {
	t.Parallel()
	release := &v1.HelmRelease{}
	broken := []health.Result{{State: health.Failed}}
	warning := []plan.Finding{{Code: "code", Severity: plan.SeverityWarning}, {Code: finding.ReleaseBusy, Severity: plan.SeverityWarning}}
	for _, step := range []struct {
		why    string
		events []Event
		want   int
	}{
		{"a first install has no health yet", SetHealthDuringWait(release, broken), 0},
		{"healthy from the start", SetHealth(release, nil), 0},
		{"it breaks", SetHealthDuringWait(release, broken), 1},
		{"it stays broken", SetHealth(release, broken), 0},
		{"a wait cannot tell that all is well", SetHealthDuringWait(release, nil), 0},
		{"it recovers", SetHealth(release, nil), 1},
		{"a new warning; a busy release is none", SetFindings(release, warning), 1},
		{"the same warning", SetFindings(release, warning), 0},
		{"it is suspended", MarkSuspended(release), 1},
		{"it stays suspended", MarkSuspended(release), 0},
	} {
		assert.Len(t, step.events, step.want, step.why)
	}
}

func TestAFullInventoryKeepsWhatOutlivesTheNamespace(t *testing.T) {
	t.Parallel()
	release := &v1.HelmRelease{Status: v1.HelmReleaseStatus{StorageNamespace: "apps"}}
	var objects []manifest.ID
	for i := range inventoryLimit {
		objects = append(objects, manifest.ID{Kind: "ConfigMap", Namespace: "apps", Name: strconv.Itoa(i)})
	}
	role := manifest.ID{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: "web"}
	SetInventory(release, append(objects, role, role))
	listed := Inventory(release)
	require.Len(t, listed, inventoryLimit)
	assert.Equal(t, []manifest.ID{role, objects[0]}, listed[:2])
}
