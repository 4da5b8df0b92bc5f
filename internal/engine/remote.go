package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

const rememberedClusters = 4096

// destination is a cluster that releases go to.
type destination struct {
	clients cluster.Clients
	// sameOutput remembers, by release, the last surroundings that were found not to change its output.
	sameOutput *sync.Map
}

// remotes keeps one connection for each kubeconfig Secret, until its content changes.
type remotes struct {
	mu    sync.Mutex
	known *lru.Cache[string, remote]
}

func newRemotes() *remotes {
	known, _ := lru.New[string, remote](rememberedClusters)
	return &remotes{known: known}
}

type remote struct {
	destination
	digest [sha256.Size]byte
}

// ClusterOf names the cluster that a release goes to: the place of its kubeconfig, or "" for the HelmRelease's own.
func ClusterOf(release *v1.HelmRelease) string {
	if release.Spec.KubeConfig == nil {
		return ""
	}
	ref := release.Spec.KubeConfig.SecretRef
	return release.Namespace + "/" + ref.Name + ":" + cmp.Or(ref.Key, v1.DefaultKubeConfigKey)
}

// Destination returns the caller's own clients for the cluster that a release goes to.
func (e *Engine) Destination(ctx context.Context, release *v1.HelmRelease) (cluster.Clients, error) {
	there, err := e.at(ctx, release)
	if err != nil {
		return cluster.Clients{}, err
	}
	return there.clients, nil
}

// Cluster returns the discovery and the watches of the cluster that a plan is for.
func (p *Plan) Cluster() cluster.Shared { return p.writer.Shared }

// at returns the engine of the cluster that a release goes to. The kubeconfig is read anew each time.
func (e *Engine) at(ctx context.Context, release *v1.HelmRelease) (*Engine, error) {
	if release.Spec.KubeConfig == nil {
		return e, nil
	}
	ref := release.Spec.KubeConfig.SecretRef
	there := *e
	kubeconfig, err := e.readKubeConfig(ctx, release)
	if err == nil {
		there.destination, err = e.remotes.connect(ClusterOf(release), kubeconfig, e.home.UserAgent())
	}
	if err != nil {
		return nil, fmt.Errorf("spec.kubeConfig: Secret %s/%s: %w", release.Namespace, ref.Name, err)
	}
	return &there, nil
}

func (e *Engine) readKubeConfig(ctx context.Context, release *v1.HelmRelease) ([]byte, error) {
	ref := release.Spec.KubeConfig.SecretRef
	reader, err := e.readerFor(release)
	if err != nil {
		return nil, err
	}
	data, err := reader.Secret(ctx, release.Namespace, ref.Name)
	if errors.Is(err, values.ErrNotFound) {
		return nil, errors.New("it does not exist; create it")
	}
	key := cmp.Or(ref.Key, v1.DefaultKubeConfigKey)
	if err == nil && len(data[key]) == 0 {
		err = fmt.Errorf("it has nothing under the key %s; put the kubeconfig there, or set secretRef.key", key)
	}
	return data[key], err
}

func (r *remotes) connect(name string, kubeconfig []byte, userAgent string) (destination, error) {
	digest := sha256.Sum256(kubeconfig)
	r.mu.Lock()
	defer r.mu.Unlock()
	if known, ok := r.known.Get(name); ok && known.digest == digest {
		return known.destination, nil
	}
	clients, err := cluster.ConnectRemote(kubeconfig, userAgent, defaultDiscoveryMaxAge)
	if err != nil {
		return destination{}, err
	}
	connected := destination{clients: clients, sameOutput: &sync.Map{}}
	r.known.Add(name, remote{connected, digest})
	return connected, nil
}
