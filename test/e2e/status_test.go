package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// withPodLogs returns the harness with commands going through a proxy that answers for the kubelets.
func (h *harness) withPodLogs(logs http.HandlerFunc) *harness {
	h.t.Helper()
	server, err := url.Parse(h.box.Config().Host)
	require.NoError(h.t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(h.box.Config())
	require.NoError(h.t, err)
	routes := http.NewServeMux()
	routes.Handle("/", proxy)
	routes.Handle("GET /api/v1/namespaces/{namespace}/pods/{pod}/log", logs)
	front := httptest.NewServer(routes)
	h.t.Cleanup(front.Close)
	return h.withEnv("KUBECONFIG=" + h.writeFile(h.uniqueName(), fmt.Sprintf(
		"{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c, namespace: %s}}]}",
		front.URL, h.namespace)))
}

// waitForStatus runs `skeg status` until its output matches all the patterns.
func (h *harness) waitForStatus(patterns ...string) (output string) {
	h.t.Helper()
	h.waitUntil(func() (bool, string) {
		output = h.skeg("status", releaseName).ok().stdout
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(output) {
				return false, pattern + " in:\n" + output
			}
		}
		return true, ""
	})
	return output
}

func TestStatusFollowsOwnersDownToTheCause(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.apply(fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: %s, volumeBindingMode: WaitForFirstConsumer}", h.id, sandbox.Provisioner))
	mounting := func(name, claim string) string {
		return withPodSpec(deploymentYAML(name, sandbox.Succeed), "volumes: [{name: v, persistentVolumeClaim: {claimName: "+claim+"}}]")
	}
	claimOf := func(name, class string) string {
		return strings.Replace(claimYAML(name), "spec: {", "spec: {storageClassName: "+class+", ", 1)
	}
	refused := func(kind, name string) string {
		return withPodSpec(workloadYAML(kind, name, sandbox.Succeed), "serviceAccountName: nobody")
	}
	nowhere := func(name string) string {
		return withPodSpec(deploymentYAML(name, sandbox.Succeed), "nodeSelector: {example.com/gpu: large}")
	}
	wanted := h.rolloutOf("1.0.0",
		mounting("fine", "data"), claimYAML("data"), mounting("lacking", "absent"), mounting("unbound", "odd"), claimOf("odd", "unheard-of"), claimOf("later", h.id),
		refused("StatefulSet", "set"), refused("DaemonSet", "agent"), refused("ReplicaSet", "copies"), nowhere("stuck"), nowhere("growing"),
		deploymentYAML("pulling", sandbox.ImagePullFailure), podYAML("bare", sandbox.ImagePullFailure),
		jobYAML("migrate", sandbox.Succeed, hook("pre-install", "hook-succeeded")...), jobYAML("farewell", sandbox.Succeed, hook("pre-delete", "")...))
	wanted.spec = []string{"wait: None"}
	h.tool("skeg").deploy(wanted).ok()
	for app, reason := range map[string]string{"stuck": "NotTriggerScaleUp", "growing": "TriggeredScaleUp"} {
		pod := h.onlyPodOf(app)
		h.apply(fmt.Sprintf("{apiVersion: v1, kind: Event, metadata: {name: %s}, reason: %s, involvedObject: {kind: Pod, namespace: %s, name: %s, uid: %q}}",
			app, reason, h.namespace, pod.GetName(), pod.GetUID()))
	}

	const account = `.*its pods are refused: .*serviceaccount "nobody" not found\n`
	h.waitForStatus(
		`/rel: not Ready`,
		`/fine +Ready\n  └─ Pod/\S+ +Ready\n     └─ PersistentVolumeClaim/\S+/data +Ready\n`,
		`/lacking +Broken .*needs claim absent, which is missing\n.*\n.*/absent +Missing`,
		`/unbound +Broken .*needs claim odd, which is not bound: .*"unheard-of" not found`,
		`/later +Ready +waiting for its first consumer`,
		`/set +Broken`+account, `/agent +Broken`+account, `/copies +Broken`+account,
		`/stuck +Broken .*cannot be scheduled: 0/3 nodes are available: .*selector\n`,
		`/growing +Progressing .*a node is being made ready for it`,
		`/pulling +Broken .*image example.com/app:1 cannot be pulled`,
		`/bare +Broken .*it has container main whose image`,
		`/migrate +pre-install +Succeeded`, `/farewell +pre-delete +NotRun`,
	)

	// Without the optional rights, less is said.
	h.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: viewer},
