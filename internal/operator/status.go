package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/execute"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/helmrelease"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/health"
	"github.com/skeg-dev/skeg/plan"
)

// Bounds on status. The CRD and the Events API enforce all but the first.
const (
	messageLimit = 2048
	eventLimit   = 1000
	findingLimit = 50
	historyLimit = 10
)

func (p *reconciliation) set(kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.release.Status.Conditions,
		metav1.Condition{Type: kind, Status: status, Reason: reason, Message: Cut(message, messageLimit)})
}

func (p *reconciliation) unset(kinds ...string) {
	for _, kind := range kinds {
		meta.RemoveStatusCondition(&p.release.Status.Conditions, kind)
	}
}

// summarise sets Ready, and at most one of Reconciling and Stalled. Only it says that this generation was seen.
func (p *reconciliation) summarise(ready bool, reason, message, abnormal, abnormalReason string) {
	p.release.Status.ObservedGeneration = p.release.Generation
	p.set(v1.ConditionReady, ready, reason, message)
	p.unset(slices.DeleteFunc([]string{v1.ConditionReconciling, v1.ConditionStalled}, func(kind string) bool { return kind == abnormal })...)
	if abnormal != "" {
		p.set(abnormal, true, abnormalReason, message)
	}
}

func (p *reconciliation) markProgress(reason, message string) {
	p.summarise(false, reason, message, v1.ConditionReconciling, reason)
}

func (p *reconciliation) markFailed(failed failure) {
	message := Cut(failed.message, messageLimit-100)
	if failed.waiting {
		p.markProgress(failed.reason, message)
		return
	}
	if failed.stalled {
		p.summarise(false, failed.reason, message, v1.ConditionStalled, failed.reason)
		return
	}
	if retry := p.release.Status.Retry; retry != nil {
		message += "; next attempt at " + retry.NextAttempt.UTC().Format(time.RFC3339)
	}
	p.summarise(false, failed.reason, message, v1.ConditionReconciling, v1.ReasonRetrying)
}

// markReady derives Ready for a release that is at its declared revision.
func (p *reconciliation) markReady() {
	status := p.release.Status
	if len(status.History) > 0 && status.History[0].Status != "deployed" {
		p.summarise(false, v1.ReasonForeignRevision,
			fmt.Sprintf("revision %d is %s, and is left as it is; `skeg sync --force` restores the declaration",
				status.Revision, status.History[0].Status), "", "")
		return
	}
	healthy := meta.FindStatusCondition(status.Conditions, v1.ConditionHealthy)
	if healthy != nil && healthy.Status == metav1.ConditionFalse && p.release.Spec.Wait != v1.WaitNone {
		p.summarise(false, v1.ReasonUnhealthy, healthy.Message, "", "")
		return
	}
	p.summarise(true, v1.ReasonDeployed, fmt.Sprintf("revision %d is deployed", status.Revision), "", "")
}

// markSuspended leaves Ready unknown, because nothing is watched any more.
func (p *reconciliation) markSuspended() {
	p.clearFailure()
	p.release.Status.ObservedGeneration = p.release.Generation
	p.unset(v1.ConditionReconciling, v1.ConditionStalled, v1.ConditionHealthy, v1.ConditionDrifted, v1.ConditionSourceReady)
	if meta.SetStatusCondition(&p.release.Status.Conditions, metav1.Condition{
		Type: v1.ConditionReady, Status: metav1.ConditionUnknown, Reason: v1.ReasonSuspended,
		Message: "spec.suspend is set, so the operator leaves the release alone", ObservedGeneration: p.release.Generation,
	}) {
		p.recordEvent(corev1.EventTypeNormal, v1.ReasonSuspended, "suspended")
	}
}

func (p *reconciliation) markIdentity(identity helmrelease.Identity) {
	status := &p.release.Status
	status.ReleaseName = identity.ReleaseName
	status.TargetNamespace = identity.TargetNamespace
	status.StorageNamespace = identity.StorageNamespace
}

func (p *reconciliation) markSource(inputs *engine.Inputs) {
	p.release.Status.ValuesSources = inputs.Layers.Sources
	chart := inputs.Chart
	if chart.NextPoll > 0 {
		p.requeueAfter(chart.NextPoll)
	}
	if chart.Stale != nil {
		p.memory.reading.sourceErrors++
		p.set(v1.ConditionSourceReady, false, v1.ReasonSourceStale,
			fmt.Sprintf("using the last known chart, %s %s: %v", chart.Name, chart.Version, chart.Stale))
		p.requeueAfter(planBackoff.Limit)
		return
	}
	p.set(v1.ConditionSourceReady, true, v1.ReasonFetched, "fetched "+chart.Name+" "+chart.Version)
}

// markFindings keeps showing the warnings of the last render while there is no new one.
func (p *reconciliation) markFindings(planned *engine.Plan) {
	findings := planned.Findings
	if made := planned.Stored.State.Last; made != nil && (planned.Resumes || planned.DriftReport != nil) {
		findings = finding.Arrange(slices.Concat(findings, made.Warnings), nil)
	}
	known := p.release.Status.Findings
	p.release.Status.Findings = nil
	for _, found := range findings[:min(findingLimit, len(findings))] {
		entry := v1.Finding{
			Code: found.Code, Severity: string(found.Severity), Object: found.Object,
			Message: Cut(found.Message, eventLimit), Remedy: found.Remedy,
		}
		if found.Code == finding.ReleaseBusy && found.Severity == plan.SeverityWarning {
			continue
		}
		p.release.Status.Findings = append(p.release.Status.Findings, entry)
		if found.Severity == plan.SeverityWarning && !slices.Contains(known, entry) {
			p.recordEvent(corev1.EventTypeWarning, found.Code, finding.Cause(found))
		}
	}
}

