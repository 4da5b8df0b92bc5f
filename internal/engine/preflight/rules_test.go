package preflight

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func objectOf(t *testing.T, apiVersion, kind, name, spec string) manifest.Object {
	t.Helper()
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: apps}, spec: {%s}}", apiVersion, kind, name, spec)
	require.NoError(t, utilyaml.Unmarshal([]byte(text), &object.Object))
	return manifest.Object{Unstructured: object}
}

func template(cpu, more string) string {
	return fmt.Sprintf("template: {spec: {containers: [{name: main, resources: {requests: {cpu: %s}}}], %s}}", cpu, more)
}

func TestNarrowestDefaultSCC(t *testing.T) {
	known := &catalogue{all: defaultSCCs()}
	known.sort()
	namespace := metav1.ObjectMeta{Annotations: map[string]string{
		"openshift.io/sa.scc.uid-range": "1000650000/10000", "openshift.io/sa.scc.supplemental-groups": "5000-5999", "openshift.io/sa.scc.mcs": "s0:c26,c5",
	}}
	for _, row := range []struct{ reason, pod, container, want string }{
		{"what is unset is filled in", "", "", "restricted-v2"},
		{"the range's last UID", "securityContext: {runAsUser: 1000659999, fsGroup: 5000}", "", "restricted-v2"},
		{"one past it", "securityContext: {runAsUser: 1000660000}", "", "nonroot-v2"},
		{"a fixed fsGroup", "securityContext: {fsGroup: 1001}", "", "nonroot-v2"},
		{"the container overrides the pod", "securityContext: {runAsUser: 1001}", "securityContext: {runAsUser: 0}", "anyuid"},
		{"only the older SCCs allow escalation", "", "securityContext: {runAsUser: 1001, allowPrivilegeEscalation: true}", "nonroot"},
		{"anyuid allows no seccomp profile", "securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}", "", "privileged"},
		{"the one capability of v2", "", "securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}", "restricted-v2"},
		{"any other capability", "", "securityContext: {capabilities: {add: [NET_ADMIN]}}", "privileged"},
		{"a host port", "", "ports: [{containerPort: 80, hostPort: 80}]", "hostnetwork-v2"},
		{"a host path", "volumes: [{name: logs, hostPath: {path: /var/log}}]", "", "hostmount-anyuid"},
		{"a host path and the host's network", "hostNetwork: true, volumes: [{name: logs, hostPath: {path: /var/log}}]", "", "hostaccess"},
		{"a volume without a source is an emptyDir", "volumes: [{name: scratch}]", "", "restricted-v2"},
		{"the namespace's level in another order", "securityContext: {seLinuxOptions: {level: 's0:c5,c26'}}", "", "restricted-v2"},
		{"another SELinux type", "securityContext: {seLinuxOptions: {type: spc_t}}", "", "hostmount-anyuid-v2"},
		{"a user namespace", "hostUsers: false, securityContext: {runAsUser: 1001}", "", "restricted-v3"},
	} {
		spec := parse[corev1.PodSpec](t, fmt.Sprintf("{containers: [{name: main, %s}], %s}", row.container, row.pod))
		assert.Equal(t, []string{row.want}, known.narrowest(namespace, []workload{{podSet: &podSet{pod: corev1.Pod{Spec: spec}}}}), row.reason)
	}
}