rules: [{apiGroups: ["", apps, skeg.dev], resources: [secrets, deployments, helmreleases], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: viewer},
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: viewer}, subjects: [{kind: User, name: viewer}]}`)
	h.waitFor("the role", func() bool { return h.as("viewer").skeg("status", releaseName).code == 0 })
	h.as("viewer").waitForStatus(`/pulling +Progressing +Available: 0/1\n`, `/set +Broken +it cannot be read`)

	type object struct {
		Object, Health string
		Parts          []object
	}
	var decoded struct{ Releases []struct{ Objects []object } }
	require.NoError(t, json.Unmarshal([]byte(h.skeg("status", releaseName, "-o", "json").ok().stdout), &decoded))
	require.Len(t, decoded.Releases, 1)
	id := func(kind, name string) string { return kind + "/" + h.namespace + "/" + name }
	assert.Contains(t, decoded.Releases[0].Objects, object{id("Deployment", "lacking"), "Broken", []object{
		{id("Pod", h.onlyPodOf("lacking").GetName()), "Broken", []object{{Object: id("PersistentVolumeClaim", "absent"), Health: "Missing"}}},
	}})
}

func TestStatusListsAndWatches(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.tool("skeg").deploy(h.rolloutOf("1.0.0", deploymentYAML("web", sandbox.Succeed), configMapYAML("settings", "a: b"))).ok()
	h.skeg("apply", "-f", h.writeRelease("torn", localChart(h.writeChart("torn", "1.0.0", templates(configMapYAML("torn", "a: b")))))).ok()
	h.patch("Secret", "sh.helm.release.v1.torn.v1", "stringData: {release: garbage}")
	table := h.skeg("status", "-A").ok().stdout
	assert.Regexp(t, h.namespace+` +rel +app +1\.0\.0 +1 +True`, table)
	assert.Regexp(t, h.namespace+` +torn +- +- +- +Unknown +it cannot be read`, table)
	h.skeg("status", "torn").fails("torn")

	tree, listing := h.startSkeg("status", releaseName, "--watch"), h.startSkeg("status", "--watch")
	tree.waitForOutput("Pod/")
	listing.waitForOutput("torn")
	pod := h.onlyPodOf("web").GetName()
	h.setOutcome(pod, sandbox.CrashLoop)
	tree.waitForOutput("/web: Broken, ")
	listing.waitForOutput("/rel: not Ready, Deployment/")
	h.setOutcome(pod, sandbox.Succeed)
	tree.waitForOutput("/web: Ready\n")
	listing.waitForOutput("/rel: Ready")

	output := tree.output()
	assert.Equal(t, 1, strings.Count(output, "/settings"), "what did not change is printed once:\n%s", output)
	h.skeg("delete", releaseName).ok()
	tree.waitForOutput("/rel: not Ready, not installed")
	assert.NotContains(t, tree.interrupt().ok().stdout, "\x1b")
	assert.Equal(t, 1, strings.Count(listing.interrupt().ok().stdout, " torn "))
}

func TestStatusAndApplyShowLogs(t *testing.T) {
	t.Parallel()
	const secret = "a-rather-long-password"
	credentials := metadataYAML("v1", "Secret", "credentials", nil) + "stringData: {password: " + secret + "}\n"
	for name, row := range map[string]struct {
		object, timeout string
		// status is what `skeg status` says afterwards, and stays whether the pod is still there.
		status string
		stays  bool
	}{
		"hook that its policy deletes": {object: jobYAML("web", sandbox.Fail, hook("post-install", "hook-failed")...), status: `post-install +Failed`},
		"hook that times out":          {object: podYAML("web", sandbox.Hang, hook("post-install", "")...), timeout: "1s", status: `post-install +Failed +not finished`, stays: true},
		"crash loop":                   {object: deploymentYAML("web", sandbox.CrashLoop), status: `exit code 42`, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			direct := newHarness(t)
			h := direct.withPodLogs(func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				if _, err := direct.client.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"), metav1.GetOptions{}); err != nil {
					http.Error(w, err.Error(), http.StatusNotFound)
					return
				}
				fmt.Fprintf(w, "\x1b[31mlogin with %s\x1b[0m\n\x1b]0;title\apanic in %s\n", secret, r.FormValue("container"))
			})
			wanted := h.rolloutOf("1.0.0", credentials, row.object)
			if row.timeout != "" {
				// The short timeout begins only once the container runs.
				first := h.tool("skeg").startDeploy(wanted)
				first.waitForOutput("it is running")
				first.interrupt()
				wanted.timeout = row.timeout
			}
			outputs := []string{h.tool("skeg").deploy(wanted).fails().stderr}
			assert.EqualValues(t, 1, requests.Load(), "the log is read once")
			assert.NotContains(t, h.records(releaseName)[0].Info.Description, "panic")
			if status := h.waitForStatus(row.status); row.stays {
				outputs = append(outputs, status)
			}
			for _, output := range outputs {
				assert.Regexp(t, `Last log lines of container main in pod web\S*\n  \| login with .*\n  \| .*panic in main\n`, output)
				assert.NotRegexp(t, secret+"|\x1b|\a", output)
			}
		})
	}

	t.Run("kubelet that hangs", func(t *testing.T) {
		t.Parallel()
		h := newHarness(t).withPodLogs(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		h.tool("skeg").deploy(h.rolloutOf("1.0.0", jobYAML("web", sandbox.Fail))).fails("cannot be read: no answer within 2s", "exit code 42")
	})
}
