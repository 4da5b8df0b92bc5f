package state

import (
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/plan"
)

// Input is all that a state depends on.
type Input struct {
	Stored *storage.Release
	// Unreadable says that Stored is empty only because the records may not be read.
	Unreadable bool
	// Failures are the stored failures that still count, or nil.
	Failures *storage.Failures
	// RenewAt is when the first generated certificate is due for renewal, or zero.
	RenewAt time.Time

	Spec v1.HelmReleaseSpec
	// Declared is nil when the chart or the values are not at hand. No new revision can be made then.
	Declared *Digests
	// Force and Rotate say that a person asks for a new revision, whatever has failed before.
	Force, Rotate bool

	Now time.Time
}

// Digests identify a resolved declaration.
type Digests struct {
	// Chart is compared with [storage.RevisionInputs.ChartContent].
	Chart string
	// Inputs is compared with [storage.RevisionInputs.InputsDigest].
	Inputs string
	// Attempt is compared with [storage.Failures.Attempt].
	Attempt string
}

// Classify names the state of a release.
func Classify(in Input) State {
	if in.failurePolicyApplies() {
		switch open := in.Stored.State.Operation; {
		case open != nil && open.Action == plan.ActionRollback:
			return State{Kind: RollingBack}
		case in.rollbackDue():
			return State{Kind: RollbackDue}
		case open == nil && in.Declared != nil && in.retriesExhausted():
			return State{Kind: RetriesExhausted}
		}
	}
	if in.Declared == nil {
		return Unchanged(in.Stored)
	}
	if reason, ok := in.outOfDate(); ok {
		return State{Kind: OutOfDate, Reason: reason}
	}
	if in.Stored.LatestInputs() == nil {
		// Another tool made the revision, and the drift mode leaves it.
		return Unchanged(in.Stored)
	}
	return State{Kind: NeedsRenderCheck}
}

// failurePolicyApplies reports whether the same attempt has failed before, and nobody insists on another.
func (in Input) failurePolicyApplies() bool {
	if in.Failures == nil || in.Stored.Latest == nil || in.Force || in.Rotate {
		return false
	}
	return in.Declared == nil || in.Declared.Attempt == in.Failures.Attempt
}

// rollbackDue reports whether the latest revision is the failed upgrade that the policy rolls back.
// A failed install has nothing to go back to, and is never uninstalled.
func (in Input) rollbackDue() bool {
	latest := in.Stored.Latest
	return in.Spec.FailurePolicy == v1.FailureRollback && in.Stored.Deployed != nil &&
		in.Stored.LatestInputs() != nil && latest.Revision == in.Failures.Revision && latest.Status == common.StatusFailed
}

func (in Input) retriesExhausted() bool {
	if in.Spec.MaxRetries != nil {
		return in.Failures.Count > int(*in.Spec.MaxRetries)
	}
	return in.Spec.FailurePolicy == v1.FailureRollback || in.Spec.FailurePolicy == v1.FailureStop
}

// outOfDate returns the first reason for a new revision that can be told without a render.
func (in Input) outOfDate() (Reason, bool) {
	latest := in.Stored.Latest
	// These are the inputs of skeg's last revision, on top of which another tool may have made more.
	ours := in.Stored.State.Last
	idle := in.Stored.State.Operation == nil
	switch {
	case latest == nil && in.Unreadable:
		return RecordsUnreadable, true
	case latest == nil:
		return NotInstalled, true
	case in.Rotate:
		return RotationRequested, true
	case in.Force:
		return Forced, true
	case latest.Status == common.StatusUninstalling:
		return UninstallUnfinished, true
	case ours == nil:
		return TakeOver, true
	case ours.IsRollback():
		return RolledBack, true
	case ours.ChartContent != in.Declared.Chart:
		return ChartChanged, true
	case ours.InputsDigest != in.Declared.Inputs:
		return ValuesChanged, true
	case in.Stored.LatestInputs() == nil:
		return ForeignRevision, helmrelease.Drift(in.Spec).Mode == v1.DriftRepair
	case idle && latest.Status != common.StatusDeployed:
		return NotDeployed, true
	case idle && !in.RenewAt.IsZero() && in.Now.After(in.RenewAt):
		return RenewalDue, true
	}
	return 0, false
}
