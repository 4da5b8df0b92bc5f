package ownership

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// Claim is what a marked resource would still do to the objects.
type Claim struct {
	// Active says that its controller may change them at any moment. Otherwise the claim is only a hazard.
	Active          bool
	Message, Remedy string
}

// Claims reads the resources that a mark may mean, in one request.
func Claims(ctx context.Context, client *cluster.Client, resource cluster.Resource, mark ForeignOwner, scope Scope) ([]Claim, error) {
	if mark.Group == ArgoGroup {
		list, err := client.In(resource, mark.Namespace).List(ctx,
			metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", mark.Name).String()})
		if err != nil {
			return nil, err
		}
		var claims []Claim
		for _, application := range list.Items {
			if mark.Namespace = application.GetNamespace(); scope.hasApplication(&application) {
				claims = append(claims, argoClaims(mark, &application)...)
			}
		}
		return claims, nil
	}
	release, err := client.Get(ctx, resource, manifest.ID{Namespace: mark.Namespace, Name: mark.Name})
	switch {
	case err != nil || release == nil || !scope.hasRelease(release):
		return nil, err
	case mark.Group == FluxGroup:
		return fluxClaims(mark, release), nil
	}
	return legacyClaims(mark, release), nil
}

// FluxReleaseName returns the name of the Helm release that Flux makes for a HelmRelease with these fields.
func FluxReleaseName(name, releaseName, targetNamespace string) string {
	const limit, kept, hashBytes = 53, 40, 6
	name = cmp.Or(releaseName, strings.TrimPrefix(targetNamespace+"-"+name, "-"))
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", name[:kept], sum[:hashBytes])
}

func fluxClaims(mark ForeignOwner, release *unstructured.Unstructured) []Claim {
	spec, _ := release.Object["spec"].(map[string]any)
	releaseName, _ := spec["releaseName"].(string)
	target, _ := spec["targetNamespace"].(string)
	// The labels may have been copied to another release along with its declaration.
	meant := cmp.Or(target, mark.Namespace) + "/" + FluxReleaseName(mark.Name, releaseName, target)
	if suspended, _ := spec["suspend"].(bool); suspended || meant != mark.Release {
		return nil
	}
	return []Claim{{
		Active: true, Message: mark.String() + " still manages the release; suspend it",
		Remedy: fmt.Sprintf("Set spec.suspend to true where it is declared, or run `flux suspend helmrelease %s -n %s`. "+
			"Do not delete it before that: Flux would uninstall the release.", mark.Name, mark.Namespace),
	}}
}

func legacyClaims(mark ForeignOwner, release *unstructured.Unstructured) []Claim {
	if release.GetAnnotations()[fluxv1.HandOverAnnotation] == "true" {
		return nil
	}
	// A resource that got another release name or target has left this release behind.
	if old, err := fluxv1.Decode(release.Object); err == nil && mark.Release != "" &&
		mark.Release != old.TargetNamespace()+"/"+old.ReleaseName() {
		return nil
	}
	return []Claim{{
		Active: true, Message: mark.String() + " still manages the release; hand it over",
		Remedy: fmt.Sprintf("Stop the Flux Helm Operator, unless skeg has taken its place. Then run `kubectl annotate helmreleases.%s %s -n %s %s=true`. "+
			"Do not delete it before that: the release would be uninstalled.", mark.Group, mark.Name, mark.Namespace, fluxv1.HandOverAnnotation),
	}}
}

func argoClaims(mark ForeignOwner, application *unstructured.Unstructured) []Claim {
	if skipped, _ := strconv.ParseBool(application.GetAnnotations()["argocd.argoproj.io/skip-reconcile"]); skipped {
		return nil
	}
	automated, _, _ := unstructured.NestedFieldNoCopy(application.Object, "spec", "syncPolicy", "automated")
	policy, syncs := automated.(map[string]any)
	cascades := slices.ContainsFunc(application.GetFinalizers(), func(name string) bool {
		return strings.HasPrefix(name, "resources-finalizer.argocd.argoproj.io")
	})
	patch := fmt.Sprintf("kubectl patch applications.argoproj.io %s -n %s --type merge -p", mark.Name, mark.Namespace)
	dropFinalizers := fmt.Sprintf("Remove its finalizers where it is declared, or run `%s '{\"metadata\":{\"finalizers\":null}}'`.", patch)
	switch {
	case cascades && application.GetDeletionTimestamp() != nil:
		return []Claim{{Active: true, Message: mark.String() + " is being deleted, and takes these objects along", Remedy: dropFinalizers}}
	case syncs && policy["enabled"] != false:
		return []Claim{{
			Active: true, Message: mark.String() + " still syncs these objects; turn its automated sync off",
			Remedy: fmt.Sprintf("Remove spec.syncPolicy.automated and the finalizers where it is declared, or run "+
				"`%s '{\"metadata\":{\"finalizers\":null},\"spec\":{\"syncPolicy\":{\"automated\":null}}}'`.", patch),
		}}
	case application.Object["operation"] != nil:
		return []Claim{
			{
				Active: true, Message: mark.String() + " is syncing these objects now",
				Remedy: "Wait for the sync, or end it with `argocd app terminate-op`.",
			},
		}
	case cascades:
		return []Claim{{Message: "deleting " + mark.String() + " may delete these objects", Remedy: dropFinalizers}}
	}
	return nil
}
