package storage

import (
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

const cachedRevisions = 64

// Release is what is stored of one release: a snapshot, with the two revisions that every plan needs.
// Nobody changes it after [Loader.Open].
type Release struct {
	Snapshot

	// Latest is the latest revision. It is nil if there is none, or if it is uninstalled.
	Latest *Revision
	// Deployed is the latest revision that succeeded, or nil. It may be Latest.
	Deployed *Revision

	loader Loader
}

// LatestInputs says what the latest revision was made from, or returns nil if skeg did not make it.
func (r *Release) LatestInputs() *RevisionInputs {
	if r.Latest == nil {
		return nil
	}
	return r.InputsOf(r.Latest.Header)
}

// Live returns the revision whose objects are in the cluster, as far as is known, or nil.
func (r *Release) Live() *Revision {
	if inputs := r.LatestInputs(); r.Deployed == nil || (inputs != nil && inputs.Applied) {
		return r.Latest
	}
	return r.Deployed
}

// RevisionCache keeps parsed revisions by their record's UID and resource version. It is safe for concurrent use.
type RevisionCache struct {
	parsed *lru.Cache[string, *Revision]
}

// NewRevisionCache returns an empty cache.
func NewRevisionCache() RevisionCache {
	parsed, _ := lru.New[string, *Revision](cachedRevisions) // It fails only for a size below 1.
	return RevisionCache{parsed: parsed}
}

// Loader reads and parses the revisions of one release.
type Loader struct {
	Store Store
	// APIs tell which kinds have a namespace.
	APIs  *cluster.APIs
	Cache RevisionCache
	// Cluster keeps the clusters apart in the cache, since a remote one may claim any UID.
	Cluster string
}

// Open reads the latest and the deployed revision of a snapshot.
func (l Loader) Open(ctx context.Context, snapshot Snapshot) (_ *Release, err error) {
	release := &Release{Snapshot: snapshot, loader: l}
	if header, ok := snapshot.Last(); ok && header.Status != common.StatusUninstalled {
		if release.Latest, err = release.Revision(ctx, header); err != nil {
			return nil, err
		}
	}
	if header, ok := snapshot.Deployed(); ok {
		if release.Deployed, err = release.Revision(ctx, header); err != nil {
			return nil, err
		}
	}
	return release, nil
}

// Revision reads and parses any of the release's revisions.
func (r *Release) Revision(ctx context.Context, header Header) (*Revision, error) {
	key := r.loader.Cluster + "/" + string(header.UID) + "/" + header.ResourceVersion
	if cached, ok := r.loader.Cache.parsed.Get(key); ok {
		return cached, nil
	}
	record, err := r.loader.Store.Get(ctx, header.Revision)
	if err != nil {
		return nil, err
	}
	revision := unparsed(header, record)
	revision.Secrecy = r.State.secrecyOf(header, record)
	// The scope of a kind that is not served is a guess, which must not get into the cache.
	guessed := false
	parser := manifest.Parser{Namespace: record.Namespace, ClusterWide: func(kind schema.GroupKind) bool {
		resource, served := r.loader.APIs.Preferred(kind)
		guessed = guessed || !served
		return served && !resource.Namespaced
	}}
	revision.Contents, err = parser.Contents(manifest.Release{Name: record.Name, Namespace: record.Namespace}, revision.Text)
	if err != nil {
		return nil, fmt.Errorf("read the manifest of revision %d: %w", header.Revision, err)
	}
	if !guessed {
		r.loader.Cache.parsed.Add(key, revision)
	}
	return revision, nil
}

// Summary reads a revision for a list of them. It has no Contents, and Secrecy only if [Revision.MayQuoteFields].
func (r *Release) Summary(ctx context.Context, header Header) (*Revision, error) {
	record, err := r.loader.Store.Get(ctx, header.Revision)
	if err != nil {
		return nil, err
	}
	revision := unparsed(header, record)
	if revision.MayQuoteFields() {
		revision.Secrecy = r.State.secrecyOf(header, record)
	}
	return revision, nil
}