func TestLimitRanges(t *testing.T) {
	for _, row := range []struct{ reason, item, resources, want string }{
		{"the maximum is the default", "type: Container, max: {cpu: 1}", "", ""},
		{"the minimum is the default request", "type: Container, min: {cpu: 100m}", "", ""},
		{"a limit is the default request", "type: Container, min: {cpu: 100m}", "limits: {cpu: 50m}", "below the minimum of 100m"},
		{"the maximum itself", "type: Container, max: {cpu: 1}", "limits: {cpu: 1000m}", ""},
		{"above it", "type: Container, max: {cpu: 1}", "limits: {cpu: 1001m}", "above the maximum of 1"},
		{"a request above the default limit", "type: Container, default: {cpu: 1}", "requests: {cpu: 2}", "above its limit of 1"},
		{"the ratio itself", "type: Container, maxLimitRequestRatio: {cpu: 3}", "requests: {cpu: 100m}, limits: {cpu: 300m}", ""},
		{"above it", "type: Container, maxLimitRequestRatio: {cpu: 3}", "requests: {cpu: 100m}, limits: {cpu: 301m}", "at most 3 times"},
		{"a pod sums its containers", "type: Pod, max: {cpu: 1}", "limits: {cpu: 600m}", "limit of 1200m"},
		{"claims are not pods", "type: PersistentVolumeClaim, max: {storage: 1Gi}", "", ""},
	} {
		ranges := []corev1.LimitRange{parse[corev1.LimitRange](t, "spec: {limits: [{"+row.item+"}]}")}
		pod := parse[corev1.Pod](t, fmt.Sprintf("spec: {containers: [{name: a, resources: {%s}}, {name: b, resources: {%[1]s}}]}", row.resources))
		if faults := outsideLimits(withDefaults(pod, ranges), ranges); row.want == "" {
			assert.Empty(t, faults, row.reason)
		} else {
			assert.Contains(t, fmt.Sprint(faults), row.want, row.reason)
		}
	}
}

func TestQuotaSums(t *testing.T) {
	app := func(kind, spec string) manifest.Object { return objectOf(t, "apps/v1", kind, "web", spec) }
	create := func(object manifest.Object) Step { return Step{Object: object, Stage: StageObjects, Creates: true} }
	change := func(before, after manifest.Object) Step {
		return Step{Object: after, Stage: StageObjects, Trial: Trial{Before: before.Unstructured}}
	}
	job := func(name, cpu string) Step {
		return create(objectOf(t, "batch/v1", "Job", name, "parallelism: 5, "+template(cpu, "")))
	}
	two := app("Deployment", "replicas: 2, "+template("1", ""))
	withStatus := func(object manifest.Object, all, updated int64) manifest.Object {
		object.Object["status"] = map[string]any{"observedGeneration": int64(1), "replicas": all, "updatedReplicas": updated}
		return object
	}
	recreate := func(before, after manifest.Object) Step {
		step := change(before, after)
		step.Creates, step.Deletes = true, true
		return step
	}
	small := func(replicas string) manifest.Object {
		return app("Deployment", "replicas: "+replicas+", "+template("1m", ""))
	}
	const fits plan.Severity = ""
	for _, row := range []struct {
		reason, scope string
		steps         []Step
		pruned        []manifest.Object
		want          plan.Severity
	}{
		{reason: "exactly full", steps: []Step{create(two)}, want: fits},
		{reason: "two that fit alone", steps: []Step{create(two), create(app("StatefulSet", template("1m", "")))}, want: plan.SeverityError},
		{reason: "an init container counts by its peak", want: plan.SeverityError,
			steps: []Step{create(app("Deployment", template("1", "initContainers: [{name: init, resources: {requests: {cpu: 3}}}]")))}},
		{reason: "only growth counts", steps: []Step{change(two, app("Deployment", "replicas: 4, "+template("1", "")))}, want: fits},
		{reason: "the rollout's extra pod", steps: []Step{change(two, app("Deployment", "replicas: 2, "+template("2", "")))}, want: plan.SeverityWarning},
		{reason: "no extra pod", steps: []Step{change(two, app("Deployment", "replicas: 2, strategy: {type: Recreate}, "+template("2", "")))}, want: fits},
		{reason: "a recreated workload has no extra pod", steps: []Step{recreate(two, app("Deployment", "replicas: 2, "+template("2", "")))}, want: fits},
		{reason: "growth of a settled workload", steps: []Step{change(withStatus(small("2"), 2, 2), app("Deployment", "replicas: 3, "+template("1", "")))}, want: plan.SeverityError},
		{reason: "a stuck rollout's earlier pods may be all that is in use", want: plan.SeverityWarning,
			steps: []Step{change(withStatus(small("2"), 3, 1), app("Deployment", "replicas: 3, "+template("1", "")))}},
		{reason: "too big whatever a stuck rollout frees", want: plan.SeverityError,
			steps: []Step{change(withStatus(small("2"), 3, 1), app("Deployment", "replicas: 5, "+template("1", "")))}},
		{reason: "pods that never came free nothing", want: plan.SeverityWarning,
			steps: []Step{change(withStatus(app("Deployment", "replicas: 9, "+template("1", "")), 2, 2), app("Deployment", "replicas: 5, "+template("1", "")))}},
		{reason: "Jobs take turns", steps: []Step{job("a", "2"), job("b", "2"), create(two)}, want: fits},
		{reason: "one pod of a Job is too big", steps: []Step{job("a", "3")}, want: plan.SeverityError},
		{reason: "out of scope", scope: "scopes: [Terminating]", steps: []Step{job("a", "3")}, want: fits},
		{reason: "in scope", scope: "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [low]}]}",
			steps: []Step{create(app("Deployment", template("3", "priorityClassName: low")))}, want: plan.SeverityError},
		{reason: "a DaemonSet that may match no node", steps: []Step{create(app("DaemonSet", template("3", "nodeSelector: {kubernetes.io/os: windows}")))}, want: fits},
		{reason: "a pruned DaemonSet may free all", steps: []Step{create(app("Deployment", template("4", "")))},
			pruned: []manifest.Object{app("DaemonSet", template("1", ""))}, want: plan.SeverityWarning},
	} {
		quota := parse[corev1.ResourceQuota](t, "{spec: {hard: {cpu: 4}, "+row.scope+"}, status: {used: {cpu: 2}}}")
		checker := &Checker{Operation: Operation{Steps: row.steps, Pruned: row.pruned}, Secrets: &redact.Redactor{}}
		check := &podCheck{Checker: checker, name: "apps", workloads: checker.workloads(), live: policy{quotas: []corev1.ResourceQuota{quota}}}
		check.checkQuotas()
		got := fits
		for _, found := range check.findings {
			got += found.Severity
		}
		assert.Equal(t, row.want, got, "%s: %v", row.reason, check.findings)
	}
}

