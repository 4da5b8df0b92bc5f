package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Deletion is a deleted resource, of skeg's own API or another.
type Deletion struct {
	Resource schema.GroupVersionResource
	Release  *v1.HelmRelease
	// Objects returns those of its release.
	Objects func(context.Context) ([]manifest.ID, error)
}

// Collateral says how a resource came to be deleted by someone who did not mean its release, or returns "".
func (h *Manager) Collateral(ctx context.Context, d Deletion) (string, error) {
	switch went, err := h.wentWithCRD(ctx, d); {
	case err != nil:
		return "", fmt.Errorf("see whether the CRD %s is being deleted: %w", d.Resource.GroupResource(), err)
	case went:
		return "the resource went with its CRD", nil
	}
	went, err := h.wentWithNamespace(ctx, d)
	if err != nil {
		return "", fmt.Errorf("see whether the namespace %s is being deleted: %w", d.Release.Namespace, err)
	}
	if !went {
		return "", nil
	}
	const why = "the resource went with its namespace, and the release lives elsewhere"
	if d.Release.Spec.KubeConfig != nil {
		return why, nil
	}
	objects, err := d.Objects(ctx)
	if err != nil {
		return "", err
	}
	for _, name := range homesOf(helmrelease.Installed(d.Release).TargetNamespace, objects) {
		if name == "" || (name != d.Release.Namespace && !h.IsEnding(ctx, name)) {
			return why, nil
		}
	}
	return "", nil
}

// homesOf returns the namespaces in which a release lives, and "" for one that is all cluster-wide.
func homesOf(target string, objects []manifest.ID) []string {
	homes := sets.New[string]()
	for _, id := range objects {
		if id.Namespace == target || (id.Namespace != "" && !isAccessory(id)) {
			homes.Insert(id.Namespace)
		}
	}
	// CRDs alone are no home: a sweep keeps those that are in use.
	if len(homes) == 0 && slices.ContainsFunc(objects, func(id manifest.ID) bool { return !id.IsCRD() }) {
		homes.Insert("")
	}
	return sets.List(homes.Insert(target))
}

// isAccessory reports whether an object neither runs nor stores anything, and so only serves the pods at home:
// a role for leader election in kube-system, say, or a dashboard beside Grafana.
func isAccessory(id manifest.ID) bool {
	return id.Group == "rbac.authorization.k8s.io" || id.IsCore("ConfigMap") || id.IsCore("Service") || id.IsCore("Endpoints")
}

// tookAlong reports whether a resource was still there when the deletion of its CRD or namespace began.
func (d Deletion) tookAlong(container metav1.Object) bool {
	if began := container.GetDeletionTimestamp(); began != nil {
		return !d.Release.DeletionTimestamp.Before(began)
	}
	// It has gone and come back since.
	return container.GetCreationTimestamp().After(d.Release.CreationTimestamp.Time)
}

// IsEnding reports whether a namespace is known to be going or gone.
func (h *Manager) IsEnding(ctx context.Context, name string) bool {
	namespace, err := h.Engine.Reader().Core.Namespaces().Get(ctx, name, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || (err == nil && namespace.DeletionTimestamp != nil)
}

func (h *Manager) wentWithNamespace(ctx context.Context, d Deletion) (bool, error) {
	namespace, err := h.Engine.Reader().Core.Namespaces().Get(ctx, d.Release.Namespace, metav1.GetOptions{})
	switch {
	case err == nil:
		return d.tookAlong(namespace), nil
	case apierrors.IsNotFound(err):
		return true, nil
	case !apierrors.IsForbidden(err):
		return false, err
	}
	refusal, err := h.tryCreating(ctx, d)
	return apierrors.HasStatusCause(refusal, corev1.NamespaceTerminatingCause) || apierrors.IsNotFound(refusal), err
}

func (h *Manager) wentWithCRD(ctx context.Context, d Deletion) (bool, error) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	crd, err := h.Engine.Reader().Metadata.Resource(crds).Get(ctx, d.Resource.GroupResource().String(), metav1.GetOptions{})
	switch {
	case err == nil:
		return d.tookAlong(crd), nil
	case apierrors.IsNotFound(err):
		return true, nil
	case !apierrors.IsForbidden(err):
		return false, err
	}
	// An operator of one namespace may not read CRDs. A dry run tells at once, but not on older servers; discovery does a moment later.
	refusal, err := h.tryCreating(ctx, d)
	if err != nil || (refusal != nil && strings.Contains(refusal.Error(), "custom resource definition is terminating")) {
		return err == nil, err
	}
	creatable, err := h.offersCreate(ctx, d.Resource)
	return err == nil && !creatable, err
}

// tryCreating returns the server's answer to a dry run of a new resource beside the deleted one. As an apply it needs only
// the right to patch, since a CRD or namespace that is going refuses it before the right to create is asked for.
func (h *Manager) tryCreating(ctx context.Context, d Deletion) (refusal, err error) {
	probe := &unstructured.Unstructured{}
	probe.SetGroupVersionKind(d.Resource.GroupVersion().WithKind(v1.Kind))
	probe.SetNamespace(d.Release.Namespace)
	probe.SetName("probe-" + string(d.Release.UID))
	_, refusal = h.Engine.Reader().Apply(ctx, cluster.Resource{GroupVersionResource: d.Resource, Namespaced: true}, probe, cluster.DryRun)
	// The operator's own roles go with the namespace, and then it learns nothing.
	if refusal != nil && (!cluster.IsAPIError(refusal) || strings.Contains(refusal.Error(), "cannot patch resource")) {
		return nil, refusal
	}
	return refusal, nil
}

// offersCreate asks discovery, past the cache. It drops that verb while a CRD is being deleted.
func (h *Manager) offersCreate(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	answer, err := h.Engine.Reader().Core.RESTClient().Get().AbsPath("apis", resource.Group, resource.Version).
		SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	var served metav1.APIResourceList
	if err == nil {
		err = json.Unmarshal(answer, &served)
	}
	return slices.ContainsFunc(served.APIResources, func(offered metav1.APIResource) bool {
		return offered.Name == resource.Resource && slices.Contains(offered.Verbs, "create")
	}), err
}
