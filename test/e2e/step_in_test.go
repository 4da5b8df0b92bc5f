package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/release"
)

// tripwire calls a function just before, or just after, the first real write whose path ends as given.
type tripwire struct {
	next          http.RoundTripper
	method, path  string
	before, after func()
	once          sync.Once
}

func (w *tripwire) RoundTrip(request *http.Request) (response *http.Response, err error) {
	var tripped bool
	if request.Method == w.method && strings.HasSuffix(request.URL.Path, w.path) && !request.URL.Query().Has("dryRun") {
		w.once.Do(func() { tripped = true })
	}
	if tripped && w.before != nil {
		w.before()
	}
	response, err = w.next.RoundTrip(request)
	if tripped && w.after != nil {
		w.after()
	}
	return response, err
}

func (h *harness) clientWithTripwire(wire *tripwire) *release.Client {
	config := h.box.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { wire.next = next; return wire })
	return h.libraryClient(config, release.Options{})
}

func TestHelmUpgradesAfterAnInterruption(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ helm, event string }{
		"install": {"helm3", "post-install"}, "upgrade": {"helm", "pre-upgrade"}, "rollback": {"helm3", "pre-rollback"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			skeg, wanted := h.tool("skeg"), h.rolloutOf("1.0.0", settingsYAML(), podYAML("task", sandbox.Hang, hook(row.event, "")...))
			command := []string{"apply", "--force", "-f", h.declare(wanted)}
			if name != "install" {
				skeg.deploy(wanted).ok()
			}
			if name == "rollback" {
				command = []string{"rollback", releaseName, "1"}
			}
			running := h.startSkeg(command...)
			running.waitForOutput("waiting")
			running.stop().fails("run the command again")
			interrupted := h.statuses(releaseName)
			assert.Equal(t, "failed", interrupted[len(interrupted)-1])

			h.tool(row.helm).deploy(h.rolloutOf("2.0.0", settingsYAML())).ok()
			assert.Equal(t, "2.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
			h.releasePods(sandbox.Succeed)
			skeg.deploy(wanted).ok()
			assert.Len(t, h.statuses(releaseName), len(interrupted)+2, "what helm has replaced is not finished")
			assert.Equal(t, 1, strings.Count(fmt.Sprint(h.statuses(releaseName)), "deployed"))
		})
	}
}

func TestCancellationAtAnyWriteLeavesNothingPending(t *testing.T) {
	t.Parallel()
	for name, at := range map[string][2]string{
		"lock": {http.MethodPut, stateSecret}, "record": {http.MethodPost, "/secrets"}, "hook": {http.MethodPatch, "/pods/task"},
		"object": {http.MethodPatch, "/settings"}, "prune": {http.MethodDelete, "/old"}, "finish": {http.MethodPut, ".v2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			plain := h.libraryClient(h.box.Config(), release.Options{})
			require.NoError(t, planAndApply(t.Context(), plain, h.libraryRelease(releaseName, "1.0.0", settingsYAML(), configMapYAML("old", ""))))
			next := h.libraryRelease(releaseName, "2.0.0", settingsYAML(), podYAML("task", sandbox.Succeed, hook("pre-upgrade", "")...))
			next.Spec.FailurePolicy = "Rollback"
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if err := planAndApply(ctx, h.clientWithTripwire(&tripwire{method: at[0], path: at[1], after: cancel}), next); name != "finish" {
				require.ErrorIs(t, err, context.Canceled)
			}
			want := map[string][]string{"lock": {"deployed"}, "finish": {"superseded", "deployed"}}[name]
			if want == nil {
				want = []string{"deployed", "failed"}
			}
			assert.Equal(t, want, h.statuses(releaseName))
			assert.Empty(t, h.get("Secret", stateSecret).GetAnnotations())

			require.NoError(t, planAndApply(t.Context(), plain, next))
			assert.Equal(t, []string{"superseded", "deployed"}, h.statuses(releaseName), "an interruption is no failure")
			assert.Len(t, h.audit(sandbox.Query{Namespace: h.namespace, Resource: "pods", Name: "task", Writes: true}), 1)
		})
	}
}

func TestOperatorLeavesNothingPending(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator("--leader-elect")
	chart := h.servedChart(h.noteChart("1.0.0", podYAML("{{ .Release.Name }}", sandbox.Hang, hook("pre-install", "")...)))
	for _, name := range []string{"finished", "taken", "orphaned"} {
		h.applyRelease(name, chart, "failurePolicy: Stop", "deletionPolicy: Orphan")
		h.waitForObject("Pod", name, nil)
	}
	hook := h.uid("Pod", "finished")
	h.remove(shr, "orphaned")
	h.waitFor("the orphan's revision to be closed", func() bool { return h.statuses("orphaned")[0] == "failed" })
	operator.stop().ok()
	assert.Equal(t, []string{"failed"}, h.statuses("finished"))
	h.helm("upgrade", "taken", h.noteChart("2.0.0")).ok()

	h.startOperator("--leader-elect")
	h.waitFor("the install to go on", func() bool { return h.statuses("finished")[0] == "pending-install" })
	h.releasePods(sandbox.Succeed)
	h.waitForReady("finished", 1)
	assert.Equal(t, hook, h.uid("Pod", "finished"))
}