func TestALookupOfTheReleasesOwnObjectGoesByItsName(t *testing.T) {
	own := NeedsOf(manifest.ID{Kind: "Secret", Namespace: "apps", Name: "db"}, corev1.Resource("secrets"), "get")[0]
	lookup := Need{Permission: own.Permission, Purpose: "a lookup"}
	checker := &Checker{Actor: "you"}
	assert.Equal(t, "you may not get secrets; needed for Secret/apps/db", checker.describeGroup("secrets", []Need{own, lookup}).Message)
	lookup.Name = "other"
	assert.Contains(t, checker.describeGroup("secrets", []Need{own, lookup}).Message, "a lookup")
}

func TestRulesGrantExactlyTheRights(t *testing.T) {
	var all []Permission
	for _, namespace := range []string{"", "apps"} {
		for _, verb := range []string{"get", "patch", every} {
			for _, resource := range []string{"pods", "secrets", "jobs.batch"} {
				for _, name := range []string{"", "a", "b"} {
					all = append(all, Permission{Namespace: namespace, Verb: verb, Resource: schema.ParseGroupResource(resource), Name: name})
				}
			}
		}
	}
	for stride := 2; stride < len(all); stride++ {
		for start := range stride {
			rights := Rights{}
			for i := start; i < len(all); i += stride {
				rights[all[i]] = true
			}
			rules := rights.Rules()
			for _, p := range all {
				require.Equal(t, rights[p] || rights.hasBroader(p), p.coveredBy(slices.Concat(rules[""], rules[p.Namespace])), "%v in %v", p, rules)
			}
		}
	}
}

func TestStableDropsOnlyNamesThatChange(t *testing.T) {
	get := func(resource, name string) Permission {
		return Permission{Verb: "get", Resource: schema.GroupResource{Resource: resource}, Name: name}
	}
	joined := Stable(
		Rights{get("jobs", "run-1"): true, get("secrets", "db"): true},
		Rights{get("jobs", "run-2"): true, get("secrets", "db"): true, get("secrets", "upgrade-only"): true})
	assert.True(t, joined[get("jobs", "")])
	assert.False(t, joined[get("secrets", "")])
	assert.True(t, joined[get("secrets", "upgrade-only")])
}
