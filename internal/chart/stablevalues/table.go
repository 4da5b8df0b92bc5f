package stablevalues

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// tableVersion changes when an older skeg would misread the format.
const tableVersion = 1

// Table is what is held for one release. It is never changed once made. The zero value holds nothing.
// Its JSON form contains every held value and belongs in a Secret.
type Table struct {
	records []record
	pins    []pin
	// orders holds, by call site, the order of a map's keys where that is not alphabetical.
	orders map[string][]string
	// watched lists the certificates that the chart keeps through lookup.
	watched []watchedCertificate
	// restored is the part with passwords of a manifest that was rolled back to or uninstalled. Until the next render it wins over the
	// records.
	restored string
}

type storedTable struct {
	Version  int                  `json:"version"`
	Values   []record             `json:"values,omitempty"`
	Pins     []pin                `json:"pins,omitempty"`
	Orders   map[string][]string  `json:"orders,omitempty"`
	Watched  []watchedCertificate `json:"watched,omitempty"`
	Restored string               `json:"restored,omitempty"`
}

// record is one held value.
type record struct {
	Type Type `json:"sort"`
	// Request describes what the chart asked for, and is never secret.
	Request string `json:"request"`
	// Site names the call. It is used only where no destination shows.
	Site   string  `json:"site"`
	Places []place `json:"places,omitempty"`
	// State is empty for a value in use.
	State   State     `json:"state,omitempty"`
	Created time.Time `json:"created"`

	Value string `json:"value,omitempty"`
	// Pieces replaces Value when the chart draws a few characters at a time.
	Pieces []string `json:"pieces,omitempty"`
	// Derived lists what the chart makes of the value, for redaction.
	Derived []string `json:"derived,omitempty"`
	// Input is a digest of what the value was made from: a hashed password, or what surrounds a time.
	Input string `json:"input,omitempty"`

	// Pinned says that the real value is unknown, and that pins show what was made from it.
	Pinned bool `json:"pinned,omitempty"`
	// AsFound says that the value was in use although it is not of the length or alphabet that the chart asks for.
	AsFound bool `json:"asFound,omitempty"`
	// Since is the revision of the upgrade that drew a password.
	Since int `json:"since,omitempty"`
	// Replaced says that another password has taken the place of an unused one.
	Replaced bool `json:"replaced,omitempty"`

	// Key is a certificate's private key. With KeyLost it is only a filler.
	Key     string `json:"key,omitempty"`
	KeyLost bool   `json:"keyLost,omitempty"`
	Days    int    `json:"days,omitempty"`
	// NoRenewal says that the key that signed the certificate is lost.
	NoRenewal bool `json:"noRenewal,omitempty"`

	progress progress
}

// progress is what one Resolve knows about a record. It is not stored.
type progress struct {
	// doubted says that what is deployed wins over the record.
	doubted bool
	// drawn says that the value is new, and so unknown to a plan.
	drawn bool
	// keptKey says that a drawn certificate has the key of the one before.
	keptKey bool
	// missed says that something else is deployed where the value ends up.
	missed bool
	// uncertain says that the value could not be told from the others in its field.
	uncertain bool
	// edited says that the value was read from a live key that has another text in the stored manifest, and leftOver that it has none.
	edited, leftOver bool
	// disputed is a field that is deployed with another value than the rest of those in which the value ends up.
	disputed *Destination
	// changed says why an earlier value was replaced.
	changed string
}

// place is where a value ends up, down to its position within the field.
type place struct {
	Destination
	// Anchor is a digest of the words that lead up to the value, and Nth counts values with the same.
	Anchor string `json:"anchor,omitempty"`
	Nth    int    `json:"nth,omitempty"`
	// Position is a digest of the value's rank in the field, the number of values there and the first word of its line.
	Position string `json:"position,omitempty"`
	// Owner, Item and Trail are digests of the name of the list item around the value, of that item's
	// or block's fixed words, and of those that follow the value on its line.
	Owner string `json:"owner,omitempty"`
	Item  string `json:"item,omitempty"`
	Trail string `json:"trail,omitempty"`
	// Under, First and Last are digests of parts of the anchor: the headings, and the first and last key of the line.
	// First is empty on a line with several values.
	Under string `json:"under,omitempty"`
	First string `json:"first,omitempty"`
	Last  string `json:"last,omitempty"`
	// Indirect says that what this field has was made from the value, as a certificate is from its CA.
	Indirect bool `json:"indirect,omitempty"`
	// Former says that the value ended up here only in an earlier revision.
	Former bool `json:"former,omitempty"`
}

