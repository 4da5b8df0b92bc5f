package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

// SetFindings replaces status.findings. Each warning that is new there gets an Event.
func SetFindings(release *v1.HelmRelease, findings []plan.Finding) (events []Event) {
	known := release.Status.Findings
	release.Status.Findings = nil
	for _, found := range findings[:min(FindingLimit, len(findings))] {
		if found.Code == finding.ReleaseBusy && found.Severity == plan.SeverityWarning {
			continue
		}
		entry := v1.Finding{
			Code: found.Code, Severity: string(found.Severity), Object: found.Object,
			Message: phrase.Cut(found.Message, EventLimit), Remedy: found.Remedy,
		}
		release.Status.Findings = append(release.Status.Findings, entry)
		if found.Severity == plan.SeverityWarning && !slices.Contains(known, entry) {
			events = append(events, Event{corev1.EventTypeWarning, found.Code, finding.Cause(found)})
		}
	}
	return events
}

// SetHealth sets Healthy from the objects that are not ready. Only a change of it gets an Event.
func SetHealth(release *v1.HelmRelease, unready []health.Result) (events []Event) {
	// Scaling or rolling out is healthy for as long as nothing is known to be wrong.
	unhealthy := slices.DeleteFunc(slices.Clone(unready), func(result health.Result) bool { return result.State == health.Progressing })
	wasUnhealthy := meta.IsStatusConditionFalse(release.Status.Conditions, v1.ConditionHealthy)
	if len(unhealthy) > 0 {
		SetCondition(release, v1.ConditionHealthy, false, v1.ReasonUnhealthy, health.Summary(unhealthy))
		if !wasUnhealthy {
			events = []Event{{corev1.EventTypeWarning, v1.ReasonUnhealthy, health.Summary(unhealthy)}}
		}
		return events
	}
	SetCondition(release, v1.ConditionHealthy, true, v1.ReasonHealthy, "no object is missing or broken")
	if wasUnhealthy {
		events = []Event{{corev1.EventTypeNormal, v1.ReasonHealthy, "healthy again"}}
	}
	return events
}

// SetHealthDuringWait reports the faults among the objects that an operation waits for. It never sets Healthy to true,
// since a wait does not check every object. A first install has no Healthy condition yet, and gets none.
func SetHealthDuringWait(release *v1.HelmRelease, unready []health.Result) []Event {
	if meta.FindStatusCondition(release.Status.Conditions, v1.ConditionHealthy) == nil ||
		!slices.ContainsFunc(unready, func(result health.Result) bool { return result.State.Unhealthy() }) {
		return nil
	}
	return SetHealth(release, unready)
}

// SetDrift sets Drifted from the drift that is not being repaired.
func SetDrift(release *v1.HelmRelease, drift []plan.Finding) {
	if len(drift) == 0 {
		if spec := release.Spec.Drift; spec != nil && spec.Mode == v1.DriftIgnore {
			RemoveConditions(release, v1.ConditionDrifted)
		} else {
			SetCondition(release, v1.ConditionDrifted, false, v1.ReasonInSync, "the objects match the stored manifest")
		}
		return
	}
	reason := v1.ReasonObjectsChanged
	switch drift[0].Code {
	case finding.FieldContested:
		reason = v1.ReasonFieldContested
	case finding.ForeignRevision:
		reason = v1.ReasonForeignRevision
	}
	causes := make([]string, len(drift))
	for i, found := range drift {
		causes[i] = finding.Cause(found)
	}
	SetCondition(release, v1.ConditionDrifted, true, reason, strings.Join(causes, "; "))
}
