// Package e2e tests the skeg binary from outside, against one sandbox and the helm CLIs.
//
// Tests that call t.Parallel keep to their own namespaces and give cluster-wide objects unique names.
// A test that disturbs the whole cluster does not call t.Parallel, and so runs alone.
package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/skeg-dev/skeg/internal/dev/sandbox"
	"github.com/skeg-dev/skeg/internal/helmrelease/crd"
)

const (
	// skegBinEnv names a skeg binary to test instead of building one.
	skegBinEnv = "SKEG_BIN"
	// coverEnv names the folder for the coverage of a binary that was built with -cover.
	coverEnv = "SKEG_COVER_DIR"
)

// Both are set once, by TestMain.
var (
	shared *cluster
	// skegBinary builds skeg on first use.
	skegBinary func() (string, error)
)

func TestMain(m *testing.M) {
	code, err := runSuite(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		code = cmp.Or(code, 1)
	}
	os.Exit(code)
}

func runSuite(m *testing.M) (code int, err error) {
	// These tests mostly wait, so more of them than there are cores can run at once. -parallel still overrides this.
	parallel := flag.Lookup("test.parallel").Value
	cores, _ := strconv.Atoi(parallel.String())
	if err := parallel.Set(strconv.Itoa(max(cores, 6))); err != nil {
		return 0, err
	}
	flag.Parse()

	ctx := context.Background()
	box, err := startOrOpenSandbox(ctx)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, box.Err(), box.Stop()) }()
	if shared, err = connect(box); err != nil {
		return 0, err
	}
	if err := installCRD(ctx, shared); err != nil {
		return 0, fmt.Errorf("install the CRD: %w", err)
	}

	bin, err := os.MkdirTemp("", "skeg-e2e-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(bin)
	skegBinary = sync.OnceValues(func() (string, error) {
		if path := os.Getenv(skegBinEnv); path != "" {
			return filepath.Abs(path)
		}
		return goBuild(ctx, bin, "cmd/skeg")
	})
	return m.Run(), nil
}

func startOrOpenSandbox(ctx context.Context) (*sandbox.Sandbox, error) {
	if dir := os.Getenv(sandbox.DirEnv); dir != "" {
		return sandbox.Open(ctx, dir)
	}
	return sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr})
}

func installCRD(ctx context.Context, c *cluster) error {
	objects, err := parseObjects(string(crd.Manifest()))
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, waitTimeout, true, func(ctx context.Context) (bool, error) {
		var live *unstructured.Unstructured
		live, err = c.applyObject(ctx, objects[0], "")
		return err == nil && conditionStatus(live, "Established") == "True", err
	})
}

// goBuild builds a main package of this repository into dir.
func goBuild(ctx context.Context, dir, pkg string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	if output, err := exec.CommandContext(ctx, "go", "build", raceFlag, linkerFlags, "-o", path, "github.com/skeg-dev/skeg/"+pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return path, nil
}