func TestHelmStopsAnOperation(t *testing.T) {
	t.Parallel()
	rollback, uninstall := []string{"rollback", releaseName, "1"}, []string{"uninstall", releaseName, "--keep-history"}
	for name, row := range map[string]struct {
		method, path string
		// early lets helm in between skeg's last look and the write.
		early    bool
		helm     []string
		statuses []string
	}{
		"between two objects":    {http.MethodPatch, "/settings", false, rollback, []string{"superseded", "failed", "deployed"}},
		"by an uninstall":        {http.MethodPatch, "/settings", false, uninstall, []string{"superseded", "uninstalled"}},
		"by a purge":             {http.MethodPatch, "/settings", false, uninstall[:2], nil},
		"after the last write":   {http.MethodPatch, "/services/late", false, rollback, []string{"superseded", "failed", "deployed"}},
		"as it is deployed":      {http.MethodPut, ".v2", true, rollback, []string{"superseded", "superseded", "deployed"}},
		"uninstalled at the end": {http.MethodPut, ".v2", true, uninstall, []string{"superseded", "uninstalled"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML())).ok()
			reached, resume, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
			wire := &tripwire{method: row.method, path: row.path, after: func() { close(reached); <-resume }}
			if row.early {
				wire.before, wire.after = wire.after, nil
			}
			client := h.clientWithTripwire(wire)
			next := h.libraryRelease(releaseName, "2.0.0", settingsYAML(), metadataYAML("v1", "Service", "late", nil)+"spec: {clusterIP: None}")
			next.Spec.FailurePolicy = "Rollback"
			go func() { outcome <- planAndApply(t.Context(), client, next) }()
			select {
			case <-reached:
			case err := <-outcome:
				require.FailNow(t, "the upgrade ended early", "%v", err)
			}
			h.helm(row.helm...).ok()
			close(resume)
			err := <-outcome
			require.ErrorIs(t, err, release.ErrStale)
			require.ErrorContains(t, err, "helm or another tool has stepped in")
			assert.Equal(t, row.statuses, h.statuses(releaseName))
			assert.False(t, h.exists("Service", "late"))
		})
	}
}

func TestOperatorLetsHelmEndItsUninstall(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator()
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", podYAML("farewell", sandbox.Hang, hook("post-delete", "")...))))
	h.waitForReady("app", 1)
	uninstall := h.tool("helm3").startHelm("uninstall", "app")
	h.waitForCondition("app", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonReleaseBusy)
	h.releasePods(sandbox.Succeed)
	uninstall.wait().ok()
	h.waitForReady("app", 1)
	assert.True(t, h.exists("ConfigMap", "app"))
}

func TestHelmEndsAWait(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML())).ok()
	upgrade := h.tool("skeg").startDeploy(h.rolloutOf("2.0.0", settingsYAML(), podYAML("task", sandbox.Hang, hook("pre-upgrade", "")...)))
	upgrade.waitForOutput("waiting")
	h.helm3("rollback", releaseName, "1").ok()
	upgrade.wait().fails("it made revision 3")
	assert.Equal(t, []string{"superseded", "failed", "deployed"}, h.statuses(releaseName))
	assert.Equal(t, "1.0.0", field(h.get("ConfigMap", "settings"), "data", "version"))
}

func TestLockIgnoresItsHoldersClock(t *testing.T) {
	t.Parallel()
	locked := func(t *testing.T, skew time.Duration) (h *harness, renew func()) {
		h = newHarness(t)
		h.tool("skeg").deploy(h.rolloutOf("1.0.0", settingsYAML())).ok()
		renew = func() {
			h.patch("Secret", stateSecret, fmt.Sprintf("metadata: {annotations: {skeg.dev/lock-holder: runner, skeg.dev/lock-renewed: %q}}",
				time.Now().Add(skew).Format(time.RFC3339Nano)))
		}
		renew()
		return h, renew
	}
	t.Run("dead and ahead", func(t *testing.T) {
		t.Parallel()
		h, _ := locked(t, time.Hour)
		next := h.libraryRelease(releaseName, "2.0.0", settingsYAML())
		require.NoError(t, planAndApply(t.Context(), h.libraryClient(h.box.Config(), release.Options{}), next))
	})
	t.Run("alive and behind", func(t *testing.T) {
		t.Parallel()
		h, renew := locked(t, -time.Hour)
		apply := h.tool("skeg").startDeploy(h.rolloutOf("2.0.0", settingsYAML()))
		apply.waitForOutput("runner, which holds the lock")
		renew()
		assert.Equal(t, []string{"deployed"}, h.statuses(releaseName))
		h.patch("Secret", stateSecret, "metadata: {annotations: {skeg.dev/lock-holder: null}}")
		apply.wait().ok()
	})
}
