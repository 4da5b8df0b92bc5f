// Package status edits and writes the status of a HelmRelease. Only [Writer] touches the cluster. All else changes the given
// resource in memory, and returns the Events that the change calls for.
package status

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/phrase"
)

// Bounds on a status. The CRD and the Events API enforce all but the first.
const (
	MessageLimit = 2048
	EventLimit   = 1000
	HistoryLimit = 10
	FindingLimit = 50
)

// Event is a Kubernetes Event that the caller should record.
type Event struct{ Type, Reason, Message string }

// SetCondition sets one condition. Ready, Reconciling and Stalled go together, so use the Mark functions for those.
func SetCondition(release *v1.HelmRelease, conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&release.Status.Conditions,
		metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: phrase.Cut(message, MessageLimit)})
}

// RemoveConditions removes the conditions about which nothing is known any more.
func RemoveConditions(release *v1.HelmRelease, conditionTypes ...string) {
	for _, conditionType := range conditionTypes {
		meta.RemoveStatusCondition(&release.Status.Conditions, conditionType)
	}
}

// setReady also moves observedGeneration, so that a new generation never shows with the Ready of an old one.
func setReady(release *v1.HelmRelease, ready bool, reason, message string) {
	release.Status.ObservedGeneration = release.Generation
	SetCondition(release, v1.ConditionReady, ready, reason, message)
}

func setReconciling(release *v1.HelmRelease, reason, message string) {
	RemoveConditions(release, v1.ConditionStalled)
	SetCondition(release, v1.ConditionReconciling, true, reason, message)
}

// MarkProgressing says that the operator is working on the release, or waiting for something.
func MarkProgressing(release *v1.HelmRelease, reason, message string) {
	setReady(release, false, reason, message)
	setReconciling(release, reason, message)
}

// MarkRetrying says that an attempt has failed, and when status.retry has the next.
func MarkRetrying(release *v1.HelmRelease, reason, message string) {
	if retry := release.Status.Retry; retry != nil {
		message += "; next attempt at " + retry.NextAttempt.UTC().Format(time.RFC3339)
	}
	setReady(release, false, reason, message)
	setReconciling(release, v1.ReasonRetrying, message)
}

// MarkStalled says that only a person can help.
func MarkStalled(release *v1.HelmRelease, reason, message string) {
	setReady(release, false, reason, message)
	RemoveConditions(release, v1.ConditionReconciling)
	SetCondition(release, v1.ConditionStalled, true, reason, message)
}

// MarkUpToDate says that no work is left, and derives Ready from the history and from Healthy.
func MarkUpToDate(release *v1.HelmRelease) {
	RemoveConditions(release, v1.ConditionReconciling, v1.ConditionStalled)
	status := release.Status
	healthy := meta.FindStatusCondition(status.Conditions, v1.ConditionHealthy)
	switch {
	case len(status.History) > 0 && status.History[0].Status != "deployed":
		setReady(release, false, v1.ReasonForeignRevision, fmt.Sprintf(
			"revision %d is %s, and is left as it is; `skeg sync --force` restores the declaration", status.Revision, status.History[0].Status))
	case healthy != nil && healthy.Status == metav1.ConditionFalse && release.Spec.Wait != v1.WaitNone:
		setReady(release, false, v1.ReasonUnhealthy, healthy.Message)
	default:
		setReady(release, true, v1.ReasonDeployed, fmt.Sprintf("revision %d is deployed", status.Revision))
	}
}

// MarkSuspended leaves Ready unknown, because nothing is watched any more.
func MarkSuspended(release *v1.HelmRelease) []Event {
	release.Status.ObservedGeneration = release.Generation
	RemoveConditions(release, v1.ConditionReconciling, v1.ConditionStalled, v1.ConditionHealthy, v1.ConditionDrifted, v1.ConditionSourceReady)
	changed := meta.SetStatusCondition(&release.Status.Conditions, metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionUnknown, Reason: v1.ReasonSuspended,
		Message: "spec.suspend is set, so the operator leaves the release alone", ObservedGeneration: release.Generation,
	})
	if !changed {
		return nil
	}
	return []Event{{corev1.EventTypeNormal, v1.ReasonSuspended, "suspended"}}
}

// WasApplied reports whether the current generation has been deployed, healthy or not.
func WasApplied(release *v1.HelmRelease) bool {
	ready := meta.FindStatusCondition(release.Status.Conditions, v1.ConditionReady)
	return ready != nil && ready.ObservedGeneration == release.Generation &&
		(ready.Reason == v1.ReasonDeployed || ready.Reason == v1.ReasonUnhealthy)
}

// State sums the conditions up in one word, for metrics. It counts a retry as Failing,
// so that an alert's clock does not start again at each attempt.
func State(release *v1.HelmRelease) string {
	status := release.Status
	ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady)
	switch {
	case ready == nil:
		return "Progressing"
	case ready.Reason == v1.ReasonSuspended:
		return "Suspended"
	case ready.Reason == v1.ReasonDeployed:
		return "Ready"
	case meta.IsStatusConditionTrue(status.Conditions, v1.ConditionStalled), ready.Reason == v1.ReasonForeignRevision:
		return "Stalled"
	case ready.Reason == v1.ReasonUnhealthy:
		return "Unhealthy"
	case status.Retry != nil:
		return "Failing"
	}
	return "Progressing"
}
