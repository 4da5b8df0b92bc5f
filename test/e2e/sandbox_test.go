package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

func TestSandboxRunsWorkloads(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(joinYAML(
		deploymentYAML("web", sandbox.Succeed),
		workloadYAML("DaemonSet", "agent", sandbox.Succeed),
		workloadYAML("StatefulSet", "db", sandbox.Succeed),
		jobYAML("job", sandbox.Succeed),
		podYAML("never", sandbox.Succeed),
		strings.Replace(podYAML("on-failure", sandbox.Succeed), "Never", "OnFailure", 1),
		claimYAML("data"),
		"{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
	))

	h.waitForField("Deployment", "web", "1", "status", "availableReplicas")
	h.waitForField("DaemonSet", "agent", strconv.Itoa(sandbox.Nodes), "status", "numberAvailable")
	h.waitForField("StatefulSet", "db", "1", "status", "readyReplicas")
	h.waitForField("Job", "job", "1", "status", "succeeded")
	h.waitForField("Pod", "never", "Succeeded", "status", "phase")
	h.waitForField("Pod", "on-failure", "Succeeded", "status", "phase")
	h.waitForField("Service", "front", "192.0.2.1", "status", "loadBalancer", "ingress", "0", "ip")
	claim := h.waitForField("PersistentVolumeClaim", "data", "Bound", "status", "phase")

	h.remove("PersistentVolumeClaim", "data")
	h.remove("Deployment", "web")
	h.waitUntilGone("PersistentVolume", field(claim, "spec", "volumeName"))
	h.waitFor("the pods to be collected", func() bool { return len(h.list("Pod", "app=web")) == 0 })
}

func TestSandboxPlaysOutcomes(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(joinYAML(
		jobYAML("fails", sandbox.Fail),
		podYAML("fails", sandbox.Fail),
		podYAML("no-image", sandbox.ImagePullFailure),
		workloadYAML("StatefulSet", "db", sandbox.Succeed),
	))
	exitCode := strconv.Itoa(sandbox.FailureExitCode)
	const container = "status.containerStatuses.0"

	h.waitForObject("Job", "fails", func(job *unstructured.Unstructured) bool { return conditionStatus(job, "Failed") == "True" })
	pod := h.waitForField("Pod", "fails", "Failed", "status", "phase")
	assert.Equal(t, exitCode, field(pod, container, "state.terminated.exitCode"))
	pod = h.waitForField("Pod", "no-image", "ImagePullBackOff", container, "state.waiting.reason")
	assert.Equal(t, "Pending", field(pod, "status", "phase"))

	h.waitForField("StatefulSet", "db", "1", "status", "availableReplicas")
	h.setOutcome("db-0", sandbox.CrashLoop)
	pod = h.waitForField("Pod", "db-0", "CrashLoopBackOff", container, "state.waiting.reason")
	assert.Equal(t, exitCode, field(pod, container, "lastState.terminated.exitCode"))
	h.waitForField("StatefulSet", "db", "0", "status", "availableReplicas")
	h.setOutcome("db-0", sandbox.Succeed)
	h.waitForField("StatefulSet", "db", "1", "status", "availableReplicas")
}

func TestSandboxReleasesHangingPods(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	other := h.in(h.newNamespace())
	for _, namespace := range []*harness{h, other} {
		namespace.apply(podYAML("present", sandbox.Hang))
		pod := namespace.waitForField("Pod", "present", "Running", "status", "phase")
		assert.Equal(t, "False", conditionStatus(pod, "Ready"))
	}

	h.releasePods(sandbox.Fail)
	h.waitForField("Pod", "present", "Failed", "status", "phase")
	h.releasePods(sandbox.Succeed)
	h.apply(joinYAML(jobYAML("future", sandbox.Hang), deploymentYAML("future", sandbox.Hang)))
	h.waitForField("Job", "future", "1", "status", "succeeded")
	h.waitForField("Deployment", "future", "1", "status", "availableReplicas")

	assert.Equal(t, "Running", field(other.get("Pod", "present"), "status", "phase"), "another namespace still hangs")
	other.remove("Pod", "present")
	other.waitUntilGone("Pod", "present")
}

