package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// DataGuard says which deletions would lose data without consent.
type DataGuard struct {
	Client *cluster.Client
	Allow  []v1.DataReference
	// Uninstall is consent for the release's own claims, as in Helm.
	Uninstall bool
	// Ending is a namespace that is being deleted, with all in it.
	Ending string
	// Doomed reports whether the plan deletes an object anyway.
	Doomed func(manifest.ID) bool
}

// Loss says what deleting live would destroy, or returns "" when nothing would be lost or the user agreed.
// What cannot be read counts as data.
func (g DataGuard) Loss(ctx context.Context, live *unstructured.Unstructured) string {
	id := manifest.IDOf(live)
	if g.allows(id) || live.GetDeletionTimestamp() != nil {
		return ""
	}
	var count int
	var err error
	switch {
	case id.IsCore("PersistentVolumeClaim") && !g.Uninstall && id.Namespace != g.Ending:
		return "its volume's data would go with it"
	case id.IsCore("PersistentVolume"):
		return g.volumeLoss(ctx, live)
	case id.IsCRD():
		count, err = g.underCRD(ctx, live)
	case id.IsCore("Namespace"):
		count, err = g.inNamespace(ctx, id.Name)
	}
	switch {
	case err != nil:
		return "skeg cannot tell whether other objects would go with it: " + err.Error()
	case count == 1:
		return "1 other object would go with it"
	case count > 1:
		return fmt.Sprintf("%d other objects would go with it", count)
	}
	return ""
}

func (g DataGuard) allows(id manifest.ID) bool {
	return id.HoldsData() && slices.Contains(g.Allow, v1.DataReference{Kind: id.Kind, Name: id.Name})
}

// volumeLoss lets a PersistentVolume go only with its claim. Deleted under one, it stays Terminating and cannot be got back.
func (g DataGuard) volumeLoss(ctx context.Context, volume *unstructured.Unstructured) string {
	reference := mapping(volume.Object, "spec", "claimRef")
	id := claimID(text(reference, "namespace"), text(reference, "name"))
	uid := text(reference, "uid")
	if id.Name == "" {
		return ""
	}
	if g.Doomed(id) && (id.Namespace != g.Ending || g.Uninstall) {
		return ""
	}
	swept := id.Namespace == g.Ending || g.Doomed(manifest.ID{Kind: "Namespace", Name: id.Namespace})
	claim, _, err := g.Client.Find(ctx, id, "v1")
	switch {
	case err != nil:
		return "skeg cannot tell whether a claim still uses it: " + err.Error()
	case claim != nil && claim.GetDeletionTimestamp() == nil && !swept && (uid == "" || uid == string(claim.GetUID())):
		return "the claim " + id.Namespace + "/" + id.Name + " stays, and has its data there"
	case uid != "" && !g.Uninstall:
		return "it has the data of the claim " + id.Namespace + "/" + id.Name + ", and would outlive that"
	}
	return ""
}

func (g DataGuard) underCRD(ctx context.Context, crd *unstructured.Unstructured) (int, error) {
	resource, err := g.Client.Discovery.AnyVersion(ctx, manifest.DefinitionOf(crd).Kind.WithVersion(""))
	if err != nil {
		return 0, err
	}
	return g.count(ctx, resource, "", func(*metav1.PartialObjectMetadata) bool { return false })
}

func (g DataGuard) inNamespace(ctx context.Context, namespace string) (int, error) {
	apis, err := g.Client.Discovery.APIs(ctx)
	if err != nil {
		return 0, err
	}
	counts, err := cluster.Each(ctx, apis.Namespaced(), func(resource cluster.Resource) (int, error) {
		if resource.Kind == "Event" || resource.Kind == "Endpoints" || resource.Group == "metrics.k8s.io" {
			return 0, nil
		}
		return g.countIfServed(ctx, resource, namespace, func(object *metav1.PartialObjectMetadata) bool {
			// What has its owner here is counted with that owner, and the cluster puts the other two in every namespace.
			return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
				kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
				return !apis.ClusterWide(kind) || g.Doomed(manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: owner.Name})
			}) ||
				(resource.Kind == "ServiceAccount" && object.Name == "default") ||
				(resource.Kind == "ConfigMap" && object.Name == "kube-root-ca.crt")
		})
	})
	var total int
	for _, count := range counts {
		total += count
	}
	return total, err
}

// countIfServed bears a CRD that goes, or changes its versions, after discovery has listed it. Discovery follows a moment later.
func (g DataGuard) countIfServed(
	ctx context.Context, resource cluster.Resource, namespace string, derived func(*metav1.PartialObjectMetadata) bool,
) (count int, err error) {
	kind := resource.GroupKind().WithVersion(resource.Version)
	err = retry.OnError(wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 7}, apierrors.IsNotFound, func() (err error) {
		if resource, err = g.Client.Discovery.AnyVersion(ctx, kind); err != nil {
			return err
		}
		if count, err = g.count(ctx, resource, namespace, derived); apierrors.IsNotFound(err) {
			g.Client.Discovery.Invalidate()
		}
		return err
	})
	if cluster.IsNotServed(err) {
		return 0, nil
	}
	return count, err
}

func (g DataGuard) count(
	ctx context.Context, resource cluster.Resource, namespace string, derived func(*metav1.PartialObjectMetadata) bool,
) (int, error) {
	objects := g.Client.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace)
	var count int
	for page, err := range cluster.Pages(ctx, objects.List, "") {
		if err != nil {
			return 0, err
		}
		for _, object := range page.Items {
			if !derived(&object) && !g.Doomed(manifest.ID{Group: resource.Group, Kind: resource.Kind, Namespace: object.Namespace,
				Name: object.Name}) {
				count++
			}
		}
	}
	return count, nil
}
