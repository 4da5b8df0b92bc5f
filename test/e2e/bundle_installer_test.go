package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

const exampleIssuers = "issuers.platform.example.com"

// buildInstallers copies the example out of the checkout and builds it twice: as it is, and as its next version.
// That one has charts of version 1.1.0, and a profile under which the services crash.
func (h *harness) buildInstallers() (first, next string) {
	t, root := h.t, testenv.Root(h.t)
	module := filepath.Join(h.dir, "module")
	require.NoError(t, os.CopyFS(module, os.DirFS(filepath.Join(root, "examples", "installer"))))
	edit := func(name string, oldNew ...string) {
		text, err := os.ReadFile(filepath.Join(module, name))
		require.NoError(t, err)
		require.Contains(t, string(text), oldNew[0])
		h.writeFile(filepath.Join("module", name), strings.NewReplacer(oldNew...).Replace(string(text)))
	}
	build := func(name string) string {
		path := filepath.Join(h.dir, name)
		command := exec.CommandContext(t.Context(), "go", "build", raceFlag, "-ldflags=-s -w", "-o", path, ".")
		command.Dir, command.Env = module, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		output, err := command.CombinedOutput()
		require.NoError(t, err, "after a change to the root's go.mod, run `go mod tidy` in examples/installer:\n%s", output)
		return path
	}
	edit("go.mod", "=> ../..", `=> "`+root+`"`)
	first = build("installer-1.0")
	for _, chart := range []string{"network", "certificates", "services", "autoscaler"} {
		edit("platform/charts/"+chart+"/Chart.yaml", "version: 1.0.0", "version: 1.1.0")
	}
	edit("platform/charts/services/templates/keys.yaml", "      labels: {app: keys}", "      labels: {app: keys, sandbox.skeg.dev/outcome: {{ .Values.outcome | default `succeed` }} }")
	edit("platform/bundle.yaml", "  profiles:\n", "  profiles:\n    broken: {releases: {services: {values: {outcome: crash-loop}}, network: {values: {mtu: 576}}}}\n")
	return first, build("installer-1.1")
}

func TestExampleInstaller(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.removeAtEnd("CustomResourceDefinition", exampleIssuers)
	first, next := h.buildInstallers()
	const key = "\xffthe master key"
	h.writeFile("master.key", key)
	install := func(h *harness, args ...string) *process { return h.start("installer", args[0], args[1:]...) }
	container := func(h *harness, kind, name string, path ...string) string {
		return field(h.get(kind, name), append([]string{"spec", "template", "spec", "containers", "0"}, path...)...)
	}

	install(h, first, "openstack").wait().fails(`unknown profile "openstack"; the bundle has aws, azure, conformance, gcp, qemu`)
	// The first brings the CRD, which the others share.
	assert.Regexp(t, `/autoscaler +installed +1 +autoscaler 1.0.0 +deployed`, install(h, first, "-name", "prod", "aws").wait().ok().stdout)
	clusters, running := map[string]*harness{"aws": h}, []*process{}
	for _, provider := range []string{"azure", "gcp", "qemu"} {
		clusters[provider] = h.in(h.newNamespace())
		running = append(running, install(clusters[provider], first, provider))
	}
	for _, installer := range running {
		installer.wait().ok()
	}
	for provider, mode := range map[string]string{"aws": "eni", "azure": "tunnel", "gcp": "native", "qemu": "tunnel"} {
		h := clusters[provider]
		assert.Equal(t, "--mode="+mode, container(h, "DaemonSet", "network", "args", "0"))
		assert.Equal(t, key, h.secretValue("master-key", "key"))
		if provider == "qemu" {
			assert.Empty(t, h.statuses("autoscaler"))
			assert.False(t, h.exists("Deployment", "cloud-controller"))
		} else {
			assert.Equal(t, "--provider="+provider, container(h, "Deployment", "autoscaler", "args", "0"))
			assert.Contains(t, container(h, "Deployment", "cloud-controller", "image"), "cloud-controller-"+provider)
		}
	}
	assert.Equal(t, "prod", field(h.get(exampleIssuers, "cluster"), "spec", "commonName"))
	assert.NoDirExists(t, filepath.Join(h.dir, "backups"), "an install endangers nothing")

	// An upgrade, with a stacked profile.
	h.apply("{apiVersion: platform.example.com/v1, kind: Issuer, metadata: {name: own}, spec: {commonName: precious}}")
	install(h, next, "aws", "conformance").wait().ok()
	assert.Equal(t, "--host-ports=true", container(h, "DaemonSet", "network", "args", "2"))
	assert.Equal(t, "example.com/platform/autoscaler:1.1.0", container(h, "Deployment", "autoscaler", "image"))
	since := time.Now()
	install(h, first, "aws").wait().fails("it is a downgrade", "network 1.0.0, which is older than the deployed 1.1.0")
	assert.Empty(t, h.writes("installer", since))

	// The same upgrade fails elsewhere, in its third release.
	gcp := clusters["gcp"]
	failed := install(gcp, next, "gcp", "broken").wait().fails("services: the upgrade failed", "CrashLoopBackOff", "it was rolled back")
	assert.NotContains(t, failed.output(), "/3RoZSBtYXN0ZXIga2V5")
	var order []string
	for _, match := range regexp.MustCompile(`rollback started release=\S+/(\w+)`).FindAllStringSubmatch(failed.stderr, -1) {
		order = append(order, match[1])
	}
	assert.Equal(t, []string{"services", "certificates", "network"}, order)
	for _, name := range order {
		assert.Regexp(t, "/"+name+" +rolled-back +3 +"+name+" 1.0.0 +deployed", failed.stdout)
		records := gcp.records(name)
		assert.Equal(t, records[0].Manifest, records[2].Manifest)
	}
	assert.Regexp(t, `/autoscaler +skipped +1 +autoscaler 1.0.0 +deployed`, failed.stdout)
	assert.Equal(t, []string{"superseded", "failed", "deployed"}, gcp.statuses("services"))
	assert.Equal(t, "--mtu=1460", container(gcp, "DaemonSet", "network", "args", "1"))
	assert.Equal(t, "example.com/platform/keys:1.0.0", container(gcp, "Deployment", "keys", "image"))

	// Its backup brings back a custom resource.
	backup := regexp.MustCompile(`Backup: (\S+)`).FindStringSubmatch(failed.stdout)
	require.NotNil(t, backup, failed.stdout)
	assert.Regexp(t, `(?s)^[^\n]* backed up [^\n]*`+regexp.QuoteMeta(backup[1])+`.*upgrade started`, failed.stderr)
	h.remove(exampleIssuers, "own")
	h.waitUntilGone(exampleIssuers, "own")
	h.skeg("restore", backup[1]).ok()
	assert.Equal(t, "precious", field(h.get(exampleIssuers, "own"), "spec", "commonName"))

	// helm takes over.
	assert.Equal(t, "autoscaler\ncertificates\nnetwork\nservices\n", gcp.helm3("list", "--deployed", "--short").ok().stdout)
	gcp.helm("upgrade", "network", filepath.Join(h.dir, "module/platform/charts/network"), "--reuse-values", "--set", "mtu=1300").ok()
	assert.Equal(t, "--mtu=1300", container(gcp, "DaemonSet", "network", "args", "1"))
	gcp.helm3("uninstall", "services").ok()
	gcp.waitUntilGone("Secret", "master-key")
}
