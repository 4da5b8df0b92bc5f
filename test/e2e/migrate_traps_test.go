package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	hapi "k8s.io/helm/pkg/proto/hapi/release"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/chart/source/chartfs"
	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

// migrateAndUpgrade converts the release "web" and upgrades it with skeg, and requires that no pod notices.
// It returns what each command printed.
func (o oldTiller) migrateAndUpgrade(spec ...string) (migrated, applied string) {
	o.t.Helper()
	pods := o.resourceVersions("Pod")
	require.NotEmpty(o.t, pods)
	migrated = o.migrate("web").ok().output()
	file := o.writeRelease("web", spec...)
	applied = o.skeg("apply", "-f", file).ok().output()
	require.Equal(o.t, pods, o.resourceVersions("Pod"), "%s\n%s", migrated, applied)
	o.skeg("plan", "--detailed-exitcode", "-f", file).ok()
	return migrated, applied
}

func textAt(t *testing.T, object *unstructured.Unstructured, path ...string) string {
	t.Helper()
	text, _, err := unstructured.NestedString(object.Object, path...)
	require.NoError(t, err)
	return text
}

func autoscalerIn(version string) string {
	return metadataYAML("autoscaling/"+version, "HorizontalPodAutoscaler", "web", nil) +
		"spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}"
}

func TestMigratedObjectsAreTheReleases(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old, web := h.oldTiller(migrate.ConfigMaps), deploymentYAML("web", sandbox.Succeed)
	service := metadataYAML("v1", "Service", "web", nil) + "spec: {clusterIP: None, ports: [{name: a, port: 80}%s]}"
	job := metadataYAML("batch/v1", "CronJob", "nightly", nil) + `spec: {suspend: true, schedule: "@daily", jobTemplate: {spec: {template: {spec: {
  restartPolicy: Never, containers: [{name: main, image: "example.com/app:1"%s}]}}}}}`
	with := func(document, more string) string { return strings.Replace(document, "%s", more, 1) }
	old.deploy("web", "1.0.0", nil, web, autoscalerIn("v1"), configMapYAML("dropped", "a: b"), configMapYAML("ancient", "a: b, c: d"),
		with(service, ", {name: b, port: 81}"), with(job, ", livenessProbe: {tcpSocket: {port: 80}}"))
	h.forgetManagers("ConfigMap", "ancient")
	h.patch("ConfigMap", "ancient", "data: {someones: own}")
	autoscaler := h.get("HorizontalPodAutoscaler", "web").GetUID()

	next, _ := h.helm2Chart("2.0.0", web, autoscalerIn("v2"), configMapYAML("ancient", "a: b"), with(service, ""), with(job, ""))
	old.migrateAndUpgrade(localChart(next))
	assert.Equal(t, autoscaler, h.get("HorizontalPodAutoscaler", "web").GetUID(), "an object whose apiVersion changes is no stranger")
	assert.False(t, h.exists("ConfigMap", "dropped"))
	assert.Equal(t, map[string]any{"a": "b", "someones": "own"}, h.get("ConfigMap", "ancient").Object["data"])
	ports, _, _ := unstructured.NestedSlice(h.get("Service", "web").Object, "spec", "ports")
	assert.Len(t, ports, 1)
	spec, err := yaml.Marshal(h.get("CronJob", "nightly").Object["spec"])
	require.NoError(t, err)
	assert.NotContains(t, string(spec), "livenessProbe", "the probe's defaults go with it")
}

func TestHelmUpgradesAndSkegDeletesWhatWasMigrated(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.Secrets)
	old.deploy("web", "1.0.0", nil, autoscalerIn("v1"))
	other := old.deploy("other", "1.1.0", nil, configMapYAML("other", "a: b"))
	old.migrate("--all").ok()

	next, _ := h.helm2Chart("2.0.0", autoscalerIn("v2"))
	h.helm3("upgrade", "web", next).ok()
	h.helm("rollback", "web", "1").ok()
	h.skeg("delete", "-f", h.writeRelease("other", localChart(other))).ok()
	assert.False(t, h.exists("ConfigMap", "other"))
}

