package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/limit"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// lookupRequest is one read that a render made. An empty name is a list.
type lookupRequest struct {
	kind            schema.GroupVersionKind
	namespace, name string
	// data is that of the Secrets or ConfigMaps that it found.
	data map[manifest.ID]map[string]string
}

func (r lookupRequest) covers(id manifest.ID) bool {
	isList := r.name == "" && (r.namespace == "" || r.namespace == id.Namespace)
	return r.kind.GroupKind() == id.GroupKind() && (isList || (r.namespace == id.Namespace && r.name == id.Name))
}

func dataIn(found map[string]any) map[manifest.ID]map[string]string {
	data := map[manifest.ID]map[string]string{}
	for _, item := range append(manifest.Items(found, "items"), found) {
		if object := (&unstructured.Unstructured{Object: item}); manifest.IDOf(object).HasData() {
			data[manifest.IDOf(object)] = manifest.Data(object)
		}
	}
	return data
}

// lookup reads the cluster for templates. As in Helm, only an API version that is not served is an error.
func (p *planner) lookup(planned []manifest.Definition) render.Lookup {
	known := p.capabilities(planned).APIVersions
	return func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		request := lookupRequest{kind: schema.FromAPIVersionAndKind(apiVersion, kind), namespace: namespace, name: name}
		found, err := p.read(ctx, request.kind, namespace, name)
		if copied := p.copyFor(request); copied != nil && apierrors.IsNotFound(err) {
			found = copied
			err = nil
		}
		request.data = dataIn(found)
		p.lookups = append(p.lookups, request)
		if apierrors.IsForbidden(err) && p.collectForbidden {
			// The plan can no longer be applied, and goes on only to name the other missing permissions.
			p.unreadable = fmt.Errorf("look up %s: %w", kind, err)
			return map[string]any{}, nil
		}
		if apierrors.IsNotFound(err) || (cluster.IsNotServed(err) && slices.Contains(known, apiVersion)) {
			return map[string]any{}, nil
		}
		if err != nil {
			return nil, fmt.Errorf("look up %s: %w", kind, err)
		}
		return found, nil
	}
}

func (p *planner) read(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (map[string]any, error) {
	resource, err := p.client.Discovery.Resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	if name == "" {
		return p.readList(ctx, resource, namespace)
	}
	if resource.Namespaced && namespace == "" {
		return map[string]any{}, nil
	}
	object, err := p.client.In(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return object.Object, nil
}

// readList reads in pages, so that it can stop at a list which no render could hold.
func (p *planner) readList(ctx context.Context, resource cluster.Resource, namespace string) (map[string]any, error) {
	budget := yamltext.NewBudget(p.engine.options.Limits.listSize())
	whole := &unstructured.UnstructuredList{}
	for page, err := range cluster.Pages(ctx, p.client.In(resource, namespace).List, "") {
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			if budget.Weigh(item.Object) != nil {
				return nil, limit.Errorf("the list is too large or too deep for a render: the limit is half of --render-memory; look up one namespace or one name")
			}
		}
		whole.Object = page.Object
		whole.Items = append(whole.Items, page.Items...)
	}
	return whole.UnstructuredContent(), nil
}
