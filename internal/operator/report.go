package operator

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/engine"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/internal/phrase"
	"github.com/skeg-dev/skeg/plan"
)

func (p *reconciliation) markSource(inputs *engine.Inputs) {
	p.release.Status.ValuesSources = inputs.Layers.Sources
	chart := inputs.Chart
	if chart.NextPoll > 0 {
		p.next.within(chart.NextPoll)
	}
	if chart.Stale != nil {
		p.memory.reading.sourceErrors++
		status.SetCondition(p.release, v1.ConditionSourceReady, false, v1.ReasonSourceStale,
			fmt.Sprintf("using the last known chart, %s %s: %v", chart.Name, chart.Version, chart.Stale))
		p.next.within(planBackoff.Limit)
		return
	}
	status.SetCondition(p.release, v1.ConditionSourceReady, true, v1.ReasonFetched, "fetched "+chart.Name+" "+chart.Version)
}

// markFindings keeps showing the warnings of the last render while there is no new one.
func (p *reconciliation) markFindings(planned *engine.Plan) {
	findings := planned.Findings
	if last := planned.Stored.State.Last; last != nil && (planned.Resumes || planned.DriftReport != nil) {
		findings = finding.Arrange(slices.Concat(findings, last.Warnings), nil)
	}
	p.recordEvents(status.SetFindings(p.release, findings))
}

func (p *reconciliation) markDriftReport(planned *engine.Plan) {
	report := planned.DriftReport
	if report == nil {
		status.RemoveConditions(p.release, v1.ConditionHealthy, v1.ConditionDrifted)
		return
	}
	p.recordEvents(status.SetHealth(p.release, report.Unready))
	if report.Uncompared && len(report.Drift) == 0 {
		status.RemoveConditions(p.release, v1.ConditionDrifted)
	} else {
		status.SetDrift(p.release, report.Drift)
	}
}

// markInventory keeps the objects of earlier revisions listed until a new one is deployed.
func (p *reconciliation) markInventory(planned *engine.Plan) {
	var objects []manifest.ID
	if len(planned.Stored.State.PruneCandidates) > 0 || planned.Action != plan.ActionNone || planned.DriftReport == nil {
		objects = status.Inventory(p.release)
	}
	for _, object := range planned.Objects {
		objects = append(objects, object.ID())
	}
	// A sweep deletes what is listed, and by then the state that says which objects are not adopted yet is gone.
	status.SetInventory(p.release, slices.DeleteFunc(objects, sets.New(planned.PendingAdoptions()...).Has))
}

// markOverwritten shows a revision that skeg did not make as drift, until the upgrade that replaces it is done.
func (p *reconciliation) markOverwritten(planned *engine.Plan) {
	last, exists := planned.Stored.Last()
	if exists && planned.Action == plan.ActionUpgrade && planned.Stored.State.Last != nil && planned.Stored.InputsOf(last) == nil {
		message := fmt.Sprintf("revision %d was not made by skeg", last.Revision)
		status.SetCondition(p.release, v1.ConditionDrifted, true, v1.ReasonForeignRevision, message)
		p.recordEvent(corev1.EventTypeWarning, v1.ReasonForeignRevision, message)
	}
}

// markRevision brings revision, chart and history up to what is stored.
func (p *reconciliation) markRevision(ctx context.Context, planned *engine.Plan) error {
	current := &p.release.Status
	last, exists := planned.Stored.Last()
	current.Revision = last.Revision
	current.Chart = nil
	if !exists {
		current.History = nil
		return nil
	}
	current.Chart = &v1.ChartStatus{Name: planned.Chart, Version: planned.Version}
	if made := planned.Stored.InputsOf(last); made != nil {
		current.Chart = made.Chart.DeepCopy()
	}
	if len(current.History) == min(status.HistoryLimit, len(planned.Stored.Headers)) && p.memory.historyOf == last {
		return nil
	}
	entries, err := p.engine.History(cluster.AllowCached(ctx), p.release, status.HistoryLimit, current.History)
	if err != nil {
		return err
	}
	for i := range entries {
		entries[i].Description = phrase.Cut(entries[i].Description, status.EventLimit)
	}
	current.History = entries
	p.memory.historyOf = last
	return nil
}

func (p *reconciliation) recordEvent(kind, reason, message string) {
	RecordEvent(p.log, p.events, p.release, kind, reason, message)
}

func (p *reconciliation) recordEvents(events []status.Event) {
	for _, event := range events {
		p.recordEvent(event.Type, event.Reason, event.Message)
	}
}

func (p *reconciliation) writeStatus(ctx context.Context) error {
	if p.released {
		return nil
	}
	err := p.memory.status.Write(ctx, p.client, p.release)
	if err != nil {
		// The next reconcile starts from the old status, which does not have this history.
		p.memory.historyOf = storage.Header{}
	}
	return err
}
