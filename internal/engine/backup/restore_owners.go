package backup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
)

// owner is a reference that is restored. It has its present UID, unless coming is the step that creates the owner.
type owner struct {
	reference metav1.OwnerReference
	coming    *Step
}

// ownerFinder matches references to owners by kind and name, since a restored or reinstalled owner has a new UID.
type ownerFinder struct {
	client *cluster.Client
	// known has the restore's steps and the other owners that were looked up, or nil for those that are gone.
	known map[manifest.ID]*Step
	// settled is false for a step while its owners are being followed.
	settled map[*Step]bool
}

func findOwners(ctx context.Context, client *cluster.Client, steps []*Step) error {
	finder := ownerFinder{client: client, known: map[manifest.ID]*Step{}, settled: map[*Step]bool{}}
	for _, step := range steps {
		finder.known[step.Object] = step
	}
	for _, step := range steps {
		if step.Op == OpNone {
			continue
		}
		if err := finder.settle(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

func (f ownerFinder) settle(ctx context.Context, step *Step) error {
	if _, begun := f.settled[step]; begun {
		return nil
	}
	f.settled[step] = false
	for _, reference := range step.saved.GetOwnerReferences() {
		found, err := f.find(ctx, reference, step.Object.Namespace)
		if err != nil {
			return fmt.Errorf("read %s/%s, the owner of %s: %w", reference.Kind, reference.Name, step.Object, err)
		}
		if found != nil && found.live == nil {
			if err := f.settle(ctx, found); err != nil {
				return err
			}
		}
		switch {
		case found != nil && found.live != nil && found.live.GetDeletionTimestamp() == nil:
			reference.UID = found.live.GetUID()
			step.owners = append(step.owners, owner{reference: reference})
		// An owner that is not settled by now is in a cycle, and a CRD comes before every object.
		case found != nil && found.live == nil && f.settled[found] && !step.Object.IsCRD():
			step.owners = append(step.owners, owner{reference: reference, coming: found})
			step.wave = max(step.wave, found.wave+1)
		default:
			step.DroppedOwners = append(step.DroppedOwners, reference.Kind+"/"+reference.Name)
		}
	}
	f.settled[step] = true
	return nil
}

func (f ownerFinder) find(ctx context.Context, reference metav1.OwnerReference, namespace string) (*Step, error) {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	clusterWide := manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: reference.Name}
	if step := f.known[clusterWide]; step != nil {
		return step, nil
	}
	id := clusterWide
	id.Namespace = namespace
	if step, asked := f.known[id]; asked {
		return step, nil
	}
	live, _, err := f.client.Find(ctx, id, kind.Version)
	if f.known[id] = nil; err == nil && live != nil {
		f.known[id] = &Step{Object: id, live: live}
	}
	return f.known[id], err
}

// hasItsOwners reports whether the live object has exactly the references that a restore would give it.
func (s *Step) hasItsOwners() bool {
	return slices.EqualFunc(s.owners, s.live.GetOwnerReferences(), func(wanted owner, live metav1.OwnerReference) bool {
		return wanted.coming == nil && wanted.reference.UID == live.UID
	})
}

// references returns the repaired references, once the owners are written.
func (s *Step) references() ([]metav1.OwnerReference, error) {
	var references []metav1.OwnerReference
	for _, owner := range s.owners {
		if owner.coming != nil {
			if owner.coming.restored == nil {
				return nil, fmt.Errorf("its owner %s was not restored", owner.coming.Object)
			}
			owner.reference.UID = owner.coming.restored.GetUID()
		}
		references = append(references, owner.reference)
	}
	return references, nil
}
