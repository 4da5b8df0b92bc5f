package engine

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/cluster"
	"github.com/skeg-dev/skeg/internal/health"
	"github.com/skeg-dev/skeg/internal/history"
	"github.com/skeg-dev/skeg/internal/manifest"
)

// Status is what is there of a release.
type Status struct {
	Identity Identity
	Stored   history.Snapshot
	// Latest is nil when the release is not installed.
	Latest *v1.Revision
	// Objects has a verdict on each object of the revision that stands.
	Objects []health.Verdict
}

// Status reads a release's latest revision and the health of its objects.
func (e *Engine) Status(ctx context.Context, release *v1.HelmRelease) (*Status, error) {
	p, err := e.readStored(ctx, release)
	if err != nil {
		return nil, err
	}
	status := &Status{Identity: p.result.Identity, Stored: p.stored}
	if p.last == nil {
		return status, nil
	}
	status.Identity.TargetNamespace = p.last.namespace
	status.Latest = new(p.entry(p.last))
	o := p.newObjectPlanner(target{contents: p.standing().contents})
	status.Objects, err = cluster.Each(ctx, o.target.contents.Objects, func(object manifest.Object) (health.Verdict, error) {
		seen, err := o.inspect(ctx, object, v1.DriftIgnore)
		return seen.verdict, err
	})
	return status, err
}

// describe hides secrets in a description that helm wrote, which may quote what the server refused.
func (p *planner) describe(header history.Header, description string) string {
	if header.Stamp != "" {
		return description
	}
	return p.secrets.Text(description)
}

// History lists up to limit revisions, newest first, or all of them if limit is 0.
// Entries in known save fetching their records.
func (e *Engine) History(ctx context.Context, release *v1.HelmRelease, limit int, known []v1.Revision) ([]v1.Revision, error) {
	p, err := e.readStored(ctx, release)
	if err != nil {
		return nil, err
	}
	headers := slices.Clone(p.stored.Headers)
	slices.Reverse(headers)
	if limit > 0 {
		headers = headers[:min(limit, len(headers))]
	}
	return cluster.Each(ctx, headers, func(header history.Header) (v1.Revision, error) {
		for _, entry := range known {
			if entry.Revision == header.Revision && entry.Status == header.Status.String() && header.Revision != p.result.BaseRevision {
				return entry, nil
			}
		}
		stored, err := p.revision(ctx, header)
		if err != nil {
			return v1.Revision{}, err
		}
		return p.entry(stored), nil
	})
}

func (p *planner) entry(stored *revision) v1.Revision {
	return v1.Revision{
		Revision: stored.Revision, Status: stored.Status.String(), Chart: stored.chart, Version: stored.version,
		Description: p.describe(stored.Header, stored.info.Description), Updated: metav1.NewTime(stored.info.LastDeployed).Rfc3339Copy(),
	}
}

func (e *Engine) readStored(ctx context.Context, release *v1.HelmRelease) (*planner, error) {
	p, err := e.newPlanner(ctx, release, Installed(release))
	if err != nil {
		return nil, err
	}
	return p, p.unreadable
}
