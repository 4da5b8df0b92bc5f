package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/plan"
)

// TestLeastRightsOnOwnCluster has a sandbox of its own, since its CRDs, APIService and SCCs concern the whole cluster.
func TestLeastRightsOnOwnCluster(t *testing.T) {
	t.Parallel()
	own := newHarnessWithOwnSandbox(t, sandbox.Options{}).cluster
	t.Run("charts", func(t *testing.T) {
		// A later round needs an earlier one's CRD, cannot stand beside one of its charts, or breaks discovery.
		later := []string{"prometheus-pushgateway-3.8.0.tgz", "aws-load-balancer-controller-3.5.0.tgz", "metrics-server-3.13.1.tgz"}
		charts := realCharts(t)
		for _, second := range []bool{false, true} {
			t.Run(fmt.Sprint("second=", second), func(t *testing.T) {
				for _, chart := range charts {
					if chart.name != "workflow" && slices.Contains(later, chart.file) == second {
						t.Run(strings.TrimSuffix(chart.file, ".tgz"), func(t *testing.T) {
							if !chart.hasTrait("apiservice") {
								t.Parallel()
							}
							liveOnLeastRights(harnessOn(t, own), chart)
						})
					}
				}
			})
		}
	})
	t.Run("openshift", func(t *testing.T) {
		harnessOn(t, own).apply(sccAPIYAML())
		t.Run("workflow", func(t *testing.T) { planWorkflow(harnessOn(t, own)) })
		t.Run("accounts", func(t *testing.T) { judgeAccounts(harnessOn(t, own)) })
	})
}

func liveOnLeastRights(h *harness, chart realChart) {
	t, install := h.t, chart.install
	install.spec = []string{"wait: None"}
	switch chart.name {
	case "traefik":
		assert.Contains(t, fmt.Sprint(findingsWith(h.planRelease(h.declare(install)), plan.SeverityWarning, "ReferenceMissing")), "PersistentVolumeClaim/", "its hook would hang")
		install.skipHooks = true
	case "jupyterhub":
		install.values = "hub: {password: example}" // The chart refuses any upgrade without it.
	}
	asAdmin := h.planRelease(h.declare(install))
	assert.Empty(t, findingsWith(asAdmin, plan.SeverityError, ""))
	assert.Empty(t, findingsWith(asAdmin, plan.SeverityWarning, "ReferenceMissing"))

	install.spec = append(install.spec, "serviceAccountName: deployer")
	file := h.declare(install)
	refused := findingsWith(h.planRelease(file), plan.SeverityError, "")
	for _, found := range refused {
		assert.Regexp(t, missingRight, found.Message, "every error is a missing permission")
	}
	h.applyRBAC(file, "--required-only")

	began := time.Now()
	h.skeg("apply", "-f", file).ok()
	named := namedRights(t, refused)
	for _, write := range h.writes("skeg", began) {
		require.Equal(t, h.deployer(), write.As)
		assert.Contains(t, named, strings.TrimSuffix(write.Verb+" "+write.Resource+"."+write.Group, "."), "the first plan names what the install uses")
	}
	install.values = withAnnotation(t, install.values, annotationsPath(chart.name))
	h.skeg("apply", "-f", h.declare(install)).ok()
	h.skeg("rollback", "-f", file).ok()
	assert.Equal(t, []string{"superseded", "superseded", "deployed"}, h.statuses(releaseName))
	assert.NotContains(t, h.skeg("delete", "-f", file).ok().output(), "cannot tell")
	assert.Empty(t, h.records(releaseName))
}

// sccAPIYAML stands in for OpenShift's API and the default SCCs that the tests meet. Nothing enforces them.
func sccAPIYAML() string {
	const (
		volumes  = "configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret"
		tight    = "allowPrivilegeEscalation: false, allowedCapabilities: [NET_BIND_SERVICE], requiredDropCapabilities: [ALL], seccompProfiles: [runtime/default]"
		fixedIDs = "runAsUser: {type: MustRunAsRange}, fsGroup: {type: MustRunAs}, seLinuxContext: {type: MustRunAs}"
		anyIDs   = "runAsUser: {type: RunAsAny}, fsGroup: {type: RunAsAny}, seLinuxContext: {type: MustRunAs}"
		network  = "allowHostNetwork: true, allowHostPorts: true"
	)
	documents := []string{`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: securitycontextconstraints.security.openshift.io}
spec:
  group: security.openshift.io
  scope: Cluster
  names: {kind: SecurityContextConstraints, plural: securitycontextconstraints}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`}
	for name, fields := range map[string][]string{
		"restricted-v2":    {volumes, fixedIDs, tight},
		"restricted":       {volumes, fixedIDs},
		"nonroot-v2":       {volumes, "runAsUser: {type: MustRunAsNonRoot}, fsGroup: {type: RunAsAny}, seLinuxContext: {type: MustRunAs}", tight},
		"anyuid":           {volumes, anyIDs, "priority: 10"},
		"hostnetwork-v2":   {volumes, fixedIDs, tight, network},
		"hostmount-anyuid": {volumes + ", hostPath, nfs", anyIDs},
		"hostaccess":       {volumes + ", hostPath", fixedIDs, network, "allowHostPID: true, allowHostIPC: true"},
		"privileged": {`"*"`, "runAsUser: {type: RunAsAny}, fsGroup: {type: RunAsAny}, seLinuxContext: {type: RunAsAny}", network,
			`allowHostPID: true, allowHostIPC: true, allowPrivilegedContainer: true, allowedCapabilities: ["*"], seccompProfiles: ["*"]`},
	} {
		documents = append(documents,
			fmt.Sprintf("{apiVersion: security.openshift.io/v1, kind: SecurityContextConstraints, metadata: {name: %s}, volumes: [%s], %s}",
				name, fields[0], strings.Join(fields[1:], ", ")),
			roleYAML("ClusterRole", "system:openshift:scc:"+name,
				"{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [use], resourceNames: ["+name+"]}"))
	}
	return joinYAML(append(documents,
		bindingYAML("ClusterRoleBinding", "restricted-v2", "ClusterRole/system:openshift:scc:restricted-v2", "{kind: Group, name: 'system:authenticated'}"))...)
}

