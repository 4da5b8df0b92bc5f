package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// In returns the client for a resource in a namespace, which is ignored for a cluster-wide resource.
func (c *Client) In(resource Resource, namespace string) dynamic.ResourceInterface {
	if !resource.Namespaced {
		namespace = ""
	}
	return c.dynamic.Resource(resource.GroupVersionResource).Namespace(namespace)
}

// Get returns a live object, or nil when there is none.
func (c *Client) Get(ctx context.Context, resource Resource, id manifest.ID) (*unstructured.Unstructured, error) {
	if live, known := ReadCacheOf(ctx).LastSeen(resource, id); known && MayUseCached(ctx, id) {
		return live, nil
	}
	began := time.Now()
	// A shared answer would be older than began.
	live, err := c.In(resource, id.Namespace).Get(context.WithValue(ctx, shareKey{}, nil), id.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	ReadCacheOf(ctx).keep(resource, id, live, began)
	return live, nil
}

// Find returns a live object in the given version if that is served, and otherwise in the preferred one.
// It returns nil when there is no such object, also because its kind is gone.
func (c *Client) Find(ctx context.Context, id manifest.ID, version string) (*unstructured.Unstructured, Resource, error) {
	resource, err := c.Discovery.AnyVersion(ctx, id.GroupKind().WithVersion(version))
	if IsNotServed(err) {
		return nil, Resource{}, nil
	}
	if err != nil {
		return nil, Resource{}, err
	}
	live, err := c.Get(ctx, resource, id)
	return live, resource, err
}

// Mode says whether a write is real.
type Mode bool

// Modes of a write.
const (
	ForReal Mode = false
	DryRun  Mode = true
)

func (m Mode) option() []string {
	if m == DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Apply writes an object by server-side apply. Conflicts are forced: what skeg leaves to others is not in the object.
func (c *Client) Apply(
	ctx context.Context, resource Resource, object *unstructured.Unstructured, mode Mode,
) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(object.Object)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", manifest.IDOf(object), err)
	}
	began := time.Now()
	result, err := c.In(resource, object.GetNamespace()).Patch(ctx, object.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		DryRun: mode.option(), FieldManager: FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict,
	})
	ReadCacheOf(ctx).wrote(resource, manifest.IDOf(object), result, began, mode)
	return result, err
}

// TryAbsent returns what a dry run would create, or nil unless that succeeds and shows that the object does not exist.
func (c *Client) TryAbsent(ctx context.Context, resource Resource, object *unstructured.Unstructured) *unstructured.Unstructured {
	pinned := object.DeepCopy()
	began := time.Now()
	pinned.SetResourceVersion(NoVersion)
	result, err := c.Apply(ctx, resource, pinned, DryRun)
	// An aggregated API may ignore the version, but then it answers with the one that the object has.
	if err != nil || (result.GetResourceVersion() != "" && result.GetResourceVersion() != NoVersion) {
		return nil
	}
	result.SetResourceVersion("")
	ReadCacheOf(ctx).keep(resource, manifest.IDOf(object), nil, began)
	return result
}

// Create makes an object that must not exist yet. As Helm's, its fields would pass for Helm 3's, and go at the next apply.
func (c *Client) Create(
	ctx context.Context, resource Resource, object *unstructured.Unstructured, mode Mode,
) (*unstructured.Unstructured, error) {
	if mode == ForReal {
		ReadCacheOf(ctx).drop(manifest.IDOf(object), "")
	}
	return c.In(resource, object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{
		DryRun: mode.option(), FieldManager: "skeg", FieldValidation: metav1.FieldValidationStrict,
	})
}

// Patch sends a JSON or merge patch.
func (c *Client) Patch(
	ctx context.Context, resource Resource, id manifest.ID, kind types.PatchType, patch []byte, mode Mode,
) (*unstructured.Unstructured, error) {
	began := time.Now()
	result, err := c.In(resource, id.Namespace).Patch(ctx, id.Name, kind, patch,
		metav1.PatchOptions{DryRun: mode.option(), FieldManager: FieldManager})
	ReadCacheOf(ctx).wrote(resource, id, result, began, mode)
	return result, err
}

// Edit changes live into edited with a merge patch.
func (c *Client) Edit(
	ctx context.Context, resource Resource, live, edited *unstructured.Unstructured, mode Mode,
) (*unstructured.Unstructured, error) {
	before, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(edited.Object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, resource, manifest.IDOf(live), types.MergePatchType, patch, mode)
}

// Delete deletes the object with live's UID, and never another that took its name.
func (c *Client) Delete(ctx context.Context, resource Resource, live *unstructured.Unstructured) error {
	return c.delete(ctx, resource, live, metav1.DeletePropagationBackground)
}

// DeleteAlone is like Delete, but leaves the object's dependents.
func (c *Client) DeleteAlone(ctx context.Context, resource Resource, live *unstructured.Unstructured) error {
	return c.delete(ctx, resource, live, metav1.DeletePropagationOrphan)
}

func (c *Client) delete(
	ctx context.Context, resource Resource, live *unstructured.Unstructured, dependents metav1.DeletionPropagation,
) error {
	ReadCacheOf(ctx).drop(manifest.IDOf(live), "")
	err := c.In(resource, live.GetNamespace()).Delete(ctx, live.GetName(), metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID())},
		PropagationPolicy: &dependents,
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
