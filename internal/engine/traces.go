package engine

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/engine/traceinput"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	// newRevision names the trace of this plan's render. Those of stored revisions go by their content.
	newRevision = "new"
	// Traces share a Secret with the held values, which must always fit. A revision whose trace does not is judged by its words.
	storedTraceBytes = 256 << 10
	// A shorter value, such as a count of replicas, is no secret merely because helm was given it.
	shortestForeignSecret = 3
	// A tool that retries for ever leaves thousands of failed revisions, all alike.
	failuresRead = 20
)

// learnTracesSinceDeployed covers the revisions that failed, whose fields may still be live.
func (p *planner) learnTracesSinceDeployed() {
	for _, stored := range p.stored.State.Traces {
		if p.stored.Deployed == nil || stored.Revision > p.stored.Deployed.Revision {
			p.secrets.Learn(stored.Content, stored.Reached)
		}
	}
}

// declaredInline returns the texts in spec.values, which is all that the declaration shows without its sources being read.
func (p *planner) declaredInline() sets.Set[string] {
	var inline any
	if data, err := json.Marshal(p.release.Spec.Values); err != nil || json.Unmarshal(data, &inline) != nil {
		return nil
	}
	return sets.New(values.Texts(inline)...)
}

// undeclared returns, in order, the values of a foreign revision that neither the declaration nor the chart shows.
func undeclared(stored *storage.Revision, declared sets.Set[string]) []string {
	if !stored.Secrecy.Foreign {
		return nil
	}
	return slices.DeleteFunc(values.Texts(stored.Values), func(text string) bool {
		return len(text) < shortestForeignSecret || declared.Has(text) || stored.Secrecy.Defaults.Has(text)
	})
}

// tracerFor returns a tracer that knows what was secret and what was public when a revision was rendered.
func (p *planner) tracerFor(stored *storage.Revision, declared sets.Set[string]) *redact.Tracer {
	given := slices.Concat(
		undeclared(stored, declared), values.SecretsAt(stored.Values, p.secretPaths(stored)), values.Texts(redact.Suspects(stored.Values)),
	)
	tracer := &redact.Tracer{
		Public: redact.Vocabulary{}, Partial: stored.Secrecy.Partial,
		Secrets: slices.Concat(given, p.held.Secrets(), p.stored.State.Secrets),
	}
	maps.Copy(tracer.Public, stored.Secrecy.Public)
	slices.Sort(given)
	tracer.Public.AddValues(values.HideTexts(stored.Values, given))
	return tracer
}

// traceOf returns what secrets became in a stored revision. Without a stored trace that is every field with a word
// that has no public source. next is the render that is to replace the revision, if there is one.
func (p *planner) traceOf(stored *storage.Revision, declared sets.Set[string], next *rendered) redact.Trace {
	trace, traced := p.stored.State.TraceOf(stored.Secrecy.Content)
	if traced && !stored.Secrecy.Foreign {
		return trace
	}
	tracer := p.tracerFor(stored, declared)
	if next != nil {
		tracer.Secrets = append(tracer.Secrets, next.secrets...)
	}
	if len(tracer.Secrets) == 0 {
		return trace
	}
	for _, object := range stored.Contents.All() {
		tracer.Public.Add(object.GetName(), object.GetNamespace(), object.Source)
	}
	if next != nil {
		// What the stored revision was suspected of must not count against the new one.
		tracer.Publish(next.documents, next.known)
	}
	tracer.Verbatim(undeclared(stored, declared)...)
	if !traced {
		tracer.Guess(traceinput.Documents(stored.Contents, stored.Info.Notes))
	}
	return tracer.Trace().With(trace)
}

// rendered is what a new render tells of the secrets of the revisions before it.
type rendered struct {
	documents []redact.Document
	// secrets were generated or looked up, as they may have been before.
	secrets []string
	// known has only the render's own secrets.
	known *redact.Redactor
}

// learnRender judges the stored revisions again, now that the declaration is known, and has the render's trace stored.
func (p *planner) learnRender(ctx context.Context, number int, t target, result *renderResult) error {
	failed, err := p.untracedFailures(ctx)
	if err != nil {
		return err
	}
	documents := traceinput.Documents(t.contents, result.Output.Notes)
	next := &rendered{documents: documents, secrets: result.Output.Secrets, known: &redact.Redactor{}}
	next.known.Learn(newRevision, result.Trace)
	declared := sets.New(values.Texts(result.Values)...).Delete(values.SecretsAt(result.Values, result.SecretPaths)...)
	for _, stored := range slices.Compact(append(failed, p.stored.Latest, p.stored.Deployed)) {
		if stored != nil {
			p.secrets.Learn(stored.Secrecy.Content, p.traceOf(stored, declared, next))
		}
	}
	if live := p.stored.Live(); live != nil {
		secret := undeclared(live, declared)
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
		p.learnRevision(stored)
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

// describe hides secrets in a description that helm wrote, which may quote what the server refused.
func (p *planner) describe(stored *storage.Revision) string {
	description := stored.Info.Description
	if stored.AttemptID != "" {
		return description
	}
	if stored.MayQuoteFields() {
		description = p.hideQuotedFields(stored, description)
	}
	return p.secrets.Text(description)
}

// hideQuotedFields judges a revision by itself, since the plan knows the secrets of the latest ones only.
func (p *planner) hideQuotedFields(stored *storage.Revision, text string) string {
	declared := p.declaredInline()
	tracer := p.tracerFor(stored, declared)
	if len(tracer.Secrets) == 0 {
		return text
	}
	parser := manifest.Parser{ClusterWide: p.apis.ClusterWide}
	if contents, err := parser.Contents(p.owner, stored.Text); err == nil {
		tracer.Guess(traceinput.Documents(contents, ""))
	} else {
		tracer.Guess([]redact.Document{{Content: stored.Text.String()}})
	}
	tracer.Verbatim(undeclared(stored, declared)...)
	own := &redact.Redactor{}
	own.Learn(stored.Secrecy.Content, tracer.Trace())
	return own.Text(text)
}
