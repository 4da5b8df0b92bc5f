package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

var missingRight = regexp.MustCompile(`may not ((?:\S+, )*\S+) (\S+) (?:cluster-wide|in namespace)`)

// namedRights returns "VERB RESOURCE" for each permission that the findings name.
func namedRights(t *testing.T, findings []plan.Finding) []string {
	t.Helper()
	var named []string
	for _, found := range findings {
		match := missingRight.FindStringSubmatch(found.Message)
		require.NotNil(t, match, "%v", found)
		for verb := range strings.SplitSeq(match[1], ", ") {
			named = append(named, verb+" "+match[2])
		}
	}
	return named
}

func (h *harness) deployer() string { return "system:serviceaccount:" + h.namespace + ":deployer" }

// may asks the server whether a user has a permission in h.namespace.
func (h *harness) may(user, verb, group, resource, name string) bool {
	h.t.Helper()
	review, err := h.client.AuthorizationV1().SubjectAccessReviews().Create(h.t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: h.namespace, Verb: verb, Group: group, Resource: resource, Name: name,
		}},
	}, metav1.CreateOptions{})
	require.NoError(h.t, err)
	return review.Status.Allowed
}

// grant gives a user rules in h.namespace, and waits until the server's cache has them.
// It serves as a barrier for the roles and bindings written before, since each kind reaches that cache in order.
func (h *harness) grant(user string, rules ...string) {
	h.t.Helper()
	name := h.uniqueName()
	marker := func(kind string) string {
		return "{apiGroups: [example.com], resources: [markers], verbs: [get], resourceNames: [" + name + kind + "]}"
	}
	subject := "{kind: User, name: '" + user + "'}"
	h.apply(joinYAML(
		roleYAML("Role", name, append(rules, marker("role"))...), bindingYAML("RoleBinding", name, "Role/"+name, subject),
		roleYAML("ClusterRole", name, marker("cluster")), bindingYAML("ClusterRoleBinding", name, "ClusterRole/"+name, subject),
	))
	h.waitFor("the grant to take effect", func() bool {
		return h.may(user, "get", "example.com", "markers", name+"role") && h.may(user, "get", "example.com", "markers", name+"cluster")
	})
}

// applyRBAC applies what skeg rbac prints for a file, and returns that.
func (h *harness) applyRBAC(file string, flags ...string) string {
	h.t.Helper()
	output := h.skeg(append([]string{"rbac", "-f", file}, flags...)...).ok().stdout
	h.apply(output)
	h.grant(h.deployer())
	return output
}

// asNamespaceAdmin acts with the rules of the role admin in h.namespace, less those for one resource.
func (h *harness) asNamespaceAdmin(except string) *harness {
	h.t.Helper()
	admin, err := h.client.RbacV1().ClusterRoles().Get(h.t.Context(), "admin", metav1.GetOptions{})
	require.NoError(h.t, err)
	var rules []string
	for _, rule := range admin.Rules {
		if rule.Resources = slices.DeleteFunc(rule.Resources, func(name string) bool { return name == except }); len(rule.Resources) > 0 {
			rules = append(rules, ruleYAML(h.t, rule))
		}
	}
	user := "tenant@" + h.id
	h.grant(user, rules...)
	return h.as(user)
}

func ruleYAML(t *testing.T, rule rbacv1.PolicyRule) string {
	t.Helper()
	flow, err := json.Marshal(rule)
	require.NoError(t, err)
	return string(flow)
}

// planAsTenant is planRelease for a user who may not read the operator's settings.
func (h *harness) planAsTenant(file string) plan.Release {
	h.t.Helper()
	return h.plan("-f", file, "--no-global-values").Releases[0]
}

func accountYAML(name string, annotations ...string) string {
	return metadataYAML("v1", "ServiceAccount", name, annotations)
}

func roleYAML(kind, name string, rules ...string) string {
	return metadataYAML("rbac.authorization.k8s.io/v1", kind, name, nil) + "rules: [" + strings.Join(rules, ", ") + "]\n"
}

// bindingYAML takes the role as Kind/name.
func bindingYAML(kind, name, role, subject string) string {
	roleKind, roleName, _ := strings.Cut(role, "/")
	return metadataYAML("rbac.authorization.k8s.io/v1", kind, name, nil) +
		fmt.Sprintf("roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: '%s'}\nsubjects: [%s]\n", roleKind, roleName, subject)
}

// lifeChart has one of each thing that takes a right of its own.
func (h *harness) lifeChart() rollout {
	r := h.rolloutOf("1.0.0",
		configMapYAML("settings", `size: "{{ .Values.size }}", seen: "{{ len (lookup "v1" "Service" .Release.Namespace "peer") }}"`),
		roleYAML("Role", "reader", `{apiGroups: [""], resources: [endpoints], verbs: [watch]}`),
		bindingYAML("RoleBinding", "reader", "ClusterRole/view", "{kind: ServiceAccount, name: default}"),
		accountYAML("setup", hook("pre-install", "hook-succeeded")...),
	)
	r.spec = []string{"serviceAccountName: deployer"}
	return r
}

