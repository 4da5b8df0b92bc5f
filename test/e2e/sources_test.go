package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	skegv1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/plan"
)

// greeter is the chart "web", whose release NAME has the ConfigMap NAME-web.
func greeter(version, greeting string) sourcetest.Files {
	return sourcetest.Chart("web", version).With(sourcetest.Files{"values.yaml": "greeting: " + greeting + "\n"})
}

// waitForGreeting waits for a revision of a release of greeter, and returns its chart's status.
func (h *harness) waitForGreeting(name string, revision int, greeting string) skegv1.ChartStatus {
	h.t.Helper()
	release := h.waitForReady(name, revision)
	assert.Equal(h.t, greeting, field(h.get("ConfigMap", name+"-web"), "data", "greeting"))
	require.NotNil(h.t, release.Status.Chart)
	return *release.Status.Chart
}

// waitForRefusal waits until a chart is refused, and requires that nothing was installed from it.
func (h *harness) waitForRefusal(name, cause string) {
	h.t.Helper()
	h.waitForCause(name, skegv1.ConditionSourceReady, skegv1.ReasonFetchFailed, cause)
	h.waitForCause(name, skegv1.ConditionReady, skegv1.ReasonFetchFailed, cause)
	require.Empty(h.t, h.records(name))
}

func TestChartSources(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startOperator("--git-poll-interval", "1s", "--git-timeout", "2m", "--charts-sync-interval", "1h")
	h.alongside("git over HTTPS", chartFromGitHTTPS)
	h.alongside("git over SSH", chartFromGitSSH)
	h.alongside("registry", chartFromRegistry)
	h.alongside("client certificate", chartBehindClientCertificate)
	h.alongside("provenance", chartWithProvenance)
	h.alongside("cosign", chartWithCosign)
	h.alongside("the operator reads no folder of its own", func(h *harness) {
		h.applyRelease("folder", localChart(greeter("1.0.0", "hello").Write(h.t, h.dir)))
		h.waitForCause("folder", skegv1.ConditionReady, skegv1.ReasonInvalidSpec, "path")
	})
}

func chartFromGitHTTPS(h *harness) {
	git := sourcetest.NewGit(h.t)
	repo, server := git.Init("deploy"), git.HTTP(sourcetest.Options{TLS: true, Username: "ci", Password: "open-sesame"})
	first := repo.Commit(greeter("1.0.0", "hello").Under("charts/web"))
	h.apply(h.entriesYAML("Secret", "https", server.Credentials()))
	h.applyRelease("https", fmt.Sprintf("chart: {git: %q, ref: main, path: charts/web, secretRef: {name: https}}", server.URL+"/deploy"))
	assert.Equal(h.t, first, h.waitForGreeting("https", 1, "hello").Commit)

	fetches, polls := len(server.Requests("git-upload-pack")), len(server.Requests("info/refs"))
	h.waitFor("more polls", func() bool { return len(server.Requests("info/refs")) >= polls+2 })
	assert.Len(h.t, server.Requests("git-upload-pack"), fetches, "a poll that finds nothing new fetches nothing")

	second := repo.Commit(greeter("1.0.0", "again").Under("charts/web"))
	chart := h.waitForGreeting("https", 2, "again")
	assert.Equal(h.t, second, chart.Commit)
	assert.Equal(h.t, "1.0.0", h.records("https")[1].Chart.Metadata.Version, "Chart.yaml is not edited")

	repo.Run("update-ref", "refs/heads/main", first)
	assert.Equal(h.t, first, h.waitForGreeting("https", 3, "hello").Commit, "after a force-push")
	h.remove(shr, "https")
}

func chartFromGitSSH(h *harness) {
	git := sourcetest.NewGit(h.t)
	repo, server := git.Init("deploy"), git.SSH()
	first := repo.Commit(greeter("1.0.0", "hello"))
	repo.Run("tag", "v1.0.0")
	repo.Commit(greeter("1.0.0", "untagged"))
	h.apply(h.entriesYAML("Secret", "ssh", map[string][]byte{"identity": server.Identity}))
	h.applyRelease("ssh", fmt.Sprintf("chart: {git: %q, ref: ^1.0.0, secretRef: {name: ssh}}", server.URL+"/deploy"))
	h.waitForRefusal("ssh", "known_hosts")

	h.apply(h.entriesYAML("Secret", "ssh", server.Credentials()))
	assert.Equal(h.t, first, h.waitForGreeting("ssh", 1, "hello").Commit)
	second := repo.Commit(greeter("1.0.0", "tagged"))
	repo.Run("tag", "v1.1.0")
	assert.Equal(h.t, second, h.waitForGreeting("ssh", 2, "tagged").Commit)
	assert.Equal(h.t, plan.ActionNone, h.plan("ssh").Releases[0].Action, "the CLI uses secretRef too")
	h.remove(shr, "ssh")
}

