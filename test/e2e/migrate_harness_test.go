package e2e

import (
	"encoding/json"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	hapi "k8s.io/helm/pkg/proto/hapi/release"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	skegcluster "github.com/skeg-dev/skeg/internal/kube/cluster"
)

// oldTiller is a Tiller with a namespace of its own, whose releases go into h.namespace.
type oldTiller struct {
	*harness

	server  *tillertest.Server
	options tillertest.Options
}

func (h *harness) oldTiller(storage string) oldTiller {
	h.t.Helper()
	options := tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.newNamespace(), Secrets: storage == migrate.Secrets}
	return oldTiller{harness: h, server: tillertest.Start(h.t, options), options: options}
}

// deploy installs or upgrades a release with a chart of the given templates, and returns the chart's folder.
func (o oldTiller) deploy(name, version string, values map[string]any, documents ...string) string {
	o.t.Helper()
	folder, err := o.tryDeploy(name, version, values, documents...)
	require.NoError(o.t, err)
	return folder
}

func (o oldTiller) tryDeploy(name, version string, values map[string]any, documents ...string) (string, error) {
	o.t.Helper()
	folder, chart := o.helm2Chart(version, documents...)
	ctx, client := o.t.Context(), o.server.Client()
	_, err := client.Get(ctx, name)
	if err == nil {
		_, err = client.Upgrade(ctx, tiller.Upgrade{Name: name, Chart: chart, Values: values, Wait: true, Timeout: waitTimeout})
	} else {
		_, err = client.Install(ctx, tiller.Install{Name: name, Namespace: o.namespace, Chart: chart, Values: values, Wait: true, Timeout: waitTimeout})
	}
	return folder, err
}

// rewrite changes a stored revision through Helm 2's storage code, to give it what only time or a fault would.
func (o oldTiller) rewrite(name string, revision int, change func(*hapi.Release)) {
	o.t.Helper()
	record := tillertest.History(o.t, o.options, name)[revision-1]
	change(record)
	tillertest.Store(o.t, o.options, record)
}

func (o oldTiller) migrate(args ...string) result {
	o.t.Helper()
	return o.skeg(append([]string{"migrate", "--tiller-namespace", o.options.Namespace}, args...)...)
}

// migration returns the plan for one release. It may be blocked.
func (o oldTiller) migration(name string) migrate.Plan {
	o.t.Helper()
	run := o.migrate(name, "--dry-run", "-o", "json")
	var printed struct{ Releases []migrate.Plan }
	require.NoError(o.t, json.Unmarshal([]byte(run.stdout), &printed), "%s", run)
	require.Len(o.t, printed.Releases, 1)
	return printed.Releases[0]
}

// request is what the operator would ask.
func (o oldTiller) request(name string) migrate.Request {
	o.t.Helper()
	clients, err := skegcluster.Connect(o.box.Config(), time.Minute)
	require.NoError(o.t, err)
	return migrate.Request{Source: migrate.Source{Client: clients.Reader, Namespace: o.options.Namespace}, Target: clients, Name: name, Namespace: o.namespace}
}

// resourceVersions changes whenever an object of the kind comes, goes or is written.
func (h *harness) resourceVersions(kind string) map[string]string {
	h.t.Helper()
	versions := map[string]string{}
	for _, object := range h.list(kind, "") {
		versions[object.GetName()] = object.GetResourceVersion()
	}
	return versions
}

// forgetManagers makes an object look as old as Tiller's are: from before the server tracked fields.
func (h *harness) forgetManagers(kind, name string) {
	h.t.Helper()
	h.patch(kind, name, "metadata: {managedFields: [{}]}")
	require.Equal(h.t, []metav1.ManagedFieldsEntry(nil), h.get(kind, name).GetManagedFields())
}
