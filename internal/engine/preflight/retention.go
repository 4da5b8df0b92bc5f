package preflight

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// guessedClaims bounds the claims of one template that are named without being seen. A replica count can be any number.
const guessedClaims = 200

func claimKind() schema.GroupKind       { return schema.GroupKind{Kind: "PersistentVolumeClaim"} }
func statefulSetKind() schema.GroupKind { return schema.GroupKind{Group: "apps", Kind: "StatefulSet"} }

func claimID(namespace, name string) manifest.ID {
	return manifest.ID{Kind: claimKind().Kind, Namespace: namespace, Name: name}
}

// ordinals are those of a StatefulSet's pods: from first, and below end.
type ordinals struct{ first, end int64 }

func ordinalsOf(set *unstructured.Unstructured) ordinals {
	first, _, _ := unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	replicas, declared, _ := unstructured.NestedInt64(set.Object, "spec", "replicas")
	if !declared {
		replicas = 1
	}
	return ordinals{first: first, end: first + replicas}
}

// has reports whether the claim of a template belongs to one of these pods.
func (o ordinals) has(claim string) bool {
	ordinal, err := strconv.ParseInt(claim[strings.LastIndex(claim, "-")+1:], 10, 64)
	return err == nil && o.first <= ordinal && ordinal < o.end
}

// claims names the claims that a template gives these pods.
func (o ordinals) claims(template manifest.ClaimName) (ids []manifest.ID) {
	for ordinal := o.first; ordinal < min(o.end, o.first+guessedClaims); ordinal++ {
		ids = append(ids, claimID(template.Namespace, fmt.Sprintf("%s-%d", template.Name, ordinal)))
	}
	return ids
}

func claimTemplates(set *unstructured.Unstructured) []manifest.ClaimName {
	return slices.DeleteFunc(manifest.ClaimNames(set), func(name manifest.ClaimName) bool { return !name.PerPod })
}

func deletesClaims(set *unstructured.Unstructured, when string) bool {
	return text(set.Object, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete"
}

// claimsDeletedWith names the claims that a StatefulSet's retention policy deletes with it, as far as its spec tells.
func claimsDeletedWith(set *unstructured.Unstructured) (ids []manifest.ID) {
	if deletesClaims(set, "whenDeleted") {
		for _, template := range claimTemplates(set) {
			ids = append(ids, ordinalsOf(set).claims(template)...)
		}
	}
	return ids
}

// DeletesClaimsWhenScaled reports whether a StatefulSet's controller deletes the claims of the pods that it gives up.
func DeletesClaimsWhenScaled(set *unstructured.Unstructured) bool {
	return deletesClaims(set, "whenScaled")
}

// ScaleLoss blocks a write that takes pods from a StatefulSet whose retention policy then deletes their claims.
func (g DataGuard) ScaleLoss(ctx context.Context, readers Readers, live, planned *unstructured.Unstructured) ([]plan.Finding, error) {
	before := ordinalsOf(live)
	after := ordinalsOf(planned)
	if !DeletesClaimsWhenScaled(planned) || (after.first <= before.first && before.end <= after.end) {
		return nil, nil
	}
	claims, err := readClaims(ctx, readers, live.GetNamespace())
	if err != nil {
		return nil, err
	}
	var lost []manifest.ID
	for _, template := range claimTemplates(live) {
		for _, id := range claims.named(template, before) {
			if before.has(id.Name) && !after.has(id.Name) && !g.allows(id) {
				lost = append(lost, id)
			}
		}
	}
	if len(lost) == 0 {
		return nil, nil
	}
	return []plan.Finding{finding.Error(finding.DataKept, manifest.IDOf(live).String(),
		"it is scaled down, and its retention policy would delete "+Describe(lost),
		"To keep the data, set persistentVolumeClaimRetentionPolicy.whenScaled to Retain. To let it go, "+ListConsent(lost)+".")}, nil
}

// liveClaims are those of one namespace.
type liveClaims struct {
	// bound says, for each claim's name, whether it has a volume.
	bound map[string]bool
	// names are sorted.
	names []string
	// unlisted says that they may not be listed.
	unlisted bool
}

func readClaims(ctx context.Context, readers Readers, namespace string) (liveClaims, error) {
	listed, err := readers.List(ctx, claimKind(), namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return liveClaims{}, fmt.Errorf("list the PersistentVolumeClaims in namespace %s: %w", namespace, err)
	}
	claims := liveClaims{bound: map[string]bool{}, unlisted: err != nil}
	for _, claim := range listed {
		if claim.GetDeletionTimestamp() == nil {
			claims.bound[claim.GetName()] = text(claim.Object, "spec", "volumeName") != ""
			claims.names = append(claims.names, claim.GetName())
		}
	}
	slices.Sort(claims.names)
	return claims, nil
}

// named returns the claims with a name. Where they may not be listed, it takes those of the given pods to exist.
func (l liveClaims) named(name manifest.ClaimName, pods ordinals) (ids []manifest.ID) {
	switch {
	case l.unlisted && name.PerPod:
		return pods.claims(name)
	case l.unlisted:
		return []manifest.ID{claimID(name.Namespace, name.Name)}
	}
	for at, _ := slices.BinarySearch(l.names, name.Name); at < len(l.names) && strings.HasPrefix(l.names[at], name.Name); at++ {
		if name.Matches(name.Namespace, l.names[at]) {
			ids = append(ids, claimID(name.Namespace, l.names[at]))
		}
	}
	return ids
}
