package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helm "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/operator"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

// No watch reports on a legacy release's objects, so a wait is polled, but no faster than this.
const shortestWait = 250 * time.Millisecond

// syncEngine takes one step towards the declared state of a release on Helm 3. It never waits.
func (p *reconciliation) syncEngine(ctx context.Context) (err error) {
	in := p.memory.inputs
	p.memory.inputs = nil
	if in == nil || p.woken || p.memory.inputsOf != p.old.Generation {
		if in, err = p.resolve(ctx); err != nil {
			return errors.Join(err, p.finishOpenOperation(ctx))
		}
	}
	if onlyReported, err := p.migrate(ctx); onlyReported || err != nil {
		return err
	}
	planned, err := p.host.Engine.PlanLegacy(ctx, p.translated, in)
	if err != nil {
		return err
	}
	if status := planned.Stored.LatestStatus(); status != "" {
		p.markRelease(status)
	}
	switch {
	case planned.Busy != "":
		p.requeueAfter(soon)
		return nil
	case planned.Blocked():
		return p.blocked(planned)
	case planned.Action == plan.ActionNone:
		return p.settle(ctx, planned, in)
	case !planned.Resumes && planned.Action != plan.ActionRollback && p.backingOff(in):
		return nil
	}
	return p.step(ctx, planned, in)
}

// finishOpenOperation goes on from what is stored while the chart or the values cannot be read.
func (p *reconciliation) finishOpenOperation(ctx context.Context) error {
	if p.old.Status.ReleaseName == "" {
		return nil
	}
	planned, err := p.host.Engine.PlanLegacy(ctx, p.translated, &engine.Inputs{Release: p.translated.Release})
	if err != nil || planned.Busy != "" || planned.Blocked() || planned.Action == plan.ActionNone {
		return err
	}
	return p.step(ctx, planned, &engine.Inputs{Release: p.translated.Release})
}

func (p *reconciliation) blocked(planned *engine.Plan) error {
	var causes []string
	for _, found := range planned.Findings {
		if found.Severity != plan.SeverityError {
			continue
		}
		cause := finding.Cause(found)
		switch found.Code {
		case finding.RetriesExhausted:
			p.giveUp(cause)
			return nil
		case finding.ReleaseConflict:
			cause += ". " + found.Remedy
		}
		causes = append(causes, cause)
	}
	causes = phrase.Few(causes, 3)
	if planned.Action == plan.ActionInstall && hasCode(planned.Findings, finding.OwnershipConflict) {
		causes = append(causes, "if Tiller installed this release, annotate the resource with "+fluxv1.MigrateAnnotation+"=true")
	}
	return errors.New(strings.Join(causes, "; "))
}

func (p *reconciliation) warnOf(findings []plan.Finding) {
	for _, found := range findings {
		if found.Severity == plan.SeverityWarning && found.Code != finding.SourceStale {
			p.announceOnce(corev1.EventTypeWarning, found.Code, finding.Cause(found))
		}
	}
}

func hasCode(findings []plan.Finding, code string) bool {
	return slices.ContainsFunc(findings, func(found plan.Finding) bool { return found.Code == code })
}

// settle reports on a release that needs no new revision.
func (p *reconciliation) settle(ctx context.Context, planned *engine.Plan, in *engine.Inputs) error {
	if _, err := p.host.Engine.Step(ctx, planned, engine.Progress{}); err != nil {
		return err
	}
	last, _ := planned.Stored.Last()
	p.markObjects(ctx, string(last.UID), planned.Objects)
	fresh := p.underWay() != "" || p.old.Status.Condition(fluxv1.ConditionTested).Status == unknown
	if made := planned.Stored.InputsOf(last); made != nil && fresh && p.old.Spec.Test.Enable {
		if at := slices.IndexFunc(made.Warnings, func(found plan.Finding) bool { return found.Code == finding.TestFailed }); at >= 0 {
			p.fail(fluxv1.TestFailed, made.Warnings[at].Message)
		} else {
			p.enter(fluxv1.Tested, "the tests passed")
		}
	}
	p.succeed(in, last.Revision)
	return nil
}

