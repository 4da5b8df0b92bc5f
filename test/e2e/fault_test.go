package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
	"github.com/skeg-dev/skeg/release"
)

// cutter is a connection that dies for good at one moment: moment 2n is just before write n, and 2n+1 just after it,
// before its answer arrives.
type cutter struct {
	next   http.RoundTripper
	moment int

	mu     sync.Mutex
	writes int
	dead   bool
}

var errCut = errors.New("the connection was cut")

func (c *cutter) RoundTrip(request *http.Request) (*http.Response, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isWrite := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && !strings.HasSuffix(request.URL.Path, "reviews")
	if c.dead = c.dead || (isWrite && 2*c.writes == c.moment); c.dead {
		return nil, errCut
	}
	response, err := c.next.RoundTrip(request)
	if isWrite {
		c.dead = 2*c.writes+1 == c.moment
		c.writes++
	}
	if c.dead && err == nil {
		return nil, errors.Join(errCut, response.Body.Close())
	}
	return response, err
}

// liveThroughCuts takes a release through its whole life, with each operation cut at the given moment and then
// finished by a fresh client. It reports whether any operation was long enough to be cut.
func liveThroughCuts(h *harness, charts [2]string, moment int) (cut bool) {
	t, ctx := h.t, h.t.Context()
	declared := &skegv1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Name: "app", Namespace: h.namespace}}
	carryOut := func(config *rest.Config, planOne func(*release.Client) (*release.Plan, error)) error {
		client, err := release.New(config, release.Options{CacheDir: h.dir})
		require.NoError(t, err)
		planned, err := planOne(client)
		require.NoError(t, err)
		require.False(t, planned.Blocked(), "%v", planned.Findings)
		return client.Apply(ctx, planned)
	}
	var password string
	operate := func(finished func() bool, planOne func(*release.Client) (*release.Plan, error)) {
		connection, config := &cutter{moment: moment}, h.box.Config()
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { connection.next = next; return connection })
		err := carryOut(config, planOne)
		if !connection.dead {
			require.NoError(t, err)
			return
		}
		cut = true
		if password == "" && h.exists("Secret", "app") {
			password = h.secretValue("app", "password")
		}
		if h.exists("Secret", "skeg.state.v1.app") {
			// This stands in for the 15 s that the dead client's lock takes to expire.
			h.patch("Secret", "skeg.state.v1.app", "metadata: {annotations: {skeg.dev/lock-holder: null}}")
		}
		if !finished() {
			require.NoError(t, carryOut(h.box.Config(), planOne))
		}
	}
	never := func() bool { return false }
	apply := func(client *release.Client) (*release.Plan, error) { return client.Plan(ctx, declared) }
	expect := func(note string, objects []string, statuses ...string) {
		t.Helper()
		require.Equal(t, statuses, h.statuses("app"))
		var names []string
		for _, object := range h.list("ConfigMap", "app.kubernetes.io/managed-by=Helm") {
			names = append(names, object.GetName())
		}
		assert.Equal(t, objects, names)
		assert.Equal(t, note, field(h.get("ConfigMap", "app"), "data", "note"))
		if password == "" {
			password = h.secretValue("app", "password")
		}
		assert.Equal(t, password, h.secretValue("app", "password"))
	}

	declared.Spec.Chart.Path = charts[0]
	operate(never, apply)
	expect("one", []string{"app", "only-one"}, "deployed")
	uid := h.get("Secret", "app").GetUID()
	declared.Spec.Chart.Path = charts[1]
	operate(never, apply)
	expect("two", []string{"app", "only-two"}, "superseded", "deployed")
	// Asking again for a rollback that did finish would make another.
	operate(func() bool {
		client, err := release.New(h.box.Config(), release.Options{CacheDir: h.dir})
		require.NoError(t, err)
		next, err := client.PlanRollback(ctx, declared, 1)
		require.NoError(t, err)
		return next.Action == plan.ActionRollback && next.Revision == 4
	}, func(client *release.Client) (*release.Plan, error) { return client.PlanRollback(ctx, declared, 1) })
	expect("one", []string{"app", "only-one"}, "superseded", "superseded", "deployed")
	assert.Equal(t, uid, h.get("Secret", "app").GetUID())
	operate(never, func(client *release.Client) (*release.Plan, error) { return client.PlanDelete(ctx, declared) })
	assert.Empty(t, h.list("Secret", ""))
	assert.False(t, h.exists("ConfigMap", "app"))

	var runs int
	for _, request := range h.audit(sandbox.Query{Namespace: h.namespace, Resource: "pods", Name: "task", Writes: true}) {
		if request.Code == http.StatusCreated && request.Subresource == "" {
			runs++
		}
	}
	assert.Equal(t, 4, runs, "each operation runs its hook exactly once")
	return cut
}

func TestEveryCutIsFinishedByTheNextClient(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	var charts [2]string
	for i, note := range []string{"one", "two"} {
		charts[i] = h.writeChart("app", fmt.Sprint(i+1, ".0.0"), templates(
			configMapYAML("app", "note: "+note), configMapYAML("only-"+note, ""), passwordSecretYAML("app", "password"),
			podYAML("task", sandbox.Succeed, hook("post-install,pre-upgrade,post-rollback,pre-delete", "hook-succeeded")...)))
	}
	const lanes = 4
	for lane := range lanes {
		t.Run(fmt.Sprint("lane ", lane), func(t *testing.T) {
			t.Parallel()
			moment := lane
			for ; liveThroughCuts(newHarness(t), charts, moment); moment += lanes {
				require.False(t, t.Failed(), "cut at moment %d", moment)
			}
			assert.Greater(t, moment, 16, "an upgrade has more than 8 writes")
		})
	}
}
