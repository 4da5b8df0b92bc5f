package sourcetest

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Git is a folder of repositories that the git program serves.
type Git struct {
	Root string

	t testing.TB
}

// NewGit makes an empty folder. A repository named "a" is served under the path /a.
func NewGit(t testing.TB) *Git { return &Git{Root: t.TempDir(), t: t} }

// GitRepo is a repository with a work tree, on the branch main.
type GitRepo struct {
	Dir string

	git *Git
}

// Init makes a repository.
func (g *Git) Init(name string) *GitRepo {
	g.t.Helper()
	r := &GitRepo{Dir: filepath.Join(g.Root, name), git: g}
	require.NoError(g.t, os.MkdirAll(r.Dir, 0o750))
	r.Run("init", "--quiet", "--initial-branch=main")
	return r
}

// env keeps the user's git configuration out.
func (g *Git) env() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + g.Root, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
}

func (g *Git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = g.env()
	cmd.Dir = g.Root
	return cmd
}

// Run runs git in the repository, and returns what it printed.
func (r *GitRepo) Run(args ...string) string {
	r.git.t.Helper()
	return run(r.git.t, r.git.command(r.git.t.Context(), append([]string{"-C", r.Dir}, args...)...))
}

// Commit writes the files, commits every change in the work tree, and returns the commit.
func (r *GitRepo) Commit(files ...Files) string {
	r.git.t.Helper()
	Files{}.With(files...).Write(r.git.t, r.Dir)
	r.Run("add", "--all")
	r.Run("commit", "--quiet", "--allow-empty", "--message", "change")
	return r.Run("rev-parse", "HEAD")
}

// Submodule stages a submodule at a commit, for the next Commit.
func (r *GitRepo) Submodule(path, url, commit string) {
	r.git.t.Helper()
	require.NoError(r.git.t, os.MkdirAll(filepath.Join(r.Dir, path), 0o750))
	r.Run("config", "--file", ".gitmodules", "submodule."+path+".path", path)
	r.Run("config", "--file", ".gitmodules", "submodule."+path+".url", url)
	r.Run("update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
}

// HTTP serves smart HTTP through git http-backend. A fetch is a request for "git-upload-pack",
// and a poll one for "info/refs".
func (g *Git) HTTP(options Options) *Server {
	g.t.Helper()
	program, err := exec.LookPath("git")
	require.NoError(g.t, err)
	return NewServer(g.t, options, &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: append(g.env(), "GIT_PROJECT_ROOT="+g.Root, "GIT_HTTP_EXPORT_ALL=1"),
	})
}

// Daemon serves git:// through git daemon, and returns the URL of the root.
func (g *Git) Daemon() string {
	g.t.Helper()
	return "git://" + g.listen(func(socket *net.TCPConn) {
		file, err := socket.File()
		if err != nil {
			return
		}
		defer file.Close()
		cmd := g.command(g.t.Context(), "daemon", "--inetd", "--export-all", "--log-destination=none", "--base-path="+g.Root)
		cmd.Stdin = file
		cmd.Stdout = file
		_ = cmd.Run() // the client sees any failure
	})
}

// listen serves each connection until the test ends, and returns the address.
func (g *Git) listen(serve func(*net.TCPConn)) string {
	g.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(g.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				running.Go(func() {
					defer socket.Close()
					defer context.AfterFunc(g.t.Context(), func() { _ = socket.Close() })()
					serve(socket)
				})
			}
		}
	})
	g.t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}
