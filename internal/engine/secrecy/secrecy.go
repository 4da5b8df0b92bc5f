// Package secrecy tells which text in a release's stored revisions is secret, without a render. It reads nothing.
package secrecy

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/engine/traceinput"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

const (
	// Shorter data in a Secret, such as a port or a user name, would hide half of every plan.
	secretDataLength = 6
	// A shorter value, such as a count of replicas, is no secret merely because helm was given it.
	shortestForeignSecret = 3
)

// Stored judges the revisions of one release.
type Stored struct {
	Release *storage.Release
	// Held are the release's generated values.
	Held stablevalues.Table
	// Spec is the declaration, whose inline values are public.
	Spec v1.HelmReleaseSpec
}

// Paths returns the paths of a revision's values that are secret.
func (s Stored) Paths(revision *storage.Revision) []string {
	if inputs := s.Release.InputsOf(revision.Header); inputs.FromDeclaration() {
		return inputs.SecretPaths
	}
	return s.Release.State.SecretPaths
}

// Learn learns all that is secret in the state and in the latest and the deployed revision.
func (s Stored) Learn(secrets *redact.Redactor) {
	secrets.Add(s.Held.Secrets()...)
	secrets.Add(s.Release.State.Secrets...)
	s.learnTracesSinceDeployed(secrets)
	for _, revision := range slices.Compact([]*storage.Revision{s.Release.Latest, s.Release.Deployed}) {
		if revision != nil {
			s.LearnRevision(secrets, revision)
		}
	}
}

// LearnRevision learns the secrets of a stored revision, and what they became.
func (s Stored) LearnRevision(secrets *redact.Redactor, revision *storage.Revision) {
	secrets.Add(values.SecretsAt(revision.Values, s.Paths(revision))...)
	LearnSecretData(secrets, revision.Contents)
	secrets.Learn(revision.Secrecy.Content, s.TraceOf(revision, s.declaredInline(), nil))
}

// LearnSecretData learns the data of the Secrets among some objects.
func LearnSecretData(secrets *redact.Redactor, contents *manifest.Contents) {
	for _, object := range contents.All() {
		secrets.Add(slices.DeleteFunc(object.SecretValues(), func(value string) bool { return len(value) < secretDataLength })...)
	}
}

// learnTracesSinceDeployed covers the revisions that failed, whose fields may still be live.
func (s Stored) learnTracesSinceDeployed(secrets *redact.Redactor) {
	for _, trace := range s.Release.State.Traces {
		if s.Release.Deployed == nil || trace.Revision > s.Release.Deployed.Revision {
			secrets.Learn(trace.Content, trace.Reached)
		}
	}
}

// declaredInline returns the texts in spec.values, which is all that the declaration shows without its sources being read.
func (s Stored) declaredInline() sets.Set[string] {
	var inline any
	if data, err := json.Marshal(s.Spec.Values); err != nil || json.Unmarshal(data, &inline) != nil {
		return nil
	}
	return sets.New(values.Texts(inline)...)
}

// Undeclared returns, in order, the values of a foreign revision that neither the declaration nor the chart shows.
func Undeclared(revision *storage.Revision, declared sets.Set[string]) []string {
	if !revision.Secrecy.Foreign {
		return nil
	}
	return slices.DeleteFunc(values.Texts(revision.Values), func(text string) bool {
		return len(text) < shortestForeignSecret || declared.Has(text) || revision.Secrecy.Defaults.Has(text)
	})
}

// tracerFor returns a tracer that knows what was secret and what was public when a revision was rendered.
func (s Stored) tracerFor(revision *storage.Revision, declared sets.Set[string]) *redact.Tracer {
	given := slices.Concat(
		Undeclared(revision, declared), values.SecretsAt(revision.Values, s.Paths(revision)), values.Texts(redact.Suspects(revision.Values)),
	)
	tracer := &redact.Tracer{
		Public: redact.Vocabulary{}, Partial: revision.Secrecy.Partial,
		Secrets: slices.Concat(given, s.Held.Secrets(), s.Release.State.Secrets),
	}
	maps.Copy(tracer.Public, revision.Secrecy.Public)
	slices.Sort(given)
	tracer.Public.AddValues(values.HideTexts(revision.Values, given))
	return tracer
}

// TraceOf returns what secrets became in a stored revision. Without a stored trace that is every field with a word
// that has no public source. next is the render that is to replace the revision, if there is one.
func (s Stored) TraceOf(revision *storage.Revision, declared sets.Set[string], next *Render) redact.Trace {
	trace, traced := s.Release.State.TraceOf(revision.Secrecy.Content)
	if traced && !revision.Secrecy.Foreign {
		return trace
	}
	tracer := s.tracerFor(revision, declared)
	if next != nil {
		tracer.Secrets = append(tracer.Secrets, next.Secrets...)
	}
	if len(tracer.Secrets) == 0 {
		return trace
	}
	for _, object := range revision.Contents.All() {
		tracer.Public.Add(object.GetName(), object.GetNamespace(), object.Source)
	}
	if next != nil {
		// What the stored revision was suspected of must not count against the new one.
		tracer.Publish(next.Documents, next.Known)
	}
	tracer.Verbatim(Undeclared(revision, declared)...)
	if !traced {
		tracer.Guess(traceinput.Documents(revision.Contents, revision.Info.Notes))
	}
	return tracer.Trace().With(trace)
}

// Render is what a new render tells of the secrets of the revisions before it.
type Render struct {
	Documents []redact.Document
	// Secrets were generated or looked up, as they may have been before.
	Secrets []string
	// Known has only the render's own secrets.
	Known *redact.Redactor
}

// Description returns a revision's description. One that helm wrote may quote what the server refused, so secrets are hidden in it.
func (s Stored) Description(secrets *redact.Redactor, revision *storage.Revision, parser manifest.Parser, owner manifest.Release) string {
	description := revision.Info.Description
	if revision.AttemptID != "" {
		return description
	}
	if revision.MayQuoteFields() {
		description = s.hideQuotedFields(revision, parser, owner)
	}
	return secrets.Text(description)
}

// hideQuotedFields judges a revision by itself, since [Stored.Learn] covers only the latest ones.
func (s Stored) hideQuotedFields(revision *storage.Revision, parser manifest.Parser, owner manifest.Release) string {
	text := revision.Info.Description
	declared := s.declaredInline()
	tracer := s.tracerFor(revision, declared)
	if len(tracer.Secrets) == 0 {
		return text
	}
	if contents, err := parser.Contents(owner, revision.Text); err == nil {
		tracer.Guess(traceinput.Documents(contents, ""))
	} else {
		tracer.Guess([]redact.Document{{Content: revision.Text.String()}})
	}
	tracer.Verbatim(Undeclared(revision, declared)...)
	own := &redact.Redactor{}
	own.Learn(revision.Secrecy.Content, tracer.Trace())
	return own.Text(text)
}
