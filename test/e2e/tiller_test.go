package e2e

import (
	"context"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/compat/tiller/migrate"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
)

// helm2Chart writes a chart that Helm 2 takes. It returns the folder, for skeg, and the files, for Tiller.
func (h *harness) helm2Chart(version string, documents ...string) (string, []*archive.BufferedFile) {
	h.t.Helper()
	content := templates(documents...)
	content["Chart.yaml"] = "apiVersion: v1\nname: app\nversion: " + version + "\n"
	var loaded []*archive.BufferedFile
	for name, text := range content {
		loaded = append(loaded, &archive.BufferedFile{Name: name, Data: []byte(text)})
	}
	return h.writeChart("app", version, content), loaded
}

func codesOf(releases []*tiller.Release) (codes []string) {
	for _, release := range releases {
		codes = append(codes, release.Code)
	}
	return codes
}

func TestTillerManagesAReleaseOverMutualTLS(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	ctx, certificates := t.Context(), tillertest.NewCertificates(t)
	client := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace, Secrets: true, TLS: &certificates}).Client()
	objects := []string{
		deploymentYAML("web", sandbox.Succeed), configMapYAML("settings", `colour: "{{ .Values.colour }}", size: "{{ .Values.size }}"`),
		podYAML("passes", sandbox.Succeed, "helm.sh/hook: test-success"), podYAML("fails-as-it-should", sandbox.Fail, "helm.sh/hook: test-failure"),
	}
	_, first := h.helm2Chart("1.0.0", objects...)
	_, second := h.helm2Chart("2.0.0", append(objects, podYAML("fails", sandbox.Fail, "helm.sh/hook: test-success"))...)
	settings := func() any { return h.get("ConfigMap", "settings").Object["data"] }
	red := map[string]any{"colour": "red"}

	_, err := client.Get(ctx, "web")
	require.ErrorIs(t, err, tiller.ErrNotFound)
	installed, err := client.Install(ctx, tiller.Install{Name: "web", Namespace: h.namespace, Chart: first, Values: red, Wait: true, Timeout: waitTimeout})
	require.NoError(t, err)
	assert.Equal(t, "True", conditionStatus(h.get("Deployment", "web"), "Available"))
	require.NoError(t, client.Test(ctx, tiller.Test{Name: "web", Timeout: waitTimeout, Cleanup: true}))
	assert.False(t, h.exists("Pod", "passes"))

	same, err := client.Upgrade(ctx, tiller.Upgrade{Name: "web", Chart: first, Values: red, DryRun: true})
	require.NoError(t, err)
	assert.Empty(t, installed.Differences(same))
	upgraded, err := client.Upgrade(ctx, tiller.Upgrade{Name: "web", Chart: second, Values: map[string]any{"size": "large"}, ReuseValues: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"values", "chart version", "default values", "templates"}, installed.Differences(upgraded))
	assert.Equal(t, map[string]any{"colour": "red", "size": "large"}, settings())
	assert.EqualError(t, client.Test(ctx, tiller.Test{Name: "web", Timeout: waitTimeout}), "test release web: FAILED: fails")
	assert.True(t, h.exists("Pod", "passes"))

	_, err = client.Rollback(ctx, tiller.Rollback{Name: "web", Revision: 9})
	require.ErrorContains(t, err, `"web.v9" not found`)
	require.NotErrorIs(t, err, tiller.ErrNotFound)
	_, err = client.Rollback(ctx, tiller.Rollback{Name: "web"})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"colour": "red", "size": ""}, settings())
	_, err = client.Upgrade(ctx, tiller.Upgrade{Name: "web", Chart: first, ResetValues: true})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"colour": "", "size": ""}, settings())
	history, err := client.History(ctx, "web", 3)
	require.NoError(t, err)
	assert.Equal(t, []string{"DEPLOYED", "SUPERSEDED", "SUPERSEDED"}, codesOf(history))

	require.NoError(t, client.Delete(ctx, "web", waitTimeout))
	assert.False(t, h.exists("Deployment", "web"))
	assert.Empty(t, h.list("Secret", "OWNER=TILLER"))
	require.ErrorIs(t, client.Delete(ctx, "web", waitTimeout), tiller.ErrNotFound)
}

