package source

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	v1 "github.com/skeg-dev/skeg/api/v1"
	st "github.com/skeg-dev/skeg/internal/chart/source/sourcetest"
)

func fromGit(url, ref, path string) Request {
	return Request{Chart: v1.Chart{Git: url, Ref: ref, Path: path}, MaxAge: maxAge}
}

func web(version string) st.Files { return st.Chart("web", version).Under("charts/web") }

func TestGitReferencesOverEveryProtocol(t *testing.T) {
	git := st.NewGit(t)
	repo := git.Init("team's repo")
	buried := repo.Commit(web("0.9.0"))
	annotated := repo.Commit(web("1.0.0"))
	repo.Run("tag", "--annotate", "--message", "release", "v1.0.0")
	light := repo.Commit(web("1.10.0"))
	for _, tag := range []string{"1.10.0", "20240101", "both"} {
		repo.Run("tag", tag)
	}
	branch := repo.Commit(web("2.0.0"))
	repo.Run("branch", "both")
	repo.Run("update-ref", "refs/pull/7/head", branch)
	head := repo.Commit(web("3.0.0"))

	https, overSSH := git.HTTP(st.Options{ClientCert: true, Username: "me", Password: password}), git.SSH()
	for url, credentials := range map[string]map[string][]byte{https.URL: https.Credentials(), overSSH.URL: overSSH.Credentials(), git.Daemon(): nil} {
		t.Run(url[:strings.Index(url, ":")], func(t *testing.T) {
			f := newFixture(t, Options{})
			at := func(ref, path string) Request { return fromGit(url+"/team's repo", ref, path).with(credentials) }
			for _, row := range []struct{ ref, commit, version, reason string }{
				{"", head, "3.0.0", "the remote's HEAD"},
				{"main", head, "3.0.0", "a branch"},
				{"v1.0.0", annotated, "1.0.0", "an annotated tag"},
				{">=1.0.0", light, "1.10.0", "a range, past a tag that is only a number"},
				{"both", branch, "2.0.0", "a branch wins over a tag"},
				{"refs/tags/both", light, "1.10.0", "a full name"},
				{"refs/pull/7/head", branch, "2.0.0", "any reference"},
				{"tags/both", light, "1.10.0", "a name below refs/"},
				{repo.Run("rev-parse", "v1.0.0"), annotated, "1.0.0", "an annotated tag's own hash"},
				{buried, buried, "0.9.0", "a commit that no reference names"},
				{strings.ToUpper(buried[:9]), buried, "0.9.0", "its start"},
			} {
				c := f.get(at(row.ref, "charts/web"))
				assert.Equal(t, row.commit, c.Commit, row.reason)
				assert.Equal(t, row.version, loaded(t, c).Metadata.Version, row.reason)
			}
			_ = f.fails(at("mian", "charts/web"), "no branch or tag mian; the nearest are main")
			_ = f.fails(at("5.x", "charts/web"), "no version matches 5.x; the newest are 1.10.0, v1.0.0")
			_ = f.fails(at(strings.Repeat("a", 40), "charts/web"), "has the commit aaaa")
			_ = f.fails(at("", "charts/wbe"), "no folder charts/wbe; the nearest are charts/web")
			_ = f.fails(at("", "charts"), "no Chart.yaml")
			for _, suffix := range []string{"?ref=both", "#both"} {
				assert.ErrorIs(t, f.fails(fromGit(url+"/team's repo"+suffix, "", "charts/web").with(credentials), "in chart.ref"), ErrInvalid)
			}
			_ = f.fails(fromGit(url+"/absent", "", "").with(credentials), "check the URL")
		})
	}
}

