// Package tools builds the programs that tools/go.mod pins, once, into the user's cache folder.
// It runs the go command and writes nowhere else.
package tools

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

// BinEnv names a folder of ready binaries. A program found there is not built.
const BinEnv = "SKEG_SANDBOX_BIN"

// Program is the file name of a program.
type Program string

// Programs.
const (
	Etcd              Program = "etcd"
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	Kwok              Program = "kwok"
	Helm              Program = "helm"
	Helm3             Program = "helm3"
)

// ControlPlane lists the programs that a sandbox runs.
func ControlPlane() []Program {
	return []Program{Etcd, APIServer, ControllerManager, Scheduler, Kwok}
}

func (p Program) importPath() string {
	switch p {
	case Etcd:
		return "go.etcd.io/etcd/server/v3"
	case Kwok:
		return "sigs.k8s.io/kwok/cmd/kwok"
	case Helm:
		return "helm.sh/helm/v4/cmd/helm"
	case Helm3:
		return "helm.sh/helm/v3/cmd/helm"
	default:
		return "k8s.io/kubernetes/cmd/" + string(p)
	}
}

// Toolbox finds and builds programs. It keeps the folder and the environment that it was opened in,
// so a test may change HOME or its working folder afterwards.
type Toolbox struct {
	// Root is the root of the repository.
	Root string

	ready   string
	cache   string
	ldflags string
	env     []string
}

// Open returns the toolbox of the repository that holds the working folder.
func Open() (*Toolbox, error) {
	root, err := repositoryRoot()
	if err != nil {
		return nil, err
	}
	goMod, err := os.ReadFile(filepath.Join(root, "tools", "go.mod"))
	if err != nil {
		return nil, fmt.Errorf("read the tools' versions: %w", err)
	}
	ldflags, err := linkerFlags(goMod)
	if err != nil {
		return nil, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("find the cache folder: %w", err)
	}
	key := sha256.Sum256(slices.Concat(goMod, []byte(ldflags+runtime.GOOS+runtime.GOARCH)))
	return &Toolbox{
		Root:    root,
		ready:   os.Getenv(BinEnv),
		cache:   filepath.Join(cache, "skeg-dev", "tools-"+hex.EncodeToString(key[:6])),
		ldflags: ldflags,
		env:     append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off"),
	}, nil
}

func repositoryRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("find the repository: %w", err)
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "tools", "go.mod")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("find the repository: no tools/go.mod in or above %s; run this inside a clone of skeg", start)
}

// linkerFlags stamps the Kubernetes version. An unstamped server reports v0.0.0, which fails every kubeVersion.
func linkerFlags(goMod []byte) (string, error) {
	version := regexp.MustCompile(`(?m)^\s*k8s\.io/kubernetes (v(\d+)\.(\d+)\S*)`).FindSubmatch(goMod)
	if version == nil {
		return "", errors.New("read the tools' versions: tools/go.mod does not require k8s.io/kubernetes")
	}
	const stamp = " -X k8s.io/component-base/version."
	return fmt.Sprintf("-s -w"+stamp+"gitVersion=%s"+stamp+"gitMajor=%s"+stamp+"gitMinor=%s",
		version[1], version[2], version[3]), nil
}

// Path returns the program's absolute path. If it has to build the program first, it says so on progress.
func (b *Toolbox) Path(ctx context.Context, program Program, progress io.Writer) (string, error) {
	if b.ready != "" {
		if !exists(b.ready) {
			return "", fmt.Errorf("%s names %s, which does not exist", BinEnv, b.ready)
		}
		if path := filepath.Join(b.ready, string(program)); exists(path) {
			return filepath.Abs(path)
		}
	}
	path := filepath.Join(b.cache, string(program))
	if exists(path) {
		return path, nil
	}
	if err := b.buildOnce(ctx, program, path, progress); err != nil {
		return "", fmt.Errorf("build %s: %w", program, err)
	}
	return path, nil
}

func (b *Toolbox) buildOnce(ctx context.Context, program Program, path string, progress io.Writer) error {
	if err := os.MkdirAll(b.cache, 0o750); err != nil {
		return err
	}
	fmt.Fprintf(progress, "Building %s into %s. This happens once, and can take several minutes.\n", program, b.cache)
	defer reportElapsed(program, progress)()

	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if exists(path) {
		return nil // Another process built it meanwhile.
	}

	partial := path + ".partial"
	build := exec.CommandContext(ctx, "go", "build", "-ldflags", b.ldflags, "-o", partial, program.importPath())
	build.Dir = filepath.Join(b.Root, "tools")
	build.Env = b.env
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Rename(partial, path)
}

// reportElapsed shows that a long build is alive, until the returned function is called.
func reportElapsed(program Program, progress io.Writer) (stop func()) {
	start := time.Now()
	quit := make(chan struct{})
	go func() {
		for {
			select {
			case <-quit:
				return
			case <-time.After(30 * time.Second):
				fmt.Fprintf(progress, "  still building %s (%s)\n", program, time.Since(start).Round(time.Second))
			}
		}
	}()
	return func() { quit <- struct{}{} }
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
