package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// HelmReleases is where the cluster serves skeg's own resource.
func HelmReleases() cluster.Resource {
	return cluster.Resource{GroupVersionResource: v1.GroupVersion.WithResource("helmreleases"), Kind: v1.Kind, Namespaced: true}
}

// Get reads a HelmRelease from the cluster. It returns nil when there is none, also because the CRD is not installed.
func (e *Engine) Get(ctx context.Context, namespace, name string) (*v1.HelmRelease, error) {
	return getRelease(ctx, e.home.Reader, namespace, name)
}

func getRelease(ctx context.Context, client *cluster.Client, namespace, name string) (*v1.HelmRelease, error) {
	object, err := client.In(HelmReleases(), namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	var release v1.HelmRelease
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &release)
	}
	if err != nil {
		return nil, fmt.Errorf("read the HelmRelease %s/%s: %w", namespace, name, err)
	}
	return &release, nil
}

// List reads the HelmReleases of a namespace, or of all if it is empty.
func (e *Engine) List(ctx context.Context, namespace string) ([]*v1.HelmRelease, error) {
	items, err := e.home.Reader.List(ctx, HelmReleases(), namespace, "")
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list HelmReleases: %w", err)
	}
	releases := make([]*v1.HelmRelease, len(items))
	for i, item := range items {
		releases[i] = &v1.HelmRelease{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, releases[i]); err != nil {
			return nil, fmt.Errorf("read the HelmRelease %s/%s: %w", item.GetNamespace(), item.GetName(), err)
		}
	}
	return releases, nil
}

// ListStored is like List, and adds a bare HelmRelease for each release that skeg applied without one.
func (e *Engine) ListStored(ctx context.Context, namespace string) ([]*v1.HelmRelease, error) {
	releases, err := e.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	stored, err := storage.Known(ctx, e.Reader(), namespace)
	if err != nil {
		return nil, err
	}
	declared := map[types.NamespacedName]bool{}
	for _, release := range releases {
		identity := helmrelease.Installed(release)
		declared[types.NamespacedName{Namespace: identity.StorageNamespace, Name: identity.ReleaseName}] = true
	}
	for _, name := range stored {
		if !declared[name] {
			releases = append(releases, &v1.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}})
		}
	}
	slices.SortFunc(releases, func(a, b *v1.HelmRelease) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return releases, nil
}

// Suspend sets or clears spec.suspend.
func (e *Engine) Suspend(ctx context.Context, namespace, name string, suspend bool) error {
	// Resuming removes the field, so that a later `kubectl apply` of the declaration finds nothing to differ.
	value := "null"
	if suspend {
		value = "true"
	}
	return e.edit(ctx, namespace, name, []byte(`{"spec":{"suspend":`+value+`}}`))
}

// Annotate sets annotations of a HelmRelease.
func (e *Engine) Annotate(ctx context.Context, namespace, name string, annotations map[string]string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}})
	if err != nil {
		return err
	}
	return e.edit(ctx, namespace, name, patch)
}

func (e *Engine) edit(ctx context.Context, namespace, name string, patch []byte) error {
	_, err := e.clients.Writer.In(HelmReleases(), namespace).Patch(ctx, name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: "skeg"})
	if err != nil {
		return fmt.Errorf("update the HelmRelease %s/%s: %w", namespace, name, err)
	}
	return nil
}