func TestEveryPrintedVerbIsNeeded(t *testing.T) {
	t.Parallel()
	const printed = 24
	for index := -1; index < printed; index++ {
		t.Run(fmt.Sprint(index), func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			chart := h.lifeChart()
			file := h.declare(chart)
			objects, err := parseObjects(h.skeg("rbac", "-f", file, "--required-only").ok().stdout)
			require.NoError(t, err)
			require.Len(t, objects, 3, "the account, a Role and its binding, and nothing cluster-wide")
			var role rbacv1.Role
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[1].Object, &role))
			var rules []string
			for _, rule := range role.Rules {
				require.Len(t, rule.Resources, 1)
				for _, verb := range rule.Verbs {
					single := rule
					single.Verbs = []string{verb}
					rules = append(rules, ruleYAML(t, single))
				}
			}
			require.Len(t, rules, printed)
			if index < 0 {
				h.grant(h.deployer(), rules...)
				assert.Nil(t, firstFailure(h, chart))
				return
			}
			taken := rules[index]
			h.grant(h.deployer(), slices.Delete(rules, index, index+1)...)
			failure := firstFailure(h, chart)
			require.NotNil(t, failure, "every step works without %s", taken)
			assert.Contains(t, failure.stderr, "nothing was written", "without %s the plan must foresee it: %s", taken, failure)
		})
	}
}

// firstFailure installs and uninstalls. Upgrades and rollbacks, which TestLeastRightsCoverTheWholeLife runs, use no other verb.
func firstFailure(h *harness, chart rollout) *result {
	for _, command := range []string{"apply", "delete"} {
		if run := h.skeg(command, "-f", h.declare(chart)); run.code != 0 {
			return &run
		}
	}
	return nil
}

func TestLeastRightsCoverTheWholeLife(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	target := h.uniqueName()
	chart := h.rolloutOf("1.0.0",
		configMapYAML("settings", `size: "{{ .Values.size }}"`), appYAML("web", 1, "", ""), h.widgetCRDYAML("size"), h.widgetYAML("one", "size: small"),
		`{{ if .Values.size }}`+accountYAML("dropped")+`{{ end }}`,
		`{{ if .Release.IsUpgrade }}`+claimYAML("later")+`{{ end }}`,
		jobYAML("migrate-{{ .Release.Revision }}", sandbox.Succeed, hook("pre-upgrade,pre-rollback,pre-delete", "hook-succeeded")...),
		podYAML("test", sandbox.Succeed, hook("test", "")...),
	)
	chart.values = "size: small"
	chart.spec = []string{"serviceAccountName: deployer", "targetNamespace: " + target, "createNamespace: true", "maxHistory: 2", "namespaceMetadata: {labels: {team: a}}"}
	file := h.declare(chart)

	assert.Subset(t, namedRights(t, findingsWith(h.planRelease(file), plan.SeverityError, "")), []string{"create namespaces", "get namespaces", "create " + h.widgetCRD()})

	reader := "reader@" + h.id
	h.apply(bindingYAML("ClusterRoleBinding", h.id, "ClusterRole/view", "{kind: User, name: '"+reader+"'}"))
	h.grant(reader)
	printed := h.as(reader).skeg("rbac", "-f", file, "--no-global-values").ok()
	assert.Contains(t, printed.stderr, "records may not be read")
	for _, request := range h.audit(sandbox.Query{User: reader}) {
		assert.Contains(t, []string{"get", "list"}, request.Verb)
		assert.Empty(t, request.As)
	}
	assert.NotContains(t, printed.stdout, "*")
	required, optional, _ := strings.Cut(printed.stdout, "optional, only to explain")
	assert.NotContains(t, required, "- pods")
	assert.Contains(t, optional, "pods/log")

	assert.Equal(t, printed.stdout, h.applyRBAC(file), "the output does not depend on who asks")
	assert.Equal(t, "a", h.get("Namespace", target).GetLabels()["team"])
	there := h.in(target)
	assert.False(t, there.may(h.deployer(), "patch", "apps", "deployments", "other"), "stable names are listed")
	assert.True(t, there.may(h.deployer(), "patch", "batch", "jobs", "migrate-9"), "a name that changes is not")

	h.skeg("apply", "-f", file).ok()
	there.remove("ConfigMap", "settings")
	assert.Contains(t, h.skeg("apply", "-f", file).ok().stdout, "repair complete")
	chart.values = ""
	h.applyRBAC(h.declare(chart))
	h.skeg("apply", "-f", file).ok()
	assert.False(t, there.exists("ServiceAccount", "dropped"))
	h.skeg("rollback", "-f", file).ok()
	assert.True(t, there.exists("ServiceAccount", "dropped"), "the rights cover what only a stored revision has")
	h.skeg("delete", "-f", file).ok()
	assert.Empty(t, there.records(releaseName))
}

func TestRBACNamesTheAccount(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	file := h.declare(h.rolloutOf("1.0.0", configMapYAML("settings", "")))
	assert.Contains(t, h.skeg("rbac", "-f", file).ok().stderr, "set spec.serviceAccountName to rel-deployer")
	h.skeg("rbac", "-f", file, "--service-account", "apps:ci").fails("--service-account", "without a namespace")
	lists, err := parseObjects(h.skeg("rbac", "-f", file, "--service-account", "default", "-o", "json").ok().stdout)
	require.NoError(t, err)
	assert.Equal(t, "Role", field(lists[0], "items.0.kind"), "an account that exists is not printed")
	assert.Equal(t, "default", field(lists[0], "items.1.subjects.0.name"))
	assert.Empty(t, h.writes("skeg", time.Time{}))
}
