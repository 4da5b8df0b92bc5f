package stablevalues

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Type is the sort of a generated value.
type Type string

// Types.
const (
	TypeRandom      Type = "random value"
	TypeKey         Type = "private key"
	TypeCA          Type = "certificate authority"
	TypeCertificate Type = "certificate"
	TypeHash        Type = "password hash"
	TypeCiphertext  Type = "encrypted text"
	TypeTime        Type = "time"
)

// State says what became of a held value.
type State string

// States.
const (
	StateInUse State = "in use"
	// StateUnused is a value whose destination is not rendered now. It returns when that does.
	StateUnused State = "unused"
	// StateKeptByChart is a value that the chart now reads back through lookup.
	StateKeptByChart State = "kept by the chart"
)

// Destination is a field in which a value ends up. A "*" in Name or Key stands for a generated part.
type Destination struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Key is a key of a Secret or ConfigMap, or else a path such as .spec.caBundle.
	Key string `json:"key"`
	// Which tells apart the objects that a masked Name fits: the digest of a field that only one has, or else "#" and its rank.
	Which string `json:"which,omitempty"`
}

// Object returns Kind/namespace/name, or Kind/name for an object outside namespaces.
func (d Destination) Object() string {
	if d.Namespace == "" {
		return d.Kind + "/" + d.Name
	}
	return d.Kind + "/" + d.Namespace + "/" + d.Name
}

func (d Destination) String() string { return d.Object() + " " + d.Key }

// Entry describes one held value, without its content.
type Entry struct {
	Type         Type          `json:"sort"`
	State        State         `json:"state"`
	Destinations []Destination `json:"destinations"`
	// Created is when skeg drew or recovered the value, or when the certificate was issued.
	Created time.Time `json:"created"`
	// Expires is set for certificates.
	Expires time.Time `json:"expires,omitzero"`
	// RenewAt is set for certificates that skeg will renew.
	RenewAt time.Time `json:"renewAt,omitzero"`
}

// Entries describes the held values that have a destination, in the order of those.
func (t Table) Entries() []Entry { return entries(t.records) }

func entries(records []record) []Entry {
	var list []Entry
	for _, r := range records {
		life, _ := r.life()
		entry := Entry{
			Type: r.Type, State: cmp.Or(r.State, StateInUse), Destinations: r.destinations(),
			Created: r.Created, Expires: life.NotAfter, RenewAt: r.renewAt(),
		}
		if len(entry.Destinations) > 0 && r.Request != requestFound {
			list = append(list, entry)
		}
	}
	slices.SortStableFunc(list, func(a, b Entry) int {
		return compareDestinations(a.Destinations[0], b.Destinations[0])
	})
	return list
}

// Selection picks held values by destination. An empty field matches all, and Kind ignores case.
type Selection struct{ Kind, Namespace, Name, Key string }

func (s *Selection) matches(d Destination) bool {
	return s != nil &&
		(s.Kind == "" || strings.EqualFold(s.Kind, d.Kind)) &&
		(s.Namespace == "" || s.Namespace == d.Namespace) &&
		(s.Name == "" || matchesMasked(d.Name, s.Name)) &&
		(s.Key == "" || matchesMasked(d.Key, s.Key))
}

func (s *Selection) picks(r record) bool { return slices.ContainsFunc(r.destinations(), s.matches) }

// picksAll reports whether the selection also covers the values that show in no field.
func (s *Selection) picksAll() bool { return s != nil && *s == Selection{} }

// NoMatchError says that a [Selection] picks no held value.
type NoMatchError struct {
	Held []Entry
}

func (e *NoMatchError) Error() string {
	if len(e.Held) == 0 {
		return "nothing to rotate: the release holds no generated value"
	}
	var message strings.Builder
	message.WriteString("nothing to rotate: no held value has that destination; the release holds:")
	for _, entry := range e.Held {
		for _, d := range entry.Destinations {
			fmt.Fprintf(&message, "\n  %s (%s)", d, entry.Type)
		}
	}
	return message.String()
}

// matchesMasked reports whether text is masked with a word in place of each "*".
func matchesMasked(masked, text string) bool {
	if masked == text || !strings.Contains(masked, "*") {
		return masked == text
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(masked), `\*`, `[A-Za-z0-9]+`)
	matched, err := regexp.MatchString("^"+pattern+"$", text)
	return err == nil && matched
}

func compareDestinations(a, b Destination) int { return cmp.Compare(a.String(), b.String()) }
