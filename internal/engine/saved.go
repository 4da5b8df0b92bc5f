package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-dev/skeg/internal/engine/backup"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/plan"
)

// secretSaver saves the data of a Secret that is about to be overwritten or deleted, unless a record holds it.
type secretSaver struct {
	store   backup.SavedSecrets
	release manifest.Release
	// recorded are the objects and hooks of the revisions that may be in the cluster.
	recorded []*manifest.Contents
	// optional says that the user has agreed to go on without a copy.
	optional bool
	owners   []metav1.OwnerReference
}

func (p *planner) secretSaver() secretSaver {
	return secretSaver{
		store:    backup.SavedSecrets{Client: p.result.writer, Namespace: p.store.Namespace},
		release:  p.owner,
		recorded: []*manifest.Contents{p.stored.Latest.Objects(), p.stored.Deployed.Objects()},
		optional: slices.Contains(helmrelease.AllowedFindings(p.release.Spec), finding.BackupFailed),
	}
}

// unrecorded returns the keys whose only copy would be lost by an apply of desired, or by a deletion if that is nil.
func (s secretSaver) unrecorded(live, desired *unstructured.Unstructured) []string {
	if live == nil || !manifest.IDOf(live).IsCore("Secret") {
		return nil
	}
	// The cluster makes a token anew, and skeg's own Secrets are no release's data.
	if kind, _ := live.Object["type"].(string); kind == string(corev1.SecretTypeServiceAccountToken) || strings.HasPrefix(kind, "skeg.dev/") {
		return nil
	}
	data := manifest.Data(live)
	wanted := manifest.Data(desired)
	owners := diff.OwnersOf(live)
	for _, contents := range s.recorded {
		for _, recorded := range contents.Every(manifest.IDOf(live)) {
			for key, value := range manifest.Data(recorded.Unstructured) {
				if data[key] == value {
					delete(data, key)
				}
			}
		}
	}
	maps.DeleteFunc(data, func(key, value string) bool {
		if next, declared := wanted[key]; declared || manifest.IsBlank(value) {
			return next == value || manifest.IsBlank(value)
		}
		// An apply leaves the keys that others own.
		return desired != nil && owners.Other(diff.Fields("data", key)) != ""
	})
	return slices.Sorted(maps.Keys(data))
}

// save is called with the Secret as it is just before the write, since a hook or a person may change it after the plan.
func (s secretSaver) save(ctx context.Context, live, desired *unstructured.Unstructured, progress func(execute.Event)) error {
	keys := s.unrecorded(live, desired)
	if len(keys) == 0 {
		return nil
	}
	id := manifest.IDOf(live)
	what := strings.Join(keys, ", ")
	if desired == nil {
		// It takes all of them to make the Secret again.
		keys = slices.Collect(maps.Keys(manifest.Data(live)))
	}
	name, err := s.store.Save(ctx, backup.KeysOf(live, keys, s.release.String()), s.owners)
	switch {
	case err == nil:
		remedy := fmt.Sprintf("`skeg restore %s -n %s` brings it back", name, s.store.Namespace)
		progress(execute.Event{Verb: "saved " + what + " (" + remedy + "):", Object: id, Saved: "its " + what + " was in no record; " + remedy})
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.optional:
		progress(execute.Event{Verb: "not saved (" + err.Error() + "):", Object: id, Problem: err.Error()})
	default:
		return &execute.Failure{
			Message: fmt.Sprintf("its %s is in no record and could not be saved, so skeg left it: %v. %s", what, err, backupRemedy),
		}
	}
	return nil
}

// announceSaves says beside each change of a Secret which of its keys are saved first.
func (o *objectPlanner) announceSaves(ctx context.Context) error {
	saver := o.secretSaver()
	for i := range o.result.Changes {
		change := &o.result.Changes[i]
		id := manifest.ID{Kind: change.Kind, Namespace: change.Namespace, Name: change.Name}
		if change.APIVersion != "v1" || change.Kind != "Secret" || change.Op == plan.OpKeep || change.Op == plan.OpCreate {
			continue
		}
		trial := o.plannedChanges.Trials.Of(id)
		switch {
		case change.Op == plan.OpDelete:
			var err error
			if trial.Before, _, err = o.client.Find(ctx, id, "v1"); err != nil {
				return fmt.Errorf("read %s: %w", id, err)
			}
		case change.Op == plan.OpRecreate:
			trial.After = nil
		case trial.After == nil:
			declared, _ := o.target.contents.Find(id)
			trial.After = declared.Unstructured
		}
		addReason(change, savedFirst(saver.unrecorded(trial.Before, trial.After)))
	}
	return nil
}

func savedFirst(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return "the live " + strings.Join(keys, ", ") + " is in no record, and is saved first"
}
