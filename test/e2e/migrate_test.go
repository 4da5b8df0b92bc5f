package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	hapi "k8s.io/helm/pkg/proto/hapi/release"

	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/engine/storage"
)

func TestMigrateKeepsEverythingAndRunsTwice(t *testing.T) {
	t.Parallel()
	for _, storage := range []string{migrate.ConfigMaps, migrate.Secrets} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			old := h.oldTiller(storage)
			documents := []string{deploymentYAML("web", sandbox.Succeed), podYAML("bare", sandbox.Hang), configMapYAML("settings", "password: {{ .Values.password }} ")}
			old.deploy("web", "1.0.0", map[string]any{"password": "first-secret"}, documents...)
			old.deploy("web", "2.0.0", map[string]any{"password": "second-secret"}, documents...)
			if storage == migrate.Secrets {
				old.server.Stop()
			}
			records, began := h.in(old.options.Namespace).resourceVersions(storage), time.Now()

			assert.Equal(t, h.namespace+"/web: convert from "+storage+`
  + revision 1, app-1.0.0: SUPERSEDED -> superseded
  + revision 2, app-2.0.0: DEPLOYED -> deployed
  ~ mark ConfigMap/`+h.namespace+`/settings
  ~ mark Deployment/`+h.namespace+"/web\n", old.migrate("web", "--dry-run").ok().output())
			assert.Empty(t, h.writes("skeg", began))

			old.migrate("web").ok()
			for _, write := range h.writes("skeg", began) {
				assert.NotEqual(t, "pods", write.Resource)
			}
			assert.Equal(t, records, h.in(old.options.Namespace).resourceVersions(storage))
			assert.Len(t, h.list("Secret", ""), 2)
			assert.Contains(t, h.helm3("get", "values", "web", "--revision", "1").ok().stdout, "first-secret")
			assert.Contains(t, h.helm("history", "web").ok().stdout, "Upgrade complete")

			again := time.Now()
			assert.Contains(t, old.migrate("--all").ok().stdout, "nothing to do, because it has been converted")
			assert.Empty(t, h.writes("skeg", again))
		})
	}
}

func TestMigrateCatchesUpButNeverGoesBack(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	old.deploy("web", "1.0.0", nil, configMapYAML("one", "a: b"))
	old.migrate("web").ok()
	chart := old.deploy("web", "2.0.0", nil, configMapYAML("two", "a: b"))
	stale, err := migrate.NewPlan(t.Context(), old.request("web"))
	require.NoError(t, err)
	old.deploy("web", "3.0.0", nil, configMapYAML("three", "a: b"))
	require.ErrorIs(t, stale.Apply(t.Context()), storage.ErrStale)

	old.migrate("web").ok()
	assert.Equal(t, []string{"superseded", "superseded", "deployed"}, h.statuses("web"))
	// A run that is cut off has written only the older records.
	h.remove("Secret", "sh.helm.release.v1.web.v3")
	old.migrate("web").ok()
	assert.Equal(t, []string{"superseded", "superseded", "deployed"}, h.statuses("web"))

	h.skeg("apply", "-f", h.writeRelease("web", localChart(chart), "maxHistory: 1")).ok()
	assert.False(t, h.exists("ConfigMap", "three"))
	old.migrate("web").ok()
	assert.Equal(t, []string{"deployed"}, h.statuses("web"), "pruned revisions stay pruned")

	old.deploy("web", "4.0.0", nil, configMapYAML("four", "a: b"))
	old.migrate("web").fails("both Helm and Tiller have changed it")
}

