package e2e

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
	"github.com/skeg-dev/skeg/plan"
)

// placedChart is a real chart in a namespace of its own.
type placedChart struct {
	realChart
	*harness
	source string
}

// placeRealCharts takes one version of each chart that installs.
func placeRealCharts(h *harness) []placedChart {
	repo := h.newRepository()
	var placed []placedChart
	for _, chart := range realCharts(h.t) {
		if chart.name == "workflow" || slices.ContainsFunc(placed, func(other placedChart) bool { return other.name == chart.name }) {
			continue
		}
		switch chart.name {
		case "traefik":
			chart.install.skipHooks = true
		case "jupyterhub":
			chart.install.values = "hub: {password: example}\n" // The chart refuses any upgrade without it.
		}
		repo.add(chart.install.chart)
		version := strings.TrimSuffix(strings.TrimPrefix(chart.file, chart.name+"-"), ".tgz")
		placed = append(placed, placedChart{realChart: chart, harness: h.in(h.newNamespace()), source: repo.chart(chart.name, version)})
	}
	return placed
}

func (c placedChart) spec(values string) []string {
	spec := []string{c.source, "values:\n  " + strings.ReplaceAll(cmp.Or(values, "{}"), "\n", "\n  ")}
	if c.install.skipHooks {
		spec = append(spec, "hooks: Skip")
	}
	return spec
}

// unrelatedValues differ from the installed ones in a way that concerns no Secret and no pod.
func (c placedChart) unrelatedValues() string {
	return withAnnotation(c.t, c.install.values, cmp.Or(map[string]string{"opentelemetry-operator": "manager.serviceAnnotations"}[c.name], "unrelated"))
}

// sensitive maps every Secret key, ConfigMap key, caBundle and field of a pod template in a release to its value.
func (c placedChart) sensitive() map[string]string {
	fields := map[string]string{}
	for _, kind := range []string{"Secret", "ConfigMap", "Deployment", "StatefulSet", "DaemonSet", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService"} {
		for _, object := range c.list(kind, "app.kubernetes.io/managed-by=Helm") {
			if object.GetAnnotations()["meta.helm.sh/release-namespace"] != c.namespace {
				continue
			}
			for path, value := range flatten(object.Object) {
				// One chart asks for a restart at every upgrade.
				wanted := strings.HasSuffix(path, ".annotations.rollme")
				if !wanted && (strings.HasPrefix(path, "data.") || strings.HasPrefix(path, "spec.template.") || strings.HasSuffix(path, "caBundle")) {
					fields[kind+"/"+object.GetName()+" "+path] = value
				}
			}
		}
	}
	return fields
}

func changedKeys(before, after map[string]string) []string {
	var changed []string
	for key, value := range before {
		if after[key] != value {
			changed = append(changed, key)
		}
	}
	for key := range after {
		if _, was := before[key]; !was {
			changed = append(changed, key)
		}
	}
	slices.Sort(changed)
	return changed
}

// upgradeUnrelated has the operator upgrade all charts at once, and expects nothing sensitive to change.
func upgradeUnrelated(t *testing.T, charts []placedChart) {
	t.Helper()
	before, revisions := make([]map[string]string, len(charts)), make([]int, len(charts))
	for i, chart := range charts {
		records := chart.records(chart.name)
		before[i], revisions[i] = chart.sensitive(), records[len(records)-1].Revision
		require.NotEmpty(t, before[i], chart.name)
	}
	for _, chart := range charts {
		chart.applyRelease(chart.name, chart.spec(chart.unrelatedValues())...)
	}
	for i, chart := range charts {
		chart.waitForReady(chart.name, revisions[i]+1)
		assert.Empty(t, changedKeys(before[i], chart.sensitive()), chart.name)
	}
}

func requireEmptyPlans(h *harness, count int) {
	h.t.Helper()
	releases := h.plan("-A").Releases
	require.Len(h.t, releases, count)
	for _, release := range releases {
		require.Equal(h.t, plan.ActionNone, release.Action, "%+v", release)
		require.False(h.t, release.Blocked(), "%+v", release)
	}
}