func chartFromRegistry(h *harness) {
	registry := sourcetest.NewRegistry(h.t, sourcetest.RegistryOptions{Options: sourcetest.Options{Username: "ci", Password: "open-sesame"}, Tokens: true})
	first := registry.Push(greeter("1.0.0", "hello"))
	registry.Tag("web", first, "0.9.0")
	registry.Tag("web", first, "latest")
	h.apply(h.entriesYAML("Secret", "registry", map[string][]byte{".dockerconfigjson": registry.DockerConfig()}))
	chart := fmt.Sprintf("chart: {repository: %q, name: web, version: ^1.0.0, plainHTTP: true, secretRef: {name: registry}", registry.Repository)
	h.applyRelease("oci", chart+"}", "interval: 1s")
	h.applyRelease("pinned", chart+", digest: '"+first+"'}")
	assert.Equal(h.t, first, h.waitForGreeting("oci", 1, "hello").Digest)
	h.waitForGreeting("pinned", 1, "hello")

	registry.ExpireTokens()
	registry.Push(greeter("1.1.0+build.4", "newer"))
	assert.Equal(h.t, "1.1.0+build.4", h.waitForGreeting("oci", 2, "newer").Version)
	again := registry.Push(greeter("1.1.0+build.4", "again"))
	assert.Equal(h.t, again, h.waitForGreeting("oci", 3, "again").Digest)
	h.lookAfresh("pinned")
	h.waitForGreeting("pinned", 1, "hello")
	h.remove(shr, "oci")
}

func chartBehindClientCertificate(h *harness) {
	repo := sourcetest.NewRepository(h.t, sourcetest.Options{ClientCert: true, Username: "ci", Password: "open-sesame"}, greeter("1.0.0", "hello"))
	login := func(name, password string, without ...string) {
		data := repo.Credentials(without...)
		data["password"] = []byte(password)
		h.apply(h.entriesYAML("Secret", name, data))
	}
	declare := func(name string) {
		h.applyRelease(name, fmt.Sprintf("chart: {repository: %q, name: web, secretRef: {name: %s}}", repo.URL, name))
	}
	declare("mutual")
	h.waitForRefusal("mutual", "spec.chart.secretRef")
	login("mutual", "open-sesame")
	h.waitForGreeting("mutual", 1, "hello")

	login("stranger", "open-sesame", "tls.crt", "tls.key")
	declare("stranger")
	h.waitForRefusal("stranger", repo.URL)
	h.remove(shr, "stranger")

	login("mutual", "mistyped")
	h.waitForCause("mutual", skegv1.ConditionSourceReady, skegv1.ReasonFetchFailed, "401")
	repo.Add(greeter("1.1.0", "newer"))
	login("mutual", "open-sesame")
	h.waitForCondition("mutual", skegv1.ConditionSourceReady, metav1.ConditionTrue, "")
	h.skeg("sync", "mutual").ok()
	h.waitForGreeting("mutual", 2, "newer")
}

func chartWithProvenance(h *harness) {
	signer, repo := sourcetest.NewSigner(h.t), sourcetest.NewRepository(h.t, sourcetest.Options{})
	repo.Publish(greeter("1.0.0", "signed").Package(h.t, signer.Flags...), greeter("1.1.0", "unsigned").Package(h.t))
	h.apply(h.entriesYAML("Secret", "pgp", map[string][]byte{"key.asc": signer.Armored}))
	declare := func(version string) {
		h.applyRelease("prov", fmt.Sprintf("chart: {repository: %q, name: web, version: %s, verify: {provider: Provenance, secretRef: {name: pgp}}}", repo.URL, version))
	}
	declare("1.1.0")
	h.waitForRefusal("prov", "provenance")
	h.skeg("render", "prov").fails("provenance")
	declare("1.0.0")
	h.waitForGreeting("prov", 1, "signed")
	declare("1.1.0")
	h.waitForCause("prov", skegv1.ConditionReady, skegv1.ReasonFetchFailed, "provenance")
	assert.Len(h.t, h.records("prov"), 1)
}