func TestMigratedChartSeesWhatTillerShowedIt(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	documents := []string{`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {heritage: {{ .Release.Service }} }}
  volumeClaimTemplates:
    - metadata: {name: data, labels: {heritage: {{ .Release.Service }} }}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata:
      labels: {heritage: {{ .Release.Service }} }
      annotations:
        seconds: "{{ .Release.Time.Seconds }}"
        time: "{{ .Release.Time }}"
        tiller: {{ .Capabilities.TillerVersion.SemVer }}
        apps: "{{ .Capabilities.APIVersions.Has "apps/v1" }}"
        settings: {{ toYaml .Values | sha256sum }}
    spec: {containers: [{name: main, image: "example.com/db:1"}]}`,
		metadataYAML("v1", "Secret", "db", nil) + "data: {password: {{ randAlphaNum 16 | b64enc }} }",
	}
	chart := old.deploy("web", "1.0.0", map[string]any{"size": 1}, documents...)
	// After a rollback, the standing manifest has the time of an earlier revision.
	_, err := old.server.Client().Rollback(t.Context(), tiller.Rollback{Name: "web", Revision: 1})
	require.NoError(t, err)
	password := h.get("Secret", "db").Object["data"]
	stamp := func() string {
		return textAt(t, h.get("StatefulSet", "db"), "spec", "template", "metadata", "annotations", "time")
	}
	before := stamp()

	old.migrateAndUpgrade(localChart(chart), "values: {size: 1}")
	assert.Equal(t, password, h.get("Secret", "db").Object["data"])
	assert.Equal(t, before, stamp())

	h.skeg("apply", "-f", h.writeRelease("web", localChart(chart), "values: {size: 2}", "wait: None")).ok()
	assert.NotEqual(t, before, stamp(), "later upgrades get a new time, and the same selector")

	h.patch("Secret", "sh.helm.release.v1.web.v4", "metadata: {labels: {skeg.dev/tiller-revision: null}}")
	plain, _ := h.helm2Chart("2.0.0", configMapYAML("who", "service: {{ .Release.Service }} "))
	h.skeg("apply", "-f", h.writeRelease("web", localChart(plain))).ok()
	assert.Equal(t, "Helm", textAt(t, h.get("ConfigMap", "who"), "data", "service"))
}

func TestMigratedHooksOfHelm2(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := h.oldTiller(migrate.ConfigMaps)
	chartWith := func(fields ...string) []string {
		return []string{
			strings.Replace(h.widgetCRDYAML(fields...), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: crd-install}\n", 1),
			deploymentYAML("web", sandbox.Succeed), h.widgetYAML("one", "colour: red"),
			podYAML("passes", sandbox.Succeed, "helm.sh/hook: test-success"), podYAML("must-fail", sandbox.Fail, "helm.sh/hook: test-failure"),
		}
	}
	old.deploy("web", "1.0.0", nil, chartWith("colour")...)
	widget := h.get(h.widgetCRD(), "one").GetUID()

	next, _ := h.helm2Chart("2.0.0", chartWith("colour", "size")...)
	migrated, applied := old.migrateAndUpgrade(localChart(next))
	assert.Contains(t, migrated, "Helm has no crd-install hook")
	assert.Contains(t, migrated, "Helm has no test-failure hook")
	assert.Contains(t, applied, "UnknownHook")
	assert.Equal(t, widget, h.get(h.widgetCRD(), "one").GetUID())
	h.waitFor("the CRD's new field", func() bool { return h.tryApply(h.widgetYAML("two", "size: large")) == nil })
	events := map[string][]string{}
	for _, hook := range h.records("web")[0].Hooks {
		events[hook.Name] = hook.Events
	}
	assert.Equal(t, map[string][]string{h.widgetCRD(): {"crd-install"}, "passes": {"test"}, "must-fail": {"test-failure"}}, events)

	h.skeg("delete", "-f", h.writeRelease("web", localChart(next))).ok()
	assert.True(t, h.exists(h.widgetCRD(), "two"))
}