func (p *reconciliation) markDriftReport(planned *engine.Plan) {
	survey := planned.DriftReport
	if survey == nil {
		p.unset(v1.ConditionHealthy, v1.ConditionDrifted)
		return
	}
	p.markHealth(survey.Unready)
	if survey.Uncompared && len(survey.Drift) == 0 {
		p.unset(v1.ConditionDrifted)
	} else {
		p.markDrift(survey.Drift)
	}
}

// markWaitHealth reports the faults that an operation waits on. A wait overlooks some, so only a survey can tell that all is well.
// A first install has no health yet.
func (p *reconciliation) markWaitHealth(waiting *execute.Waiting) {
	if waiting.ForReadiness && meta.FindStatusCondition(p.release.Status.Conditions, v1.ConditionHealthy) != nil &&
		slices.ContainsFunc(waiting.Unready, func(verdict health.Result) bool { return verdict.State.Unhealthy() }) {
		p.markHealth(waiting.Unready)
	}
}

func (p *reconciliation) markHealth(unready []health.Result) {
	// Scaling or rolling out is healthy for as long as nothing is known to be wrong.
	ill := slices.DeleteFunc(slices.Clone(unready), func(verdict health.Result) bool { return verdict.State == health.Progressing })
	wasIll := meta.IsStatusConditionFalse(p.release.Status.Conditions, v1.ConditionHealthy)
	if len(ill) > 0 {
		p.set(v1.ConditionHealthy, false, v1.ReasonUnhealthy, health.Summary(ill))
		if !wasIll {
			p.recordEvent(corev1.EventTypeWarning, v1.ReasonUnhealthy, health.Summary(ill))
		}
	} else {
		p.set(v1.ConditionHealthy, true, v1.ReasonHealthy, "no object is missing or broken")
		if wasIll {
			p.recordEvent(corev1.EventTypeNormal, v1.ReasonHealthy, "healthy again")
		}
	}
}

func (p *reconciliation) markDrift(drift []plan.Finding) {
	if len(drift) == 0 {
		if spec := p.release.Spec.Drift; spec != nil && spec.Mode == v1.DriftIgnore {
			p.unset(v1.ConditionDrifted)
		} else {
			p.set(v1.ConditionDrifted, false, v1.ReasonInSync, "the objects match the stored manifest")
		}
		return
	}
	reason := map[string]string{
		finding.FieldContested: v1.ReasonFieldContested, finding.ForeignRevision: v1.ReasonForeignRevision,
	}[drift[0].Code]
	if reason == "" {
		reason = v1.ReasonObjectsChanged
	}
	parts := make([]string, len(drift))
	for i, found := range drift {
		parts[i] = finding.Cause(found)
	}
	p.set(v1.ConditionDrifted, true, reason, strings.Join(parts, "; "))
}

// markOverwritten shows a revision that skeg did not make as drift, until the upgrade that replaces it is done.
func (p *reconciliation) markOverwritten(planned *engine.Plan) {
	last, exists := planned.Stored.Last()
	if exists && planned.Action == plan.ActionUpgrade && planned.Stored.State.Last != nil && planned.Stored.InputsOf(last) == nil {
		message := fmt.Sprintf("revision %d was not made by skeg", last.Revision)
		p.set(v1.ConditionDrifted, true, v1.ReasonForeignRevision, message)
		p.recordEvent(corev1.EventTypeWarning, v1.ReasonForeignRevision, message)
	}
}

// markRevision brings revision, chart and history up to what is stored.
func (p *reconciliation) markRevision(ctx context.Context, planned *engine.Plan) error {
	status := &p.release.Status
	last, exists := planned.Stored.Last()
	status.Revision = last.Revision
	status.Chart = nil
	if !exists {
		status.History = nil
		return nil
	}
	status.Chart = &v1.ChartStatus{Name: planned.Chart, Version: planned.Version}
	if made := planned.Stored.InputsOf(last); made != nil {
		status.Chart = made.Chart.DeepCopy()
	}
	if len(status.History) == min(historyLimit, len(planned.Stored.Headers)) && p.memory.historyOf == last {
		return nil
	}
	entries, err := p.engine.History(cluster.AllowCached(ctx), p.release, historyLimit, status.History)
	if err != nil {
		return err
	}
	for i := range entries {
		entries[i].Description = Cut(entries[i].Description, eventLimit)
	}
	status.History = entries
	p.memory.historyOf = last
	return nil
}

func (p *reconciliation) recordEvent(kind, reason, message string) {
	RecordEvent(p.log, p.events, p.release, kind, reason, message)
}

// headOnly names the resource for a write whose answer need not repeat it.
func (p *reconciliation) headOnly() *metav1.PartialObjectMetadata {
	head := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: p.release.Namespace, Name: p.release.Name}}
	head.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind))
	return head
}

// writeStatus is the only writer of status, and writes only a change.
func (p *reconciliation) writeStatus(ctx context.Context) error {
	status := &p.release.Status
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = max(status.ObservedGeneration, 0)
	}
	if p.released || (!p.memory.statusInDoubt && equality.Semantic.DeepEqual(status, p.memory.status)) {
		return nil
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", p.release.UID}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	err = p.client.Status().Patch(ctx, p.headOnly(), client.RawPatch(types.JSONPatchType, patch))
	if apierrors.IsNotFound(err) && p.release.DeletionTimestamp != nil {
		return nil
	}
	if p.memory.statusInDoubt = err != nil; err != nil {
		// The next pass starts from the old status, whose history is not this one.
		p.memory.historyOf = storage.Header{}
		return fmt.Errorf("write the status: %w", err)
	}
	p.memory.status = status.DeepCopy()
	return nil
}
