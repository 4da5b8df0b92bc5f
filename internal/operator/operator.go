// Package operator keeps releases at the state that their HelmReleases declare.
// It joins the engine to the packages runner, watch and status, and decides nothing about objects itself. Start at reconcile.go.
package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/source"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/operator/server"
	"github.com/skeg-dev/skeg/plan"
)

// gcPercent trades a little CPU for a smaller peak of memory.
const gcPercent = 75

// Options configure the operator.
type Options struct {
	Config   *rest.Config
	Charts   *source.Fetcher
	Settings engine.Settings
	Limits   engine.Limits
	// Namespace is the operator's own.
	Namespace string
	// AllowNamespace limits the operator to the HelmReleases of one namespace.
	AllowNamespace string
	// Interval is the default of spec.interval.
	Interval time.Duration
	Workers  int
	// LeaderElect makes the operator work only on the shards whose Leases it holds. More than one shard implies it.
	LeaderElect bool
	Shards      int
	Listen      string
	Version     string
	Log         *slog.Logger
	// Describe, if set, formats each plan for the log.
	Describe func(plan.Release) string
	// Controllers add controllers for other resources, before the manager starts. With one, skeg's own CRD may be missing.
	Controllers []func(context.Context, *Manager) error
}

// EngineOptions returns the options of the operator's engine.
func (o Options) EngineOptions() engine.Options {
	return engine.Options{
		Charts: o.Charts, Globals: o.Settings.Globals, DefaultServiceAccount: o.Settings.DefaultServiceAccount,
		OperatorNamespace: o.Namespace, Limits: o.Limits,
		Actor: "the operator", ClaimReleases: true, Continuous: true, ConfineAccounts: true, BackupInCluster: true, OmitLogs: true,
		// The watches invalidate discovery.
		DiscoveryMaxAge: 5 * time.Minute,
	}
}

// Run runs the operator until ctx ends.
func Run(ctx context.Context, options Options) error {
	ctrllog.SetLogger(logr.FromSlogHandler(quiet{options.Log.Handler()}))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	group, ctx := errgroup.WithContext(ctx)
	host, err := newManager(options)
	if err != nil {
		return err
	}
	served, err := host.servesOwnResource(ctx)
	if err != nil {
		return err
	}
	if !served && len(options.Controllers) == 0 {
		return errors.New("the cluster has no HelmRelease CRD of skeg; run `skeg install --crds-only` first")
	}
	listener, err := server.Listen(ctx, options.Listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	r := newReconciler(ctx, host)
	for _, addController := range options.Controllers {
		if err := addController(ctx, host); err != nil {
			return err
		}
	}
	host.starting.Store(served)
	var controllers sync.WaitGroup
	controllers.Add(2)
	group.Go(func() error { defer controllers.Done(); return host.Manager.Start(ctx) })
	group.Go(func() error { return host.serve(ctx, listener) })
	group.Go(func() error { defer controllers.Done(); return r.run(ctx, served) })
	leading, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	group.Go(func() error { host.elect(leading); return nil })
	group.Go(func() error { defer resign(); <-ctx.Done(); host.shutDown(leading, &controllers); return nil })
	group.Go(func() error { host.publishMode(ctx); return nil })
	group.Go(func() error { host.publishSettings(ctx); return nil })
	group.Go(func() error { host.followAPIs(ctx); return nil })
	options.Log.Info("operator started", "listen", listener.Addr().String(), "workers", options.Workers)
	return group.Wait()
}

func (h *Manager) servesOwnResource(ctx context.Context) (bool, error) {
	_, err := h.Engine.Reader().Discovery.Resource(ctx, v1.GroupVersion.WithKind(v1.Kind))
	if cluster.IsNotServed(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for the HelmRelease CRD: %w", err)
	}
	return true, nil
}

// publishSettings tries until it succeeds, since the operator's namespace may come later.
// A standby waits until it holds a shard, so that the settings are those in force.
func (h *Manager) publishSettings(ctx context.Context) {
	for attempt := 0; ctx.Err() == nil; cluster.Sleep(ctx, planBackoff.After(attempt)) {
		if h.Shards.Owned() == 0 {
			continue
		}
		err := h.Engine.PublishSettings(ctx, h.Options.Settings)
		if err == nil || ctx.Err() != nil {
			return
		}
		if h.Options.Settings.AreDefault() && cluster.IsAPIError(err) && !cluster.IsTransient(err) {
			h.Options.Log.Info("the settings are not published; they are the CLI's defaults anyway", "cause", err)
			return
		}
		if attempt++; attempt == 1 && !cluster.IsTransient(err) {
			h.Options.Log.Warn("the CLI will plan without the operator's settings until they can be published", "error", err)
		}
	}
}

// quiet drops the controller library's notes on starting and stopping.
type quiet struct{ slog.Handler }

func (q quiet) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && q.Handler.Enabled(ctx, level)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler { return quiet{q.Handler.WithAttrs(attrs)} }
func (q quiet) WithGroup(name string) slog.Handler       { return quiet{q.Handler.WithGroup(name)} }
