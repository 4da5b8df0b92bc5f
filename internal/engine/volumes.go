package engine

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// rememberedClaims bounds the state of a release whose claims get a new name in each revision.
const rememberedClaims = 200

// claimsInUse returns the live claims that the release uses or once used, also before an uninstall.
// One that may not be read is taken to exist, and has no UID.
func (p *planner) claimsInUse(ctx context.Context) ([]*unstructured.Unstructured, error) {
	objects := slices.Concat(p.stored.Latest.All(), p.stored.Deployed.All())
	names := claimNames(objects, p.state.Claims)
	// A custom resource's controller may make claims that no manifest names.
	owners := sets.New[manifest.ID]()
	namespaces := sets.New[string]()
	for _, object := range objects {
		if id := object.ID(); id.Namespace != "" && !scheme.Scheme.IsGroupRegistered(id.Group) {
			owners.Insert(id)
			namespaces.Insert(id.Namespace)
		}
	}
	for _, namespace := range sets.List(namespaces) {
		workloads, err := p.list(ctx, schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, namespace)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("list the StatefulSets in namespace %s: %w", namespace, err)
		}
		for _, workload := range workloads {
			if hasOwnerIn(owners, &workload) {
				names = append(names, manifest.ClaimNames(&workload)...)
			}
		}
	}
	for _, name := range names {
		namespaces.Insert(name.Namespace)
	}
	var claims []*unstructured.Unstructured
	for _, namespace := range sets.List(namespaces) {
		candidates, err := p.listClaims(ctx, namespace, names)
		if err != nil {
			return nil, fmt.Errorf("read the volume claims in namespace %s: %w", namespace, err)
		}
		for _, claim := range candidates {
			named := slices.ContainsFunc(names, func(name manifest.ClaimName) bool { return name.Matches(namespace, claim.GetName()) })
			if claim.GetDeletionTimestamp() == nil && (named || hasOwnerIn(owners, &claim)) {
				claims = append(claims, &claim)
			}
		}
	}
	return claims, nil
}

// listClaims returns a namespace's claims. For an account that may not list them, it asks for the named ones.
func (p *planner) listClaims(ctx context.Context, namespace string, names []manifest.ClaimName) ([]unstructured.Unstructured, error) {
	claims, err := p.list(ctx, schema.GroupKind{Kind: "PersistentVolumeClaim"}, namespace)
	if !apierrors.IsForbidden(err) {
		return claims, err
	}
	for _, name := range names {
		if name.Namespace != namespace {
			continue
		}
		id := manifest.ID{Kind: "PersistentVolumeClaim", Namespace: namespace, Name: name.Name}
		if name.PerPod {
			id.Name += "-0"
		}
		claim, _, err := p.client.Find(ctx, id, "v1")
		if apierrors.IsForbidden(err) {
			claim = emptyObject()
			err = nil
			claim.SetGroupVersionKind(id.GroupKind().WithVersion("v1"))
			claim.SetNamespace(id.Namespace)
			claim.SetName(id.Name)
		}
		if err != nil {
			return nil, err
		}
		if claim != nil {
			claims = append(claims, *claim)
		}
	}
	return claims, nil
}

func hasOwnerIn(owners sets.Set[manifest.ID], object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		return owners.Has(manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: owner.Name})
	})
}

// claimNames returns the claims of the objects, and then the latest of the earlier ones. Hooks only borrow claims.
func claimNames(objects []manifest.Object, earlier []manifest.ClaimName) []manifest.ClaimName {
	var names []manifest.ClaimName
	for _, object := range objects {
		if !manifest.IsHook(object.Unstructured) || !object.ID().Runs() {
			names = append(names, manifest.ClaimNames(object.Unstructured)...)
		}
	}
	limit := len(names) + rememberedClaims
	seen := sets.New[manifest.ClaimName]()
	names = slices.DeleteFunc(append(names, earlier...), func(name manifest.ClaimName) bool {
		defer seen.Insert(name)
		return seen.Has(name)
	})
	return names[:min(len(names), limit)]
}
