package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// startOperatorBehind runs the operator through a proxy, whose intercept sees each request first and reports whether it has answered.
func (h *harness) startOperatorBehind(intercept func(http.ResponseWriter, *http.Request) bool, args ...string) *process {
	h.t.Helper()
	config := h.box.Config()
	server, err := url.Parse(config.Host)
	require.NoError(h.t, err)
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.Transport, err = rest.TransportFor(config)
	require.NoError(h.t, err)
	forward.FlushInterval, forward.ErrorHandler = -1, func(http.ResponseWriter, *http.Request, error) {}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !intercept(w, request) {
			forward.ServeHTTP(w, request)
		}
	}))
	h.t.Cleanup(proxy.Close)
	return h.startOperator(append(args, "--kubeconfig", h.writeFile("proxied", fmt.Sprintf(
		"{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", proxy.URL)))...)
}

func isRealApplyOf(request *http.Request, name string) bool {
	return request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/configmaps/"+name) && !request.URL.Query().Has("dryRun")
}

// The operator does not read an object again before it writes it, so the write itself must notice what came between.
func TestWhatComesBetweenPlanAndWriteIsNotOverwritten(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	proceed := make(chan struct{}, 1)
	var hold sync.Map
	h.startOperatorBehind(func(_ http.ResponseWriter, request *http.Request) bool {
		for _, name := range []string{"created", "updated"} {
			if isRealApplyOf(request, name) && hold.CompareAndDelete(name, true) {
				select {
				case <-proceed:
				case <-t.Context().Done():
				}
			}
		}
		return false
	})
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.applyRelease("updated", chart)
	h.waitForReady("updated", 1)
	for name, between := range map[string]func(){
		"created": func() { h.apply(configMapYAML("created", "note: theirs")) },
		"updated": func() {
			h.editAs("someone", "ConfigMap", "updated", "{data: {note: theirs}, metadata: {annotations: {meta.helm.sh/release-name: other}}}")
		},
	} {
		hold.Store(name, true)
		h.applyRelease(name, chart, "values: {note: ours}")
		h.waitFor("the write of "+name, func() bool {
			_, awaited := hold.Load(name)
			return !awaited
		})
		between()
		proceed <- struct{}{}
		h.waitForRelease(name, func(release *skegv1.HelmRelease) bool { return release.Status.Retry != nil })
		assert.Equal(t, "theirs", field(h.get("ConfigMap", name), "data", "note"), name)
	}
}

func TestOperatorReadsEachObjectOnce(t *testing.T) {
	t.Parallel()
	// In the shared sandbox, other tests' CRDs would wake the release.
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	require.NoError(t, installCRD(t.Context(), h.cluster))
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.startOperator("--charts-sync-interval", "1h")
	// The first release starts the watches, which puts all that it has read in doubt.
	h.applyRelease("first", chart)
	h.waitForReady("first", 1)
	h.waitFor("the watches", func() bool {
		return len(h.audit(sandbox.Query{User: h.user("operator"), Verb: "watch", Resource: "configmaps"})) > 0 &&
			len(h.audit(sandbox.Query{User: h.user("operator"), Verb: "watch", Resource: "secrets"})) > 0
	})
	// An install learns from its dry run that there is nothing to read.
	allowed := []map[string]int{{"secrets": 1}, {"secrets": 1, "configmaps": 1}}
	for revision, note := range []string{"one", "two"} {
		began := time.Now()
		h.applyRelease("app", chart, "values: {note: "+note+"}")
		h.waitForReady("app", revision+1)
		// Had the echo of its writes woken it, that pass would come before this repair.
		h.remove("ConfigMap", "first")
		h.waitForObject("ConfigMap", "first", nil)
		reads := map[string]int{}
		for _, request := range h.audit(sandbox.Query{User: h.user("operator"), Verb: "get", Since: began}) {
			if request.Name == "app" || request.Name == "skeg.state.v1.app" {
				reads[request.Resource]++
			}
		}
		require.NotEmpty(t, reads)
		for resource, count := range reads {
			assert.LessOrEqual(t, count, allowed[revision][resource], "reads of %s for revision %d", resource, revision+1)
		}
	}
}

func TestOperatorBacksOffWhenThrottled(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	var mu sync.Mutex
	var asked []time.Time
	h.startOperatorBehind(func(w http.ResponseWriter, request *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if !isRealApplyOf(request, "app") {
			return false
		}
		if asked = append(asked, time.Now()); len(asked) > 3 {
			return false
		}
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	h.applyRelease("app", h.servedChart(h.noteChart("1.0.0")))
	h.waitForReady("app", 1)
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, asked, 4)
	for i, at := range asked[1:] {
		assert.GreaterOrEqual(t, at.Sub(asked[i]), time.Second)
	}
}

func TestOnlyAnUntouchedCRDIsSparedItsDryRun(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	declare := func(version string, fields ...string) string {
		return h.writeRelease("a", localChart(h.writeChart("app", version, files{"crds/widget.yaml": h.widgetCRDYAML(fields...)})))
	}
	h.skeg("apply", "-f", declare("1.0.0", "size", "colour")).ok()
	since := time.Now()
	assert.Empty(t, h.planRelease(declare("1.1.0", "size", "colour")).Changes)
	assert.Empty(t, h.audit(sandbox.Query{Name: h.widgetCRD(), DryRuns: true, Since: since}))

	// The live one has all that the chart asks for, and more.
	assert.Len(t, h.planRelease(declare("1.2.0", "size")).Changes, 1)
	h.editAs("someone", "CustomResourceDefinition", h.widgetCRD(), "spec: {versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}")
	assert.Len(t, h.planRelease(declare("1.3.0", "size", "colour")).Changes, 1)
}

func TestAnEditOfARecordSurvivesItsBeingSuperseded(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.servedChart(h.noteChart("1.0.0"))
	h.skeg("apply", "-f", h.writeRelease("app", chart)).ok()
	h.applyRelease("app", chart, "values: {note: ours}")
	edit := sync.OnceFunc(h.patcher("Secret", "sh.helm.release.v1.app.v1", "metadata: {labels: {audited: done}}"))
	h.startOperatorBehind(func(_ http.ResponseWriter, request *http.Request) bool {
		if request.URL.Query().Has("dryRun") && strings.HasSuffix(request.URL.Path, "/configmaps/app") {
			edit()
		}
		return false
	})
	h.waitForReady("app", 2)
	assert.Equal(t, "done", h.get("Secret", "sh.helm.release.v1.app.v1").GetLabels()["audited"])
}
