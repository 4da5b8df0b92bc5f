package engine

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/renderjob"
	"github.com/skeg-dev/skeg/internal/engine/secrecy"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/engine/traceinput"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	// newRevision names the trace of this plan's render. Those of stored revisions go by their content.
	newRevision = "new"
	// Traces share a Secret with the held values, which must always fit. A revision whose trace does not is judged by its words.
	storedTraceBytes = 256 << 10
	// A tool that retries for ever leaves thousands of failed revisions, all alike.
	failuresRead = 20
)

// learnRender judges the stored revisions again, now that the declaration is known, and has the render's trace stored.
func (p *planner) learnRender(ctx context.Context, number int, t target, result *renderjob.Result) error {
	failed, err := p.untracedFailures(ctx)
	if err != nil {
		return err
	}
	documents := traceinput.Documents(t.contents, result.Output.Notes)
	next := &secrecy.Render{Documents: documents, Secrets: result.Output.Secrets, Known: &redact.Redactor{}}
	next.Known.Learn(newRevision, result.Trace)
	declared := sets.New(values.Texts(result.Values)...).Delete(values.SecretsAt(result.Values, result.SecretPaths)...)
	for _, stored := range slices.Compact(append(failed, p.stored.Latest, p.stored.Deployed)) {
		if stored != nil {
			p.secrets.Learn(stored.Secrecy.Content, p.storedSecrets().TraceOf(stored, declared, next))
		}
	}
	if live := p.stored.Live(); live != nil {
		secret := secrecy.Undeclared(live, declared)
		for i, change := range result.ValueChanges {
			result.ValueChanges[i].Before = values.HideTexts(change.Before, secret)
		}
	}
	content := storage.ContentDigest(t.text, result.Output.Notes)
	p.state.Traces = p.tracesWith(storage.Trace{Revision: number, Content: content, Reached: result.Trace})
	return nil
}

// untracedFailures returns the revisions between the deployed and the last one that have no trace, as when helm made them.
// What they wrote may still be live.
func (p *planner) untracedFailures(ctx context.Context) (failed []*storage.Revision, err error) {
	for _, header := range slices.Backward(p.stored.Headers) {
		if p.stored.Deployed != nil && header.Revision <= p.stored.Deployed.Revision || len(failed) == failuresRead {
			break
		}
		traced := slices.ContainsFunc(p.stored.State.Traces, func(trace storage.Trace) bool { return trace.Revision == header.Revision })
		if header.Revision == p.result.BaseRevision || traced && header.AttemptID != "" {
			continue
		}
		stored, err := p.stored.Revision(ctx, header)
		switch {
		case err == nil:
			failed = append(failed, stored)
		case cluster.IsTransient(err):
			// A record that is gone or damaged must not hold up the revision that leaves it behind.
			return nil, err
		}
	}
	return failed, nil
}

// learnFailures is for a plan that compares with live objects and makes no render.
func (p *planner) learnFailures(ctx context.Context) error {
	failed, err := p.untracedFailures(ctx)
	for _, stored := range failed {
		p.storedSecrets().LearnRevision(p.secrets, stored)
	}
	return err
}

// tracesWith returns the traces to store: the newest, and as many as fit of those whose revisions are still kept.
func (p *planner) tracesWith(newest storage.Trace) (kept []storage.Trace) {
	candidates := []storage.Trace{newest}
	for _, stored := range []*storage.Revision{p.stored.Latest, p.stored.Deployed} {
		if stored == nil {
			continue
		}
		// A rollback's trace outlives the revision that it copies.
		if trace, traced := p.stored.State.TraceOf(stored.Secrecy.Content); traced {
			candidates = append(candidates, storage.Trace{Revision: stored.Revision, Content: stored.Secrecy.Content, Reached: trace})
		}
	}
	for _, stored := range p.stored.State.Traces {
		if slices.ContainsFunc(p.stored.Headers, func(header storage.Header) bool { return header.Revision == stored.Revision }) {
			candidates = append(candidates, stored)
		}
	}
	seen := sets.New[string]()
	room := storedTraceBytes
	for _, trace := range candidates {
		if size := len(trace.Content) + trace.Reached.Size(); !seen.Has(trace.Content) && size <= room {
			kept = append(kept, trace)
			room = room - size
		}
		seen.Insert(trace.Content)
	}
	return kept
}