func chartWithCosign(h *harness) {
	registry := sourcetest.NewRegistry(h.t, sourcetest.RegistryOptions{Referrers: true})
	signed := registry.LoadCosigned(sourcetest.CosignBundle)
	trust := func(key string) {
		h.apply(h.entriesYAML("Secret", "cosign", map[string][]byte{"cosign.pub": []byte(signed.Keys[key])}))
	}
	trust("attester")
	h.applyRelease("cosign", fmt.Sprintf(
		"chart: {repository: %q, name: signed, version: 1.0.0, plainHTTP: true, verify: {provider: Cosign, secretRef: {name: cosign}}}", registry.Repository))
	h.waitForRefusal("cosign", "none of the trusted keys signed this chart")
	trust("ecdsa")
	assert.Equal(h.t, signed.Digest, h.waitForReady("cosign", 1).Status.Chart.Digest)
}

func TestMonorepoUpgradesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	const charts, usersEvery = 50, 10
	h, git := newHarness(t), sourcetest.NewGit(t)
	repo, server := git.Init("mono"), git.HTTP(sourcetest.Options{})
	library := func(word string) sourcetest.Files {
		return sourcetest.Files{
			"lib/Chart.yaml":          "apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library\n",
			"lib/templates/_word.tpl": `{{ define "word" }}` + word + `{{ end }}`,
		}
	}
	content, want := library("old"), map[string]int{}
	var names, users, declarations []string
	for i := range charts {
		name := fmt.Sprint("app", i)
		chart := sourcetest.Chart(name, "1.0.0")
		if i%usersEvery == 0 {
			chart = sourcetest.Chart(name, "1.0.0", "{name: lib, version: 1.0.0, repository: 'file://../../lib'}").
				With(sourcetest.Files{"templates/configmap.yaml": configMapYAML(name, `word: {{ include "word" . }}`)})
			users = append(users, name)
		}
		content, names, want[name] = content.With(chart.Under("charts/"+name)), append(names, name), 1
		declarations = append(declarations, h.releaseYAML(name, fmt.Sprintf("chart: {git: %q, path: charts/%s}", server.URL+"/mono", name)))
	}
	repo.Commit(content)
	h.apply(joinYAML(declarations...))
	operator := h.startOperator("--git-poll-interval", "1h", "--git-timeout", "2m", "--charts-sync-interval", "1h")
	for _, name := range names {
		h.waitForReady(name, 1)
	}
	assert.Len(t, server.Requests("git-upload-pack"), 1, "one mirror serves all")

	repo.Commit(sourcetest.Files{"README.md": "Fifty charts.\n"})
	callPushHook(operator)
	h.waitFor("the commit to be fetched", func() bool { return len(server.Requests("git-upload-pack")) == 2 })
	h.lookAfresh(names...)
	assert.Equal(t, want, h.revisionCounts())

	commit := repo.Commit(library("new"))
	for range 5 {
		callPushHook(operator)
	}
	for _, name := range users {
		assert.Equal(t, commit, h.waitForReady(name, 2).Status.Chart.Commit)
		assert.Equal(t, "new", field(h.get("ConfigMap", name), "data", "word"))
		want[name] = 2
	}
	h.lookAfresh(names...)
	assert.Equal(t, want, h.revisionCounts())
	assert.Len(t, server.Requests("git-upload-pack"), 3, "one fetch for each commit")
}

func (h *harness) revisionCounts() map[string]int {
	counts := map[string]int{}
	for _, stored := range h.list("Secret", "owner=helm") {
		counts[stored.GetLabels()["name"]]++
	}
	return counts
}

