package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// replica is one of several operators, with a user of its own so that the audit log tells them apart.
type replica struct {
	*process

	user string
}

func (h *harness) startReplica(name string, args ...string) replica {
	h.t.Helper()
	user := name + "@" + h.id
	r := replica{h.as(user, sandbox.AdminGroup).startOperator(append(args, "--charts-sync-interval", "1h")...), user}
	h.waitFor(name+" to be ready", func() bool {
		code, _ := r.route("/readyz")
		return code == http.StatusOK
	})
	return r
}

// route asks an operator's HTTP server.
func (p *process) route(path string) (code int, body string) {
	t := p.h.t
	t.Helper()
	p.waitForOutput("listen=")
	address := regexp.MustCompile(`listen=(127\.0\.0\.1:\d+)`).FindStringSubmatch(p.output())[1]
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// series returns the operator's metrics whose line starts with prefix, by name and labels.
func (p *process) series(prefix string) map[string]float64 {
	p.h.t.Helper()
	_, text := p.route("/metrics")
	found := map[string]float64{}
	for line := range strings.Lines(text) {
		if at := strings.LastIndex(line, " "); strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
			require.NoError(p.h.t, err)
			found[line[:at]] = value
		}
	}
	return found
}

func (p *process) waitForSeries(name string, value float64) {
	p.h.t.Helper()
	p.h.waitUntil(func() (bool, string) {
		got, present := p.series(name)[name]
		return present && got == value, fmt.Sprint(name, " to be ", value, " in ", p.series("skeg_"))
	})
}

// releaseWrites leaves out Leases, and the Events that the recorder sends in its own time.
func (h *harness) releaseWrites(r replica, since time.Time) []sandbox.Request {
	h.t.Helper()
	return slices.DeleteFunc(h.audit(sandbox.Query{User: r.user, Since: since, Writes: true}), func(request sandbox.Request) bool {
		return request.Resource == "leases" || request.Resource == "events"
	})
}

func TestLeaderHandsOverInTheMiddleOfAnOperation(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	leader := h.startReplica("first", "--leader-elect")
	leader.waitForSeries("skeg_shards_owned", 1)
	standby := h.startReplica("second", "--leader-elect")
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0", jobYAML("migrate", sandbox.Hang, "helm.sh/hook: pre-install"))))
	job := h.waitForField("Job", "migrate", "1", "status", "active")
	assert.Empty(t, h.audit(sandbox.Query{User: standby.user, Writes: true}))
	assert.Empty(t, standby.series("skeg_release"))

	signalled := time.Now()
	assert.Contains(t, leader.stop().ok().stderr, "handed the Lease over", "so the standby need not wait for it to run out")
	standby.waitForSeries("skeg_shards_owned", 1)
	t.Logf("handed over in %s", time.Since(signalled))
	h.releasePods(sandbox.Succeed)
	h.waitForReady("app", 1)
	assert.Equal(t, job.GetUID(), h.get("Job", "migrate").GetUID(), "the hook ran once")
}

func TestLeaderThatLosesItsLeaseStopsWriting(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.servedChart(h.noteChart("1.0.0"))
	paused := h.startReplica("paused", "--leader-elect")
	h.applyRelease("app", chart)
	h.waitForReady("app", 1)
	successor := h.startReplica("successor", "--leader-elect")

	// It wakes with a change in its queue, and no word yet that the Lease is gone.
	require.NoError(t, paused.child.Process.Signal(syscall.SIGSTOP))
	h.applyRelease("app", chart, "values: {note: two}")
	h.waitForReady("app", 2)
	woken := time.Now()
	require.NoError(t, paused.child.Process.Signal(syscall.SIGCONT))
	paused.waitForOutput("lost the Lease")
	h.applyRelease("app", chart, "values: {note: three}")
	h.waitForReady("app", 3)
	assert.Empty(t, h.releaseWrites(paused, woken))
	h.waitFor("its series to go", func() bool { return len(paused.series("skeg_release")) == 0 })
	paused.stop().ok()

	h.patch("Lease", "skeg-"+h.namespace+"-leader", "spec: {holderIdentity: someone-else}")
	successor.waitForOutput("no longer names this replica")
	lost := time.Now()
	h.applyRelease("app", chart, "values: {note: four}")
	h.waitForReady("app", 4)
	retaken := h.audit(sandbox.Query{User: successor.user, Since: lost, Resource: "leases", Writes: true})[0]
	assert.True(t, h.releaseWrites(successor, lost)[0].Time.After(retaken.Time), "it wrote only after the other's Lease had run out")
}

