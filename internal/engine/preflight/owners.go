package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Readers are asked in turn, until one is allowed to answer.
type Readers []*cluster.Client

func readAs[T any](readers Readers, read func(*cluster.Client) (T, error)) (result T, err error) {
	for _, client := range readers {
		if result, err = read(client); !apierrors.IsForbidden(err) {
			break
		}
	}
	return result, err
}

// List returns the objects of a kind in a namespace.
func (r Readers) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]unstructured.Unstructured, error) {
	return readAs(r, func(client *cluster.Client) ([]unstructured.Unstructured, error) {
		resource, err := client.Discovery.AnyVersion(ctx, kind.WithVersion(""))
		if err != nil {
			return nil, err
		}
		return client.List(ctx, resource, namespace, "")
	})
}

// ownerReader builds the graph above some objects. It starts from the data and not from what is deleted,
// because an owner does not say what it owns, and only a list of every kind would tell.
type ownerReader struct {
	readers Readers
	apis    *cluster.APIs
	// read holds nil for an owner that is gone.
	read map[ownerKey]*dependent
}

type ownerKey struct {
	manifest.ID
	uid types.UID
}

func newOwnerReader(ctx context.Context, readers Readers) (*ownerReader, error) {
	apis, err := readers[0].Discovery.APIs(ctx)
	return &ownerReader{readers: readers, apis: apis, read: map[ownerKey]*dependent{}}, err
}

// listOwned returns the heads of those objects of a kind that have an owner, in a namespace or in all.
func (r *ownerReader) listOwned(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	resource, served := r.apis.Preferred(kind)
	if !served {
		return nil, nil
	}
	return readAs(r.readers, func(client *cluster.Client) (heads []*unstructured.Unstructured, err error) {
		scope := cluster.Scope{Client: client.Metadata, Resource: resource.GroupVersionResource, Namespace: namespace}
		err = cluster.Relist(ctx, scope, func(object *metav1.PartialObjectMetadata) {
			if len(object.OwnerReferences) > 0 && object.DeletionTimestamp == nil && !isEphemeral(resource.Kind, object) {
				heads = append(heads, headOf(resource, object))
			}
		})
		return heads, err
	})
}

// isEphemeral recognises the claim of a generic ephemeral volume, which is its pod's scratch space.
// A StatefulSet's pod may own a claim too, but that one's name ends with the pod's.
func isEphemeral(kind string, object *metav1.PartialObjectMetadata) bool {
	owner := metav1.GetControllerOf(object)
	return kind == "PersistentVolumeClaim" && owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod" &&
		strings.HasPrefix(object.Name, owner.Name+"-")
}

func headOf(resource cluster.Resource, object *metav1.PartialObjectMetadata) *unstructured.Unstructured {
	head := &unstructured.Unstructured{}
	head.SetGroupVersionKind(resource.GroupKind().WithVersion(resource.Version))
	head.SetNamespace(object.Namespace)
	head.SetName(object.Name)
	head.SetLabels(object.Labels)
	head.SetAnnotations(object.Annotations)
	head.SetOwnerReferences(object.OwnerReferences)
	return head
}

// trace returns the objects with their owners, to any depth. It reads each owner once.
func (r *ownerReader) trace(ctx context.Context, heads []*unstructured.Unstructured) ([]*dependent, error) {
	traced := make([]*dependent, len(heads))
	for i, head := range heads {
		traced[i] = &dependent{id: manifest.IDOf(head), head: head}
	}
	for level := traced; len(level) > 0; {
		var wanted []ownerKey
		for _, object := range level {
			for _, key := range r.ownersOf(object) {
				if _, known := r.read[key]; !known {
					r.read[key] = nil
					wanted = append(wanted, key)
				}
			}
		}
		owners, err := cluster.Each(ctx, wanted, func(key ownerKey) (*dependent, error) { return r.readOwner(ctx, key) })
		if err != nil {
			return nil, err
		}
		for i, key := range wanted {
			r.read[key] = owners[i]
		}
		for _, object := range level {
			for _, key := range r.ownersOf(object) {
				if owner := r.read[key]; owner != nil {
					object.owners = append(object.owners, owner)
				}
			}
		}
		level = slices.DeleteFunc(owners, func(owner *dependent) bool { return owner == nil })
	}
	return traced, nil
}

func (r *ownerReader) ownersOf(object *dependent) (keys []ownerKey) {
	if object.head == nil {
		return nil
	}
	for _, reference := range object.head.GetOwnerReferences() {
		kind := manifest.CurrentGroup(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind())
		key := ownerKey{ID: manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: reference.Name}, uid: reference.UID}
		if !r.apis.ClusterWide(kind) {
			key.Namespace = object.id.Namespace
		}
		keys = append(keys, key)
	}
	return keys
}

func (r *ownerReader) readOwner(ctx context.Context, key ownerKey) (*dependent, error) {
	resource, served := r.apis.Preferred(key.GroupKind())
	if !served || (resource.Namespaced && key.Namespace == "") {
		// The garbage collector cannot look it up either, and so takes it to be there.
		return &dependent{id: key.ID, head: &unstructured.Unstructured{}}, nil
	}
	owner := &dependent{id: key.ID, crd: manifest.CRDID(resource.GroupResource().String())}
	live, err := readAs(r.readers, func(client *cluster.Client) (*metav1.PartialObjectMetadata, error) {
		return client.Metadata.Resource(resource.GroupVersionResource).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	})
	switch {
	case apierrors.IsForbidden(err):
		return owner, nil
	case apierrors.IsNotFound(err), err == nil && (live.UID != key.uid || live.DeletionTimestamp != nil):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("read %s, which owns stored data: %w", key.ID, err)
	}
	owner.head = headOf(resource, live)
	return owner, nil
}

// StatefulSetsOf returns the StatefulSets that each of some objects in one namespace owns, at any depth.
func (r Readers) StatefulSetsOf(ctx context.Context, owners []manifest.ID) (map[manifest.ID][]*unstructured.Unstructured, error) {
	all, err := r.List(ctx, statefulSetKind(), owners[0].Namespace)
	if err != nil {
		return nil, err
	}
	reader, err := newOwnerReader(ctx, r)
	if err != nil {
		return nil, err
	}
	heads := make([]*unstructured.Unstructured, len(all))
	for i := range all {
		heads[i] = &all[i]
	}
	traced, err := reader.trace(ctx, heads)
	owned := map[manifest.ID][]*unstructured.Unstructured{}
	fates := newFates(func(id manifest.ID) bool { return slices.Contains(owners, id) })
	for _, set := range traced {
		for _, owner := range fates.of(set).causes {
			owned[owner] = append(owned[owner], set.head)
		}
	}
	return owned, err
}