func callPushHook(operator *process) {
	t := operator.h.t
	t.Helper()
	address := regexp.MustCompile(`listen=(127\.0\.0\.1:\d+)`).FindStringSubmatch(operator.output())
	require.NotNil(t, address)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address[1]+"/api/v1/sync-git", strings.NewReader("{}"))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func TestReleasesOutlastTheirSource(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := sourcetest.NewRepository(t, sourcetest.Options{}, greeter("1.0.0", "hello"))
	chart := fmt.Sprintf("chart: {repository: %q, name: web, version: ^1.0.0}", repo.URL)
	operator := h.startOperator("--charts-sync-interval", "1s")
	for _, name := range []string{"kept", "warm", "cold"} {
		h.applyRelease(name, chart)
		h.waitForGreeting(name, 1, "hello")
	}
	assert.Len(t, repo.Requests(".tgz"), 1)
	goesOn := func(reason, uninstalled string) {
		h.waitForCause("kept", skegv1.ConditionSourceReady, reason, repo.URL)
		assert.True(t, meta.IsStatusConditionTrue(h.helmRelease("kept").Status.Conditions, skegv1.ConditionReady))
		greeting := field(h.get("ConfigMap", "kept-web"), "data", "greeting")
		h.remove("ConfigMap", "kept-web")
		h.waitForField("ConfigMap", "kept-web", greeting, "data", "greeting")
		h.remove(shr, uninstalled)
		h.waitUntilGone(shr, uninstalled)
		assert.False(t, h.exists("ConfigMap", uninstalled+"-web"))
		h.waitForCondition("kept", skegv1.ConditionReady, metav1.ConditionTrue, "")
	}

	repo.SetDown(true)
	goesOn(skegv1.ReasonSourceStale, "warm")
	h.applyRelease("kept", chart, "values: {greeting: meanwhile}")
	h.waitForGreeting("kept", 2, "meanwhile")

	operator.stop().ok()
	h.startOperator("--charts-sync-interval", "1s", "--cache-dir", filepath.Join(h.dir, "empty-cache"))
	goesOn(skegv1.ReasonFetchFailed, "cold")
	assert.Contains(t, h.skeg("status", "kept").ok().stdout, repo.URL, "skeg status tells of the source too")

	repo.Add(greeter("1.1.0", "hello"))
	repo.SetDown(false)
	assert.Equal(t, "1.1.0", h.waitForGreeting("kept", 3, "meanwhile").Version)
	h.waitForCondition("kept", skegv1.ConditionSourceReady, metav1.ConditionTrue, skegv1.ReasonFetched)
}

func TestSourceSettingsOfTheOperator(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	registry := sourcetest.NewRegistry(t, sourcetest.RegistryOptions{Options: sourcetest.Options{Username: "ci", Password: "open-sesame"}})
	registry.Push(greeter("1.0.0", "hello"))
	mounted := filepath.Dir(h.writeFile("docker/config.json", string(registry.DockerConfig())))
	h.withEnv("DOCKER_CONFIG="+mounted).startOperator("--update-chart-deps=false", "--git-timeout", "3s")

	h.alongside("a mounted Docker configuration", func(h *harness) {
		h.applyRelease("mounted", fmt.Sprintf("chart: {repository: %q, name: web, plainHTTP: true}", registry.Repository))
		h.waitForGreeting("mounted", 1, "hello")
	})
	h.alongside("git-timeout", func(h *harness) {
		silent := sourcetest.NewServer(h.t, sourcetest.Options{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		h.applyRelease("slow", fmt.Sprintf("chart: {git: %q}", silent.URL+"/deploy"))
		h.waitForRefusal("slow", "--git-timeout")
		h.remove(shr, "slow")
	})
	h.alongside("update-chart-deps", func(h *harness) {
		git, dependencies := sourcetest.NewGit(h.t), sourcetest.NewRepository(h.t, sourcetest.Options{}, greeter("1.0.0", "hello"))
		git.Init("deploy").Commit(sourcetest.Chart("top", "1.0.0", fmt.Sprintf("{name: web, alias: front, version: 1.x, repository: %q}", dependencies.URL)))
		h.applyRelease("deps", fmt.Sprintf("chart: {git: %q}", git.HTTP(sourcetest.Options{}).URL+"/deploy"))
		h.waitForCause("deps", skegv1.ConditionReady, "", "charts/")
		h.waitForObject("ConfigMap", "skeg-settings", nil)
		h.skeg("plan", "deps", "--operator-namespace", h.id).fails("charts/")
		assert.Empty(h.t, dependencies.Requests(""))
		assert.Contains(h.t, h.skeg("plan", "deps", "--operator-namespace", h.id, "--update-chart-deps").ok().stdout, "deps-front")
	})
}

func TestCLIUsesHelmsLogins(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := sourcetest.NewRepository(t, sourcetest.Options{Username: "ci", Password: "open-sesame"}, greeter("1.0.0", "hello"))
	file := h.writeRelease("web", fmt.Sprintf("chart: {repository: %q, name: web}", repo.URL))
	h.helm("repo", "add", "private", repo.URL, "--username", "ci", "--password", "open-sesame").ok()
	assert.Contains(t, h.skeg("render", "-f", file).ok().stdout, `greeting: "hello"`)
	h.helm("repo", "remove", "private").ok()
	h.skeg("render", "-f", file).fails("401")
}