func TestLeaderSaysThatItsLeaseRanOut(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	var refused atomic.Bool
	operator := h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
		if !refused.Load() || request.Method != http.MethodPut || !strings.HasSuffix(request.URL.Path, "-leader") {
			return false
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}, "--leader-elect")
	operator.waitForOutput("took the Lease")

	refused.Store(true)
	operator.waitForOutput(`msg="lost the Lease, and stopped writing" lease=skeg-` + h.namespace + `-leader cause="it was not renewed in time"`)
	assert.Equal(t, map[string]float64{"skeg_shards_owned": 0}, operator.series("skeg_shards_owned"))

	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0")))
	refused.Store(false)
	h.waitForReady("app", 1)
}

func TestShards(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const count = 18
	chart := h.servedChart(h.noteChart("1.0.0"))
	replicas := []replica{h.startReplica("a", "--shards", "6"), h.startReplica("b", "--shards", "6"), h.startReplica("c", "--shards", "6")}
	for _, r := range replicas {
		r.waitForSeries("skeg_shards_owned", 2)
	}
	name := func(i int) string { return fmt.Sprint("app", i) }
	// A chain, so that many links cross from one replica to another. One Secret changes them all at once.
	setNote := func(note string) {
		h.apply(h.entriesYAML("Secret", "shared", map[string][]byte{"values.yaml": []byte("note: " + note)}))
	}
	setNote("one")
	for i := range count {
		spec := []string{chart, "valuesFrom: [{secretKeyRef: {name: shared}}]"}
		if i%6 > 0 {
			spec = append(spec, "dependsOn: [{name: "+name(i-1)+"}]")
		}
		h.applyRelease(name(i), spec...)
	}
	// writers waits for a revision of each, checks the order and that each had one writer, and counts the writers.
	writers := func(revision int, since time.Time) int {
		all := map[string]bool{}
		var previous time.Time
		for i := range count {
			h.waitForReady(name(i), revision)
			writes := h.audit(sandbox.Query{Namespace: h.namespace, Resource: "configmaps", Name: name(i), Since: since, Writes: true})
			require.Len(t, writes, 1, name(i))
			assert.True(t, i%6 == 0 || writes[0].Time.After(previous), "%s goes after its dependency", name(i))
			for _, write := range h.audit(sandbox.Query{Namespace: h.namespace, Name: name(i), Since: since, Writes: true}) {
				assert.True(t, write.User == writes[0].User || write.User == "admin", write.String())
			}
			previous, all[writes[0].User] = writes[0].Time, true
		}
		return len(all)
	}
	assert.Equal(t, 3, writers(1, time.Time{}))
	changed := time.Now()
	setNote("two")
	assert.Equal(t, 3, writers(2, changed))

	for i := range 6 {
		h.applyRelease(fmt.Sprint("rival", i), chart, "releaseName: contested")
	}
	h.waitFor("one rival to win, and the others to stall", func() bool {
		reasons := map[string]int{}
		for i := range 6 {
			for _, condition := range h.helmRelease(fmt.Sprint("rival", i)).Status.Conditions {
				reasons[condition.Type+condition.Reason]++
			}
		}
		return reasons["ReadyDeployed"] == 1 && reasons["StalledReleaseConflict"] == 5
	})
	assert.Equal(t, []string{"deployed"}, h.statuses("contested"))

	replicas[0].kill()
	killed := time.Now()
	setNote("three")
	replicas[1].waitForSeries("skeg_shards_owned", 3)
	replicas[2].waitForSeries("skeg_shards_owned", 3)
	t.Logf("the shards moved in %s", time.Since(killed))
	assert.Equal(t, 2, writers(3, killed))

	// Shards of another count overlap with these, so that replica waits until they are free.
	resized := h.startReplica("resized", "--shards", "2")
	resized.waitForOutput("waiting until the replicas with --shards 6 have stopped")
	assert.Empty(t, h.releaseWrites(resized, time.Time{}))
	replicas[1].stop().ok()
	replicas[2].stop().ok()
	resized.waitForSeries("skeg_shards_owned", 2)
}

