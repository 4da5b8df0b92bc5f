package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func dependency(name, version, repository string, more ...string) string {
	return fmt.Sprintf("{name: %s, version: '%s', repository: '%s', %s}", name, version, repository, strings.Join(more, ", "))
}

func TestDependencies(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("db", "1.0.0"), st.Chart("db", "1.1.0"), st.Chart("db", "2.0.0"))
	db := func(version string, more ...string) string { return dependency("db", version, repo.URL, more...) }
	app := func(dependencies ...string) st.Files { return st.Chart("app", "1.0.0", dependencies...).Under("app") }
	packed := func(name, version string) st.Files {
		return st.Files{"app/charts/" + name + "-" + version + ".tgz": string(st.Chart(name, version).Archive(t))}
	}
	lock := func(name string, entries ...string) st.Files {
		return st.Files{"app/" + name: "dependencies: [" + strings.Join(entries, ", ") + "]"}
	}
	lib, usesLib := st.Chart("lib", "1.2.0").Under("lib"), dependency("lib", "1.x", "file://../lib")
	for _, row := range []struct {
		reason  string
		files   st.Files
		want    []string
		wantErr string
	}{
		{
			"folders nest, and have remote dependencies of their own",
			app(dependency("mid", "", "file://../mid")).With(st.Chart("mid", "1.0.0", usesLib, db("1.x")).Under("mid"), lib),
			[]string{"mid/db@1.1.0", "mid/lib@1.2.0", "mid@1.0.0"}, "",
		},
		{"two aliases share one copy", app(db("1.x", "alias: a"), db("1.x", "alias: b")), []string{"db@1.1.0"}, ""},
		{"or get a version each", app(db("1.x", "alias: a"), db("2.x", "alias: b")), []string{"db@1.1.0", "db@2.0.0"}, ""},
		{"the lock decides", app(db("1.x")).With(lock("Chart.lock", db("1.0.0"))), []string{"db@1.0.0"}, ""},
		{"also among copies", app(db("1.x")).With(lock("Chart.lock", db("1.1.0")), packed("db", "1.0.5"), packed("db", "1.1.0")), []string{"db@1.1.0"}, ""},
		{"and names an alias's URL", app(dependency("db", "1.x", "@team")).With(lock("Chart.lock", db("1.0.0"))), []string{"db@1.0.0"}, ""},
		{
			"the older files",
			app().With(st.Files{"app/Chart.yaml": "name: app\nversion: 1.0.0"}, lock("requirements.yaml", db("1.x")), lock("requirements.lock", db("1.0.0"))),
			[]string{"db@1.0.0"}, "",
		},
		{"a fitting copy is not fetched", app(db("1.x")).With(packed("db", "1.0.5")), []string{"db@1.0.5"}, ""},
		{"an outdated one is replaced", app(db("2.x")).With(packed("db", "1.0.5")), []string{"db@2.0.0"}, ""},
		{"an undeclared one stays", app(db("2.x")).With(packed("extra", "1.0.0")), []string{"db@2.0.0", "extra@1.0.0"}, ""},
		{"no repository means charts/", app("{name: db}").With(packed("db", "0.1.0")), []string{"db@0.1.0"}, ""},
		{"a folder wins over its copy", app(usesLib).With(lib, packed("lib", "1.0.0")), []string{"lib@1.2.0"}, ""},
		{"the copy serves without the folder", app(usesLib).With(packed("lib", "1.0.0")), []string{"lib@1.0.0"}, ""},
		{"a folder in charts/", app(dependency("lib", "", "file://charts/lib")).With(lib.Under("app/charts")), []string{"lib@1.2.0"}, ""},

		{"outdated lock", app(db("2.x")).With(lock("Chart.lock", db("1.0.0"))), nil, "Chart.lock has no entry that fits it"},
		{"nowhere", app("{name: db}"), nil, "dependency db: it has no repository and is not in charts/"},
		{"no folder", app(usesLib), nil, "file://../lib does not exist"},
		{"wrong version", app(usesLib).With(st.Chart("lib", "2.0.0").Under("lib")), nil, "holds lib 2.0.0, not lib 1.x"},
		{"unknown version", app(db("7.x")), nil, "dependency db: fetch it from " + repo.URL + ": no version matches 7.x"},
		{"unknown alias", app(dependency("db", "1.x", "@team")), nil, "no repository is named team"},
		{"unknown scheme", app(dependency("db", "1.x", "s3://bucket")), nil, "not a repository's URL"},
		{"cycle", app(usesLib).With(st.Chart("lib", "1.0.0", dependency("app", "", "file://../app")).Under("lib")), nil, "cycle, app -> lib -> app"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			f, root := newFixture(t, Options{}), row.files.With(st.Files{".git": ""}).Write(t, t.TempDir())
			if row.wantErr != "" {
				assert.NotErrorIs(t, f.fails(fromDir(root, "app"), row.wantErr), ErrInvalid)
				return
			}
			assert.Equal(t, row.want, subchartsOf(loaded(t, f.get(fromDir(root, "app")))))
		})
	}
}

