package storage

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/traceinput"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// Secrecy is what is needed from a record's chart to tell secret text from public, since a [Revision] drops the chart.
type Secrecy struct {
	// Content is the digest by which the revision's trace is stored.
	Content string
	// Foreign says that the values do not come from a declaration, so that any of them may be secret.
	Foreign bool

	// The rest is set for a revision that is foreign or has no trace.

	// Public has the words that the chart prints by itself.
	Public redact.Vocabulary
	// Partial says that Public lacks words, as it does for a chart with subcharts, which no record holds.
	Partial bool
	// Defaults are the texts in the chart's own values.
	Defaults sets.Set[string]
}

// ContentDigest returns the [Trace.Content] of a revision.
func ContentDigest(text manifest.Text, notes string) string {
	sum := sha256.Sum256([]byte(text.String() + notes))
	return hex.EncodeToString(sum[:16])
}

func (s State) secrecyOf(header Header, record *Record) Secrecy {
	text := manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks}
	secrecy := Secrecy{Content: ContentDigest(text, record.Info.Notes)}
	_, traced := s.TraceOf(secrecy.Content)
	secrecy.Foreign = header.AttemptID == "" || !traced && record.Info.RollbackRevision != 0
	if traced && !secrecy.Foreign {
		return secrecy
	}
	chart := record.Chart
	secrecy.Public = traceinput.ChartWords(chart).Within(text.String() + "\n" + record.Info.Notes)
	secrecy.Public.Add(record.Name, record.Namespace)
	secrecy.Partial = len(chart.Templates) == 0 || strings.Contains(text.String(), "/charts/") || len(chart.Metadata.Dependencies) > 0
	secrecy.Defaults = sets.New(values.Texts(chart.Values)...)
	return secrecy
}

// TraceOf returns the stored trace of the revisions with a [ContentDigest], if there is one.
func (s State) TraceOf(content string) (redact.Trace, bool) {
	for _, trace := range s.Traces {
		if trace.Content == content {
			return trace.Reached, true
		}
	}
	return redact.Trace{}, false
}
