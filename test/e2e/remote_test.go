package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// storeKubeconfig puts a kubeconfig for the far cluster's user into a Secret, and returns the spec's fields for it.
func (h *harness) storeKubeconfig(secret string, far *harness, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	h.t.Helper()
	config, err := clientcmd.LoadFromFile(far.kubeconfig("remote"))
	require.NoError(h.t, err)
	require.NoError(h.t, clientcmdapi.FlattenConfig(config))
	if current := config.Contexts[config.CurrentContext]; edit != nil {
		edit(config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo])
	}
	data, err := clientcmd.Write(*config)
	require.NoError(h.t, err)
	h.apply(h.entriesYAML("Secret", secret, map[string][]byte{"value": data}))
	return fmt.Sprintf("kubeConfig: {secretRef: {name: %s}}\ntargetNamespace: %s", secret, far.namespace)
}

// silentServer accepts connections and never answers.
func silentServer(t *testing.T) (address string, accepted *atomic.Int32) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	accepted = &atomic.Int32{}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			accepted.Add(1)
			defer connection.Close()
		}
	}()
	return listener.Addr().String(), accepted
}

func TestRemoteClusters(t *testing.T) {
	t.Parallel()
	h, far := newHarness(t), newHarnessWithOwnSandbox(t, sandbox.Options{})
	h.startOperator("--charts-sync-interval", "1h", "--workers", "1")
	chart := h.servedChart(h.noteChart("1.0.0"))

	h.alongside("plan, drift, health and deletion", func(h *harness) {
		far := far.in(far.newNamespace())
		far.t = h.t
		far.apply(configMapYAML("region", "name: far-away"))
		seen := configMapYAML("seen", `region: {{ (lookup "v1" "ConfigMap" .Release.Namespace "region").data.name }}`)
		spec := []string{h.servedChart(h.noteChart("1.0.0", seen, deploymentYAML("web", sandbox.Succeed))), h.storeKubeconfig("far", far, nil)}
		h.applyRelease("web", spec...)
		h.waitForReady("web", 1)
		assert.Equal(h.t, "far-away", field(far.get("ConfigMap", "seen"), "data", "region"))
		assert.Contains(h.t, far.helm("list").ok().stdout, "web")
		assert.Empty(h.t, h.audit(sandbox.Query{Namespace: far.namespace}), "nothing of it is asked of the home cluster")
		assert.Empty(h.t, h.plan("web").Releases[0].Changes)
		assert.Contains(h.t, h.skeg("status", "web").ok().stdout, "Deployment")

		far.editAs("someone", "ConfigMap", "web", "data: {note: edited}")
		far.waitForField("ConfigMap", "web", "one", "data", "note")
		far.setOutcome(far.list("Pod", "app=web")[0].GetName(), sandbox.CrashLoop)
		h.waitForCause("web", skegv1.ConditionHealthy, "", "CrashLoopBackOff")

		require.ErrorContains(h.t, h.tryApply(h.releaseYAML("web", spec[0])), "would leave the release behind")
		h.remove(shr, "web")
		h.waitUntilGone(shr, "web")
		assert.False(h.t, far.exists("Deployment", "web"))
		assert.Empty(h.t, far.records("web"))
	})
	h.alongside("the remote cluster's own skeg and the hub's do not fight", func(h *harness) {
		far := far.in(far.newNamespace())
		far.t = h.t
		require.NoError(h.t, installCRD(h.t.Context(), far.cluster))
		far.startOperator()
		remote := h.storeKubeconfig("both", far, nil)
		far.applyRelease("theirs", chart)
		h.applyRelease("ours", chart, remote)
		far.waitForReady("theirs", 1)
		h.waitForReady("ours", 1)

		h.applyRelease("theirs", chart, remote, "values: {note: two}")
		far.applyRelease("ours", chart, "values: {note: two}")
		h.waitForCause("theirs", skegv1.ConditionReady, skegv1.ReasonReleaseConflict, far.namespace+"/theirs")
		far.waitForCause("ours", skegv1.ConditionReady, skegv1.ReasonReleaseConflict, "through a kubeconfig")
		h.patch(shr, "ours", "spec: {deletionPolicy: Orphan}")
		h.remove(shr, "ours")
		h.waitUntilGone(shr, "ours")
		far.applyRelease("ours", chart, "values: {note: two}", "adopt: Any")
		far.waitForReady("ours", 2)
		assert.Equal(h.t, []string{"deployed"}, far.statuses("theirs"))
	})
	h.alongside("preflight, and a changed kubeconfig", func(h *harness) {
		far := far.in(far.newNamespace())
		far.t = h.t
		h.applyRelease("rotated", chart, h.storeKubeconfig("rotated", far.as("nobody"), nil))
		h.waitForCause("rotated", skegv1.ConditionReady, skegv1.ReasonBlocked, "the user of spec.kubeConfig")
		h.storeKubeconfig("rotated", far, nil)
		h.waitForReady("rotated", 1)

		// The watches move to the new login too.
		far.grant("narrow", ownNamespaceRights)
		h.storeKubeconfig("rotated", far.as("narrow"), nil)
		h.waitFor("a watch with the new login", func() bool {
			return len(far.audit(sandbox.Query{User: "narrow", Verb: "watch", Resource: "configmaps"})) > 0
		})
		far.remove("ConfigMap", "rotated")
		far.waitForObject("ConfigMap", "rotated", nil)
		assert.Equal(h.t, []string{"deployed"}, far.statuses("rotated"))
	})
	h.alongside("a kubeconfig names no program and no file", func(h *harness) {
		ran, file := filepath.Join(h.dir, "ran"), h.writeFile("token", "a-token-of-the-operator")
		for name, edit := range map[string]func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo){
			"exec": func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
				*user = clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
					APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{ran}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
				}}
			},
			"plugin": func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
				user.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc"}
			},
			"token": func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.TokenFile = file },
			"cert":  func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.ClientCertificate = file },
			"key":   func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.ClientKey = file },
			"ca":    func(server *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { server.CertificateAuthority = file },
		} {
			h.applyRelease("by-"+name, chart, h.storeKubeconfig(name, far, edit))
			h.waitForCause("by-"+name, skegv1.ConditionReady, "", "which skeg never")
			h.skeg("plan", "by-"+name).fails("which skeg never")
		}
		_, err := os.Stat(ran)
		require.ErrorIs(h.t, err, os.ErrNotExist)

		h.apply(h.entriesYAML("Secret", "garbled", map[string][]byte{"value": []byte("token: {s3cret-token")}))
		h.applyRelease("garbled", chart, "kubeConfig: {secretRef: {name: garbled}}")
		assert.NotContains(h.t, h.waitForCause("garbled", skegv1.ConditionReady, "", "is not a kubeconfig"), "s3cret")
	})
	h.alongside("a silent cluster holds up no other", func(h *harness) {
		address, accepted := silentServer(h.t)
		dead := h.storeKubeconfig("dead", far, func(server *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { server.Server = "https://" + address })
		// With the one worker, these would take ten seconds each, which together is more than any wait below allows.
		for i := range 20 {
			h.applyRelease(fmt.Sprint("dead", i), chart, dead)
		}
		h.waitFor("the operator to call the silent server", func() bool { return accepted.Load() > 0 })
		h.applyRelease("alive", chart, h.storeKubeconfig("alive", far, nil))
		h.applyRelease("home", chart)
		h.waitForReady("alive", 1)
		h.waitForReady("home", 1)
		message := h.waitForCondition("dead0", skegv1.ConditionReady, metav1.ConditionFalse, skegv1.ReasonPlanFailed).Message
		assert.Contains(h.t, message, "cannot reach the cluster at https://"+address)
		assert.Contains(h.t, message, "spec.kubeConfig")
	})
}
