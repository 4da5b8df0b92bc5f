package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/skeg-dev/skeg/internal/chart/values"
	"github.com/skeg-dev/skeg/internal/engine/storage"
	"github.com/skeg-dev/skeg/internal/kube/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
)

// secrecy is what a record tells of its own secrets, kept because a revision drops the record's chart.
type secrecy struct {
	// content is the digest by which the revision's trace is stored.
	content string
	// foreign says that the values do not come from a declaration, so that any of them may be secret.
	foreign bool
	// The rest is set for a revision that is foreign or has no trace. Records hold no subcharts, so public is partial if it had any.
	public   redact.Vocabulary
	partial  bool
	defaults sets.Set[string]
}

func contentDigest(text manifest.Text, notes string) string {
	sum := sha256.Sum256([]byte(text.String() + notes))
	return hex.EncodeToString(sum[:16])
}

func (p *planner) secrecyOf(header storage.Header, record *storage.Record) secrecy {
	text := manifest.Text{Manifest: record.Manifest, Hooks: record.Hooks}
	s := secrecy{content: contentDigest(text, record.Info.Notes)}
	_, traced := p.storedTrace(s.content)
	s.foreign = header.AttemptID == "" || !traced && record.Info.RollbackRevision != 0
	if traced && !s.foreign {
		return s
	}
	s.public = chartWords(record.Chart).Within(text.String() + "\n" + record.Info.Notes)
	s.public.Add(record.Name, record.Namespace)
	s.partial = len(record.Chart.Templates) == 0 || strings.Contains(text.String(), "/charts/") || len(record.Chart.Metadata.Dependencies) > 0
	s.defaults = sets.New(values.Texts(record.Chart.Values)...)
	return s
}

func (p *planner) storedTrace(content string) (redact.Trace, bool) {
	for _, stored := range p.stored.State.Traces {
		if stored.Content == content {
			return stored.Reached, true
		}
	}
	return redact.Trace{}, false
}
