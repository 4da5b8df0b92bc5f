package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

// step works on an install, upgrade, rollback or uninstall.
func (p *reconciliation) step(ctx context.Context, planned *engine.Plan) error {
	wording := wordingOf(planned.Action)
	subject := fmt.Sprintf("%s %s (revision %d)", planned.Chart, planned.Version, max(planned.Revision, planned.BaseRevision))
	// A brief operation has one Event, unless it turns out to take longer.
	brief := !planned.Resumes && isBrief(planned)
	describe := func(verb string) string { return strings.TrimSuffix(verb+" "+subject+": "+planned.Reason, ": ") }
	if !planned.Resumes {
		if err := p.markBegun(ctx, planned, wording.during, wording.doing+" "+subject); err != nil {
			return err
		}
		if !brief {
			p.recordEvent(corev1.EventTypeNormal, wording.during, describe(wording.doing))
		}
		p.logPlan(planned)
	}
	waiting, err := p.execute(ctx, planned)
	if brief && (waiting != nil || err != nil) {
		p.recordEvent(corev1.EventTypeNormal, wording.during, describe(wording.doing))
	}
	switch {
	case err != nil:
		return err
	case waiting == nil:
		message := strings.ToLower(wording.done) + " " + subject
		if brief {
			message = describe(strings.ToLower(wording.done))
		}
		p.recordEvent(corev1.EventTypeNormal, wording.done, message)
		// A rollback does not undo the failure that caused it.
		if planned.Action != plan.ActionRollback {
			p.clearFailure()
		}
		p.finished = true
	default:
		status.MarkProgressing(p.release, wording.during, wording.doing+" "+subject+": waiting for "+waiting.Message)
		p.next.await(waiting)
		if waiting.ForReadiness {
			p.recordEvents(status.SetHealthDuringWait(p.release, waiting.Unready))
		}
		if planned.Resumes {
			return p.markRevision(ctx, planned)
		}
	}
	return nil
}

// isBrief reports whether an operation will likely end within this reconcile.
func isBrief(planned *engine.Plan) bool {
	const fewChanges = 20
	return (planned.Action == plan.ActionInstall || planned.Action == plan.ActionUpgrade) && len(planned.Hooks) == 0 &&
		len(planned.Changes) <= fewChanges
}

// markBegun writes the status before the operation writes anything, so that a deletion knows what to uninstall.
// A brief upgrade skips that write if the stored status names the release and shows an old observedGeneration.
func (p *reconciliation) markBegun(ctx context.Context, planned *engine.Plan, reason, message string) error {
	if planned.Action != plan.ActionRollback {
		p.release.Status.Retry = skipBackoff(p.release.Status.Retry)
	}
	status.MarkProgressing(p.release, reason, message)
	p.markOverwritten(planned)
	if stored := p.memory.status.Stored(); planned.Action == plan.ActionUpgrade && isBrief(planned) && stored.ReleaseName != "" &&
		stored.ObservedGeneration != p.release.Generation && stored.LastHandledSync == p.release.Status.LastHandledSync {
		return nil
	}
	return p.writeStatus(ctx)
}

// execute takes a step of an operation, and times the operation if that ends it.
func (p *reconciliation) execute(ctx context.Context, planned *engine.Plan) (*execute.Waiting, error) {
	started := time.Now()
	if planned.Resumes {
		started = planned.Stored.State.Operation.Started
	}
	waitForEvent, done := p.watchEventWaiter(len(planned.Objects))
	defer done()
	progress := engine.Progress{Object: p.announceBackup, WaitForWatchEvent: waitForEvent}
	if awaited := p.memory.awaited; planned.Resumes && len(awaited) > 0 {
		progress.RecheckFirst = func(id manifest.ID) bool { return awaited.Has(id) || p.pending.Concerns(id) }
	}
	waiting, err := p.host.Step(ctx, Resource{NamespacedName: keyOf(p.release).NamespacedName}, planned, progress)
	if _, failed := errors.AsType[*execute.Failure](err); failed || (err == nil && waiting == nil) {
		p.metrics.ended(planned.Action, started, !failed)
	}
	return waiting, err
}

func (p *reconciliation) announceBackup(event execute.Event) {
	switch {
	case event.Backup != "":
		p.recordEvent(corev1.EventTypeNormal, "BackedUp", event.Object.String()+" backed up to "+event.Backup)
	case event.Saved != "":
		p.recordEvent(corev1.EventTypeWarning, "SecretSaved", event.Object.String()+": "+event.Saved)
	case event.Problem != "":
		p.recordEvent(corev1.EventTypeWarning, "BackupFailed", event.Object.String()+" not backed up: "+event.Problem)
	}
}

// wording is how status and Events speak of an action.
type wording struct{ during, doing, done, failed string }

func wordingOf(action plan.Action) wording {
	switch action {
	case plan.ActionInstall:
		return wording{v1.ReasonInstalling, "installing", "Installed", v1.ReasonInstallFailed}
	case plan.ActionUpgrade:
		return wording{v1.ReasonUpgrading, "upgrading to", "Upgraded", v1.ReasonUpgradeFailed}
	case plan.ActionRollback:
		return wording{v1.ReasonRollingBack, "rolling back to", "Restored", v1.ReasonRollbackFailed}
	case plan.ActionUninstall:
		return wording{v1.ReasonUninstalling, "uninstalling", "Uninstalled", v1.ReasonUninstallFailed}
	case plan.ActionRepair:
		return wording{failed: v1.ReasonRepairFailed}
	default:
		return wording{failed: v1.ReasonPlanFailed}
	}
}