// step works on an install, upgrade or rollback.
func (p *reconciliation) step(ctx context.Context, planned *engine.Plan, in *engine.Inputs) error {
	open := planned.Stored.State.Operation
	began := time.Now()
	testing := planned.Resumes && open.Phase == storage.PhaseTest
	if planned.Resumes {
		began = open.Started
	} else if err := p.begin(ctx, planned, in); err != nil {
		return err
	}
	if testing {
		p.enter(fluxv1.Deployed, "the objects are deployed")
		p.enter(fluxv1.Testing, "running the tests")
	}
	resource := operator.Resource{APIVersion: string(p.key.api), NamespacedName: p.key.NamespacedName}
	waiting, err := p.host.Step(ctx, resource, planned, engine.Progress{})
	_, failed := errors.AsType[*execute.Failure](err)
	switch {
	case err != nil && !failed:
		return err
	case waiting != nil:
		if in.Chart != nil {
			p.memory.inputs = in
			p.memory.inputsOf = p.old.Generation
		}
		p.requeueAfter(max(waiting.NextLook(), shortestWait))
		return nil
	}
	p.observe(string(planned.Action), began, !failed)
	if testing {
		p.observe(actionTest, testsBegan(open), !failed)
	}
	p.conclude(ctx, planned, testing, err)
	if failed && in.Chart != nil {
		p.backOff(in)
	}
	p.requeueAfter(atOnce)
	return nil
}

func testsBegan(operation *storage.Operation) time.Time {
	for _, run := range operation.Hooks {
		if run.Event == helm.HookTest && !run.Started.IsZero() {
			return run.Started
		}
	}
	return time.Now()
}

// begin writes the status first, so that a watcher sees the phase while it lasts.
func (p *reconciliation) begin(ctx context.Context, planned *engine.Plan, in *engine.Inputs) error {
	subject := fmt.Sprintf("%s %s as revision %d", planned.Chart, planned.Version, planned.Revision)
	switch planned.Action {
	case plan.ActionRollback:
		p.enter(fluxv1.RollingBack, "rolling back to "+subject)
	case plan.ActionInstall:
		p.attempt(fluxv1.Installing, in, "installing "+subject)
	default:
		p.attempt(fluxv1.Upgrading, in, "upgrading to "+subject+": "+planned.Reason)
	}
	p.warnOf(planned.Findings)
	if p.host.Options.Describe != nil {
		p.log.Info("plan", "diff", p.host.Options.Describe(planned.Release))
	}
	return p.writeStatus(ctx)
}

// conclude reports the end of an operation. The success of an install or upgrade is left to the next reconcile.
func (p *reconciliation) conclude(ctx context.Context, planned *engine.Plan, testing bool, failure error) {
	switch rollback := planned.Action == plan.ActionRollback; {
	case rollback && failure != nil:
		p.fail(fluxv1.RollbackFailed, failure.Error())
	case rollback:
		p.markObjects(ctx, "", planned.Objects)
		p.enter(fluxv1.RolledBack, fmt.Sprintf("rolled back to %s %s, because: %s", planned.Chart, planned.Version, planned.Undoes))
	case failure == nil:
	case testing:
		p.fail(fluxv1.TestFailed, failure.Error())
	default:
		p.fail(fluxv1.DeployFailed, failure.Error())
	}
	if failure != nil {
		p.markRelease(common.StatusFailed)
	} else {
		p.markRelease(common.StatusDeployed)
	}
}

// records lists the revisions that Helm 3 has of the release.
func (p *reconciliation) records(ctx context.Context) ([]storage.Header, error) {
	clients, err := p.host.Engine.ClientsFor(ctx, p.translated.Release)
	if err != nil {
		return nil, err
	}
	return storage.Store{Client: clients.Reader, Namespace: p.old.TargetNamespace(), Release: p.old.ReleaseName()}.Headers(ctx)
}
