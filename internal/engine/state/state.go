// Package state names the state of a release from what is stored and what is declared. It reads nothing and has no clock.
package state

import (
	"fmt"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/skeg-dev/skeg/internal/engine/storage"
)

// Kind is a state that calls for one kind of plan.
type Kind int

// Kinds.
const (
	// InSync needs no new revision. Its objects may still have drifted.
	InSync Kind = iota + 1
	// InProgress has an open operation that is still wanted.
	InProgress
	// OutOfDate needs an install or an upgrade.
	OutOfDate
	// NeedsRenderCheck has the declared chart and values. It is out of date only if new global values or cluster APIs
	// change the chart's output. Otherwise it is as [Unchanged] says.
	NeedsRenderCheck
	// RollbackDue has a failed upgrade that the failure policy rolls back.
	RollbackDue
	// RollingBack has such a rollback open.
	RollingBack
	// RetriesExhausted has failed as often as the spec allows.
	RetriesExhausted
)

// Reason is why a release is out of date.
type Reason int

// Reasons.
const (
	NotInstalled Reason = iota + 1
	RecordsUnreadable
	RotationRequested
	Forced
	UninstallUnfinished
	TakeOver
	RolledBack
	ChartChanged
	ValuesChanged
	ForeignRevision
	NotDeployed
	RenewalDue
	GlobalValuesChanged
	APIsChanged
)

// State is the state of a release.
type State struct {
	Kind Kind
	// Reason is set for OutOfDate.
	Reason Reason
}

// Unchanged returns the state of a release that needs no new revision.
func Unchanged(stored *storage.Release) State {
	if stored.State.Operation != nil {
		return State{Kind: InProgress}
	}
	return State{Kind: InSync}
}

// Describe words the reason for a plan, given the number and status of the latest revision.
func (r Reason) Describe(revision int, status common.Status) string {
	return map[Reason]string{
		NotInstalled:        "it is not installed",
		RecordsUnreadable:   "its records could not be read",
		RotationRequested:   "held values are rotated",
		Forced:              "a new revision was asked for",
		UninstallUnfinished: "an uninstall was left unfinished",
		TakeOver:            fmt.Sprintf("skeg takes over revision %d", revision),
		RolledBack:          "it was rolled back",
		ChartChanged:        "the chart changed",
		ValuesChanged:       "its values or patches changed",
		ForeignRevision:     fmt.Sprintf("revision %d was not made by skeg", revision),
		NotDeployed:         fmt.Sprintf("revision %d is %s", revision, status),
		RenewalDue:          "a certificate is due for renewal",
		GlobalValuesChanged: "the global values changed",
		APIsChanged:         "the cluster's APIs changed",
	}[r]
}
