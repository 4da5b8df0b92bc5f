package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

const (
	restrictedPod       = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"
	restrictedContainer = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
	recordRights        = `{apiGroups: [""], resources: [secrets], verbs: [get, list, create, update]}`
)

// appYAML is a Deployment. pod and container are more of their fields, as the inside of a YAML flow map.
func appYAML(name string, replicas int, pod, container string) string {
	return metadataYAML("apps/v1", "Deployment", name, nil) + fmt.Sprintf(`spec:
  replicas: %d
  selector: {matchLabels: {app: %s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: main, image: "example.com/app:1", %[4]s }], %[3]s }
`, replicas, name, pod, container)
}

// findingsWith returns a plan's findings of one severity and code. An empty code matches any.
func findingsWith(release plan.Release, severity plan.Severity, code string) []plan.Finding {
	return slices.DeleteFunc(slices.Clone(release.Findings), func(f plan.Finding) bool {
		return f.Severity != severity || (code != "" && f.Code != code)
	})
}

// verdicts returns "CODE KIND/NAME" for each of a plan's findings of one severity.
func (h *harness) verdicts(release plan.Release, severity plan.Severity) []string {
	var verdicts []string
	for _, found := range findingsWith(release, severity, "") {
		verdicts = append(verdicts, found.Code+" "+strings.Replace(found.Object, "/"+h.namespace+"/", "/", 1))
	}
	return verdicts
}

// unwaited is a rollout that does not wait for its objects.
func (h *harness) unwaited(documents ...string) rollout {
	r := h.rolloutOf("1.0.0", documents...)
	r.spec = []string{"wait: None"}
	return r
}

func (h *harness) planOf(documents ...string) plan.Release {
	h.t.Helper()
	return h.planRelease(h.declare(h.unwaited(documents...)))
}

// enforce sets the namespace's Pod Security level, and waits until admission has it.
func (h *harness) enforce(level string) {
	h.t.Helper()
	h.patch("Namespace", h.namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: "+level+"}}")
	h.awaitPodVerdict("hostPID: true", false)
}

