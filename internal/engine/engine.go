// Package engine turns a HelmRelease into a plan, and hands plans to the executor.
// The operator, the CLI and the library all go through it. Planning has only a read-only client.
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/execute"
	"github.com/skeg-dev/skeg/internal/source"
	"github.com/skeg-dev/skeg/internal/values"
	"github.com/skeg-dev/skeg/plan"
)

const (
	// Without watches on CRDs, discovery is trusted only briefly.
	unwatchedDiscoveryAge = 10 * time.Second
	watchedDiscoveryAge   = 5 * time.Minute
	cachedRevisions       = 64
)

// Errors that stop a plan from being applied.
var (
	ErrBlocked = errors.New("the plan is blocked")
	ErrManaged = errors.New("an operator manages the release")
)

// Options configure an Engine.
type Options struct {
	Charts *source.Fetcher
	// Globals are the global values, read from OperatorNamespace.
	Globals           []values.Global
	OperatorNamespace string
	// Secrets and ConfigMaps stand in for the cluster's objects of the same name, as sources of values and credentials.
	Secrets    []corev1.Secret
	ConfigMaps []corev1.ConfigMap
	// BackupDir is where CRDs and their objects are saved before a change. The operator saves them in the cluster.
	BackupDir string
	// UserKeys lets SOPS use the keys in the user's environment.
	UserKeys bool
	// Limits bound each render.
	Limits Limits
	// Operator makes the engine claim the releases that it applies, and leaves invalidating discovery to the caller.
	Operator bool
}

// Engine plans and applies releases on one cluster. It is safe for concurrent use.
type Engine struct {
	options Options
	clients cluster.Clients
	// revisions caches parsed records by UID and resource version.
	revisions *lru.Cache
	// sameOutput remembers, by release, the last surroundings that were found not to change its output.
	sameOutput sync.Map
}

// New makes an engine for a cluster. It sends no request.
func New(config *rest.Config, options Options) (*Engine, error) {
	age := unwatchedDiscoveryAge
	if options.Operator {
		age = watchedDiscoveryAge
	}
	engine := Offline(options)
	var err error
	engine.clients, err = cluster.Connect(config, age)
	return engine, err
}

// Offline makes an engine that can only resolve and render.
func Offline(options Options) *Engine {
	return &Engine{options: options, revisions: lru.New(cachedRevisions)}
}

// With returns an engine with other options that shares this one's connection and discovery.
func (e *Engine) With(options Options) *Engine {
	return &Engine{options: options, clients: e.clients, revisions: e.revisions}
}

// Reader returns the read-only client, which is nil for an offline engine.
func (e *Engine) Reader() *cluster.Client { return e.clients.Reader }

// actingFor returns the clients through which a release's objects and records are read and written.
func (e *Engine) actingFor(release *v1.HelmRelease) (cluster.Clients, error) {
	if release.Spec.ServiceAccountName == "" {
		return e.clients, nil
	}
	return e.clients.AsServiceAccount(release.Namespace, release.Spec.ServiceAccountName)
}

// Progress hears how an apply is going. Either function may be nil, and Object may be called concurrently.
type Progress struct {
	Object  func(execute.Event)
	Waiting func(execute.Waiting)
}

// Apply carries out a plan to its end. When ctx ends it stops writing, and the next plan is to finish the operation.
func (e *Engine) Apply(ctx context.Context, p *Plan, progress Progress) error {
	run, err := e.start(p, progress)
	if run == nil {
		return err
	}
	if progress.Waiting == nil {
		progress.Waiting = func(execute.Waiting) {}
	}
	return firstError(run.Finish(ctx, progress.Waiting), run.Close(ctx))
}

// Step carries out a plan until it has ended or must wait. After a wait, the next plan is to go on with it.
func (e *Engine) Step(ctx context.Context, p *Plan, progress Progress) (*execute.Waiting, error) {
	run, err := e.start(p, progress)
	if run == nil {
		return nil, err
	}
	waiting, err := run.Step(ctx)
	return waiting, firstError(err, run.Close(ctx))
}

func firstError(err, closing error) error {
	if err != nil {
		return err
	}
	return closing
}

func (e *Engine) start(p *Plan, progress Progress) (*execute.Run, error) {
	if err := p.Refusal(); err != nil || p.work == nil {
		return nil, err
	}
	if p.Action == plan.ActionUninstall {
		e.sameOutput.Delete(p.Identity)
	}
	if progress.Object == nil {
		progress.Object = func(execute.Event) {}
	}
	return execute.New(p.writer, *p.work, newHolder(), progress.Object), nil
}

func newHolder() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("process %d on %s (%s)", os.Getpid(), host, rand.Text()[:8])
}