func TestMigrateAfterTillerFailed(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	h.apply(configMapYAML("bystander", "a: b"))
	chart := old.deploy("web", "1.0.0", nil, configMapYAML("settings", "a: b"))
	h.waitFor("the next second, as creation times have no finer grain", func() bool {
		return time.Since(h.get("ConfigMap", "bystander").GetCreationTimestamp().Time) > time.Second
	})
	_, err := old.tryDeploy("web", "2.0.0", nil, configMapYAML("settings", "a: b, wrong: setting"), configMapYAML("added", "a: b"), configMapYAML("bystander", "a: b"))
	require.ErrorContains(t, err, "already exists")
	require.True(t, h.exists("ConfigMap", "added"))
	old.rewrite("web", 2, func(record *hapi.Release) { record.Info.Status.Code = hapi.Status_PENDING_UPGRADE })
	old.migrate("web").fails("ReleaseBusy", "Tiller may still be working on it")
	assert.Empty(t, h.statuses("web"))
	old.rewrite("web", 2, func(record *hapi.Release) { record.Info.Status.Code = hapi.Status_FAILED })

	assert.Contains(t, old.migrate("web").ok().stdout, "bystander: it is not marked, because only a revision that failed lists it")
	h.skeg("apply", "-f", h.writeRelease("web", localChart(chart))).ok()
	assert.Equal(t, map[string]any{"a": "b"}, h.get("ConfigMap", "settings").Object["data"])
	assert.False(t, h.exists("ConfigMap", "added"))
	assert.Empty(t, h.get("ConfigMap", "bystander").GetAnnotations())

	old.deploy("stuck", "1.0.0", nil, configMapYAML("stuck", "a: b"))
	old.rewrite("stuck", 1, func(record *hapi.Release) {
		record.Info.Status.Code = hapi.Status_PENDING_INSTALL
		record.Info.LastDeployed.Seconds -= 3600
	})
	assert.Contains(t, old.migrate("stuck").ok().stdout, "PENDING_INSTALL -> failed, because Tiller never finished it")
	chart, _ = h.helm2Chart("1.0.0", configMapYAML("stuck", "a: b"))
	h.skeg("apply", "-f", h.writeRelease("stuck", localChart(chart))).ok()
}

func TestMigrateRefusesWhatWouldLoseSomething(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	tillers := h.in(old.options.Namespace)
	old.migrate().fails("name the releases to convert or give --all")
	old.migrate("--all").fails("has no records of Tiller's to convert")
	old.migrate("web").fails("has no records of Tiller's for release web")
	old.migrate("web", "--storage", "sql").fails("use configmaps or secrets")

	for _, name := range []string{"damaged", "damaged", "scarred", "scarred", "taken", "homeless", "shared"} {
		old.deploy(name, "1.0.0", nil, configMapYAML(name, "a: b"))
	}
	tillers.patch("ConfigMap", "damaged.v2", "data: {release: H4sIAAAA}")
	tillers.patch("ConfigMap", "scarred.v1", "data: {release: ''}")
	h.skeg("apply", "-f", h.writeRelease("taken", localChart(h.writeChart("other", "1.0.0", templates(configMapYAML("shared", "a: b")))), "adopt: Unowned")).ok()
	old.rewrite("homeless", 1, func(record *hapi.Release) { record.Namespace = h.uniqueName() })

	assert.NotContains(t, old.migrate("--all", "--dry-run", "-n", h.namespace).fails().output(), "homeless")
	old.migrate("--all").fails(
		"error InvalidObject ConfigMap/"+tillers.namespace+"/damaged.v2: the record is damaged", "revision 1 is left out",
		"has a Helm release named taken that did not come from these records", "error NamespaceMissing",
		"it is not marked, because it belongs to release "+h.namespace+"/taken",
	)
	assert.Empty(t, h.statuses("damaged"))
	assert.Equal(t, []string{"deployed"}, h.statuses("scarred"))
	assert.Equal(t, "other", h.records("taken")[0].Chart.Metadata.Name)
	assert.Equal(t, "taken", h.get("ConfigMap", "shared").GetAnnotations()["meta.helm.sh/release-name"])

	old.deploy("twice", "1.0.0", nil, configMapYAML("twice", "a: b"))
	inSecrets := old.options
	inSecrets.Secrets = true
	tillertest.Store(t, inSecrets, tillertest.History(t, old.options, "twice")...)
	old.migrate("twice").fails("in both ConfigMaps and Secrets", "--storage")
	old.deploy("willing", "1.0.0", nil, configMapYAML("willing", "a: b"))
	old.migrate("--all").fails("in both ConfigMaps and Secrets")
	assert.Equal(t, []string{"deployed"}, h.statuses("willing"), "one that cannot be planned holds up no other")
	assert.Contains(t, old.migrate("twice", "--storage", "secrets").ok().stdout, "convert from secrets")
}

