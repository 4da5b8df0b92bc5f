package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// ObservedVersion is a version of an object, and a moment at which it was not yet outdated.
type ObservedVersion struct {
	// Version is empty when it is not known, or the object is gone.
	Version string
	At      time.Time
}

// Covers reports whether a read has already seen what a watch reported.
func (s ObservedVersion) Covers(reported ObservedVersion) bool {
	order, err := resourceversion.CompareResourceVersion(s.Version, reported.Version)
	return s.At.After(reported.At) || (err == nil && order >= 0)
}

// ReadCache holds what one reconcile of one release has read and written, so that it need not ask again for what no watch
// has reported as changed. It lives for that reconcile only. A nil ReadCache remembers nothing.
type ReadCache struct {
	began    time.Time
	outdated func(manifest.ID, ObservedVersion) bool

	mu      sync.Mutex
	seen    map[manifest.ID]ObservedVersion
	objects map[manifest.ID]cachedObject
}

type cachedObject struct {
	resource Resource
	// live is nil for an object that does not exist.
	live *unstructured.Unstructured
}

type (
	readCacheKey   struct{}
	allowCachedKey struct{}
)

// NewReadCache starts an empty cache. outdated says whether a watch has reported more than an observed version covers.
func NewReadCache(outdated func(manifest.ID, ObservedVersion) bool) *ReadCache {
	return &ReadCache{began: time.Now(), outdated: outdated, seen: map[manifest.ID]ObservedVersion{}, objects: map[manifest.ID]cachedObject{}}
}

// WithReadCache returns a context whose reads and writes are noted in cache.
func WithReadCache(ctx context.Context, cache *ReadCache) context.Context {
	return context.WithValue(ctx, readCacheKey{}, cache)
}

// ReadCacheOf returns the context's cache, or nil.
func ReadCacheOf(ctx context.Context) *ReadCache {
	cache, _ := ctx.Value(readCacheKey{}).(*ReadCache)
	return cache
}

// AllowCached returns a context whose reads the cache may answer. A watch reports a moment late, so whatever is
// written on the strength of such an answer must name the version that it expects.
func AllowCached(ctx context.Context) context.Context {
	return context.WithValue(ctx, allowCachedKey{}, true)
}

// IsCachedAllowed reports whether ctx came from [AllowCached].
func IsCachedAllowed(ctx context.Context) bool { return ctx.Value(allowCachedKey{}) != nil }

// MayUseCached reports whether the context's cache may answer for an object.
func MayUseCached(ctx context.Context, id manifest.ID) bool {
	m := ReadCacheOf(ctx)
	if m == nil || !IsCachedAllowed(ctx) {
		return false
	}
	m.mu.Lock()
	observed, seen := m.seen[id]
	m.mu.Unlock()
	return seen && !m.outdated(id, observed)
}

// Observe notes the version at which an object was seen.
func (m *ReadCache) Observe(id manifest.ID, observed ObservedVersion) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.seen[id] = observed
		delete(m.objects, id)
	}
}

// Forget empties the cache, when what was read so far has not been acted on.
func (m *ReadCache) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.seen)
	clear(m.objects)
}

// ObservedVersions returns the last observed version of each object.
func (m *ReadCache) ObservedVersions() map[manifest.ID]ObservedVersion {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.seen)
}

// keep notes the answer to a request that began at the given time. Nobody changes live afterwards.
func (m *ReadCache) keep(resource Resource, id manifest.ID, live *unstructured.Unstructured, began time.Time) {
	if m == nil {
		return
	}
	observed := ObservedVersion{At: began}
	if live != nil {
		observed.Version = live.GetResourceVersion()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen[id] = observed
	m.objects[id] = cachedObject{resource, live}
}

// drop forgets an object that may have changed in an unknown way, unless it is still at the given version.
func (m *ReadCache) drop(id manifest.ID, unlessAt string) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if unlessAt == "" || m.seen[id].Version != unlessAt {
			delete(m.objects, id)
		}
	}
}

// LastSeen returns an object as the cache has it, however outdated that may be.
func (m *ReadCache) LastSeen(resource Resource, id manifest.ID) (live *unstructured.Unstructured, known bool) {
	if m == nil {
		return nil, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	found, known := m.objects[id]
	return found.live, known && found.resource == resource
}

// wrote notes the answer to a write.
func (m *ReadCache) wrote(resource Resource, id manifest.ID, result *unstructured.Unstructured, began time.Time, mode Mode) {
	switch {
	case m == nil:
	case result != nil && mode == ForReal:
		m.keep(resource, id, result, began)
	case result == nil && mode == ForReal:
		m.drop(id, "")
	case result != nil && result.GetResourceVersion() != "":
		// A dry run shows the version that the object has now.
		m.drop(id, result.GetResourceVersion())
	}
}
