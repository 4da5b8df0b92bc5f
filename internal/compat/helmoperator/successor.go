package helmoperator

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// declarationOf says which release a resource means, which it does even if the rest of its spec is faulty.
func declarationOf(object *unstructured.Unstructured, old *fluxv1.HelmRelease) *v1.HelmRelease {
	return &v1.HelmRelease{
		TypeMeta: metav1.TypeMeta{APIVersion: old.APIVersion},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name, UID: object.GetUID(),
			CreationTimestamp: object.GetCreationTimestamp(), DeletionTimestamp: object.GetDeletionTimestamp(),
		},
		Spec: v1.HelmReleaseSpec{ReleaseName: old.ReleaseName(), TargetNamespace: old.TargetNamespace()},
	}
}

// declarations lists the resources that would take a release over.
func (c *controller) declarations(ctx context.Context) (releases []*v1.HelmRelease, _ error) {
	for _, api := range fluxv1.APIs() {
		objects, err := c.all(ctx, api)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if old, err := fluxv1.Decode(object.Object); err == nil && !old.HandedOver() {
				releases = append(releases, declarationOf(object, old))
			}
		}
	}
	return releases, nil
}

// handOver gives the objects to a successor of the same API, which would take the old antecedent for a rival's.
func (p *reconciliation) handOver(ctx context.Context, next *v1.HelmRelease) error {
	if !fluxv1.Is(next.APIVersion) {
		return nil
	}
	successor := key{fluxv1.API(next.APIVersion), client.ObjectKeyFromObject(next)}
	defer p.wake(successor)
	if successor.api != p.key.api || successor == p.key {
		return nil
	}
	objects, err := p.ownObjects(ctx)
	if err != nil {
		return err
	}
	heir := fluxv1.HelmRelease{}
	heir.Namespace = next.Namespace
	heir.Name = next.Name
	clients, err := p.host.Engine.ClientsFor(ctx, p.translated.Release)
	// The first object says whose the release is, so it changes last, and a hand-over that is cut off is made again.
	for i := len(objects) - 1; i >= 0 && err == nil; i-- {
		err = p.markObject(ctx, clients.Writer, objects[i], heir.Antecedent())
	}
	return err
}

// ownObjects returns the objects of a deleted resource's release, or none if that is another resource's.
func (p *reconciliation) ownObjects(ctx context.Context) (ids []manifest.ID, err error) {
	find := p.engineObjects
	if p.helm == fluxv1.Helm2 {
		find = p.tillerObjects
	}
	objects, err := find(ctx)
	for _, object := range objects {
		ids = append(ids, object.ID())
	}
	return ids, err
}

func (p *reconciliation) engineObjects(ctx context.Context) ([]manifest.Object, error) {
	planned, err := p.host.Engine.PlanLegacyUninstall(ctx, p.translated)
	if err != nil || planned.Action != plan.ActionUninstall || (planned.Blocked() && hasCode(planned.Findings, finding.ReleaseConflict)) {
		return nil, err
	}
	return planned.Objects, nil
}

func (p *reconciliation) tillerObjects(ctx context.Context) ([]manifest.Object, error) {
	if p.old.Status.ReleaseName != p.old.ReleaseName() {
		return nil, nil
	}
	t, unlock := p.lockTiller()
	if t == nil {
		return nil, storage.ErrLocked
	}
	defer unlock()
	current, err := t.find(ctx)
	if _, foreign := errors.AsType[notOurs](err); foreign || (err == nil && current == nil) {
		return nil, nil
	}
	if err != nil {
		return nil, t.secrets.Error(err)
	}
	objects, err := t.objectsOf(ctx, current)
	return objects, t.secrets.Error(err)
}