// awaitPodVerdict waits until the dry run of a pod with the given fields is accepted, or refused.
func (h *harness) awaitPodVerdict(fields string, accepted bool) {
	h.t.Helper()
	pods, err := parseObjects("{apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: app}], " + fields + "}}")
	require.NoError(h.t, err)
	h.waitFor("admission to follow", func() bool {
		_, err := h.resource("Pod").Create(h.t.Context(), pods[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return (err == nil) == accepted
	})
}

func TestPreflightNamesEachMissingPermissionOnce(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	chart := h.lifeChart()
	const roles, bindings = " roles.rbac.authorization.k8s.io", " rolebindings.rbac.authorization.k8s.io"
	planned := h.planRelease(h.declare(chart))
	assert.ElementsMatch(t, []string{
		"get secrets", "list secrets", "create secrets", "update secrets", "get services",
		"get configmaps", "create configmaps", "patch configmaps",
		"get serviceaccounts", "create serviceaccounts", "patch serviceaccounts", "delete serviceaccounts",
		"get" + roles, "create" + roles, "patch" + roles, "watch endpoints",
		"get" + bindings, "create" + bindings, "patch" + bindings, "bind clusterroles.rbac.authorization.k8s.io",
	}, namedRights(t, planned.Findings))
	assert.Len(t, h.audit(sandbox.Query{User: h.deployer(), Resource: "selfsubjectaccessreviews"}), 1)
	assert.Len(t, h.audit(sandbox.Query{User: h.deployer(), Resource: "selfsubjectrulesreviews"}), 1)
	h.skeg("apply", "-f", h.declare(chart)).fails("nothing was written")
	assert.Empty(t, h.writes("skeg", time.Time{}))
}

func TestPreflightAsksOnlyForTheVerbsOfTheOperation(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	declare := func(documents ...string) string {
		r := h.unwaited(documents...)
		r.spec = append(r.spec, "serviceAccountName: deployer")
		return h.declare(r)
	}
	h.skeg("apply", "-f", h.declare(h.unwaited(configMapYAML("settings", "size: small"), accountYAML("app"), claimYAML("data")))).ok()
	h.grant(h.deployer(), recordRights, `{apiGroups: [""], resources: [configmaps], verbs: [get, patch]}`,
		`{apiGroups: [""], resources: [serviceaccounts], verbs: [get]}`, `{apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}`)

	h.skeg("apply", "-f", declare(configMapYAML("settings", "size: large"), accountYAML("app"), claimYAML("data"))).ok()
	pruning := h.planRelease(declare(configMapYAML("settings", "size: large")))
	assert.Equal(t, []string{"delete serviceaccounts"}, namedRights(t, findingsWith(pruning, plan.SeverityError, "")), "the claim is kept")

	h.skeg("apply", "-f", h.declare(h.unwaited(configMapYAML("settings", "size: large"), appYAML("web", 0, "", "")))).ok()
	unread := h.planRelease(declare(configMapYAML("settings", "size: large")))
	assert.Equal(t, []string{"delete deployments.apps", "get deployments.apps"}, namedRights(t, findingsWith(unread, plan.SeverityError, "")))
}

func TestPreflightKnowsEscalateAndBind(t *testing.T) {
	t.Parallel()
	const (
		watching = `{apiGroups: [""], resources: [pods], verbs: [watch]}`
		subject  = "{kind: ServiceAccount, name: default}"
	)
	special := func(verbs string) string {
		return "{apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [planned, live], verbs: [" + verbs + "]}"
	}
	for name, row := range map[string]struct{ rules, missing []string }{
		"neither":                {missing: []string{"watch pods", "bind roles.rbac.authorization.k8s.io"}},
		"holding the rules":      {rules: []string{watching}},
		"escalate does not bind": {rules: []string{special("escalate")}, missing: []string{"watch pods", "bind roles.rbac.authorization.k8s.io"}},
		"bind does not escalate": {rules: []string{special("bind")}, missing: []string{"watch pods"}},
		"both":                   {rules: []string{special("escalate, bind")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			h.apply(roleYAML("Role", "live", watching))
			h.grant(h.deployer(), append(row.rules, recordRights, "{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create, patch]}")...)
			chart := h.rolloutOf("1.0.0", roleYAML("Role", "planned", watching),
				bindingYAML("RoleBinding", "planned", "Role/planned", subject), bindingYAML("RoleBinding", "live", "Role/live", subject))
			chart.spec = []string{"serviceAccountName: deployer"}
			assert.ElementsMatch(t, row.missing, namedRights(t, findingsWith(h.planRelease(h.declare(chart)), plan.SeverityError, "")))

			chart.spec = append(chart.spec, "preflight: {allow: [Forbidden]}")
			applied := h.skeg("apply", "-f", h.declare(chart))
			assert.Equal(t, len(row.missing) == 0, applied.code == 0, "the server must agree: %s", applied)
		})
	}
}

func TestPreflightPodSecurity(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old := appYAML("old", 1, "", "")
	h.skeg("apply", "-f", h.declare(h.unwaited(old))).ok()
	h.enforce("restricted")

	planned := h.planOf(old, appYAML("loose", 1, "", ""), appYAML("tight", 1, restrictedPod, restrictedContainer), appYAML("idle", 0, "", ""),
		jobYAML("migrate", sandbox.Succeed, hook("pre-upgrade", "")...), jobYAML("never", sandbox.Succeed, hook("pre-install", "")...),
		podYAML("bare", sandbox.Succeed), strings.Replace(appYAML("ancient", 1, "", ""), "apps/v1", "extensions/v1beta1", 1))
	assert.ElementsMatch(t, []string{
		"PodSecurityViolated Deployment/loose", "PodSecurityViolated Job/migrate", "PodSecurityViolated Pod/bare",
		"PodSecurityViolated Deployment/ancient", "APINotServed Deployment/ancient",
	}, h.verdicts(planned, plan.SeverityError))
	assert.Contains(t, h.verdicts(planned, plan.SeverityWarning), "PodSecurityViolated Deployment/idle")
	assert.Contains(t, fmt.Sprint(planned.Findings), "runAsNonRoot")

	relabelled := strings.Replace(old, "  name: old\n", "  name: old\n  labels: {tier: web}\n", 1)
	assert.False(t, h.planOf(relabelled).Blocked(), "its pods do not change")
	assert.True(t, h.planOf(appYAML("old", 2, "", "")).Blocked(), "one more pod would be refused")
}

func TestPreflightBelievesTheServerOverItsOwnRules(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.enforce("baseline")
	app := appYAML("web", 1, "hostPID: true", "")
	require.Equal(t, []string{"PodSecurityViolated Deployment/web"}, h.verdicts(h.planOf(app), plan.SeverityError))
	h.applyPolicy("Mutating", "pods", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostPID', value: false}]"}}]`)
	h.awaitPodVerdict("hostPID: true", true)
	h.skeg("apply", "-f", h.declare(h.rolloutOf("1.0.0", app))).ok()
}

func TestPreflightInANamespaceStillToCome(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	target := h.uniqueName()
	chart := h.unwaited(appYAML("web", 3, "", "envFrom: [{secretRef: {name: absent}}]"),
		metadataYAML("v1", "ResourceQuota", "small", nil)+`spec: {hard: {pods: "2"}}`,
		metadataYAML("v1", "LimitRange", "sizes", nil)+"spec: {limits: [{type: Pod, max: {cpu: 1}}]}")
	chart.spec = []string{"targetNamespace: " + target, "createNamespace: true", "namespaceMetadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}"}
	planned := h.planRelease(h.declare(chart))
	there := h.in(target)
	assert.ElementsMatch(t, []string{"PodSecurityViolated Deployment/web", "LimitRangeViolated Deployment/web", "QuotaExceeded ResourceQuota/small"},
		there.verdicts(planned, plan.SeverityError))
	assert.Equal(t, []string{"ReferenceMissing Deployment/web"}, there.verdicts(planned, plan.SeverityWarning))
	assert.Equal(t, []string{"DryRunUnavailable Namespace/" + target}, there.verdicts(planned, plan.SeverityUnchecked))
}

func TestPreflightQuotasAndLimits(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(metadataYAML("v1", "ResourceQuota", "team", nil) + `spec: {hard: {requests.cpu: "1", limits.memory: 8Gi, requests.storage: 1500Mi}}`)
	h.waitForField("ResourceQuota", "team", "0", "status.used.requests.cpu")
	sized := func(replicas int, cpu string) string {
		return appYAML("web", replicas, "", "resources: {requests: {cpu: "+cpu+"}}")
	}
	assert.Contains(t, fmt.Sprint(findingsWith(h.planOf(sized(1, "100m")), plan.SeverityError, "QuotaExceeded")), "container main must set limits.memory")

	h.apply(metadataYAML("v1", "LimitRange", "sizes", nil) + "spec: {limits: [{type: Container, default: {memory: 1Gi}, max: {memory: 2Gi}}]}")
	tooBig := h.planOf(appYAML("web", 1, "", "resources: {requests: {cpu: 1m}, limits: {memory: 3Gi}}"))
	assert.Equal(t, []string{"LimitRangeViolated Deployment/web"}, h.verdicts(tooBig, plan.SeverityError))

	over := h.unwaited(sized(3, "500m"), claimYAML("a"), claimYAML("b"))
	refused := findingsWith(h.planRelease(h.declare(over)), plan.SeverityError, "")
	require.Len(t, refused, 1)
	assert.Contains(t, refused[0].Message, "requests.cpu would be 1500m of 1")
	assert.Contains(t, refused[0].Message, "requests.storage would be 2Gi of 1500Mi")
	over.spec = append(over.spec, "preflight: {allow: [QuotaExceeded]}")
	assert.Equal(t, []string{"QuotaExceeded ResourceQuota/team"}, h.verdicts(h.planRelease(h.declare(over)), plan.SeverityWarning))

	h.skeg("apply", "-f", h.declare(h.rolloutOf("1.0.0", sized(2, "500m")))).ok()
	h.waitForField("ResourceQuota", "team", "1", "status.used.requests.cpu")
	assert.Empty(t, h.planOf(sized(2, "500m"), configMapYAML("more", "")).Findings, "a full quota does not hold up other changes")
	rolled := h.planOf(sized(2, "499m"))
	assert.False(t, rolled.Blocked())
	assert.Contains(t, fmt.Sprint(findingsWith(rolled, plan.SeverityWarning, "QuotaExceeded")), "extra pod")
	assert.False(t, h.planOf(strings.ReplaceAll(sized(2, "500m"), "web", "renamed")).Blocked(), "the pruned pods make room")
}

func TestPreflightReferences(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(configMapYAML("live", ""))
	web := appYAML("web", 1, "serviceAccountName: nobody, priorityClassName: unheard-of, volumes: [{name: data, persistentVolumeClaim: {claimName: lost}}]",
		"envFrom: [{configMapRef: {name: live}}, {configMapRef: {name: planned}}, {secretRef: {name: certificate}}, {secretRef: {name: extra, optional: true}}]")
	missing := func(release plan.Release, severity plan.Severity) []string {
		var names []string
		for _, found := range findingsWith(release, severity, "ReferenceMissing") {
			name, _, _ := strings.Cut(strings.TrimPrefix(found.Message, "it refers to "), ",")
			names = append(names, name[strings.LastIndex(name, "/")+1:])
		}
		return names
	}
	planned := h.planOf(web, configMapYAML("planned", ""), strings.Replace(claimYAML("data"), "spec: {", "spec: {storageClassName: marble, ", 1))
	assert.False(t, planned.Blocked())
	assert.ElementsMatch(t, []string{"nobody", "unheard-of", "lost", "certificate", "marble"}, missing(planned, plan.SeverityWarning))

	early := jobYAML("setup", sandbox.Succeed, hook("pre-install", "")...) + "          envFrom: [{configMapRef: {name: planned}}]\n"
	planned = h.planOf(web, configMapYAML("planned", ""), early)
	assert.Contains(t, fmt.Sprint(planned.Findings), "planned, which the release creates only after this hook has run")
	assert.Equal(t, []string{"certificate"}, missing(planned, plan.SeverityUnchecked), "the hook may create it")
}

func TestPreflightValidatesAgainstThePlannedCRD(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.removeAtEnd("CustomResourceDefinition", h.widgetCRD())
	crd := crdYAML(h.widgetGroup(), "Widget", `{type: object, required: [size, tier], properties: {
              size: {type: integer, format: int32, maximum: 9}, tier: {type: string, default: web}, note: {type: string},
              parts: {type: array, items: {type: string}}, more: {type: object, properties: {a: {type: string}}}, port: {x-kubernetes-int-or-string: true}}}`)
	good := h.widgetYAML("good", "size: 1, tier: null, port: http")
	bad := map[string]string{"typed": "size: large", "big": "size: 10", "empty": "", "stray": "size: 1, colour: red",
		"no-note": "size: 1, note: null", "no-parts": "size: 1, parts: null", "no-more": "size: 1, more: null"}
	documents, want := []string{crd, good}, []string{}
	for name, spec := range bad {
		documents, want = append(documents, h.widgetYAML(name, spec)), append(want, "InvalidObject Widget/"+name)
	}
	assert.ElementsMatch(t, want, h.verdicts(h.planOf(documents...), plan.SeverityError))

	h.skeg("apply", "-f", h.declare(h.unwaited(crd, good))).ok()
	for name, spec := range bad {
		assert.Error(t, h.tryApply(h.widgetYAML(name, spec)), "the server must agree on %s", name)
	}
	tighter := strings.Replace(crd, "maximum: 9", "maximum: 3", 1)
	assert.Equal(t, []string{"InvalidObject Widget/new"}, h.verdicts(h.planOf(tighter, good, h.widgetYAML("new", "size: 5")), plan.SeverityError))
	looser := strings.Replace(crd, "maximum: 9", "maximum: 99", 1)
	h.skeg("apply", "-f", h.declare(h.unwaited(looser, good, h.widgetYAML("new", "size: 5")))).ok()
}

func TestOperatorKeepsPolicyFromOutsidersAndGoesOnByItself(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	other := h.in(h.newNamespace())
	other.enforce("restricted")
	repo := h.newRepository()
	repo.add(h.writeChart("app", "1.0.0", templates(appYAML("web", 1, "", ""))))
	h.startOperator()
	h.applyRelease("web", repo.chart("app", "1.0.0"), "serviceAccountName: deployer", "targetNamespace: "+other.namespace, "interval: 1s", "wait: None")
	blockedBy := func(code string) *skegv1.HelmRelease {
		return h.waitForRelease("web", func(release *skegv1.HelmRelease) bool {
			return strings.Contains(fmt.Sprint(release.Status.Findings), code)
		})
	}
	assert.NotContains(t, fmt.Sprint(blockedBy("Forbidden").Status), "restricted")
	assert.Empty(t, h.audit(sandbox.Query{User: h.user("operator"), Resource: "resourcequotas"}))

	other.grant(h.deployer(), recordRights, "{apiGroups: [apps], resources: [deployments], verbs: [get, create, patch]}")
	assert.Contains(t, fmt.Sprint(blockedBy("PodSecurityViolated").Status), "restricted", "the account itself may not read the namespace")
	h.patch("Namespace", other.namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}")
	h.waitForReady("web", 1)
	assert.True(t, other.exists("Deployment", "web"))
}

func TestPreflightSaysWhatItCouldNotRead(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.enforce("restricted")
	user := "narrow@" + h.id
	h.grant(user, recordRights, "{apiGroups: [apps], resources: [deployments], verbs: [get, create, patch]}")
	planned := h.as(user).planAsTenant(h.declare(h.unwaited(appYAML("web", 1, "", "envFrom: [{configMapRef: {name: settings}}]"))))
	assert.False(t, planned.Blocked())
	for _, subject := range []string{"Pod Security", "resourcequotas", "limitranges", "ConfigMap/" + h.namespace + "/settings"} {
		assert.Contains(t, fmt.Sprint(findingsWith(planned, plan.SeverityUnchecked, "")), subject)
	}

	// A cluster's default level is found in the same way, since it too shows in no label.
	h.grant(user, `{apiGroups: [""], resources: [pods], verbs: [create]}`)
	planned = h.as(user).planAsTenant(h.declare(h.unwaited(appYAML("a", 1, "", ""), appYAML("b", 1, "", ""), appYAML("c", 1, restrictedPod, restrictedContainer))))
	assert.Equal(t, []string{"PodSecurityViolated Deployment/a", "PodSecurityViolated Deployment/b"}, h.verdicts(planned, plan.SeverityError))
}

func TestPreflightCostsAnAdminFewRequests(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	extra := func(documents ...string) []string {
		began := time.Now()
		assert.Empty(t, h.planOf(documents...).Findings)
		var requests []string
		for _, request := range h.audit(sandbox.Query{User: h.user("skeg"), Since: began}) {
			if !slices.Contains([]string{"", "secrets", "configmaps", "deployments", "roles"}, request.Resource) {
				requests = append(requests, request.Verb+" "+request.Resource)
			}
		}
		return requests
	}
	// The first read of the namespace is the planner's own.
	base := []string{"get namespaces", "create selfsubjectaccessreviews"}
	assert.Equal(t, append(base, "list resourcequotas"), extra(configMapYAML("settings", ""), roleYAML("Role", "reader", `{apiGroups: [""], resources: [pods], verbs: [get, list]}`)))
	assert.Equal(t, append(base, "get namespaces", "list resourcequotas", "list limitranges", "create pods"),
		extra(appYAML("a", 1, "", ""), appYAML("b", 1, "", ""), appYAML("c", 1, "", "")))
}