func TestTillerGetsTheOptionsThatReplaceObjects(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	old, ctx := h.oldTiller(migrate.ConfigMaps), t.Context()
	client := old.server.Client()
	objects := func(version string) []string {
		return []string{
			configMapYAML("fixed", "version: v"+version) + "immutable: true", deploymentYAML("web", sandbox.Succeed, "version: v"+version),
			configMapYAML("hook", "a: b", "helm.sh/hook: pre-rollback"),
		}
	}
	old.deploy("web", "1.0.0", nil, objects("1")...)
	pod := h.list("Pod", "")[0].GetName()

	_, second := h.helm2Chart("2.0.0", objects("2")...)
	_, err := client.Upgrade(ctx, tiller.Upgrade{Name: "web", Chart: second, Force: true})
	require.NoError(t, err)
	assert.Equal(t, "v2", textAt(t, h.get("ConfigMap", "fixed"), "data", "version"))
	_, err = client.Rollback(ctx, tiller.Rollback{Name: "web", Force: true, Recreate: true, DisableHooks: true})
	require.NoError(t, err)
	assert.Equal(t, "v1", textAt(t, h.get("ConfigMap", "fixed"), "data", "version"))
	assert.False(t, h.exists("ConfigMap", "hook"))
	h.waitFor("the old pod to go", func() bool { return !h.exists("Pod", pod) })
}

func TestTillersFailuresAreToldApart(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	server := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace})
	ctx, client := t.Context(), server.Client()
	_, hanging := h.helm2Chart("1.0.0", deploymentYAML("web", sandbox.Hang))

	_, err := client.Install(ctx, tiller.Install{Name: "lost", Namespace: h.uniqueName(), Chart: hanging})
	require.ErrorContains(t, err, "not found")
	require.NotErrorIs(t, err, tiller.ErrNotFound, "it is the namespace that is missing")

	_, broken := h.helm2Chart("1.0.0", configMapYAML("a", "password: hunter2"), "a: b: c")
	_, err = client.Install(ctx, tiller.Install{Name: "broken", Namespace: h.namespace, Chart: broken, DryRun: true})
	require.ErrorContains(t, err, "YAML parse error")
	assert.NotContains(t, err.Error(), "hunter2")

	huge := append(hanging, &archive.BufferedFile{Name: "film", Data: make([]byte, 21<<20)})
	_, err = client.Install(ctx, tiller.Install{Name: "huge", Namespace: h.namespace, Chart: huge})
	require.ErrorContains(t, err, "limit of 20 MiB")

	_, err = client.Install(ctx, tiller.Install{Name: "slow", Namespace: h.namespace, Chart: hanging, Wait: true, Timeout: time.Millisecond})
	require.ErrorContains(t, err, "timed out")
	failed, err := client.Get(ctx, "slow")
	require.NoError(t, err)
	assert.Equal(t, "failed", failed.Status.String())

	_, other := h.helm2Chart("1.0.0", deploymentYAML("other", sandbox.Hang))
	outcome := make(chan error, 1)
	go func() {
		_, err := client.Install(ctx, tiller.Install{Name: "cut", Namespace: h.namespace, Chart: other, Wait: true, Timeout: commandTimeout})
		outcome <- err
	}()
	h.waitFor("Tiller to be at work", func() bool { return h.exists("Deployment", "other") })
	server.Stop()
	require.ErrorIs(t, <-outcome, tiller.ErrInterrupted)
}

func TestTillerIsFoundByItsService(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	certificates := tillertest.NewCertificates(t, func(_, server, _ *x509.Certificate) { server.DNSNames = []string{"tiller-deploy." + h.namespace} })
	server := tillertest.Start(t, tillertest.Options{TLS: &certificates})
	options := server.ClientOptions()
	options.Port, options.Namespace, options.TLS.Hostname = "", h.namespace, ""
	var asked []string
	options.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		asked = append(asked, address)
		return (&net.Dialer{}).DialContext(ctx, "tcp", net.JoinHostPort(server.IP, server.Port))
	}
	client := tiller.New(options, h.client.CoreV1())

	_, err := client.Get(t.Context(), "absent")
	require.ErrorIs(t, err, tiller.ErrUnavailable)
	assert.ErrorContains(t, err, "has no Service tiller-deploy; set --tiller-namespace")

	h.apply(metadataYAML("v1", "Service", "tiller-deploy", nil) + "spec: {clusterIP: None, ports: [{name: tiller, port: 44100}, {name: probe, port: 44135}]}")
	_, err = client.Get(t.Context(), "absent")
	require.ErrorIs(t, err, tiller.ErrNotFound, "Tiller has answered")
	assert.Equal(t, []string{"tiller-deploy." + h.namespace + ":44100"}, asked)
}
