package engine

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// checkManager keeps two declarations from working on one release. The first that an operator acted on keeps it
// for as long as it exists and still means that release.
func (p *planner) checkManager(ctx context.Context) error {
	self := p.self()
	claims := p.engine.options.ClaimReleases
	recorded := p.stored.State.Manager
	if claims && p.isManager() {
		return nil
	}
	if recorded != nil {
		check := p.checkOwnManager
		if recorded.APIVersion != "" {
			check = p.checkLegacyManager
		} else if recorded.Remote {
			check = p.checkRemoteManager
		}
		if err := check(ctx, *recorded); err != nil || p.blocked() {
			return err
		}
	}
	if claims {
		p.state.Manager = &self
		p.stateChanged = p.stored.Latest != nil
	}
	return nil
}

// managerOf names a resource as the state does. One that stands for a legacy resource has that one's apiVersion.
func managerOf(release *v1.HelmRelease) storage.Manager {
	manager := storage.Manager{Namespace: release.Namespace, Name: release.Name, Remote: release.Spec.KubeConfig != nil}
	if fluxv1.Is(release.APIVersion) {
		manager.APIVersion = release.APIVersion
	}
	return manager
}

func (p *planner) self() storage.Manager { return managerOf(p.release) }

func (p *planner) isManager() bool {
	return p.stored.State.Manager != nil && *p.stored.State.Manager == p.self()
}

// checkRemoteManager can look only among the HelmReleases beside its own, and only at those that it may see.
func (p *planner) checkRemoteManager(ctx context.Context, recorded storage.Manager) error {
	if p.self().Remote {
		visible, err := p.engine.MaySee(ctx, p.release, types.NamespacedName{Namespace: recorded.Namespace, Name: recorded.Name})
		if err != nil {
			return err
		}
		if visible {
			return p.checkManagerIn(ctx, p.engine.home.Reader, recorded)
		}
	}
	if p.release.Spec.Adopt != v1.AdoptAny {
		p.block(finding.ReleaseConflict, fmt.Sprintf("the release %s belongs to the HelmRelease %s, which reaches it through a kubeconfig",
			p.result.Identity, recorded),
			"Work through that resource. If it is gone, set spec.adopt to Any once to take the release over.")
	}
	return nil
}

func (p *planner) checkOwnManager(ctx context.Context, recorded storage.Manager) error {
	return p.checkManagerIn(ctx, p.engine.Reader(), recorded)
}

func (p *planner) checkManagerIn(ctx context.Context, client *cluster.Client, recorded storage.Manager) error {
	manager, err := getRelease(ctx, client, recorded.Namespace, recorded.Name)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	// One that may not be read is taken to be there and active.
	active := err != nil || (manager != nil && p.isReleaseOf(manager) && (manager.Spec.KubeConfig != nil) == recorded.Remote)
	switch suspended := manager != nil && manager.Spec.Suspend; {
	case active && recorded != p.self() && (p.engine.options.ClaimReleases || !suspended):
		p.block(finding.ReleaseConflict, fmt.Sprintf("the release %s belongs to the HelmRelease %s", p.result.Identity, recorded),
			"Give this one another spec.releaseName. To hand the release over, keep this one and delete the other.")
	case active && !suspended:
		p.result.Managed = &recorded
	}
	return nil
}

func (p *planner) isReleaseOf(manager *v1.HelmRelease) bool {
	theirs := helmrelease.Installed(manager)
	ours := p.result.Identity
	return theirs.ReleaseName == ours.ReleaseName && theirs.StorageNamespace == ours.StorageNamespace
}

func (p *planner) checkLegacyManager(ctx context.Context, recorded storage.Manager) error {
	resource := cluster.Resource{GroupVersionResource: fluxv1.API(recorded.APIVersion).Resource(), Namespaced: true}
	object, err := p.engine.Reader().In(resource, recorded.Namespace).Get(ctx, recorded.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("read %s %s: %w", resource.GroupResource(), recorded, err)
	case err == nil:
		old, err := fluxv1.Decode(object.Object)
		ours := p.result.Identity
		if err == nil && (old.HandedOver() || old.ReleaseName() != ours.ReleaseName || old.TargetNamespace() != ours.StorageNamespace) {
			return nil
		}
	}
	p.block(finding.ReleaseConflict, fmt.Sprintf("the release %s belongs to the %s HelmRelease %s", p.result.Identity,
		recorded.APIVersion, recorded),
		fmt.Sprintf("Give this one another spec.releaseName. To hand the release over, run `kubectl annotate %s %s -n %s %s=true`.",
			resource.GroupResource(), recorded.Name, recorded.Namespace, fluxv1.HandOverAnnotation))
	return nil
}
