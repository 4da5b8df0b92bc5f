package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// A kind that is missing from a snapshot older than this is looked up again before it counts as not served.
const missAge = 500 * time.Millisecond

// Resource is where objects of one kind and version are served.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Listable   bool
}

// GroupKind returns the kind of the resource's objects.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// APIs is a snapshot of what a cluster serves. It is never changed.
type APIs struct {
	Server version.Info
	// Versions is .Capabilities.APIVersions, sorted.
	Versions []string
	// Digest changes whenever the server's version or its APIs do.
	Digest string
	// kinds lists each kind's resources, the preferred version first.
	kinds       map[schema.GroupKind][]Resource
	unavailable []schema.GroupVersion
	taken       time.Time
}

// ClusterWide reports whether a kind is served and has no namespace.
func (a *APIs) ClusterWide(kind schema.GroupKind) bool {
	resources := a.kinds[kind]
	return len(resources) > 0 && !resources[0].Namespaced
}

// PreferredVersion returns the apiVersion in which a kind is best read, or "" if it is not served.
func (a *APIs) PreferredVersion(kind schema.GroupKind) string {
	if resource, served := a.Preferred(kind); served {
		return resource.GroupVersion().String()
	}
	return ""
}

// Preferred returns where a kind is best read.
func (a *APIs) Preferred(kind schema.GroupKind) (Resource, bool) {
	if resources := a.kinds[kind]; len(resources) > 0 {
		return resources[0], true
	}
	return Resource{}, false
}

// Unavailable reports whether an entry of .Capabilities.APIVersions belongs to an API that does not answer now.
func (a *APIs) Unavailable(entry string) bool {
	return slices.ContainsFunc(a.unavailable, func(groupVersion schema.GroupVersion) bool {
		return strings.HasPrefix(entry+"/", groupVersion.String()+"/")
	})
}

// Namespaced returns every listable namespaced kind, in its preferred version.
func (a *APIs) Namespaced() []Resource {
	var found []Resource
	for _, resources := range a.kinds {
		if resources[0].Namespaced && resources[0].Listable {
			found = append(found, resources[0])
		}
	}
	slices.SortFunc(found, func(a, b Resource) int { return strings.Compare(a.String(), b.String()) })
	return found
}

func (a *APIs) resource(kind schema.GroupVersionKind) (Resource, error) {
	for _, resource := range a.kinds[kind.GroupKind()] {
		if resource.Version == kind.Version {
			return resource, nil
		}
	}
	others := a.kinds[manifest.CurrentGroup(kind.GroupKind())]
	for _, groupVersion := range a.unavailable {
		if groupVersion == kind.GroupVersion() || (groupVersion.Group == kind.Group && len(others) == 0) {
			return Resource{}, fmt.Errorf("look up %s in %s: %w", kind.Kind, groupVersion, ErrAPIUnavailable)
		}
	}
	missing := &NotServedError{Kind: kind}
	if len(others) > 0 {
		missing.Instead = others[0].GroupVersion().String()
	}
	return Resource{}, missing
}

// Discovery caches what one cluster serves, for all releases and identities.
type Discovery struct {
	server *discovery.DiscoveryClient
	host   string
	// origin says where the address and the credentials came from.
	origin  string
	maxAge  time.Duration
	current atomic.Pointer[APIs]
	// invalidated is when the cluster's APIs were last known to change.
	invalidated atomic.Pointer[time.Time]
	// fetching admits one fetch at a time; unlike a mutex it lets a cancelled caller leave.
	fetching chan struct{}
}

func newDiscovery(server *discovery.DiscoveryClient, host string, maxAge time.Duration) *Discovery {
	return &Discovery{server: server, host: host, origin: "--kubeconfig and --context", maxAge: maxAge, fetching: make(chan struct{}, 1)}
}

// Invalidate makes the next use fetch a new snapshot.
func (d *Discovery) Invalidate() { d.invalidated.Store(new(time.Now())) }

// APIs returns the current snapshot.
func (d *Discovery) APIs(ctx context.Context) (*APIs, error) {
	return d.takenAfter(ctx, time.Now().Add(-d.maxAge))
}

// Resource returns where a kind is served in exactly the given version.
func (d *Discovery) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return d.resolve(ctx, func(apis *APIs) (Resource, error) { return apis.resource(kind) })
}

// AnyVersion is like Resource, but falls back on the kind's preferred version.
func (d *Discovery) AnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return d.resolve(ctx, func(apis *APIs) (Resource, error) {
		resource, err := apis.resource(kind)
		if others := apis.kinds[kind.GroupKind()]; err != nil && len(others) > 0 {
			return others[0], nil
		}
		return resource, err
	})
}

func (d *Discovery) resolve(ctx context.Context, find func(*APIs) (Resource, error)) (Resource, error) {
	apis, err := d.APIs(ctx)
	if err != nil {
		return Resource{}, err
	}
	if resource, err := find(apis); err == nil {
		return resource, nil
	}
	if apis, err = d.takenAfter(ctx, time.Now().Add(-missAge)); err != nil {
		return Resource{}, err
	}
	return find(apis)
}

func (d *Discovery) takenAfter(ctx context.Context, limit time.Time) (*APIs, error) {
	if invalidated := d.invalidated.Load(); invalidated != nil && invalidated.After(limit) {
		limit = *invalidated
	}
	if apis := d.current.Load(); apis != nil && apis.taken.After(limit) {
		return apis, nil
	}
	select {
	case d.fetching <- struct{}{}:
		defer func() { <-d.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if apis := d.current.Load(); apis != nil && apis.taken.After(limit) {
		return apis, nil
	}
	apis, err := d.fetch(ctx)
	if err != nil {
		return nil, d.explain(ctx, err)
	}
	d.current.Store(apis)
	return apis, nil
}

// explain words the failure of what is nearly always the first request to a cluster.
func (d *Discovery) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s refused the credentials: %w; log in again, or check %s", d.host, err, d.origin)
	default:
		return fmt.Errorf("cannot reach the cluster at %s: %w; check that it is up, and check %s", d.host, err, d.origin)
	}
}

func (d *Discovery) fetch(ctx context.Context) (*APIs, error) {
	apis := &APIs{kinds: map[schema.GroupKind][]Resource{}, taken: time.Now()}
	server, err := d.server.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	apis.Server = *server
	groups, lists, err := d.server.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		apis.unavailable = slices.Collect(maps.Keys(partial.Groups))
	} else if err != nil {
		return nil, err
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		// The server lists a group's versions in order of preference.
		for _, served := range group.Versions {
			apis.add(schema.GroupVersion{Group: group.Name, Version: served.Version}, byVersion[served.GroupVersion])
		}
	}
	slices.Sort(apis.Versions)
	apis.Versions = slices.Compact(apis.Versions)
	apis.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, server.GitVersion, apis.Versions)))
	return apis, nil
}

func (a *APIs) add(groupVersion schema.GroupVersion, resources []metav1.APIResource) {
	a.Versions = append(a.Versions, groupVersion.String())
	for _, resource := range resources {
		a.Versions = append(a.Versions, groupVersion.String()+"/"+resource.Kind)
		if strings.Contains(resource.Name, "/") {
			continue
		}
		kind := schema.GroupKind{Group: groupVersion.Group, Kind: resource.Kind}
		a.kinds[kind] = append(a.kinds[kind], Resource{
			GroupVersionResource: groupVersion.WithResource(resource.Name),
			Kind:                 resource.Kind,
			Namespaced:           resource.Namespaced,
			Listable:             slices.Contains(resource.Verbs, "list"),
		})
	}
}
