package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

// dumpChart writes all of its values to a ConfigMap named after the release, and fails on the value refuse.
func dumpChart() sourcetest.Files {
	return sourcetest.Files{
		"Chart.yaml": "apiVersion: v1\nname: app\nversion: 1.0.0\n", ".helmignore": "prod.yaml\n", "prod.yaml": "{e: file, f: file}",
		"templates/dump.yaml": `{{ if .Values.refuse }}{{ fail .Values.password }}{{ end }}` + "\n" +
			configMapYAML("{{ .Release.Name }}", "values: {{ toJson .Values | quote }}"),
	}
}

func (h *harness) dumpedValues(release string) string {
	h.t.Helper()
	return field(h.get("ConfigMap", release), "data", "values")
}

func valuesSecretYAML(name, document string) string {
	return metadataYAML("v1", "Secret", name, nil) + fmt.Sprintf("stringData: {values.yaml: %q}\n", document)
}

// serveValues answers /moved with a redirect to elsewhere, /down with an error, and other paths with a document.
func (h *harness) serveValues(document, elsewhere string) string {
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, document) })
	routes.HandleFunc("/down", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGone) })
	routes.Handle("/moved", http.RedirectHandler(elsewhere, http.StatusFound))
	server := httptest.NewServer(routes)
	h.t.Cleanup(server.Close)
	return server.URL
}

func TestLegacyValuesAndMountedFiles(t *testing.T) {
	t.Parallel()
	const password = "correct-horse-battery"
	h := newHarness(t)
	v1, other, git := h.old(fluxv1.V1), h.in(h.newNamespace()), sourcetest.NewGit(t)
	charts, ssh := git.Init("charts"), git.SSH()
	commit := charts.Commit(dumpChart().Under("app"), sourcetest.Files{"env/eu.yaml": "{f: outside, g: outside}"})
	private := sourcetest.NewRepository(t, sourcetest.Options{TLS: true, Username: "user", Password: "repository-password"}, dumpChart())
	https := git.HTTP(sourcetest.Options{TLS: true, Username: "user", Password: "git-password"})
	address, err := url.Parse(ssh.URL)
	require.NoError(t, err)
	h.writeFile(".home/.ssh/deploy", string(ssh.Identity))
	h.writeFile(".home/.ssh/known_hosts", string(ssh.KnownHosts))
	h.writeFile(".home/.ssh/config", "Host localhost\n  HostName 127.0.0.1\n  Port "+address.Port()+"\n  IdentityFile ~/.ssh/deploy\n")
	h.writeFile(".home/.gitconfig", "[url \"ssh://git@localhost/\"]\n\tinsteadOf = mirror:\n[credential]\n\thelper = store\n")
	h.writeFile(".home/.helm/repository/repositories.yaml", fmt.Sprintf("repositories: [{name: private, url: %q, username: user, password: repository-password, caFile: %q}]",
		private.URL+"/", h.writeFile("repository-ca.crt", string(private.Credentials()["ca.crt"]))))
	h.apply(joinYAML(valuesSecretYAML("first", "{a: first, b: first, password: "+password+"}"), configMapYAML("broken", `values.yaml: "a: ["`)))
	other.apply(joinYAML(configMapYAML("shared", `k: "{b: shared, c: shared}"`), valuesSecretYAML("db", "{c: db, d: db}"),
		metadataYAML("v1", "Secret", "login", nil)+"stringData: {username: user, password: git-password}"))
	web := h.serveValues("{d: url, e: url}", "/")
	v1.put("web", "releaseName: web", "chart: {git: 'mirror:charts', path: app}", "values: {g: inline}", "valueFileSecrets: [{name: first}]", fmt.Sprintf(`valuesFrom:
  - configMapKeyRef: {name: shared, namespace: %[1]s, key: k}
  - secretKeyRef: {name: db, namespace: %[1]s}
  - externalSourceRef: {url: %[2]s}
  - chartFileRef: {path: prod.yaml}
  - chartFileRef: {path: ../env/eu.yaml}
  - chartFileRef: {path: missing.yaml, optional: true}
  - secretKeyRef: {name: missing, optional: true}
  - configMapKeyRef: {name: broken, optional: true}
  - externalSourceRef: {url: %[2]s/down, optional: true}`, other.namespace, web))
	packaged := fmt.Sprintf("chart: {repository: %q, name: app, version: ^1.0.0}", private.URL)
	v1.put("reuses", "releaseName: reuses", packaged, "resetValues: false", "values: {a: one}")
	v1.put("https", fmt.Sprintf("chart: {git: %s/charts, path: app, secretRef: {name: login, namespace: %s}}", https.URL, other.namespace))
	v1.put("escapes", "chart: {git: 'mirror:charts', path: app}", "valuesFrom: [{chartFileRef: {path: ../../x.yaml, optional: true}}]")
	v1.put("unfetched", "chart: {git: 'mirror:charts', path: app, ref: missing}")
	operator := h.withEnv("SSL_CERT_FILE="+h.writeFile("git-ca.crt", string(https.Credentials()["ca.crt"]))).startLegacyOperator("--git-default-ref", "main", "--log-release-diffs")

	assert.Equal(t, commit, v1.released("web", 1).Revision)
	assert.JSONEq(t, `{"a":"first","b":"shared","c":"db","d":"url","e":"file","f":"outside","g":"inline","password":"`+password+`"}`, h.dumpedValues("web"))
	h.waitForEvent("web", "ValuesSkipped")
	v1.released("https", 1)
	v1.failed("escapes", "leaves the repository")
	assert.Equal(t, fluxv1.ChartFetchFailed, v1.failed("unfetched", "no branch or tag missing").Phase)
	v1.released("reuses", 1)
	v1.put("reuses", "releaseName: reuses", packaged, "resetValues: false", "values: {b: two}")
	v1.released("reuses", 2)
	assert.JSONEq(t, `{"a":"one","b":"two"}`, h.dumpedValues("reuses"))

	commit = charts.Commit(sourcetest.Files{"env/eu.yaml": "{f: pushed}"})
	operator.push()
	assert.Equal(t, commit, v1.released("web", 2).Revision)
	h.patch(v1.kind, "web", "spec: {values: {refuse: true}}")
	assert.NotContains(t, fmt.Sprint(v1.failed("web", "(hidden)")), password)
	assert.Len(t, h.records("reuses"), 2)
	assert.Contains(t, operator.output(), "[credential] in ~/.gitconfig has no effect")
	for _, secret := range []string{password, "repository-password", "git-password"} {
		assert.NotContains(t, operator.output(), secret)
	}
}