// IsZero reports whether there is nothing to store.
func (t Table) IsZero() bool {
	return len(t.records) == 0 && len(t.pins) == 0 && len(t.orders) == 0 && len(t.watched) == 0 && t.restored == ""
}

// MarshalJSON gives the stored form. Equal tables give equal bytes.
func (t Table) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedTable{
		Version: tableVersion, Values: t.records, Pins: t.pins, Orders: t.orders, Watched: t.watched, Restored: t.restored,
	})
}

// UnmarshalJSON reads the stored form, and refuses one that a newer skeg wrote.
func (t *Table) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var stored storedTable
	err := json.Unmarshal(data, &stored)
	if stored.Version > tableVersion {
		return fmt.Errorf("read held values: their format is version %d, and this skeg knows only %d; upgrade skeg", stored.Version, tableVersion)
	}
	if err != nil || stored.Version < 1 {
		// The decoder's own message may quote a value.
		return errors.New("read held values: the table is damaged; delete it, and skeg recovers the values from the release's manifest")
	}
	*t = Table{records: stored.Values, pins: stored.Pins, orders: stored.Orders, watched: stored.Watched, restored: stored.Restored}
	return nil
}

// MarshalBinary gives the stored form, for another process.
func (t Table) MarshalBinary() ([]byte, error) { return t.MarshalJSON() }

// UnmarshalBinary is the reverse of MarshalBinary.
func (t *Table) UnmarshalBinary(data []byte) error { return t.UnmarshalJSON(data) }

// String keeps the content out of anything that prints a table by accident.
func (t Table) String() string { return fmt.Sprintf("%d held values", len(t.records)) }

// shortestSecret is the length below which hiding a value would hide unrelated text instead.
const shortestSecret = 4

// Secrets lists the held values and what charts made of them, for redaction. Times are left out.
func (t Table) Secrets() []string {
	var secrets []string
	for _, r := range t.records {
		secrets = append(secrets, r.secrets()...)
	}
	for _, p := range t.pins {
		if p.Kind == pinValue {
			secrets = append(secrets, p.Text)
		}
	}
	return tidySecrets(secrets)
}

func (r record) secrets() []string {
	if r.Type == TypeTime {
		return r.Derived
	}
	return append([]string{r.Value, r.Key}, r.Derived...)
}

func tidySecrets(secrets []string) []string {
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < shortestSecret })
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// RenewAt returns the earliest moment at which a render renews a certificate, or zero if none will.
func (t Table) RenewAt() time.Time {
	var earliest time.Time
	for _, r := range t.records {
		if at := r.renewAt(); !at.IsZero() && (earliest.IsZero() || at.Before(earliest)) {
			earliest = at
		}
	}
	return earliest
}

func (r record) renewAt() time.Time {
	life, ok := r.life()
	if !ok || r.NoRenewal || r.State != "" || len(r.destinations()) == 0 || life.NotAfter.Sub(life.NotBefore) < time.Hour {
		return time.Time{}
	}
	return life.twoThirds()
}

func (r record) life() (lifetime, bool) {
	if r.Type != TypeCA && r.Type != TypeCertificate {
		return lifetime{}, false
	}
	cert, err := parseCertificate(r.Value)
	if err != nil {
		return lifetime{}, false
	}
	return lifetime{cert.NotBefore, cert.NotAfter}, true
}

// destinations lists where the value itself ends up, or else where what was made from it does.
func (r record) destinations() []Destination {
	var direct, indirect []Destination
	for _, p := range r.Places {
		switch {
		case p.Former:
		case p.Indirect:
			indirect = appendNew(indirect, p.Destination)
		default:
			direct = appendNew(direct, p.Destination)
		}
	}
	if len(direct) == 0 {
		return indirect
	}
	return direct
}

func appendNew[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}
