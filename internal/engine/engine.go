// Package engine turns a HelmRelease into a plan, and hands plans to the executor.
// The operator, the CLI and the library all go through it. Planning has only a read-only client.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// Without watches on CRDs, discovery is trusted only briefly.
const defaultDiscoveryMaxAge = 10 * time.Second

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
	// DefaultServiceAccount turns on tenant mode: it acts for each release outside OperatorNamespace that names no account.
	DefaultServiceAccount string
	// Secrets and ConfigMaps stand in for the cluster's objects of the same name, as sources of values and credentials.
	Secrets    []corev1.Secret
	ConfigMaps []corev1.ConfigMap
	// BackupDir is where CRDs and their objects are saved before a change, unless BackupInCluster is set.
	BackupDir string
	// BackupInCluster saves them in Secrets beside the release's records.
	BackupInCluster bool
	// UserKeys lets SOPS use the keys in the user's environment.
	UserKeys bool
	// Limits bound each render.
	Limits Limits
	// DiscoveryMaxAge is how long discovery is trusted, 10 s by default. A caller that sets more must invalidate it when APIs change.
	DiscoveryMaxAge time.Duration
	// ClaimReleases records the HelmRelease as the manager of its release, and refuses a release that another one manages.
	ClaimReleases bool
	// Continuous says that the caller plans again by itself whenever something changes. A resumed operation then leaves
	// checking the objects to a later plan, and an uninstall by helm is given time to end.
	Continuous bool
	// ConfineAccounts tells a release that acts as a ServiceAccount only what that account could learn itself.
	// It is for a caller whose rights are not those of whoever wrote the release and reads its findings.
	ConfineAccounts bool
	// OmitLogs keeps containers' logs out of the causes of failures.
	OmitLogs bool
	// Actor is what findings call the engine's own identity, "you" by default.
	Actor string
}

// Engine plans and applies the releases that one cluster declares. It is safe for concurrent use.
type Engine struct {
	options Options
	// home is the cluster of the HelmReleases and their sources. It is also the destination, unless a kubeconfig names another.
	home cluster.Clients
	destination
	remotes   *remotes
	revisions storage.RevisionCache
	// asCaller is set by [Engine.AsCaller].
	asCaller bool
}

// New makes an engine for a cluster. It sends no request.
func New(config *rest.Config, options Options) (*Engine, error) {
	engine := Offline(options)
	var err error
	engine.home, err = cluster.Connect(config, cmp.Or(options.DiscoveryMaxAge, defaultDiscoveryMaxAge))
	engine.clients = engine.home
	return engine, err
}

// Offline makes an engine that can only resolve and render.
func Offline(options Options) *Engine {
	return &Engine{
		options: options, revisions: storage.NewRevisionCache(),
		destination: destination{sameOutput: &sync.Map{}}, remotes: newRemotes(),
	}
}

// With returns an engine with other options that shares this one's connection and discovery.
func (e *Engine) With(options Options) *Engine {
	other := *e
	other.options = options
	return &other
}

// Reader returns the read-only client, which is nil for an offline engine.
func (e *Engine) Reader() *cluster.Client { return e.clients.Reader }

// Progress hears how an apply is going. Any function may be nil, and Object may be called concurrently.
type Progress struct {
	Object  func(execute.Event)
	Waiting func(execute.Waiting)
	// WaitForWatchEvent, if set, waits a moment for word that an object has changed, and reports whether any came.
	WaitForWatchEvent func(context.Context) bool
	// RecheckFirst, if set, picks the objects that a resumed wait looks at first.
	RecheckFirst func(manifest.ID) bool
}

// Apply carries out a plan to its end. When ctx ends it stops writing, and the next plan is to finish the operation.
func (e *Engine) Apply(ctx context.Context, p *Plan, progress Progress) (err error) {
	run, err := e.start(p, progress)
	if run == nil {
		return err
	}
	if progress.Waiting == nil {
		progress.Waiting = func(execute.Waiting) {}
	}
	defer closeRun(ctx, run, &err)
	return run.Finish(ctx, progress.Waiting)
}

// Step carries out a plan until it has ended or must wait. After a wait, the next plan is to go on with it.
func (e *Engine) Step(ctx context.Context, p *Plan, progress Progress) (_ *execute.Waiting, err error) {
	run, err := e.start(p, progress)
	if run == nil {
		return nil, err
	}
	defer closeRun(ctx, run, &err)
	return run.Step(ctx)
}

// closeRun is deferred, or a panic that the caller recovers from would leave the lock renewed for ever.
func closeRun(ctx context.Context, run *execute.Run, err *error) {
	if closing := run.Close(ctx); *err == nil {
		*err = closing
	}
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
	work := *p.work
	work.WaitForWatchEvent = progress.WaitForWatchEvent
	work.RecheckFirst = progress.RecheckFirst
	return execute.New(p.writer, work, newHolder(), progress.Object), nil
}

func newHolder() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("process %d on %s (%s)", os.Getpid(), host, rand.Text()[:8])
}
