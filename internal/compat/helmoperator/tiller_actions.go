package helmoperator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/compat/tiller"
	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
)

// searchedRevisions bounds the search for one to roll back to, since they all come in one message.
const searchedRevisions = 10

// undecided reports whether a call failed in a way that says nothing about the release.
func undecided(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, tiller.ErrUnavailable) || errors.Is(err, tiller.ErrInterrupted))
}

func (t *tillerSync) installRequest(dryRun bool) tiller.Install {
	return tiller.Install{
		Name: t.request.Name, Namespace: t.old.TargetNamespace(), Chart: t.request.Chart, Values: t.request.Values,
		Timeout: t.request.Timeout, Wait: t.old.Waits(true), DryRun: dryRun,
	}
}

func (t *tillerSync) install(ctx context.Context) error {
	t.attempt(fluxv1.Installing, t.in, fmt.Sprintf("installing %s %s through Tiller", t.in.Chart.Name, t.in.Chart.Version))
	if err := t.writeStatus(ctx); err != nil {
		return err
	}
	began := time.Now()
	t.memory.marked = ""
	t.memory.settled = settlement{}
	installed, err := t.tiller.Install(ctx, t.installRequest(false))
	t.observe(actionInstall, began, err == nil)
	switch {
	case undecided(ctx, err):
		return err
	case err != nil:
		return t.undoInstall(ctx, fluxv1.DeployFailed, err)
	}
	return t.verify(ctx, installed, t.undoInstall)
}

func (t *tillerSync) upgrade(ctx context.Context, current *tiller.Release, reason string) error {
	t.attempt(fluxv1.Upgrading, t.in, fmt.Sprintf("upgrading to %s %s through Tiller: %s", t.in.Chart.Name, t.in.Chart.Version, reason))
	if err := t.writeStatus(ctx); err != nil {
		return err
	}
	began := time.Now()
	upgraded, err := t.tiller.Upgrade(ctx, t.request)
	t.observe(actionUpgrade, began, err == nil)
	switch {
	case err == nil:
		return t.verify(ctx, upgraded, t.undoUpgrade)
	case undecided(ctx, err):
		return err
	}
	latest, unread := t.tiller.Get(ctx, current.Name)
	if unread != nil {
		return errors.Join(err, unread)
	}
	if t.markRelease(latest.Status); latest.Revision == current.Revision || latest.Status == common.StatusDeployed {
		// Tiller refused before it recorded anything, so there is nothing to roll back.
		t.failAttempt(fluxv1.DeployFailed, err)
		return nil
	}
	t.memory.abandoned = latest.Revision
	return t.undoUpgrade(ctx, fluxv1.DeployFailed, err)
}

// verify marks and tests a revision that Tiller has deployed.
func (t *tillerSync) verify(ctx context.Context, deployed *tiller.Release, undo func(context.Context, fluxv1.Phase, error) error) error {
	if err := t.markRevision(ctx, deployed); err != nil {
		return err
	}
	test := t.old.Spec.Test
	if !test.Enable {
		return t.settle(ctx, deployed)
	}
	t.enter(fluxv1.Deployed, "the objects are deployed")
	t.enter(fluxv1.Testing, "running the tests")
	if err := t.writeStatus(ctx); err != nil {
		return err
	}
	began := time.Now()
	err := t.tiller.Test(ctx, tiller.Test{
		Name: deployed.Name, Timeout: fluxv1.Timeout(test.Timeout), Cleanup: test.Cleanup == nil || *test.Cleanup,
	})
	t.observe(actionTest, began, err == nil)
	switch {
	case err == nil:
		t.enter(fluxv1.Tested, "the tests passed")
	case undecided(ctx, err):
		return err
	case test.IgnoreFailures:
		t.fail(fluxv1.TestFailed, t.secrets.Text(err.Error()))
	default:
		return undo(ctx, fluxv1.TestFailed, err)
	}
	return t.settle(ctx, deployed)
}

func (t *tillerSync) failAttempt(phase fluxv1.Phase, cause error) {
	t.fail(phase, t.secrets.Text(cause.Error()))
	t.backOff(t.in)
	t.requeueAfter(time.Until(t.memory.notBefore))
}

// undoInstall purges a first revision that failed, because Tiller can neither upgrade it nor install it again.
func (t *tillerSync) undoInstall(ctx context.Context, phase fluxv1.Phase, cause error) error {
	latest, err := t.tiller.Get(ctx, t.request.Name)
	if err == nil && latest.Revision == 1 && (latest.Status == common.StatusFailed || phase == fluxv1.TestFailed) {
		err = t.purge(ctx)
	}
	if err != nil && !errors.Is(err, tiller.ErrNotFound) {
		return errors.Join(cause, err)
	}
	t.old.Status.ReleaseStatus = ""
	t.failAttempt(phase, cause)
	return nil
}

func (t *tillerSync) purge(ctx context.Context) error {
	began := time.Now()
	return t.noteUninstall(began, t.tiller.Delete(ctx, t.old.ReleaseName(), fluxv1.Timeout(t.old.Spec.Timeout)))
}

// undoUpgrade rolls back to the latest earlier revision that succeeded, if the spec says so.
func (t *tillerSync) undoUpgrade(ctx context.Context, phase fluxv1.Phase, cause error) error {
	policy := t.old.Spec.Rollback
	if !policy.Enable {
		t.failAttempt(phase, cause)
		return nil
	}
	revisions, err := t.tiller.History(ctx, t.request.Name, searchedRevisions)
	if err != nil {
		return errors.Join(cause, err)
	}
	t.failAttempt(phase, cause)
	for _, earlier := range revisions[min(1, len(revisions)):] {
		if earlier.Status == common.StatusDeployed || earlier.Status == common.StatusSuperseded {
			return t.rollBack(ctx, earlier)
		}
	}
	t.fail(fluxv1.RollbackFailed, "no recent revision succeeded, so there is none to roll back to")
	return nil
}

func (t *tillerSync) rollBack(ctx context.Context, to *tiller.Release) error {
	subject := fmt.Sprintf("%s %s of revision %d", to.ChartName, to.ChartVersion, to.Revision)
	t.enter(fluxv1.RollingBack, "rolling back to "+subject)
	if err := t.writeStatus(ctx); err != nil {
		return err
	}
	began := time.Now()
	policy := t.old.Spec.Rollback
	restored, err := t.tiller.Rollback(ctx, tiller.Rollback{
		Name: to.Name, Revision: to.Revision, Timeout: fluxv1.Timeout(policy.Timeout),
		Wait: policy.Wait, Force: policy.Force, Recreate: policy.Recreate, DisableHooks: policy.DisableHooks,
	})
	t.observe(actionRollback, began, err == nil)
	if err != nil {
		t.fail(fluxv1.RollbackFailed, t.secrets.Text(err.Error()))
		return nil
	}
	t.enter(fluxv1.RolledBack, "rolled back to "+subject)
	return t.markRevision(ctx, restored)
}
