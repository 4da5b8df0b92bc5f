package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/operator/runner"
)

// SuccessorGrace is how long an uninstall waits before it begins. A rename is a deletion and a creation, in either order.
const SuccessorGrace = 3 * time.Second

// AddDeclarations lets an added controller's resources be successors. It lists them as HelmReleases under their own apiVersion.
// Call it only from [Options.Controllers].
func (h *Manager) AddDeclarations(list func(context.Context) ([]*v1.HelmRelease, error)) {
	h.declarations = append(h.declarations, list)
}

// Successor returns the resource of any API that waits to take a deleted one's release over, or nil.
// It goes by what is declared, so the successor need not have been reconciled, and may be another shard's.
func (h *Manager) Successor(ctx context.Context, deleted *v1.HelmRelease) (*v1.HelmRelease, error) {
	candidates, err := h.declaring(ctx, helmrelease.Installed(deleted))
	if err != nil {
		return nil, err
	}
	for _, list := range h.declarations {
		theirs, err := list(ctx)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, theirs...)
	}
	return h.Engine.Successor(ctx, deleted, slices.DeleteFunc(candidates, func(next *v1.HelmRelease) bool { return next.UID == deleted.UID }))
}

// declaring returns at least those of skeg's own HelmReleases that declare a release.
func (h *Manager) declaring(ctx context.Context, identity helmrelease.Identity) ([]*v1.HelmRelease, error) {
	if !h.listed.Load() {
		if served, err := h.servesOwnResource(ctx); !served {
			return nil, err
		}
		return h.Engine.List(ctx, h.Options.AllowNamespace)
	}
	var list v1.HelmReleaseList
	if err := h.Manager.GetClient().List(ctx, &list, client.MatchingFields{declaredIndex: releaseKey(identity)}); err != nil {
		return nil, fmt.Errorf("look for another HelmRelease of the release: %w", err)
	}
	releases := make([]*v1.HelmRelease, len(list.Items))
	for i := range list.Items {
		releases[i] = &list.Items[i]
	}
	return releases, nil
}

// DescribeSuccessor words why a release stays. It tells a tenant no name from another namespace.
func (h *Manager) DescribeSuccessor(deleted, next *v1.HelmRelease) string {
	if next.Namespace != deleted.Namespace && h.Engine.IsTenant(deleted.Namespace) {
		return "another HelmRelease declares it too"
	}
	apiVersion := next.APIVersion
	if apiVersion == "" {
		apiVersion = v1.GroupVersion.String()
	}
	return fmt.Sprintf("the %s HelmRelease %s/%s declares it too", apiVersion, next.Namespace, next.Name)
}

// wakeSuccessors ends the backoff of those that were refused a release whose resource has now gone.
func (r *reconciler) wakeSuccessors(ctx context.Context, gone *v1.HelmRelease) {
	// One that is missed tries again by itself.
	waiting, _ := r.host.declaring(ctx, helmrelease.Installed(gone))
	for _, next := range waiting {
		if next.Status.ReleaseName == "" {
			r.tracker.Retry(keyOf(next), runner.Urgent)
		}
	}
}
