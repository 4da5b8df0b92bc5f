package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

// planKeep makes an uninstall keep the release's generated values for as long as its claims stay.
func (o *objectPlanner) planKeep(ctx context.Context) error {
	if o.unreadable != nil {
		return nil //nolint:nilerr // Planning goes on, to name every other missing permission.
	}
	kept, secrets, err := o.valuesToKeep(ctx)
	if err != nil {
		return err
	}
	hasValues := len(kept.Copies) > 0 || slices.ContainsFunc(kept.Held.Entries(), opensData)
	if !hasValues && len(secrets) == 0 {
		return nil
	}
	claims, err := o.claimsInUse(ctx)
	if err != nil {
		return err
	}
	claims = slices.DeleteFunc(claims, func(claim *unstructured.Unstructured) bool { return o.deletes(manifest.IDOf(claim)) })
	if len(claims) == 0 {
		return nil
	}
	if kept.Held, err = o.outliving(ctx, kept.Held); err != nil {
		return err
	}
	var names []string
	for _, claim := range claims {
		kept.Claims = append(kept.Claims, manifest.ClaimName{Namespace: claim.GetNamespace(), Name: claim.GetName()})
		if !o.isCollected(claim) {
			names = append(names, claim.GetName())
		}
	}
	saver := o.secretSaver()
	saver.owners = o.ownersFor(ctx, claims)
	job := keepJob{store: o.store, release: o.owner, saver: saver, secrets: secrets}
	job.store.Client = o.result.writer
	if hasValues {
		job.kept = &kept
		o.announceKept(kept, names, saver.owners != nil)
	}
	o.result.work.Backup = inTurn(o.result.work.Backup, job.run)
	o.storesSecrets = true
	return o.announceSaves(ctx)
}

// outliving adds to the table what a reinstall needs to follow a rename, and to find a password that helm drew or a person changed.
// After a stray `helm upgrade`, or an install that failed, the table alone is right.
func (p *planner) outliving(ctx context.Context, held stablevalues.Table) (stablevalues.Table, error) {
	live := p.stored.Live()
	own, err := p.overwritten(ctx)
	if err != nil || own != nil || live == nil || (p.stored.Deployed == nil && !held.IsZero()) || p.isStray(live) {
		return held, err
	}
	return held.Outliving(p.owner.Namespace, live.Text.String()), nil
}

// opensData leaves out times, and what lands only in the name of an object.
func opensData(entry stablevalues.Entry) bool {
	return entry.Type != stablevalues.TypeTime &&
		slices.ContainsFunc(entry.Destinations, func(to stablevalues.Destination) bool { return to.Key != ".metadata.name" })
}

// valuesToKeep returns the generated values, and the deleted Secrets with data that someone else put there.
func (o *objectPlanner) valuesToKeep(ctx context.Context) (kept storage.Kept, filled []*unstructured.Unstructured, _ error) {
	kept.Held = o.held
	entries := kept.Held.Entries()
	saver := o.secretSaver()
	for _, deleted := range o.state.Operation.Deletes {
		id := deleted.ID
		// After helm, the table does not describe the Secrets.
		generates := o.mayBeLookedUp(id) || (id.IsCore("Secret") && o.stored.LatestInputs() == nil) ||
			slices.ContainsFunc(entries, func(entry stablevalues.Entry) bool {
				return id.HasData() && slices.ContainsFunc(entry.Destinations, func(to stablevalues.Destination) bool {
					return to.Object() == id.String()
				})
			})
		if !generates && !id.IsCore("Secret") {
			continue
		}
		live, _, err := o.client.Find(ctx, id, "v1")
		if err != nil {
			return kept, nil, fmt.Errorf("read %s: %w", id, err)
		}
		if generates && len(manifest.Data(live)) > 0 || len(o.filledKeys(live)) > 0 {
			kept.Copies = append(kept.Copies, o.copyOf(live))
		}
		if len(saver.unrecorded(live, nil)) > 0 {
			filled = append(filled, live)
		}
	}
	kept.Copies = latestCopies(kept.Copies, o.state.Copies)
	// An uninstall that failed half-way, or an install that did, has left values that are nowhere else.
	earlier, err := o.store.Kept(ctx)
	if earlier == nil {
		return kept, filled, err
	}
	if kept.Held.IsZero() {
		kept.Held = earlier.Held
	}
	kept.Copies = latestCopies(kept.Copies, earlier.Copies)
	o.state.Claims = slices.Concat(o.state.Claims, earlier.Claims)
	return kept, filled, nil
}