func TestReplicaWithoutLeasesIsNotReady(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator("--leader-elect", "--operator-namespace", "no-such-namespace")
	operator.waitForOutput("cannot use the Leases")
	code, body := operator.route("/readyz")
	assert.Equal(t, http.StatusServiceUnavailable, code)
	assert.Contains(t, body, "Leases")
	code, _ = operator.route("/healthz")
	assert.Equal(t, http.StatusOK, code)
	h.startOperator("--shards", "0").wait().fails("--shards")
}

func TestMetricsAndEventsFollowARelease(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	operator := h.startOperator("--charts-sync-interval", "1s")
	repo := h.newRepository()
	repo.add(h.noteChart("1.0.0", metadataYAML("v1", "Secret", "tls", nil)+`stringData: {crt: {{ (genCA "ca" 30).Cert | quote }}}`))
	of := func(metric string, more ...string) string {
		return fmt.Sprintf(`%s{name="app",namespace=%q%s}`, metric, h.namespace, strings.Join(more, ""))
	}
	state := func(name string) { operator.waitForSeries(of("skeg_release_state", `,state="`+name+`"`), 1) }

	h.applyRelease("app", repo.chart("app", ""))
	state("Ready")
	operator.waitForSeries(`skeg_operation_duration_seconds_count{action="install",result="success"}`, 1)
	expiry := of("skeg_release_certificate_expiry_timestamp_seconds")
	assert.InDelta(t, time.Now().AddDate(0, 0, 30).Unix(), operator.series(expiry)[expiry], time.Hour.Seconds())
	h.editAs("someone", "ConfigMap", "app", "data: {note: edited}")
	operator.waitForSeries(of("skeg_drift_repairs_total"), 1)

	h.waitForPasses("app", 3)
	logged := operator.output()
	h.waitForPasses("app", 3)
	assert.Equal(t, logged, operator.output(), "the log is quiet while nothing happens")
	h.waitForEvent("app", "Repaired")
	var story []string
	for _, event := range h.list("events.events.k8s.io", "") {
		if field(&event, "regarding", "kind") == skegv1.Kind {
			story = append(story, field(&event, "reason")+field(&event, "series", "count"))
		}
	}
	assert.ElementsMatch(t, []string{"Installed", "Repaired"}, story)

	h.applyRelease("app", repo.chart("app", ""), "drift: {mode: Report}")
	h.waitForReady("app", 1)
	h.editAs("someone", "ConfigMap", "app", "data: {note: edited}")
	operator.waitForSeries(of("skeg_release_drifted"), 1)
	repo.FailWith(http.StatusBadGateway)
	operator.waitForSeries(of("skeg_release_source_ready"), 0)
	assert.Positive(t, operator.series("skeg_source_errors_total")[of("skeg_source_errors_total")])
	repo.FailWith(0)
	h.applyRelease("app", repo.chart("app", ""), "valuesFrom: [{secretKeyRef: {name: absent}}]")
	state("Failing")
	h.applyRelease("app", repo.chart("app", ""), "releaseName: other")
	h.waitForCondition("app", skegv1.ConditionStalled, metav1.ConditionTrue, "")
	state("Stalled")
	assert.Len(t, operator.series("skeg_release_state"), 1)

	h.remove(shr, "app")
	h.waitFor("the release's series to go", func() bool {
		_, text := operator.route("/metrics")
		return !strings.Contains(text, `name="app"`)
	})
}
