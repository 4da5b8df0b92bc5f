package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

const (
	guestbookChart    = "examples/demo/chart"
	exampleRepository = "https://charts.example.com"
)

func (h *harness) copyGuestbook(to string) {
	h.t.Helper()
	require.NoError(h.t, os.CopyFS(to, os.DirFS(filepath.Join(testenv.Root(h.t), guestbookChart))))
}

func TestDocsShowARealPlan(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	repo := h.newRepository()
	repo.add(filepath.Join(testenv.Root(t), guestbookChart))
	h.skeg("apply", "-f", h.writeRelease("web", repo.chart("guestbook", "1.0.0"))).ok()

	h.newFollower([]string{"apps", h.namespace, exampleRepository, repo.URL}).follow("README.md")
}

func TestDocsFirstTry(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.copyGuestbook(filepath.Join(h.dir, guestbookChart))
	namespace := h.uniqueName()

	h.newFollower([]string{"apps", namespace}).follow("docs/tasks/try-it.md")
	assert.True(t, h.exists("Namespace", namespace))
	assert.False(t, h.in(namespace).exists("Deployment", "web"))
}

// week is a cluster on which helm has installed three releases, and a reader who has a git server with a private chart.
type week struct {
	*follower

	apps, data *harness
}

const newCachePassword = "chosen-by-the-reader"

func newWeek(t *testing.T) week {
	t.Helper()
	h := newHarnessWithOwnSandbox(t, sandbox.Options{}).in("default")
	repo := h.newRepository()
	repo.add(filepath.Join(testenv.Root(t), guestbookChart))
	repo.add(h.writeChart("cache", "1.0.0", files{"values.yaml": `auth: {password: ""}`, "templates/secret.yaml": `
{{- $kept := lookup "v1" "Secret" .Release.Namespace .Release.Name | dig "data" "password" "" | b64dec }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ coalesce .Values.auth.password $kept (randAlphaNum 16) | b64enc }}}`}))

	git := sourcetest.NewGit(t)
	checkout := git.Init("deploy.git")
	h.copyGuestbook(filepath.Join(checkout.Dir, "charts/guestbook"))
	checkout.Commit()
	const token = "token-of-the-git-server"
	server := git.HTTP(sourcetest.Options{Username: "deploy", Password: token})

	w := week{apps: h.in("apps"), data: h.in("data")}
	w.follower = h.withEnv("GIT_TOKEN="+token, "NEW_PASSWORD="+newCachePassword).
		newFollower([]string{exampleRepository, repo.URL, "https://git.example.com", server.URL}, "kubectl")
	w.afterCommand = (&operatorKubelet{h: h.in("skeg-system")}).sync

	h.helm("repo", "add", "example", repo.URL).ok()
	w.apps.helm("install", "web", "example/guestbook", "--create-namespace", "--set", "replicas=2").ok()
	w.apps.helm3("install", "blog", "example/guestbook").ok()
	w.data.helm("install", "cache", "example/cache", "--create-namespace").ok()
	return w
}

func (w week) passwords() map[string]string {
	return map[string]string{
		"web": w.apps.secretValue("web", "password"), "blog": w.apps.secretValue("blog", "password"), "cache": w.data.secretValue("cache", "password"),
	}
}

func (w week) deployment(name string, path ...string) string {
	return field(w.apps.get("Deployment", name), path...)
}

func (w week) greeting(name string) string {
	return w.deployment(name, "spec.template.spec.containers.0.env.0.value")
}

// The pages build on each other, and each is followed by a check of what it promises.
func TestDocsWeek(t *testing.T) {
	t.Parallel()
	w := newWeek(t)
	passwords, shopPassword := w.passwords(), ""
	tasks := []struct {
		page  string
		check func()
	}{
		{"install-the-operator.md", func() {}},
		{"take-over-from-helm.md", func() {
			assert.Equal(t, []string{"superseded", "deployed"}, w.data.statuses("cache"))
			assert.Equal(t, "1", w.deployment("web", "metadata.generation"), "no pod restarts")
		}},
		{"use-a-private-git-chart.md", func() { shopPassword = w.apps.secretValue("shop", "password") }},
		{"set-a-global-value.md", func() {
			assert.Equal(t, []string{"Welcome", "Welcome", "Hello"}, []string{w.greeting("shop"), w.greeting("web"), w.greeting("blog")})
		}},
		{"review-a-change.md", func() { assert.Equal(t, "3", w.deployment("shop", "spec.replicas")) }},
		{"add-a-tenant.md", func() {
			assert.NotEmpty(t, w.h.audit(sandbox.Query{User: "system:serviceaccount:team-a:deployer", Resource: "deployments", Writes: true}))
		}},
		{"recover-from-a-failed-upgrade.md", func() {
			assert.Equal(t, []string{"failed", "superseded", "deployed"}, w.apps.statuses("web")[3:])
			assert.Empty(t, w.deployment("web", "spec.template.spec.priorityClassName"))
		}},
		{"rotate-a-password.md", func() {
			assert.NotEqual(t, shopPassword, w.apps.secretValue("shop", "password"))
			passwords["cache"] = newCachePassword
		}},
		{"go-back-to-helm.md", func() {
			assert.False(t, w.h.exists("CustomResourceDefinition", "helmreleases.skeg.dev"))
			assert.Empty(t, w.h.in("").list("Secret", "owner=skeg"))
			assert.True(t, w.h.in("team-a").exists("Deployment", "wiki"))
			assert.Len(t, w.apps.statuses("web"), 7, "helm made a revision")
			assert.Equal(t, "Welcome", w.greeting("web"))
		}},
	}

	followed := []string{"try-it.md"}
	for _, task := range tasks {
		w.follow("docs/tasks/" + task.page)
		task.check()
		require.Equal(t, passwords, w.passwords(), "after %s", task.page)
		followed = append(followed, task.page)
	}
	pages, err := os.ReadDir(filepath.Join(testenv.Root(t), "docs", "tasks"))
	require.NoError(t, err)
	for _, page := range pages {
		assert.Contains(t, followed, page.Name(), "no test follows this page")
	}
}
