package status

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// History lists up to limit revisions, newest first, or all of them if limit is 0.
// Entries in known save fetching their records.
func (r *Reader) History(ctx context.Context, limit int, known []v1.Revision) ([]v1.Revision, error) {
	last, _ := r.source.Stored.Last()
	headers := slices.Clone(r.source.Stored.Headers)
	slices.Reverse(headers)
	if limit > 0 {
		headers = headers[:min(limit, len(headers))]
	}
	return cluster.Each(ctx, headers, func(header storage.Header) (v1.Revision, error) {
		for _, entry := range known {
			if entry.Revision == header.Revision && entry.Status == header.Status.String() && header.Revision != last.Revision {
				return entry, nil
			}
		}
		if r.source.Stored.Latest != nil && r.source.Stored.Latest.Header == header {
			return r.entry(r.source.Stored.Latest), nil
		}
		stored, err := r.source.Stored.Summary(ctx, header)
		if err != nil {
			return v1.Revision{}, err
		}
		return r.entry(stored), nil
	})
}

func (r *Reader) entry(stored *storage.Revision) v1.Revision {
	parser := manifest.Parser{ClusterWide: r.source.APIs.ClusterWide}
	description := r.secrecy.Description(r.secrets, stored, parser, helmrelease.Installed(r.source.Resource).Owner())
	return v1.Revision{
		Revision: stored.Revision, Status: stored.Status.String(), Chart: stored.Chart, Version: stored.Version,
		Description: description, Updated: metav1.NewTime(stored.Info.LastDeployed).Rfc3339Copy(),
	}
}
