// Package generated holds the passwords and certificates that charts make up.
package generated

import (
	"time"

	"github.com/skeg-dev/skeg/plan"
)

// Table is what is held for one release. The zero value holds nothing.
type Table struct{}

// Destination is a field in which a value lands.
type Destination struct{ Kind, Namespace, Name, Key string }

// Entry describes one held value, without its content.
type Entry struct {
	Sort         string
	Destinations []Destination
	Created      time.Time
	Expires      time.Time
}

// Selection picks held values by destination. An empty field matches all.
type Selection struct{ Kind, Namespace, Name, Key string }

func (t Table) IsZero() bool                          { return true }
func (t Table) Entries() []Entry                      { return nil }
func (t Table) Secrets() []string                     { return nil }
func (t Table) RenewAt() time.Time                    { return time.Time{} }
func (t Table) Findings(now time.Time) []plan.Finding { return nil }
