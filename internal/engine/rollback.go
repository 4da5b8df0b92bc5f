package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/diff"
	"github.com/skeg-dev/skeg/plan"
)

// PlanRollback plans a new revision with the stored manifest of an earlier one.
// Revision 0 means the latest that succeeded before the present one.
func (e *Engine) PlanRollback(ctx context.Context, release *v1.HelmRelease, revision int) (*Plan, error) {
	return e.plan(ctx, release, helmrelease.Installed(release), func(p *planner) error {
		p.adoptStoredNamespace()
		if open := p.stored.State.Operation; open != nil && open.Action == plan.ActionRollback && (revision == 0 || revision == open.RollbackTo) {
			return p.planRechecked(ctx, &Inputs{Release: release})
		}
		header, err := p.rollbackTarget(revision)
		if err != nil {
			return err
		}
		p.mayStartEmpty = true
		return p.planReturn(ctx, header, false)
	})
}

func (p *planner) rollbackTarget(revision int) (storage.Header, error) {
	headers := p.stored.Headers
	if len(headers) == 0 {
		return storage.Header{}, fmt.Errorf("the release %s is not installed, so there is nothing to roll back to", p.result.Identity)
	}
	for i, header := range slices.Backward(headers) {
		succeeded := header.Status == common.StatusDeployed || header.Status == common.StatusSuperseded
		if header.Revision == revision || (revision == 0 && succeeded && i < len(headers)-1) {
			return header, nil
		}
	}
	if revision == 0 {
		return storage.Header{}, fmt.Errorf("the release %s has no earlier revision that succeeded; `skeg history` lists them all",
			p.result.Identity)
	}
	return storage.Header{}, fmt.Errorf("the release %s has no revision %d; `skeg history` lists those that are kept",
		p.result.Identity, revision)
}

// planRollback takes back an operation that failed.
func (p *planner) planRollback(ctx context.Context, header storage.Header) error {
	return p.planReturn(ctx, header, true)
}

func (p *planner) planReturn(ctx context.Context, header storage.Header, undoes bool) error {
	stored, err := p.store.Get(ctx, header.Revision)
	if err != nil {
		return err
	}
	earlier, err := p.stored.Revision(ctx, header)
	if err != nil {
		return err
	}
	p.storedSecrets().LearnRevision(p.secrets, earlier)
	if err := p.learnFailures(ctx); err != nil {
		return err
	}
	number := p.result.BaseRevision + 1
	operation := p.newOperation(plan.ActionRollback, number)
	back := stablevalues.Rollback{Namespace: p.owner.Namespace, Earlier: earlier.Text.String(), Revision: header.Revision, Undoes: undoes}
	operation.RollbackTo = header.Revision
	operation.Held = p.held.After(back)
	operation.Inputs = &storage.RevisionInputs{
		AttemptID: storage.NewAttemptID(number), Chart: v1.ChartStatus{Name: earlier.Chart, Version: earlier.Version},
	}
	p.result.Reason = fmt.Sprintf("back to revision %d", header.Revision)
	record := &helm.Release{
		Chart: stored.Chart, Config: stored.Config, Info: &helm.Info{Notes: stored.Info.Notes, RollbackRevision: header.Revision},
	}
	if err := p.planTarget(ctx, operation, target{text: earlier.Text, contents: earlier.Contents}, record); err != nil {
		return err
	}
	record.Labels = labelsAfterRollback(record.Labels, earlier.Labels)
	err = p.guardPasswords(ctx, back, earlier)
	p.warnOfOlderHeldValues(earlier)
	return err
}

// guardPasswords blocks a rollback that would give stored data another password than it has.
func (p *planner) guardPasswords(ctx context.Context, back stablevalues.Rollback, earlier *storage.Revision) error {
	own, err := p.overwritten(ctx)
	if err != nil {
		return err
	}
	// A revision that failed before it wrote still has the passwords to keep: the live ones of a takeover, or the held ones after helm.
	if back.Undoes && p.stored.LatestInputs() != nil {
		own = p.stored.Latest
	}
	if live := cmp.Or(own, p.stored.Live()); live != nil {
		back.Standing = live.Text.String()
	}
	// The next render trusts a rollback's manifest over the table, so a return to helm's password adopts it even without a write.
	adopts := back.Undoes && p.isStray(earlier)
	losses := slices.DeleteFunc(p.held.RollbackLosses(back), func(loss stablevalues.Loss) bool {
		return !adopts && !p.writes(loss.Fields[0])
	})
	for _, loss := range losses {
		p.findings = append(p.findings, loss.Finding)
	}
	return p.weighLosses(ctx, losses)
}

// writes reports whether the plan gives the field a value that it does not have now.
func (p *planner) writes(to stablevalues.Destination) bool {
	path := diff.Fields("data", to.Key).String()
	return slices.ContainsFunc(p.result.Changes, func(change plan.Change) bool {
		return change.Kind == to.Kind && change.Name == to.Name && (change.Op != plan.OpUpdate || to.Kind != "Secret" ||
			slices.ContainsFunc(change.Fields, func(field plan.Field) bool { return field.Path == path && field.After != nil }))
	})
}

// labelsAfterRollback brings back the labels that `helm upgrade --labels` gave a revision, as helm does.
// skeg's own are about the release's history, and go on from the latest.
func labelsAfterRollback(latest, earlier map[string]string) map[string]string {
	isOurs := func(key, _ string) bool { return strings.HasPrefix(key, v1.GroupVersion.Group+"/") }
	labels := maps.Clone(earlier)
	maps.DeleteFunc(labels, isOurs)
	for key, value := range latest {
		if isOurs(key, value) {
			labels[key] = value
		}
	}
	return labels
}

// warnOfOlderHeldValues names the held values that were rotated or renewed since the revision that comes back.
func (p *planner) warnOfOlderHeldValues(earlier *storage.Revision) {
	for _, entry := range p.held.Entries() {
		for _, to := range entry.Destinations {
			if !p.toldOfChange(to) && !entry.Created.Before(earlier.Info.LastDeployed.Truncate(time.Second)) && p.replaces(to) {
				p.findings = append(p.findings, finding.Warning(finding.GeneratedValueChanged, to.Object(),
					fmt.Sprintf("%s was replaced after revision %d, and the rollback brings the old value back", to.Key, earlier.Revision),
					"If the old value must not be used again, run `skeg rotate` afterwards."))
			}
		}
	}
}
