package engine

import (
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/plan"
)

// remotePatience is how long all other people's kubeconfigs together may hold up a deletion.
const remotePatience = 10 * time.Second

// Successor returns the candidate that declares a deleted HelmRelease's release and may work on it, or nil.
// Anyone can declare a release, so one from another namespace must have rights on its records.
func (e *Engine) Successor(ctx context.Context, deleted *v1.HelmRelease, candidates []*v1.HelmRelease) (*v1.HelmRelease, error) {
	var afar []*v1.HelmRelease
	for _, next := range candidates {
		switch {
		case !declaresReleaseOf(next, deleted):
		case ClusterOf(next) != ClusterOf(deleted):
			afar = append(afar, next)
		case next.Namespace == deleted.Namespace:
			// It could name any account that the deleted one could, and its own may still be on the way.
			return next, nil
		default:
			if may, err := e.mayWriteRecords(ctx, next, helmrelease.Installed(deleted)); may || err != nil {
				return next, err
			}
		}
	}
	return e.remoteSuccessor(ctx, deleted, afar)
}

// declaresReleaseOf goes by what marks a release's objects, since those are what an uninstall would take from next.
func declaresReleaseOf(next, deleted *v1.HelmRelease) bool {
	release := helmrelease.Installed(deleted).Owner()
	return next.DeletionTimestamp == nil && helmrelease.Declared(next).Owner() == release && helmrelease.Installed(next).Owner() == release &&
		(next.Spec.KubeConfig == nil) == (deleted.Spec.KubeConfig == nil)
}

func (e *Engine) mayWriteRecords(ctx context.Context, release *v1.HelmRelease, of helmrelease.Identity) (bool, error) {
	_, acting, err := e.actingFor(ctx, release)
	if err != nil {
		return false, err
	}
	review, err := acting.Reader.Reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "update", Resource: "secrets", Namespace: of.StorageNamespace},
		},
	}, metav1.CreateOptions{})
	switch {
	case err == nil:
		return review.Status.Allowed, nil
	case cluster.IsAPIError(err) && !cluster.IsTransient(err):
		return false, nil
	}
	return false, fmt.Errorf("ask whether another HelmRelease may take the release over: %w", err)
}

// remoteSuccessor asks which other kubeconfig leads to the same cluster. Only there can it show the UID of the latest record.
func (e *Engine) remoteSuccessor(ctx context.Context, deleted *v1.HelmRelease, candidates []*v1.HelmRelease) (*v1.HelmRelease, error) {
	if len(candidates) == 0 {
		return nil, nil
	}
	identity := helmrelease.Installed(deleted)
	latest := func(ctx context.Context, through *v1.HelmRelease) (string, error) {
		_, acting, err := e.actingFor(ctx, through)
		if err != nil {
			return "", err
		}
		headers, err := storeOf(identity, acting.Reader).Headers(ctx)
		if len(headers) == 0 {
			return "", err
		}
		return string(headers[len(headers)-1].UID), err
	}
	ours, err := latest(ctx, deleted)
	if ours == "" || err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, remotePatience)
	defer cancel()
	succeeds, err := cluster.Each(ctx, candidates, func(next *v1.HelmRelease) (bool, error) {
		// One that has acted has a release of its own, as in a fleet. One that cannot be asked proves nothing.
		if next.Status.ReleaseName != "" {
			return false, nil
		}
		if theirs, _ := latest(limited, next); theirs != ours {
			return false, nil
		}
		may, _ := e.mayWriteRecords(limited, next, identity)
		return may, nil
	})
	for i := range succeeds {
		if succeeds[i] {
			return candidates[i], nil
		}
	}
	return nil, err
}

// IsUninstalling reports whether an uninstall of the release has begun and not ended. What cannot be read has not.
func (e *Engine) IsUninstalling(ctx context.Context, release *v1.HelmRelease) bool {
	_, acting, err := e.actingFor(ctx, release)
	if err != nil {
		return false
	}
	stored, err := storeOf(helmrelease.Installed(release), acting.Reader).Load(ctx)
	return err == nil && stored.State.Operation != nil && stored.State.Operation.Action == plan.ActionUninstall
}
