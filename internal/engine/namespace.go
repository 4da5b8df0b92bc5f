package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/engine/preflight"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// planNamespace makes sure that the records and objects have somewhere to go.
func (o *objectPlanner) planNamespace(ctx context.Context) error {
	for _, name := range slices.Compact([]string{o.owner.Namespace, o.store.Namespace}) {
		if (name == o.store.Namespace && len(o.stored.Headers) > 0) || slices.Contains(o.newNamespaces, name) {
			continue
		}
		live, err := o.client.Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
		id := manifest.ID{Kind: "Namespace", Name: name}
		_, inChart := o.target.contents.Find(id)
		switch {
		case err == nil:
			// An install has no record whose UID could keep the digest from being guessed at.
			o.digestInputs = append(o.digestInputs, live.UID)
		case apierrors.IsForbidden(err):
			// The dry runs will tell.
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("read namespace %s: %w", name, err)
		case name == o.owner.Namespace && o.release.Spec.CreateNamespace:
			if err := o.createNamespace(ctx, inChart); err != nil {
				return err
			}
		case name == o.store.Namespace || !inChart:
			o.findings = append(o.findings, preflight.NamespaceMissing(name))
		}
	}
	return nil
}

func (o *objectPlanner) createNamespace(ctx context.Context, inChart bool) error {
	namespace := manifest.Object{Unstructured: emptyObject(), Source: "spec.namespaceMetadata"}
	namespace.SetAPIVersion("v1")
	namespace.SetKind("Namespace")
	namespace.SetName(o.owner.Namespace)
	// Helm's --create-namespace sets this label, and some charts select on it.
	labels := map[string]string{"name": o.owner.Namespace}
	if metadata := o.release.Spec.NamespaceMetadata; metadata != nil {
		maps.Copy(labels, metadata.Labels)
		namespace.SetAnnotations(metadata.Annotations)
	}
	namespace.SetLabels(labels)
	o.result.work.Namespace = namespace.Unstructured
	o.digestInputs = append(o.digestInputs, namespace.Object)
	d := creation(namespace)
	if inChart {
		// The chart's own object lists the change, and must find the namespace to be the release's.
		o.owner.Mark(namespace.Unstructured)
		d.change = nil
	}
	err := o.tryCreate(ctx, &d, namespace)
	o.note(namespace, d)
	return err
}