func TestCommitByHashFetchesNoHistory(t *testing.T) {
	git := st.NewGit(t)
	repo := git.Init("repo")
	repo.Run("config", "uploadpack.allowReachableSHA1InWant", "true")
	repo.Commit(st.Files{"large": noise(1 << 20)})
	repo.Run("rm", "--quiet", "large")
	pinned := repo.Commit(web("1.0.0"))
	repo.Commit(web("2.0.0"))
	server, f := git.HTTP(st.Options{}), newFixture(t, Options{})
	request := fromGit(server.URL+"/repo", pinned, "charts/web")
	assert.Equal(t, "1.0.0", f.get(request).Version)
	assert.Less(t, f.cache.Size(""), int64(100<<10))

	asked := len(server.Requests(""))
	f.Refresh()
	f.get(request)
	f.restarted().get(request)
	assert.Len(t, server.Requests(""), asked, "a commit cannot change, so it is not polled")
	_ = f.fails(fromGit(server.URL+"/repo", strings.Repeat("b", 40), "charts/web"), "has the commit bbbb")
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

func TestMonorepoUpgradesOnlyWhatChanged(t *testing.T) {
	git := st.NewGit(t)
	repo := git.Init("mono")
	files := st.Chart("lib", "1.0.0").Under("lib").With(
		st.Chart("mid", "1.0.0", "{name: lib, version: 1.x, repository: 'file://../lib'}").Under("mid"),
		st.Files{"large": noise(1 << 20)})
	for i := range 50 {
		name := fmt.Sprintf("c%02d", i)
		uses := map[int][]string{7: {"{name: lib, repository: 'file://../../lib'}"}, 8: {"{name: mid, repository: 'file://../../mid'}"}}
		files = files.With(st.Chart(name, "1.0.0", uses[i]...).With(st.Files{".helmignore": "*.md"}).Under("charts/" + name))
	}
	server, f := git.HTTP(st.Options{}), newFixture(t, Options{})
	digests := map[string]string{}
	changedBy := func(commit string) (changed []string) {
		f.pass(DefaultGitPollInterval)
		var all sync.WaitGroup
		charts := make([]*Chart, 50)
		for i := range charts {
			all.Go(func() {
				var err error
				charts[i], err = f.Fetch(t.Context(), fromGit(server.URL+"/mono", "main", fmt.Sprintf("charts/c%02d", i)))
				assert.NoError(t, err)
			})
		}
		all.Wait()
		require.False(t, t.Failed())
		for _, c := range charts {
			assert.Equal(t, commit, c.Commit)
			assert.Equal(t, "1.0.0", c.Version)
			if digests[c.Name] != c.ContentDigest {
				digests[c.Name], changed = c.ContentDigest, append(changed, c.Name)
			}
		}
		return changed
	}
	assert.Len(t, changedBy(repo.Commit(files)), 50)
	size := f.cache.Size("")
	assert.Empty(t, changedBy(repo.Commit(st.Files{"README.md": "news", "charts/c03/README.md": "ignored"})))
	assert.Equal(t, []string{"c03"}, changedBy(repo.Commit(st.Files{"charts/c03/templates/new.yaml": ""})))
	last := repo.Commit(st.Files{"lib/templates/_lib.tpl": "", "large": files["large"] + "more"})
	assert.Equal(t, []string{"c07", "c08"}, changedBy(last))
	assert.Less(t, f.cache.Size("")-size, int64(1500<<10), "only the changed copy of the large file was added")
	assert.Empty(t, changedBy(last))

	assert.Len(t, server.Requests("git-upload-pack"), 4, "one fetch for each commit, and none for a poll that finds nothing")
	assert.Len(t, server.Requests("info/refs"), 5+4)
	assert.Equal(t, files["charts/c08/Chart.yaml"], fileOf(t, f.get(fromGit(server.URL+"/mono", "main", "charts/c08")), "Chart.yaml"))
}

func TestGitPolling(t *testing.T) {
	git := st.NewGit(t)
	repo := git.Init("repo")
	repo.Commit(web("1.0.0"))
	f := newFixture(t, Options{GitPollInterval: time.Minute})
	request := fromGit(git.HTTP(st.Options{}).URL+"/repo", "", "charts/web")
	f.get(request)

	repo.Commit(web("1.1.0"))
	f.pass(40 * time.Second)
	c := f.get(request)
	assert.Equal(t, "1.0.0", c.Version)
	assert.Equal(t, 20*time.Second, c.NextPoll.Round(time.Second))
	f.pass(c.NextPoll)
	assert.Equal(t, "1.1.0", f.get(request).Version)

	repo.Run("checkout", "--quiet", "--orphan", "rewritten")
	rewritten := repo.Commit(web("0.5.0"))
	repo.Run("branch", "--move", "--force", "main")
	repo.Run("reflog", "expire", "--expire=now", "--all")
	repo.Run("gc", "--quiet", "--prune=now")
	f.Refresh()
	assert.Equal(t, rewritten, f.get(request).Commit, "a force-push is followed")

	repo.Run("tag", "fresh")
	request.Chart.Ref = "fresh"
	assert.Equal(t, rewritten, f.get(request).Commit, "a new tag is found before the next poll")

	repo.Commit(st.Chart("added", "1.0.0").Under("added"))
	f.pass(10 * time.Second)
	added := fromGit(request.Chart.Git, "", "added")
	digest := f.get(added).Digest // and so is a new folder

	repo.Commit(st.Files{"added/values.yaml": "greeting: changed"})
	f.get(added.pinned(digest))
	f.Refresh()
	_ = f.fails(added.pinned(digest), "chart.digest pins")
}

func TestDamagedMirrorHeals(t *testing.T) {
	git := st.NewGit(t)
	repo := git.Init("repo")
	repo.Commit(web("1.0.0"))
	request := fromGit(git.HTTP(st.Options{}).URL+"/repo", "", "charts/web")
	for i, pattern := range []string{"*.git/objects/pack/*.pack", "*.git/objects/pack/*.idx", "*.git/[cgr]*"} {
		f := newFixture(t, Options{})
		f.get(request)
		f.damage(pattern)
		f = f.restarted()
		assert.Equal(t, "web", loaded(t, f.get(request)).Name(), pattern)

		f.damage(pattern)
		commit := repo.Commit(web(fmt.Sprint("1.1.", i)))
		f.Refresh()
		assert.Equal(t, commit, f.get(request).Commit, "%s, under a new commit", pattern)
	}
}

func TestProcessesShareAMirror(t *testing.T) {
	git := st.NewGit(t)
	commit := git.Init("repo").Commit(web("1.0.0"))
	server, first := git.HTTP(st.Options{}), newFixture(t, Options{})
	var all sync.WaitGroup
	for range 4 {
		f := first.restarted()
		all.Go(func() {
			if c, err := f.Fetch(t.Context(), fromGit(server.URL+"/repo", "", "charts/web")); assert.NoError(t, err) {
				assert.Equal(t, commit, c.Commit)
			}
		})
	}
	all.Wait()
	assert.Len(t, server.Requests("git-upload-pack"), 1)
}

func TestSubmodules(t *testing.T) {
	git := st.NewGit(t)
	server, other := git.HTTP(st.Options{Username: "me", Password: password}), git.HTTP(st.Options{})
	deep := git.Init("deep").Commit(st.Files{"note.txt": "from below"})
	lib := git.Init("team/lib")
	lib.Submodule("files", other.URL+"/deep", deep)
	pinned := lib.Commit(st.Chart("lib", "1.0.0"))
	lib.Commit(st.Chart("lib", "1.1.0"))
	app := git.Init("team/app")
	app.Submodule("vendor/lib", "../lib", pinned)
	app.Submodule("unused", other.URL+"/unused", pinned)
	app.Submodule("local", "file://"+lib.Dir, pinned)
	app.Commit(st.Chart("web", "1.0.0", "{name: lib, repository: 'file://../vendor/lib'}").Under("web"))

	f := newFixture(t, Options{})
	at := func(path string) Request { return fromGit(server.URL+"/team/app", "", path).with(server.Credentials()) }
	c := f.get(at("web"))
	assert.Equal(t, []string{"lib@1.0.0"}, subchartsOf(loaded(t, c)))
	assert.Equal(t, "from below", fileOf(t, c, "charts/lib/files/note.txt"))
	assert.Equal(t, "lib", f.get(at("vendor/lib")).Name)
	assert.Empty(t, other.Requests("unused"), "a submodule that the chart does not use is not fetched")
	for _, r := range other.Requests("") {
		assert.Empty(t, r.Header.Get("Authorization"))
	}
	assert.NotErrorIs(t, f.fails(at("local"), "submodule local", "not a git URL"), ErrInvalid)
}

func TestNothingLeavesTheCheckout(t *testing.T) {
	outside := st.Chart("lib", "1.0.0").Write(t, t.TempDir())
	git := st.NewGit(t)
	repo := git.Init("repo")
	uses := func(folder string) st.Files {
		return st.Chart("web", "1.0.0", "{name: lib, repository: 'file://"+folder+"'}")
	}
	files := uses("../../lib").Under("up").With(uses(outside).Under("abs"), uses("../door").Under("through"), st.Files{"shared.txt": "inside"})
	links := map[string]string{"door": outside, "good/link": "../shared.txt", "out/link": "../../x", "root/link": outside, "loop/link": "."}
	for link := range links {
		files = files.With(st.Chart("web", "1.0.0").Under(filepath.Dir(link)))
	}
	files.Write(t, repo.Dir)
	for link, target := range links {
		require.NoError(t, os.Symlink(target, filepath.Join(repo.Dir, link)))
	}
	repo.Commit()
	url, f := git.HTTP(st.Options{}).URL+"/repo", newFixture(t, Options{})
	assert.Equal(t, "inside", fileOf(t, f.get(fromGit(url, "", "good")), "link"))
	for _, path := range []string{"up", "abs", "through", "door", "out", "root"} {
		_ = f.fails(fromGit(url, "", path), "leaves the checkout")
	}
	_ = f.fails(fromGit(url, "", "loop"), "leads back to itself")
	for _, url := range []string{repo.Dir, "file://" + repo.Dir, "./repo"} {
		assert.ErrorIs(t, f.fails(fromGit(url, "", "good"), "not a git URL"), ErrInvalid)
	}
}

func TestSSHLogins(t *testing.T) {
	git := st.NewGit(t)
	git.Init("repo").Commit(web("1.0.0"))
	server, stranger := git.SSH(), git.SSH()
	request, f := fromGit(server.URL+"/repo", "", "charts/web"), newFixture(t, Options{})
	identity, hosts := string(server.Identity), string(server.KnownHosts)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(server.Key, "", []byte(password))
	require.NoError(t, err)
	f.get(request.with(secret("identity", string(pem.EncodeToMemory(locked)), "password", password, "known_hosts", hosts)))

	changed := strings.Fields(hosts)[0] + " " + strings.SplitN(string(stranger.KnownHosts), " ", 2)[1]
	for want, credentials := range map[string]map[string][]byte{
		"always checked":           secret("identity", identity),
		"is not in known_hosts":    secret("identity", identity, "known_hosts", string(stranger.KnownHosts)),
		"differs from the one":     secret("identity", identity, "known_hosts", changed),
		"known_hosts is malformed": secret("identity", identity, "known_hosts", "host "+password),
		"login was refused":        secret("identity", string(stranger.Identity), "known_hosts", hosts),
		"cannot be read":           secret("identity", password, "known_hosts", hosts),
		"no SSH key":               secret("known_hosts", hosts),
	} {
		_ = f.fails(request.with(credentials), want)
	}

	t.Setenv("HOME", st.Files{".ssh/known_hosts": hosts}.Write(t, t.TempDir()))
	t.Setenv("SSH_AUTH_SOCK", serveAgent(t, server))
	newFixture(t, Options{UserCredentials: true, CacheDir: f.options.CacheDir}).get(request)
	_ = f.fails(request, "always checked")
	_ = f.restarted().fails(request.with(secret("known_hosts", hosts)), "no SSH key")
}

func serveAgent(t *testing.T, server *st.SSHServer) string {
	t.Helper()
	keys := agent.NewKeyring()
	require.NoError(t, keys.Add(agent.AddedKey{PrivateKey: server.Key}))
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "unix", filepath.Join(t.TempDir(), "a"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, socket) }()
		}
	}()
	return listener.Addr().String()
}

