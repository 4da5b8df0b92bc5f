package engine

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/status"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// loaded is what is stored of a release, with the cluster that it was read from.
type loaded struct {
	// engine is the one for that cluster.
	engine *Engine
	// clients act as the release's service account, if it has one.
	clients cluster.Clients
	apis    *cluster.APIs
	stored  *storage.Release
	// unreadable is set when the records may not be read. stored is then empty.
	unreadable error
}

func (e *Engine) load(ctx context.Context, release *v1.HelmRelease, identity helmrelease.Identity) (found loaded, err error) {
	if found.engine, found.clients, err = e.actingFor(ctx, release); err != nil {
		return loaded{}, err
	}
	if found.apis, err = found.clients.Reader.Discovery.APIs(ctx); err != nil {
		return loaded{}, err
	}
	store := storeOf(identity, found.clients.Reader)
	snapshot, err := store.Load(ctx)
	if apierrors.IsForbidden(err) {
		found.unreadable = err
	} else if err != nil {
		return loaded{}, err
	}
	loader := storage.Loader{Store: store, APIs: found.apis, Cache: e.revisions, Cluster: ClusterOf(release)}
	found.stored, err = loader.Open(ctx, snapshot)
	return found, err
}

// loadInstalled is for callers that cannot go on without the records.
func (e *Engine) loadInstalled(ctx context.Context, release *v1.HelmRelease) (loaded, error) {
	found, err := e.load(ctx, release, helmrelease.Installed(release))
	return found, cmp.Or(err, found.unreadable)
}

func (e *Engine) statusReader(ctx context.Context, release *v1.HelmRelease) (*status.Reader, error) {
	found, err := e.loadInstalled(ctx, release)
	if err != nil {
		return nil, err
	}
	return status.NewReader(status.Source{
		Resource: release, Stored: found.stored, Client: found.clients.Reader, APIs: found.apis,
		Rules: e.options.Limits.rules(release), Logs: !e.options.OmitLogs,
	}), nil
}

// Status reads a release's latest revision and the health of its objects.
func (e *Engine) Status(ctx context.Context, release *v1.HelmRelease) (*status.Status, error) {
	reader, err := e.statusReader(ctx, release)
	if err != nil {
		return nil, err
	}
	return reader.Status(ctx)
}

// Tree reads what Status does, and also pods, claims and hooks.
func (e *Engine) Tree(ctx context.Context, release *v1.HelmRelease) (*status.Tree, error) {
	reader, err := e.statusReader(ctx, release)
	if err != nil {
		return nil, err
	}
	return reader.Tree(ctx)
}

// History lists a release's revisions, as [status.Reader.History] does.
func (e *Engine) History(ctx context.Context, release *v1.HelmRelease, limit int, known []v1.Revision) ([]v1.Revision, error) {
	reader, err := e.statusReader(ctx, release)
	if err != nil {
		return nil, err
	}
	return reader.History(ctx, limit, known)
}

// LastValues returns the values of a release's latest revision, even a failed one, or nil if it is not installed.
func (e *Engine) LastValues(ctx context.Context, release *v1.HelmRelease) (map[string]any, error) {
	found, err := e.loadInstalled(ctx, release)
	if err != nil || found.stored.Latest == nil {
		return nil, err
	}
	return found.stored.Latest.Values, nil
}