func (o *objectPlanner) deletes(id manifest.ID) bool {
	return slices.ContainsFunc(o.state.Operation.Deletes, func(target storage.Target) bool { return target.ID == id })
}

// isCollected reports whether a claim goes with its owners.
func (o *objectPlanner) isCollected(claim *unstructured.Unstructured) bool {
	owners := claim.GetOwnerReferences()
	announced := slices.ContainsFunc(o.result.Changes, func(change plan.Change) bool {
		return change.Op == plan.OpKeep && change.Kind == claim.GetKind() && change.Namespace == claim.GetNamespace() &&
			change.Name == claim.GetName()
	})
	return len(owners) > 0 && !announced && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
		return !slices.ContainsFunc(o.state.Operation.Deletes, func(target storage.Target) bool { return target.UID == owner.UID })
	})
}

// ownersFor returns the references that let a Secret in the storage namespace go with the last of the claims.
// It returns none unless every claim has one. An owner cannot be in another namespace, so there the claim's volume stands in.
func (p *planner) ownersFor(ctx context.Context, claims []*unstructured.Unstructured) (owners []metav1.OwnerReference) {
	for _, owner := range claims {
		if owner.GetNamespace() != p.store.Namespace {
			volume, _, _ := unstructured.NestedString(owner.Object, "spec", "volumeName")
			if volume == "" {
				return nil
			}
			owner, _, _ = p.client.Find(ctx, manifest.ID{Kind: "PersistentVolume", Name: volume}, "v1")
		}
		if owner == nil || owner.GetUID() == "" {
			return nil
		}
		owners = append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID()})
	}
	return owners
}

func (o *objectPlanner) announceKept(kept storage.Kept, claims []string, collected bool) {
	id := o.store.KeptID().String()
	if _, err := kept.Encode(); err != nil {
		o.findings = append(o.findings, finding.Error(finding.BackupFailed, id,
			"the release's generated values cannot be kept for the claims that stay: "+err.Error(), "Save its Secrets by hand. "+backupRemedy))
		return
	}
	if len(claims) == 0 {
		return
	}
	remedy := "It is deleted when the claims have gone."
	if !collected {
		remedy = "Delete it together with the claims: skeg may not read them or their volumes, so it cannot tie it to them."
	}
	o.findings = append(o.findings, finding.Warning(finding.GeneratedValuesKept, id,
		"it keeps the release's passwords and other generated values, because these claims stay: "+phrase.List(claims, 5)+
			"; a reinstall takes them back",
		remedy))
}

// keepJob stores what an uninstall keeps, before anything is deleted.
type keepJob struct {
	store   storage.Store
	release manifest.Release
	kept    *storage.Kept
	saver   secretSaver
	secrets []*unstructured.Unstructured
}

func (j keepJob) run(ctx context.Context, progress func(execute.Event)) error {
	if j.kept != nil {
		err := j.store.Keep(ctx, *j.kept, j.release, j.saver.owners)
		// They would go with their namespace, and insisting on them would only hold up its deletion.
		if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		if err != nil && !j.saver.optional {
			return fmt.Errorf("keep the generated values in %s: %w; nothing was deleted. %s", j.store.KeptID(), err, backupRemedy)
		}
		if err != nil {
			progress(execute.Event{Verb: "not stored (" + err.Error() + "):", Object: j.store.KeptID(), Problem: err.Error()})
		}
	}
	for _, secret := range j.secrets {
		if err := j.saver.save(ctx, secret, nil, progress); err != nil {
			// Nothing has been recorded, so this is no failed operation.
			return errors.New(manifest.IDOf(secret).String() + ": " + err.Error())
		}
	}
	return nil
}

func inTurn(first, second Backup) Backup {
	if first == nil {
		return second
	}
	return func(ctx context.Context, progress func(execute.Event)) error {
		if err := first(ctx, progress); err != nil {
			return err
		}
		return second(ctx, progress)
	}
}