func TestSandboxAuthorisesAndAudits(t *testing.T) {
	t.Parallel()
	h, ctx := newHarness(t), t.Context()
	token, err := h.client.CoreV1().ServiceAccounts(h.namespace).CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	config := rest.AnonymousClientConfig(h.box.Config())
	config.BearerToken, config.UserAgent = token.Status.Token, h.id+"/1.0"
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(h.namespace)
	object, dryRun := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}, []string{metav1.DryRunAll}

	h.as("stranger").helm("list").fails(`User "stranger" cannot list`)
	_, err = configMaps.Create(ctx, object, metav1.CreateOptions{})
	require.True(t, apierrors.IsForbidden(err), "without a role: %v", err)
	h.apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: edit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default}]`)
	h.waitFor("the role to apply", func() bool {
		_, err := configMaps.Create(ctx, object, metav1.CreateOptions{DryRun: dryRun})
		return err == nil
	})
	since := time.Now()
	_, err = configMaps.Create(ctx, object, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = configMaps.Update(ctx, object, metav1.UpdateOptions{DryRun: dryRun})
	require.NoError(t, err)
	require.NoError(t, configMaps.Delete(ctx, object.Name, metav1.DeleteOptions{DryRun: dryRun}))
	require.NoError(t, configMaps.Delete(ctx, object.Name, metav1.DeleteOptions{}))

	user := "system:serviceaccount:" + h.namespace + ":default"
	for _, row := range []struct {
		reason string
		query  sandbox.Query
		want   []string
	}{
		{"writes include refused ones", sandbox.Query{User: user, Writes: true}, []string{"create 403", "create 201", "delete 200"}},
		{"a delete says in its body that it is a dry run", sandbox.Query{User: user, Since: since, DryRuns: true}, []string{"update 200", "delete 200"}},
		{"by user agent and verb", sandbox.Query{UserAgent: h.id, Verb: "update"}, []string{"update 200"}},
		{"by namespace", sandbox.Query{User: user, Namespace: "default"}, nil},
		{"the controller that made the account is left out", sandbox.Query{Namespace: h.namespace, Resource: "serviceaccounts", Writes: true}, []string{"create 201"}},
	} {
		var got []string
		for _, request := range h.audit(row.query) {
			got = append(got, fmt.Sprint(request.Verb, " ", request.Code))
		}
		assert.Equal(t, row.want, got, row.reason)
	}
}

func TestSandboxEnforcesAdmissionPolicies(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.applyPolicy("Validating", "configmaps", `validations: [{expression: "object.metadata.name != 'banned'", message: not here}]`)
	h.applyPolicy("Mutating", "configmaps", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/added', value: 'yes'}]"}}]`)

	h.waitFor("the validating policy", func() bool {
		err := h.tryApply(configMapYAML("banned", "a: b"))
		return err != nil && strings.Contains(err.Error(), "not here")
	})
	h.waitFor("the mutating policy", func() bool {
		h.apply(configMapYAML("mutated", "a: b"))
		return field(h.get("ConfigMap", "mutated"), "data", "added") == "yes"
	})
}

func TestSandboxReportsItsVersion(t *testing.T) {
	t.Parallel()
	server, err := shared.client.Discovery().ServerVersion()
	require.NoError(t, err)
	assert.True(t, version.MustParseSemantic(server.GitVersion).AtLeast(version.MajorMinor(1, 30)), server.GitVersion)
}

// Both webhooks lead to the same server of this test's, so a dial that should not happen would be seen.
func TestSandboxCallsWebhooksOnlyByLoopbackURL(t *testing.T) {
	t.Parallel()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{Webhooks: true})
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "the webhook says no"}}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.StartTLS()
	defer server.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	refusedWith := func(target, message string) {
		h.apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.example.com
    clientConfig: {caBundle: %s, %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    admissionReviewVersions: [v1]
    sideEffects: None`, authority, target))
		h.waitUntil(func() (bool, string) {
			outcome := fmt.Sprint(h.tryApply(configMapYAML(h.uniqueName(), "a: b")))
			return strings.Contains(outcome, message), fmt.Sprintf("%q in %q", message, outcome)
		})
	}
	h.apply("{apiVersion: v1, kind: Service, metadata: {name: guard}, spec: {type: ExternalName, externalName: localhost}}")
	refusedWith(fmt.Sprintf("service: {namespace: %s, name: guard, port: %d}", h.namespace, server.Listener.Addr().(*net.TCPAddr).Port), "no-backend")
	assert.Zero(t, connections.Load())
	refusedWith("url: '"+server.URL+"'", "the webhook says no")
}

func TestSandboxLeavesNoProcess(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ends the children of a killed process")
	}
	command, err := goBuild(t.Context(), t.TempDir(), "internal/dev/sandbox/cmd/sandbox")
	require.NoError(t, err)
	for _, signal := range []os.Signal{os.Interrupt, os.Kill} {
		t.Run(signal.String(), func(t *testing.T) {
			h := inRepository(newHarness(t))
			process := h.start("sandbox", command)
			process.waitForOutput(sandbox.DirEnv + "=")
			dir := regexp.MustCompile(sandbox.DirEnv + "=(.*)").FindStringSubmatch(process.output())[1]
			t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
			require.Len(t, processesIn(t, dir), 5)

			run := process.signal(signal)
			h.waitFor("the control plane to end", func() bool { return len(processesIn(t, dir)) == 0 })
			if signal == os.Interrupt {
				run.ok()
				assert.NoDirExists(t, dir)
			}
		})
	}
}

// inRepository runs commands as make does: in the repository, with the user's environment and built tools.
func inRepository(h *harness) *harness {
	h.dir = h.t.TempDir()
	require.NoError(h.t, os.Symlink(filepath.Join(testenv.Root(h.t), "tools"), filepath.Join(h.dir, "tools")))
	require.NoError(h.t, os.Symlink(filepath.Join(testenv.Root(h.t), "examples"), filepath.Join(h.dir, "examples")))
	return h.withEnv(os.Environ()...)
}

// processesIn returns the live processes whose working folder is or was dir.
func processesIn(t *testing.T, dir string) []string {
	t.Helper()
	links, err := filepath.Glob("/proc/[0-9]*/cwd")
	require.NoError(t, err)
	var found []string
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, filepath.Base(dir)) {
			found = append(found, link)
		}
	}
	return found
}

func TestDemo(t *testing.T) {
	t.Parallel()
	h := inRepository(newHarness(t))
	demo, err := goBuild(t.Context(), t.TempDir(), "internal/dev/sandbox/cmd/demo")
	require.NoError(t, err)
	run := h.start("demo", demo, "-skeg", h.skegPath()).wait().ok()
	assert.Regexp(t, `(?s)Plan the install.*Ready=True.*Plan the upgrade.*replicas.*Ready=True.*kept the first one.*HelmRelease is gone`, run.stdout)
}