func TestOperatorOnRealCharts(t *testing.T) {
	testenv.Shared(t, "charts")
	h := newHarnessWithOwnSandbox(t, sandbox.Options{})
	h.skeg("install", "--crds-only").ok()
	charts, everywhere := placeRealCharts(h), h.in("")
	operator := everywhere.startOperator("--charts-sync-interval", "1h")
	for _, chart := range charts {
		chart.applyRelease(chart.name, chart.spec(chart.install.values)...)
	}
	for _, chart := range charts {
		chart.waitForCondition(chart.name, skegv1.ConditionReady, "True", "")
	}
	// A chart that looks for another's CRD is upgraded when that comes, which may be just now.
	h.waitFor("all releases to settle", func() bool {
		return !slices.ContainsFunc(h.plan("-A").Releases, func(release plan.Release) bool { return release.Action != plan.ActionNone })
	})
	for _, chart := range charts {
		records := chart.records(chart.name)
		chart.waitForReady(chart.name, records[len(records)-1].Revision)
		chart.waitForEvent(chart.name, "Installed")
	}
	t.Log("all are Ready")

	quiet := time.Now()
	for range 20 {
		requireEmptyPlans(h, len(charts))
	}
	t.Log("20 plans are empty")
	operator.stop().ok()
	everywhere.startOperator("--charts-sync-interval", "3s")
	h.waitForPasses(charts[0].name, 5)
	assert.Empty(t, h.writes("operator", quiet), "over a restart and at rest")
	// With an interval below the flag's a release never rests, so that each pass makes a whole plan.
	for _, chart := range charts {
		chart.editAs("kubectl", shr, chart.name, "spec: {interval: 2s}")
		chart.waitForReady(chart.name, 1)
	}
	quiet = time.Now()
	h.waitFor("20 plans of each release", func() bool {
		passes := map[string]int{}
		for _, request := range h.audit(sandbox.Query{User: h.user("operator"), Verb: "get", Resource: "secrets", Since: quiet}) {
			passes[request.Name]++
		}
		return !slices.ContainsFunc(charts, func(chart placedChart) bool { return passes["skeg.state.v1."+chart.name] < 20 })
	})
	requireEmptyPlans(h, len(charts))
	assert.Empty(t, h.writes("operator", quiet))
	t.Log("the operator made no write")

	for _, chart := range charts {
		chart.editAs("kubectl", shr, chart.name, "spec: {interval: 1h}")
	}
	upgradeUnrelated(t, charts)
	t.Log("upgrades changed nothing sensitive")
	for _, chart := range charts {
		chart.remove(shr, chart.name)
	}
	for _, chart := range charts {
		chart.waitUntilGone(shr, chart.name)
	}

	var installs []*process
	for _, chart := range charts {
		args := []string{"install", chart.name, chart.install.chart, "--skip-crds", "--values", chart.writeFile(chart.name+".values.yaml", chart.install.values)}
		if chart.install.skipHooks {
			args = append(args, "--no-hooks")
		}
		if installs = append(installs, chart.start("helm", testenv.Helm(t), args...)); len(installs) > 3 {
			installs[len(installs)-4].wait()
		}
	}
	for _, install := range installs {
		install.wait().ok()
	}
	upgradeUnrelated(t, charts)
}

func TestLoadBalancerControllerKeepsItsCA(t *testing.T) {
	dir := testenv.Shared(t, "charts")
	old, current := filepath.Join(dir, "aws-load-balancer-controller-1.3.2.tgz"), filepath.Join(dir, "aws-load-balancer-controller-3.5.0.tgz")
	for _, row := range []struct{ installer, keep string }{{"skeg", "true"}, {"skeg", "false"}, {"helm", "true"}, {"helm", "false"}} {
		t.Run(row.installer+" keepTLSSecret="+row.keep, func(t *testing.T) {
			h := newHarness(t)
			defer h.sweep(time.Now())
			values := "clusterName: test\nkeepTLSSecret: " + row.keep
			h.tool(row.installer).deploy(rollout{chart: old, values: values}).ok()
			ca := h.get("Secret", "aws-load-balancer-tls").Object["data"].(map[string]any)["ca.crt"]
			h.tool("skeg").deploy(rollout{chart: current, values: values}).ok()
			assert.Equal(t, ca, field(h.get("Secret", "aws-load-balancer-tls"), "data", "ca.crt"))
			for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
				assert.Equal(t, ca, field(h.get(kind, "aws-load-balancer-webhook"), "webhooks.0.clientConfig.caBundle"))
			}
			assert.Equal(t, plan.ActionNone, h.planRelease(h.dir+"/rel.yaml").Action)
		})
	}
	t.Run("enableCertManager", func(t *testing.T) {
		h := newHarness(t)
		defer h.sweep(time.Now())
		for _, kind := range []string{"Certificate", "Issuer"} {
			h.apply(crdYAML("cert-manager.io", kind, "{type: object, x-kubernetes-preserve-unknown-fields: true}"))
		}
		const values, injected = "clusterName: test\nenableCertManager: true", "aW5qZWN0ZWQ="
		inject := func() {
			for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
				webhooks, _, _ := unstructured.NestedSlice(h.get(kind, "aws-load-balancer-webhook").Object, "webhooks")
				for _, webhook := range webhooks {
					h.patchAs("cert-manager-cainjector", types.StrategicMergePatchType, kind, "aws-load-balancer-webhook",
						"webhooks: [{name: "+flatten(webhook)["name"]+", clientConfig: {caBundle: "+injected+"}}]")
				}
			}
		}
		for _, chart := range []string{old, current} {
			file := h.declare(rollout{chart: chart, values: values})
			for changed := range changedFields(h.planRelease(file)) {
				assert.NotContains(t, changed, "caBundle")
			}
			h.skeg("apply", "-f", file).ok()
			inject()
			assert.Equal(t, plan.ActionNone, h.planRelease(file).Action)
		}
	})
}
