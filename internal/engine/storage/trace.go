package storage

import "github.com/skeg-dev/skeg/internal/redact"

// Trace is what secrets became in one revision.
type Trace struct {
	Revision int `json:"revision"`
	// Content is a digest of the manifest, hooks and notes, by which a rollback's copy of them finds the trace too.
	Content string       `json:"content"`
	Reached redact.Trace `json:"reached,omitzero"`
}
