package e2e

import (
	"fmt"
	"os"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/compat/tiller/tillertest"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

func installLegacy(h *harness, image string) {
	const present, missing = "helmreleases.flux.weave.works", "helmreleases.helm.fluxcd.io"
	t := h.t
	h.apply(strings.Replace(crdYAML("flux.weave.works", "HelmRelease", "{type: object}"), "name: v1\n", "name: v1beta1\n", 1))
	before := h.get("CustomResourceDefinition", present).GetResourceVersion()
	assert.Contains(t, h.skeg("install", "--crds-only", "--legacy-apis").ok().stdout, missing+" created")
	h.remove("CustomResourceDefinition", missing)
	h.waitUntilGone("CustomResourceDefinition", missing)

	chart := sourcetest.Files{"Chart.yaml": "apiVersion: v1\nname: app\nversion: 1.0.0\n", "templates/a.yaml": configMapYAML("{{ .Release.Name }}", "by: {{ .Release.Service }}")}
	git, certificates := sourcetest.NewGit(t), tillertest.NewCertificates(t)
	git.Init("charts").Commit(chart.Under("app"))
	ssh, private := git.SSH(), sourcetest.NewRepository(t, sourcetest.Options{Username: "user", Password: "password"}, chart)
	tiller := tillertest.Start(t, tillertest.Options{Kubeconfig: h.kubeconfig("tiller"), Namespace: h.namespace, TLS: &certificates})
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return data
	}
	h.apply(metadataYAML("v1", "Secret", "mounted", nil) + fmt.Sprintf("stringData: {tls.crt: %q, tls.key: %q, identity: %q, repositories.yaml: %q}",
		read(certificates.ClientCert), read(certificates.ClientKey), ssh.Identity,
		fmt.Sprintf("repositories: [{name: private, url: %q, username: user, password: password}]", private.URL)))
	values := h.writeFile("values.yaml", fmt.Sprintf(`
crds: {install: false}
flags: {allow-namespace: %s, tiller-ip: %s, tiller-port: %s}
legacy:
  tiller: {clientSecret: mounted, ca: %q, hostname: %s}
  git: {keySecret: mounted, knownHosts: %q}
  repositoriesSecret: mounted`, h.namespace, tiller.IP, tiller.Port, read(certificates.CA), tillertest.Hostname, ssh.KnownHosts))
	h.skeg("install", "-n", h.namespace, "--image", image, "-f", values, "--legacy-apis").ok()
	h.skeg("install", "-n", h.namespace).ok()
	assert.Len(t, h.records("skeg"), 1, "--legacy-apis is kept like any value")

	operator := h.startPod("skeg")
	assert.Contains(t, operator.spec.Containers[0].Args, "--tiller-tls-verify=true")
	if operator.isolated {
		old := oldAPI{harness: h, api: fluxv1.V1, kind: missing}
		old.put("two", "releaseName: two", fmt.Sprintf("chart: {repository: %q, name: app, version: 1.0.0}", private.URL))
		old.put("three", "releaseName: three", "helmVersion: v3", fmt.Sprintf("chart: {git: %s/charts, ref: main, path: app}", ssh.URL))
		old.released("two", 1)
		old.released("three", 1)
		assert.Equal(t, "Tiller", field(h.get("ConfigMap", "two"), "data", "by"))
	}
	operator.end()

	h.skeg("install", "-n", h.namespace, "--set", "flags.tiller-ip=null,flags.tiller-port=null").ok()
	h.waitFor("the right to find Tiller", func() bool {
		return h.in("kube-system").may("system:serviceaccount:"+h.namespace+":skeg", "get", "", "services", "tiller-deploy")
	})
	h.skeg("delete", "skeg").ok()
	assert.True(t, h.exists("CustomResourceDefinition", missing))
	assert.Equal(t, before, h.get("CustomResourceDefinition", present).GetResourceVersion())
}
