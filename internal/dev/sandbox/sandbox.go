// Package sandbox runs a real Kubernetes control plane on loopback for tests, benchmarks and the demo.
// kwok plays the nodes, so no container runs. The package writes only to its own folder and to the
// cache of built tools, and never reads the user's kubeconfig.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// DirEnv names the folder of a running sandbox that tests use instead of starting their own.
const DirEnv = "SKEG_SANDBOX_DIR"

// Options adjust a sandbox. The zero value works.
type Options struct {
	// Webhooks makes the API server call admission webhooks that have a loopback URL.
	// It is off by default, because the webhooks of real charts have no backend here.
	Webhooks bool
	// Progress receives word of tools being built. Default: discarded.
	Progress io.Writer
}

// Sandbox is a running control plane.
type Sandbox struct {
	// Dir holds the kubeconfig, the audit log, and one log for each program.
	Dir string
	// Kubeconfig is the path of a kubeconfig for the cluster administrator "admin".
	Kubeconfig string

	config    *rest.Config
	client    kubernetes.Interface
	authority *authority
	audit     auditLog
	processes []*process
	kwok      kwok
	cleanups  []func() error
}

// Start builds what is missing and returns once pods can run. ctx bounds only the start; call Stop afterwards.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	programs, err := findPrograms(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	// Another process can take a free port between our choosing it and a program binding it.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		s := &Sandbox{}
		err := s.boot(ctx, programs, options)
		if err == nil {
			return s, nil
		}
		if !errors.Is(err, errPortTaken) || attempt == attempts {
			return nil, errors.Join(fmt.Errorf("start the sandbox: %w", err), s.Stop())
		}
		if err := s.Stop(); err != nil {
			return nil, err
		}
	}
}

// Open connects to the sandbox that another process runs in dir. Stop leaves such a sandbox running.
func Open(ctx context.Context, dir string) (*Sandbox, error) {
	s := &Sandbox{Dir: dir}
	var err error
	if s.authority, err = loadAuthority(dir); err == nil {
		err = s.connect()
	}
	if err == nil {
		err = s.ready(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("open the sandbox in %s (`make sandbox` starts one): %w", dir, err)
	}
	return s, nil
}

// Stop ends every process that Start began and removes the folder.
func (s *Sandbox) Stop() error {
	var errs []error
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	s.cleanups = nil
	return errors.Join(errs...)
}

// Err returns an error with the end of its log for each program that has exited.
func (s *Sandbox) Err() error {
	errs := []error{s.kwok.err()}
	for _, p := range s.processes {
		errs = append(errs, p.err())
	}
	return errors.Join(errs...)
}

// Config returns a client configuration for the administrator, without a rate limit.
func (s *Sandbox) Config() *rest.Config {
	return rest.CopyConfig(s.config)
}

func (s *Sandbox) connect() error {
	s.Kubeconfig = s.path(adminKubeconfig)
	s.audit.path = s.path(auditLogFile)
	content, err := os.ReadFile(s.Kubeconfig)
	if err != nil {
		return err
	}
	if s.config, err = clientcmd.RESTConfigFromKubeConfig(content); err != nil {
		return err
	}
	s.config.QPS = -1
	s.config.WarningHandler = rest.NoWarnings{}
	s.client, err = s.systemClient()
	return err
}

func (s *Sandbox) ready(ctx context.Context) error {
	return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}

func (s *Sandbox) path(name string) string {
	return filepath.Join(s.Dir, name)
}