// neededSCCs maps each account that a plan finds wanting to the SCC that it names.
func neededSCCs(release plan.Release) map[string]string {
	needed := map[string]string{}
	for _, found := range findingsWith(release, plan.SeverityError, "SCCDenied") {
		_, rest, _ := strings.Cut(found.Message, "it needs the SCC ")
		needed[found.Object[strings.LastIndex(found.Object, "/")+1:]], _, _ = strings.Cut(rest, " ")
	}
	return needed
}

// printedSCCs is neededSCCs for the output of skeg rbac.
func printedSCCs(t *testing.T, output string) map[string]string {
	t.Helper()
	objects, err := parseObjects(output)
	require.NoError(t, err)
	printed := map[string]string{}
	for _, object := range objects {
		if _, account, forSCC := strings.Cut(object.GetName(), ":scc:"); forSCC && object.GetKind() == "Role" {
			printed[account] = field(object, "rules.0.resourceNames.0")
		}
	}
	return printed
}

func planWorkflow(h *harness) {
	t := h.t
	charts := realCharts(t)
	file := h.declare(charts[slices.IndexFunc(charts, func(chart realChart) bool { return chart.name == "workflow" })].install)
	// The admins of OpenShift 3 could not create DaemonSets. The chart renders its roles only where RBAC's beta API is served.
	tenant := h.asNamespaceAdmin("daemonsets")

	planned := tenant.planAsTenant(file)
	removed := findingsWith(planned, plan.SeverityError, "APINotServed")
	assert.Contains(t, fmt.Sprint(removed), "does not serve DaemonSet in extensions/v1beta1")
	assert.Contains(t, fmt.Sprint(removed), "writes it as apps/v1")
	named := namedRights(t, findingsWith(planned, plan.SeverityError, "Forbidden"))
	assert.Equal(t, []string{"create daemonsets.apps", "get daemonsets.apps", "patch daemonsets.apps"}, named)
	needed := neededSCCs(planned)
	assert.Equal(t, map[string]string{
		"default": "hostnetwork-v2", "deis-controller": "hostmount-anyuid", "deis-logger-fluentd": "hostmount-anyuid", "deis-monitor-telegraf": "hostmount-anyuid",
	}, needed)
	assert.Contains(t, fmt.Sprint(planned.Findings), "default SCCs")

	tenant.skeg("apply", "-f", file, "--no-global-values").fails("nothing was written")
	assert.Empty(t, tenant.writes("skeg", time.Time{}))
	assert.Equal(t, needed, neededSCCs(h.planRelease(file)), "an admin's own SCCs do not count, and the cluster's agree with the defaults")
	assert.Equal(t, needed, printedSCCs(t, h.skeg("rbac", "-f", file).ok().stdout))
}

func judgeAccounts(h *harness) {
	t := h.t
	h.patch("Namespace", h.namespace, `metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000650000/10000}}`)
	var documents []string
	for account, spec := range map[string]string{
		"plain":    "securityContext: {}",
		"in-range": "securityContext: {runAsUser: 1000650001}",
		"fixed":    "securityContext: {runAsUser: 1001}",
		"root":     "securityContext: {runAsUser: 0}",
		"network":  "hostNetwork: true",
		"bound":    "hostPID: true",
	} {
		documents = append(documents, accountYAML(account), appYAML(account, 1, "serviceAccountName: "+account+", "+spec, ""))
	}
	documents = append(documents, bindingYAML("RoleBinding", "bound", "ClusterRole/system:openshift:scc:hostaccess", "{kind: ServiceAccount, name: bound}"))
	file := h.declare(h.rolloutOf("1.0.0", documents...))

	want := map[string]string{"fixed": "nonroot-v2", "root": "anyuid", "network": "hostnetwork-v2"}
	assert.Equal(t, want, neededSCCs(h.planRelease(file)))
	output := h.skeg("rbac", "-f", file).ok().stdout
	assert.Equal(t, want, printedSCCs(t, output))
	h.apply(output)
	h.waitFor("the SCCs to be usable", func() bool { return !h.planRelease(file).Blocked() })
}