func TestLegacyTenantsHaveOnlyTheirOwnRights(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	v1, home := h.old(fluxv1.V1), h.in(h.newNamespace())
	open := sourcetest.NewRepository(t, sourcetest.Options{}, dumpChart())
	private := sourcetest.NewRepository(t, sourcetest.Options{Username: "user", Password: "repository-password"}, dumpChart())
	h.writeFile(".home/.helm/repository/repositories.yaml", fmt.Sprintf("repositories: [{name: private, url: %q, username: user, password: repository-password}]", private.URL))
	unlisted := sourcetest.NewServer(t, sourcetest.Options{}, http.NotFoundHandler())
	web := h.serveValues("{a: url}", unlisted.URL)
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: tenant}\n"
	grant := func(rule string) string {
		return joinYAML(rbac+"kind: Role\nrules: [{apiGroups: [''], "+rule+"}]",
			rbac+"kind: RoleBinding\nroleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}\nsubjects: [{kind: ServiceAccount, name: default, namespace: "+h.namespace+"}]")
	}
	h.apply(grant("resources: [secrets, configmaps], verbs: ['*']"))
	home.apply(joinYAML(grant("resources: [secrets], resourceNames: [granted, global], verbs: [get]"),
		valuesSecretYAML("granted", "{b: granted}"), valuesSecretYAML("global", "{c: global}"), valuesSecretYAML("private", "{d: private}")))
	chartIn := func(repository *sourcetest.Repository) string {
		return fmt.Sprintf("chart: {repository: %q, name: app, version: 1.0.0}", repository.URL)
	}
	chart := chartIn(open)
	v1.put("fine", chart, "releaseName: fine", fmt.Sprintf("valuesFrom: [{externalSourceRef: {url: %s}}, {secretKeyRef: {name: granted, namespace: %s}}]", web, home.namespace))
	v1.put("secret", chart, "valuesFrom: [{secretKeyRef: {name: private, optional: true, namespace: "+home.namespace+"}}]")
	v1.put("url", chart, "valuesFrom: [{externalSourceRef: {optional: true, url: "+unlisted.URL+"}}]")
	v1.put("redirect", chart, "valuesFrom: [{externalSourceRef: {url: "+web+"/moved}}]")
	v1.put("target", chart, "releaseName: target", "targetNamespace: "+home.namespace)
	v1.put("login", chartIn(private))
	v1.put("tiller", chart, "helmVersion: v2")
	v1.put("migrates", chart, "helmVersion: v2")
	h.patch(v1.kind, "migrates", "{metadata: {annotations: {"+fluxv1.MigrateAnnotation+": 'true'}}, spec: {helmVersion: v3}}")
	h.startLegacyOperator("--operator-namespace", home.namespace, "--default-service-account", "default", "--global-values", "secret/global",
		"--enabled-helm-versions", "v3,v2", "--tiller-ip", "127.0.0.1", "--tiller-port", "1",
		"--allow-source", open.URL, "--allow-source", private.URL, "--allow-source", web)

	v1.released("fine", 1)
	assert.JSONEq(t, `{"a":"url","b":"granted","c":"global"}`, h.dumpedValues("fine"))
	v1.failed("secret", `"system:serviceaccount:`+h.namespace+`:default" cannot get`)
	v1.failed("url", "is not an allowed source")
	v1.failed("redirect", "is not an allowed source")
	assert.Empty(t, unlisted.Requests("/"))
	v1.failed("target", "may not")
	assert.False(t, home.exists("ConfigMap", "target"))
	v1.failed("login", "access was refused")
	v1.failed("tiller", "a tenant may not use Tiller")
	v1.failed("migrates", "a tenant may not read Tiller's records")

	// An uninstall that can never succeed does not hold up the next resource of that name.
	h.remove(v1.kind, "target")
	v1.put("target", chart, "releaseName: target")
	v1.released("target", 1)
}
