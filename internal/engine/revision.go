package engine

import (
	"context"
	"fmt"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// revision is a stored revision, parsed and without the bulk of its chart. It is shared, so nobody changes it.
type revision struct {
	storage.Header
	info           helm.Info
	labels         map[string]string
	chart, version string
	namespace      string
	values         map[string]any
	text           manifest.Text
	contents       *manifest.Contents
	secrecy        secrecy
}

func (p *planner) revision(ctx context.Context, header storage.Header) (*revision, error) {
	// A remote cluster may claim any UID.
	key := ClusterOf(p.release) + "/" + string(header.UID) + "/" + header.ResourceVersion
	if cached, ok := p.engine.revisions.Get(key); ok {
		return cached, nil
	}
	record, err := p.store.Get(ctx, header.Revision)
	if err != nil {
		return nil, err
	}
	parsed := unparsed(header, record)
	parsed.secrecy = p.secrecyOf(header, record)
	// The scope of a kind that is not served is a guess, which must not outlive this plan.
	guessed := false
	parser := manifest.Parser{Namespace: record.Namespace, ClusterWide: func(kind schema.GroupKind) bool {
		resource, served := p.apis.Preferred(kind)
		guessed = guessed || !served
		return served && !resource.Namespaced
	}}
	parsed.contents, err = parser.Contents(manifest.Release{Name: record.Name, Namespace: record.Namespace}, parsed.text)
	if err != nil {
		return nil, fmt.Errorf("read the manifest of revision %d: %w", header.Revision, err)
	}
	if !guessed {
		p.engine.revisions.Add(key, parsed)
	}
	return parsed, nil
}

// unparsed returns a revision without its contents.
func unparsed(header storage.Header, record *storage.Record) *revision {
	return &revision{
		Header: header, info: *record.Info, labels: record.Labels, namespace: record.Namespace, values: record.Config,
		chart: record.Chart.Name(), version: record.Chart.Metadata.Version,
		text: manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks},
	}
}

// objects returns the contents of a revision that may be nil.
func (r *revision) objects() *manifest.Contents {
	if r == nil {
		return nil
	}
	return r.contents
}

// all returns the objects and hooks of a revision that may be nil.
func (r *revision) all() []manifest.Object {
	if r == nil {
		return nil
	}
	return r.contents.All()
}

// data returns the decoded data of one of the Secrets or ConfigMaps of a revision that may be nil.
func (r *revision) data(id manifest.ID) map[string]string {
	object, _ := r.objects().Find(id)
	return manifest.Data(object.Unstructured)
}
