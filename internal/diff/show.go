package diff

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skeg-dev/skeg/internal/manifest"
	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// Presenter turns one object's differences into what a plan may show.
type Presenter struct {
	Object manifest.ID
	// Owners are those of the live object.
	Owners Owners
	// Unknown lists the fields whose value is drawn anew at each render.
	Unknown []Path
	Secrets *redact.Redactor
}

// Show hides secrets and values that are still to be generated.
func (p Presenter) Show(differences []Difference) []plan.Field {
	fields := make([]plan.Field, len(differences))
	for i, difference := range differences {
		before, after := difference.Before, difference.After
		if p.isSecretData(difference.Path) {
			before, after = hidden(before), hidden(after)
		} else {
			before, after = hideBoth(p.Secrets, p.Secrets.Holds, before, after)
		}
		if after != nil && !difference.Reordered && slices.ContainsFunc(p.Unknown, difference.Path.Overlaps) {
			after = plan.KnownAfterApply
		}
		fields[i] = plan.Field{Path: p.showPath(difference.Path), Before: before, After: after, Manager: p.Owners.Other(difference.Path)}
	}
	return fields
}

// showPath hides a secret in the key of a map, or in that of a list's item, such as the address of a host alias.
func (p Presenter) showPath(path Path) string {
	var shown string
	for _, element := range path {
		text := Path{element}.String()
		switch {
		case element.FieldName != nil && p.Secrets.ReachesKey(*element.FieldName):
			text = "[" + plan.Hidden + "]"
		case element.Key != nil || element.Value != nil:
			text = p.Secrets.Text(text)
		}
		shown += text
	}
	return shown
}

func (p Presenter) isSecretData(path Path) bool {
	// kubectl's annotation is a copy of the whole object.
	lastApplied := Fields("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	return p.Object.IsCore("Secret") &&
		(path.Within(Fields("data")) || path.Within(Fields("stringData")) || path.Within(lastApplied))
}

func hidden(value any) any {
	if value == nil {
		return nil
	}
	return plan.Hidden
}

// HideParts hides a chart value that holds a secret or is part of one, as a password is of a connection string.
func HideParts(secrets *redact.Redactor, before, after any) (shownBefore, shownAfter any) {
	isSecret := func(text string) bool { return secrets.Holds(text) || secrets.IsPart(text) }
	return hideBoth(secrets, isSecret, before, after)
}

// hideBoth also hides what stands opposite a secret: it may be an older secret, or one set by hand, that skeg does not know.
// What replaces something that was only made from a secret may show, since it has been traced itself.
func hideBoth(secrets *redact.Redactor, holds func(string) bool, before, after any) (shownBefore, shownAfter any) {
	isSecret := func(text string) bool { return secrets.Reaches(text) || holds(text) }
	return hider{isSecret, isSecret, secrets.ReachesKey}.hide(before, after), hider{isSecret, holds, secrets.ReachesKey}.hide(after, before)
}

// hider judges a value, the one opposite it, and a map's key.
type hider struct{ own, opposite, key func(string) bool }

// hide returns value without its secrets.
func (h hider) hide(value, opposite any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		counterpart, _ := opposite.(map[string]any)
		shown := make(map[string]any, len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			shownName := name
			if h.key(name) {
				shownName = fmt.Sprintf("%s %d", plan.Hidden, len(shown)+1)
			}
			shown[shownName] = h.hide(value[name], counterpart[name])
		}
		return shown
	case []any:
		counterpart, _ := opposite.([]any)
		shown := make([]any, len(value))
		for i, item := range value {
			var facing any
			if i < len(counterpart) {
				facing = counterpart[i]
			}
			shown[i] = h.hide(item, facing)
		}
		return shown
	}
	if h.own(fmt.Sprint(value)) || (opposite != nil && h.opposite(fmt.Sprint(opposite))) {
		return plan.Hidden
	}
	return value
}