func TestGitTimeout(t *testing.T) {
	// The kernel accepts the connection, and nothing ever answers.
	silent, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	f, credentials := newFixture(t, Options{GitTimeout: 50 * time.Millisecond}), st.NewGit(t).SSH().Credentials()
	for _, scheme := range []string{"http", "ssh", "git"} {
		_ = f.fails(fromGit(scheme+"://"+silent.Addr().String()+"/repo", "", "").with(credentials), "within 50ms", "--git-timeout")
	}
}

func TestMovedAndEmptyRepositories(t *testing.T) {
	git := st.NewGit(t)
	git.Init("empty")
	git.Init("new").Commit(st.Chart("top", "1.0.0"))
	server, f := git.HTTP(st.Options{}), newFixture(t, Options{})
	old := st.NewServer(t, st.Options{BearerToken: password}, http.RedirectHandler(server.URL+"/new/info/refs?service=git-upload-pack", http.StatusFound))
	assert.Equal(t, "top", f.get(fromGit(old.URL+"/old", "", "").with(old.Credentials())).Name)
	for _, r := range server.Requests("") {
		assert.Empty(t, r.Header.Get("Authorization"))
	}
	_ = f.fails(fromGit(server.URL+"/empty", "", ""), "no default branch")
}

func TestLFSPointerIsNotTakenForTheFile(t *testing.T) {
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("ab", 32) + "\nsize 12345\n"
	git := st.NewGit(t)
	git.Init("repo").Commit(
		st.Chart("web", "1.0.0").With(st.Files{"files/seed.sql": pointer}).Under("uses"),
		st.Chart("web", "1.0.0").With(st.Files{"logo.png": pointer, ".helmignore": "*.png", "README.md": "LFS writes:\n" + pointer}).Under("ignores"))
	url, f := git.HTTP(st.Options{}).URL+"/repo", newFixture(t, Options{})
	_ = f.fails(fromGit(url, "", "uses"), "uses/files/seed.sql is kept in Git LFS")
	f.get(fromGit(url, "", "ignores"))
}

func TestServerThatIsShallowOrHasNoHead(t *testing.T) {
	git := st.NewGit(t)
	origin := git.Init("origin")
	origin.Commit(web("1.0.0"))
	older := origin.Commit(web("1.1.0"))
	origin.Run("tag", "--annotate", "--message", "inner", "inner")
	origin.Run("tag", "--annotate", "--message", "outer", "outer", "inner")
	newest := origin.Commit(web("1.2.0"))
	copied := filepath.Join(git.Root, "copy")
	origin.Run("clone", "--quiet", "--bare", "--depth=2", "file://"+origin.Dir, copied)
	origin.Run("-C", copied, "symbolic-ref", "HEAD", "refs/heads/unborn")
	url := git.HTTP(st.Options{}).URL + "/copy"
	for ref, want := range map[string]string{"main": newest, "outer": older, older[:8]: older} {
		assert.Equal(t, want, newFixture(t, Options{}).get(fromGit(url, ref, "charts/web")).Commit, ref)
	}
	_ = newFixture(t, Options{}).fails(fromGit(url, "", "charts/web"), "no default branch", "the nearest are main")
}