func TestMigrateNeedsOnlyTheDocumentedRights(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	old.deploy("web", "1.0.0", nil, configMapYAML("settings", "a: b"))
	old.harness = h.as(h.uniqueName())
	grant := func(in *harness, name, resource, verbs string) {
		in.apply(joinYAML(
			metadataYAML("rbac.authorization.k8s.io/v1", "Role", name, nil)+`rules: [{apiGroups: [""], resources: [`+resource+"], verbs: ["+verbs+"]}]",
			metadataYAML("rbac.authorization.k8s.io/v1", "RoleBinding", name, nil)+"roleRef: {kind: Role, name: "+name+"}\nsubjects: [{kind: User, name: "+old.user("skeg")+"}]",
		))
	}
	waitForRefusal := func(text string) {
		h.waitUntil(func() (bool, string) {
			run := old.migrate("web", "--storage", "configmaps").fails()
			return strings.Contains(run.output(), text), run.String()
		})
	}
	waitForRefusal("it takes the right to list and get configmaps there")
	grant(h.in(old.options.Namespace), "records", "configmaps", "get, list")
	waitForRefusal("update and delete Secrets in the release's namespace")
	grant(h, "records", "secrets", "get, list, create, update, delete")
	waitForRefusal("may get and patch the release's objects")
	assert.Empty(t, h.list("Secret", ""))
	grant(h, "objects", "configmaps", "get, patch")
	h.waitFor("the migration", func() bool { return old.migrate("web", "--storage", "configmaps").code == 0 })
	assert.Equal(t, []string{"deployed"}, h.statuses("web"))
}

func TestMigrateWarnsOfASelectorThatItsMarksBreak(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	h.apply(crdYAML(h.widgetGroup(), "Widget", "{type: object, x-kubernetes-preserve-unknown-fields: true}"))
	selector := "selector: {matchLabels: {app.kubernetes.io/managed-by: Tiller}}"
	old.deploy("web", "1.0.0", nil, h.widgetYAML("monitor", selector), metadataYAML("policy/v1", "PodDisruptionBudget", "web", nil)+"spec: {"+selector+"}")

	findings := old.migration("web").Findings
	require.Len(t, findings, 1)
	assert.Equal(t, "Widget/"+h.namespace+"/monitor", findings[0].Object)
}

func TestMigrateForTheOperator(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.Secrets)
	file := h.writeRelease("web", localChart(old.deploy("web", "1.0.0", nil, configMapYAML("settings", "a: b"))))
	ctx, request := t.Context(), old.request("web")

	elsewhere, dry := request, request
	elsewhere.Namespace, dry.DryRun = old.options.Namespace, true
	_, err := migrate.Release(ctx, elsewhere)
	require.ErrorIs(t, err, migrate.ErrOtherNamespace)
	assert.NotContains(t, err.Error(), h.namespace)
	planned, err := migrate.Release(ctx, dry)
	require.NoError(t, err)
	assert.True(t, planned.Pending())
	assert.Equal(t, old.migration("web").Marks, planned.Marks)
	assert.Empty(t, h.statuses("web"))

	for _, pending := range []bool{true, false} {
		planned, err = migrate.Release(ctx, request)
		require.NoError(t, err)
		assert.Equal(t, pending, planned.Pending())
		assert.Equal(t, []string{"deployed"}, h.statuses("web"))
	}

	h.skeg("delete", "-f", file).ok()
	_, err = migrate.Release(ctx, request)
	require.ErrorIs(t, err, migrate.ErrNoRecords, "Tiller's records must not bring an uninstalled release back")
	h.skeg("apply", "-f", file).ok()
	planned, err = migrate.Release(ctx, request)
	require.NoError(t, err)
	assert.False(t, planned.Pending())
}
