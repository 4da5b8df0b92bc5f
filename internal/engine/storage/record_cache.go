package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// AllRecords stands for a release's list of records among the sightings of a [cluster.ReadCache].
func AllRecords() manifest.ID { return manifest.ID{} }

// RecordID stands for one record there.
func RecordID(secret string) manifest.ID { return manifest.ID{Name: secret} }

// recordCache is what one pass has read and written of one release's Secrets. It answers only where
// [cluster.MayUseCached] allows. Taking the lock still lists the records, unless there were none,
// and a recalled record is rewritten only under the lock.
type recordCache struct {
	mu sync.Mutex
	// It holds one release at a time, since a pass may look in two storage namespaces.
	namespace, release string
	headers            []Header
	listed             bool
	secrets            map[string]*corev1.Secret
	// decoded has the records that were last packed or unpacked, since that is the dearest part of a pass.
	decoded []decoded
}

type decoded struct {
	data    []byte
	release helm.Release
}

type recordCacheKey struct{}

// WithReadCache is [cluster.WithReadCache] that also covers the records and the state.
func WithReadCache(ctx context.Context, memo *cluster.ReadCache) context.Context {
	return context.WithValue(cluster.WithReadCache(ctx, memo), recordCacheKey{}, &recordCache{})
}

// updateCache calls use with the context's recollection, if it has one.
func (s Store) updateCache(ctx context.Context, use func(*recordCache)) {
	r, _ := ctx.Value(recordCacheKey{}).(*recordCache)
	if r == nil || cluster.ReadCacheOf(ctx) == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.namespace != s.Namespace || r.release != s.Release {
		r.namespace = s.Namespace
		r.release = s.Release
		r.headers = nil
		r.listed = false
		r.secrets = map[string]*corev1.Secret{}
	}
	use(r)
}

// noteList leaves out a list that could have been recalled: whoever asks so only reports, and a change that it saw must still cause a pass.
func (s Store) noteList(ctx context.Context, headers []Header, began time.Time) {
	if cluster.IsCachedAllowed(ctx) {
		return
	}
	s.updateCache(ctx, func(r *recordCache) {
		r.headers = slices.Clone(headers)
		r.listed = true
		cluster.ReadCacheOf(ctx).Observe(AllRecords(), cluster.ObservedVersion{At: began})
		for _, header := range headers {
			name := s.recordName(header.Revision)
			if known := r.secrets[name]; known != nil && known.ResourceVersion != header.ResourceVersion {
				delete(r.secrets, name)
			}
			cluster.ReadCacheOf(ctx).Observe(RecordID(name), cluster.ObservedVersion{Version: header.ResourceVersion, At: began})
		}
	})
}

// written notes the outcome of a write to the state or a record that began at the given time. A deletion returns no secret.
func (s Store) written(ctx context.Context, name string, secret *corev1.Secret, err error, began time.Time) {
	if err != nil {
		secret = nil
	}
	s.updateCache(ctx, func(r *recordCache) {
		if r.secrets[name] = sharingData(secret); name == s.stateName() {
			return
		}
		if secret == nil {
			r.listed = false
			return
		}
		header := headerOf(secret.ObjectMeta)
		r.headers = append(slices.DeleteFunc(r.headers, func(old Header) bool { return old.Revision == header.Revision }), header)
		slices.SortFunc(r.headers, byRevision)
		cluster.ReadCacheOf(ctx).Observe(RecordID(name), cluster.ObservedVersion{Version: secret.ResourceVersion, At: began})
	})
}

func (s Store) cachedHeaders(ctx context.Context) (headers []Header, known bool) {
	s.updateCache(ctx, func(r *recordCache) {
		headers = slices.Clone(r.headers)
		known = r.listed && cluster.MayUseCached(ctx, AllRecords())
	})
	return headers, known
}

// read gets the state or a record.
func (s Store) read(ctx context.Context, name string) (secret *corev1.Secret, err error) {
	s.updateCache(ctx, func(r *recordCache) {
		if cluster.MayUseCached(ctx, AllRecords()) {
			secret = r.secrets[name]
		}
	})
	if secret != nil {
		return sharingData(secret), nil
	}
	if secret, err = s.secrets().Get(ctx, name, metav1.GetOptions{}); err == nil {
		s.updateCache(ctx, func(r *recordCache) { r.secrets[name] = sharingData(secret) })
	}
	return secret, err
}

// sharingData copies all of a Secret but its bulk, which nobody changes.
func sharingData(secret *corev1.Secret) *corev1.Secret {
	if secret == nil {
		return nil
	}
	return &corev1.Secret{ObjectMeta: *secret.ObjectMeta.DeepCopy(), Type: secret.Type, Data: secret.Data}
}

func (s Store) noteDecoded(ctx context.Context, data []byte, release *helm.Release) {
	// The revision that is deployed and the one that follows it.
	const kept = 2
	known := decoded{data, *release}
	known.release.Info = new(*release.Info)
	s.updateCache(ctx, func(r *recordCache) {
		r.decoded = append(slices.DeleteFunc(r.decoded, func(old decoded) bool { return old.release.Version == release.Version }), known)
		r.decoded = slices.Delete(r.decoded, 0, max(0, len(r.decoded)-kept))
	})
}

// decode goes by the record's bytes, so what it recalls cannot be outdated.
func (s Store) decode(ctx context.Context, secret *corev1.Secret) (release *helm.Release, err error) {
	data := secret.Data[recordKey]
	s.updateCache(ctx, func(r *recordCache) {
		if at := slices.IndexFunc(r.decoded, func(known decoded) bool { return bytes.Equal(known.data, data) }); at >= 0 {
			release = new(r.decoded[at].release)
		}
	})
	if release != nil {
		return copyAsStored(release)
	}
	if release, err = DecodeRecord(data); err == nil {
		s.noteDecoded(ctx, data, release)
	}
	return release, err
}

// copyAsStored passes all but the chart through JSON, which gives numbers and times the types that reading the record would.
func copyAsStored(release *helm.Release) (*helm.Release, error) {
	lean := *release
	copied := &helm.Release{}
	lean.Chart = nil
	text, err := json.Marshal(&lean)
	if err == nil {
		err = json.Unmarshal(text, copied)
	}
	copied.Chart = release.Chart
	return copied, err
}
