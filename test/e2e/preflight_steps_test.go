package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

func frozenYAML(value string, annotations ...string) string {
	return configMapYAML("frozen", "value: "+value, annotations...) + "immutable: true\n"
}

func TestPreflightDoubtsAnImmutableFieldOnlyIfAHookMayDelete(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.skeg("apply", "-f", h.declare(h.unwaited(frozenYAML("old")))).ok()
	before := hook("pre-upgrade", "")
	withHookThatMay := func(verb string) plan.Release {
		return h.planOf(frozenYAML("new"), jobYAML("work", sandbox.Succeed, before...),
			metadataYAML("rbac.authorization.k8s.io/v1", "Role", "hook", before)+`rules: [{apiGroups: [""], resources: [configmaps], verbs: [`+verb+"]}]",
			metadataYAML("rbac.authorization.k8s.io/v1", "RoleBinding", "hook", before)+
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hook}\nsubjects: [{kind: ServiceAccount, name: default}]")
	}
	const verdict = "ImmutableField ConfigMap/frozen"
	assert.Equal(t, []string{verdict}, h.verdicts(withHookThatMay("get"), plan.SeverityError))
	doubted := withHookThatMay("delete")
	assert.False(t, doubted.Blocked())
	assert.Contains(t, h.verdicts(doubted, plan.SeverityUnchecked), verdict)

	h.grant("system:serviceaccount:"+h.namespace+":default", `{apiGroups: [""], resources: [configmaps], verbs: [delete]}`)
	assert.False(t, withHookThatMay("get").Blocked(), "a grant from outside the release counts")
}

func TestPreflightFollowsANodePort(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	service := func(name, port string, annotations ...string) string {
		if port == "" {
			return metadataYAML("v1", "Service", name, annotations) + "spec: {type: ClusterIP, ports: [{port: 80}]}"
		}
		return metadataYAML("v1", "Service", name, annotations) + "spec: {type: NodePort, ports: [{port: 80, nodePort: " + port + "}]}"
	}
	// The server hands out the lowest ports of its range last.
	const moving, fixed = "30041", "30042"
	h.removeAtEnd("Service", "a")
	h.removeAtEnd("Service", "hook")
	replaced := service("hook", fixed, hook("pre-install,pre-upgrade", "")...)
	h.skeg("apply", "-f", h.declare(h.unwaited(service("a", moving), service("b", ""), replaced))).ok()
	assert.Equal(t, []string{"InvalidObject Service/b"}, h.verdicts(h.planOf(service("a", moving), service("b", moving)), plan.SeverityError))
	assert.Empty(t, h.verdicts(h.planOf(service("a", ""), service("b", moving), replaced), plan.SeverityError))
	h.skeg("apply", "-f", h.declare(h.unwaited(service("a", ""), service("b", moving), replaced))).ok()
	h.removeAtEnd("Service", "b")
	assert.Equal(t, moving, field(h.get("Service", "b"), "spec.ports.0.nodePort"))
}

func TestPreflightJudgesClaimTemplatesAndObjectCounts(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(joinYAML(claimYAML("data-kept-0"),
		metadataYAML("v1", "LimitRange", "sizes", nil)+"spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi}}]}",
		metadataYAML("v1", "ResourceQuota", "few", nil)+`spec: {hard: {count/roles.rbac.authorization.k8s.io: "1"}}`))
	database := func(name, size string) string {
		return workloadYAML("StatefulSet", name, sandbox.Succeed) +
			"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: " + size + "}}}}]\n"
	}
	assert.Equal(t, []string{"LimitRangeViolated StatefulSet/big"},
		h.verdicts(h.planOf(database("big", "8Gi"), database("exact", "1Gi"), database("kept", "8Gi")), plan.SeverityError))
	assert.Contains(t, h.verdicts(h.planOf(roleYAML("Role", "a"), roleYAML("Role", "b")), plan.SeverityError), "QuotaExceeded ResourceQuota/few")
}

func TestPreflightKnowsTheVerbsOfTestsAndRecreation(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	steady := appYAML("web", 0, "", "envFrom: [{secretRef: {name: absent}}]")
	h.skeg("apply", "-f", h.declare(h.unwaited(frozenYAML("old"), steady))).ok()
	h.grant(h.deployer(), recordRights, `{apiGroups: [""], resources: [configmaps], verbs: [get, patch]}`,
		"{apiGroups: [apps], resources: [deployments], verbs: [get]}", "{apiGroups: [batch], resources: [jobs], verbs: [get, create, patch]}")
	chart := h.unwaited(frozenYAML("new"), steady, jobYAML("work", sandbox.Succeed, hook("pre-upgrade", "")...), podYAML("test", sandbox.Succeed, hook("test", "")...))
	chart.spec = append(chart.spec, "serviceAccountName: deployer", "test: {enable: true}", "recreate: [{kind: ConfigMap}]")
	planned := h.planRelease(h.declare(chart))
	assert.ElementsMatch(t, []string{"create configmaps", "delete configmaps", "create pods", "get pods", "patch pods"},
		namedRights(t, findingsWith(planned, plan.SeverityError, "")), "the unchanged Deployment is only read")
	assert.Empty(t, h.verdicts(planned, plan.SeverityWarning))
}

func TestRBACCoversLaterUpgradesTestsRecreationAndBackups(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.rolloutOf("1.0.0", frozenYAML("old", "helm.sh/resource-policy: keep"),
		strings.Replace(h.widgetCRDYAML("size"), "metadata:\n", "metadata:\n  annotations: {helm.sh/resource-policy: keep}\n", 1),
		`{{ if .Release.IsUpgrade }}`+jobYAML("migrate-{{ .Release.Revision }}", sandbox.Succeed)+`{{ end }}`,
		podYAML("test", sandbox.Succeed, hook("test", "")...))
	chart.skipHooks, chart.spec = true, []string{"serviceAccountName: deployer", "test: {enable: true}", "recreate: [{kind: ConfigMap}]"}
	h.applyRBAC(h.declare(chart), "--required-only")
	assert.True(t, h.may(h.deployer(), "create", "batch", "jobs", "migrate-9"))
	assert.True(t, h.may(h.deployer(), "delete", "", "pods", "test"))
	assert.False(t, h.may(h.deployer(), "delete", "", "pods", "other"))
	assert.True(t, h.may(h.deployer(), "delete", "", "configmaps", "frozen"))
	assert.True(t, h.may(h.deployer(), "list", h.widgetGroup(), "widgets", ""))
	assert.False(t, h.may(h.deployer(), "delete", "apiextensions.k8s.io", "customresourcedefinitions", h.widgetCRD()))
}

func TestPreflightRaisesNoAlarmOverWhatADependencyBrings(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	target := h.uniqueName()
	base := h.rolloutOf("1.0.0", h.widgetCRDYAML("size"), metadataYAML("v1", "Namespace", target, nil))
	app := h.rolloutOf("2.0.0", h.widgetYAML("one", "size: small"), appYAML("web", 1, "", "envFrom: [{secretRef: {name: shared}}]"))
	releases := h.plan("-f", h.writeRelease("base", localChart(base.chart)),
		"-f", h.writeRelease("app", localChart(app.chart), "targetNamespace: "+target, "dependsOn: [{name: base}]")).Releases
	assert.Len(t, releases, 2)
	for _, release := range releases {
		assert.Empty(t, h.verdicts(release, plan.SeverityError))
		assert.Empty(t, h.verdicts(release, plan.SeverityWarning))
	}
}