func TestACopyThatDiffersFromTheLock(t *testing.T) {
	repo := st.NewRepository(t, st.Options{}, st.Chart("db", "1.0.0"))
	files := st.Chart("app", "1.0.0", dependency("db", "1.x", repo.URL)).With(
		st.Files{"Chart.lock": "dependencies: [" + dependency("db", "1.0.0", repo.URL) + "]"}, st.Chart("db", "1.1.0").Under("charts/db"))
	f, root := newFixture(t, Options{}), files.Under("app").Write(t, t.TempDir())

	assert.Equal(t, []string{"db@1.1.0"}, subchartsOf(loaded(t, f.get(fromDir(root, "app")))), "a folder has it, as in helm")
	assert.Empty(t, repo.Requests(""))

	git := st.NewGit(t)
	git.Init("repo").Commit(files)
	assert.Equal(t, []string{"db@1.0.0"}, subchartsOf(loaded(t, f.get(fromGit(git.HTTP(st.Options{}).URL+"/repo", "", "")))), "git follows the lock")
}

func TestDependenciesComeToWhatHelmBuilds(t *testing.T) {
	repo, registry := st.NewRepository(t, st.Options{}, st.Chart("db", "1.0.0"), st.Chart("db", "2.0.0")), st.NewRegistry(t, st.RegistryOptions{})
	registry.Push(st.Chart("queue", "1.0.0"))
	root := st.Chart("app", "1.0.0",
		dependency("db", "1.x", repo.URL, "alias: old"), dependency("db", "2.x", repo.URL),
		dependency("queue", "^1.0.0", registry.Repository), dependency("lib", "1.x", "file://../lib"),
	).Under("app").With(st.Chart("lib", "1.0.0").Under("lib")).Write(t, t.TempDir())
	request := fromDir(root, "app")
	request.Chart.PlainHTTP = true
	resolved := newFixture(t, Options{}).get(request).ContentDigest

	skipping := request
	skipping.Chart.SkipDependencyUpdate = true
	_ = newFixture(t, Options{}).fails(skipping, "dependency db is declared but is not in charts/")
	_ = newFixture(t, Options{SkipDependencies: true}).fails(request, "dependency db is declared but is not in charts/")

	st.Helm(t, t.TempDir(), "dependency", "update", "--plain-http", filepath.Join(root, "app"))
	assert.Equal(t, resolved, newFixture(t, Options{}).get(skipping).ContentDigest)

	require.NoError(t, os.RemoveAll(filepath.Join(root, "app/charts")))
	repo.Add(st.Chart("db", "1.1.0"))
	assert.Equal(t, resolved, newFixture(t, Options{}).get(request).ContentDigest, "Helm's own Chart.lock is honoured")
}

func TestGitChartFollowsItsRemoteDependency(t *testing.T) {
	repo, git := st.NewRepository(t, st.Options{Username: "reader", Password: password}, st.Chart("db", "1.0.0")), st.NewGit(t)
	git.Init("repo").Commit(st.Chart("app", "1.0.0", dependency("db", "1.x", repo.URL)))
	server, f := git.HTTP(st.Options{Username: "me", Password: "for git only"}), newFixture(t, Options{})
	request := fromGit(server.URL+"/repo", "", "").with(server.Credentials())
	_ = f.fails(request, "dependency db", "access was refused", "there is no login", "under repositories.yaml")
	_ = f.fails(request.with(secret("username", "me", "password", password)), "access was refused", "a login was sent")
	assert.Empty(t, repo.Requests("")[0].Header.Get("Authorization"))

	request.Credentials["repositories.yaml"] = fmt.Appendf(nil, "repositories: [{url: '%s/', username: reader, password: %s}]", repo.URL, password)
	for _, version := range []string{"1.0.0", "1.0.0", "1.1.0"} {
		repo.Add(st.Chart("db", version))
		f.RefreshChart(request.Chart)
		assert.Equal(t, []string{"db@" + version}, subchartsOf(loaded(t, f.get(request))))
	}
	repo.SetDown(true)
	f.Refresh()
	assert.ErrorContains(t, f.get(request).Stale, repo.URL)
}