func TestMigratedManifestWithRemovedAPIs(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old, web := h.oldTiller(migrate.ConfigMaps), deploymentYAML("web", sandbox.Succeed)
	ingress := metadataYAML("networking.k8s.io/v1", "Ingress", "web", nil) + "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}"
	budget := metadataYAML("policy/v1", "PodDisruptionBudget", "web", nil) + "spec: {minAvailable: 1}"
	old.deploy("web", "1.0.0", nil, web, ingress, budget)
	old.rewrite("web", 1, func(record *hapi.Release) {
		record.Manifest = strings.NewReplacer(
			"apps/v1", "extensions/v1beta1", "  selector: {matchLabels: {app: web}}\n", "", "policy/v1", "policy/v1beta1",
			"networking.k8s.io/v1", "extensions/v1beta1", "defaultBackend: {service: {name: web, port: {number: 80}}}", "backend: {serviceName: web, servicePort: 80}",
		).Replace(record.Manifest) + "\n---\n" + metadataYAML("policy/v1beta1", "PodSecurityPolicy", "web", nil)
	})
	uid := h.get("Ingress", "web").GetUID()

	next, _ := h.helm2Chart("2.0.0", web, ingress)
	migrated, _ := old.migrateAndUpgrade(localChart(next), "wait: None")
	assert.Equal(t, 4, strings.Count(migrated, "which the cluster no longer serves"), migrated)
	assert.Equal(t, 1, strings.Count(migrated, "no longer takes it as Tiller stored it"), migrated)
	assert.Equal(t, uid, h.get("Ingress", "web").GetUID())
	assert.Equal(t, int64(1), h.get("Ingress", "web").GetGeneration())
	assert.False(t, h.exists("PodDisruptionBudget", "web"))
	assert.Len(t, h.list("ReplicaSet", ""), 1)
}

func TestMigratedHistoryHasOneDeployedRevision(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old, web := h.oldTiller(migrate.ConfigMaps), deploymentYAML("web", sandbox.Succeed)
	old.deploy("web", "1.0.0", nil, web, configMapYAML("settings", "a: one"))
	chart := old.deploy("web", "2.0.0", nil, web, configMapYAML("settings", "a: two"))
	old.rewrite("web", 1, func(record *hapi.Release) { record.Info.Status.Code = hapi.Status_DEPLOYED })

	assert.Contains(t, old.migrate("web").ok().stdout, "revision 1, app-1.0.0: DEPLOYED -> superseded, because a later revision replaced it")
	assert.Equal(t, []string{"superseded", "deployed"}, h.statuses("web"))
	old.migrateAndUpgrade(localChart(chart))
	assert.Equal(t, []string{"superseded", "superseded", "deployed"}, h.statuses("web"))
}

func TestRealChartsMigrateUnchanged(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"cerebro-1.9.5", "podinfo-6.14.1", "wordpress-9.0.3"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := testenv.Shared(t, "charts", name+".tgz")
			packed, err := os.Open(path)
			require.NoError(t, err)
			defer packed.Close()
			chart, err := chartfs.Unpack(packed, &chartfs.Budget{})
			require.NoError(t, err)
			values := map[string]any{}
			if text, err := os.ReadFile(strings.TrimSuffix(path, "tgz") + "values.yaml"); err == nil {
				require.NoError(t, yaml.Unmarshal(text, &values))
			}
			declared, err := yaml.Marshal(map[string]any{"values": values})
			require.NoError(t, err)

			h := newHarness(t)
			old := h.oldTiller(migrate.Secrets)
			_, err = old.server.Client().Install(t.Context(), tiller.Install{Name: "web", Namespace: h.namespace, Chart: chart, Values: values, Wait: true, Timeout: waitTimeout})
			require.NoError(t, err)
			_, applied := old.migrateAndUpgrade(localChart(path), string(declared))
			assert.NotContains(t, applied, "updated")
		})
	}
}
