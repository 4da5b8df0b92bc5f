package diff

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/skeg-dev/skeg/internal/kube/manifest"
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
		before := difference.Before
		after := difference.After
		if p.isSecretData(difference.Path) {
			before = hidden(before)
			after = hidden(after)
		} else {
			before, after = hideBoth(p.Secrets, p.Secrets.Holds, lastName(difference.Path), before, after)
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
		case element.Key != nil && p.Secrets.Text(text) == text && slices.ContainsFunc(*element.Key, p.reachesItemKey):
			text = "[" + plan.Hidden + "]"
		case element.Key != nil || element.Value != nil:
			text = p.Secrets.Text(text)
		}
		shown += text
	}
	return shown
}

func (p Presenter) reachesItemKey(key value.Field) bool {
	return p.Secrets.Reaches(key.Name, fmt.Sprint(key.Value.Unstructured()))
}

// lastName returns the name of the field at a path, or of the list that it is an item of.
func lastName(path Path) string {
	for _, element := range slices.Backward(path) {
		if element.FieldName != nil {
			return *element.FieldName
		}
	}
	return ""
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
	return hideBoth(secrets, isSecret, "", before, after)
}

// hideBoth also hides what stands opposite a secret: it may be an older secret, or one set by hand, that skeg does not know.
// What replaces something that was only made from a secret may show, since it has been traced itself.
func hideBoth(secrets *redact.Redactor, holds func(string) bool, name string, before, after any) (shownBefore, shownAfter any) {
	isKnown := func(_, text string) bool { return !redact.IsCommonplace(text) && holds(text) }
	isSecret := func(name, text string) bool { return secrets.Reaches(name, text) || isKnown(name, text) }
	return hider{isSecret, isSecret, secrets.ReachesKey}.hide(name, before, after),
		hider{isSecret, isKnown, secrets.ReachesKey}.hide(name, after, before)
}

// hider judges a value, the one opposite it, and a map's key.
type hider struct {
	own, opposite func(name, text string) bool
	key           func(string) bool
}

// hide returns the value of a field without its secrets.
func (h hider) hide(field string, value, opposite any) any {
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
			shown[shownName] = h.hide(name, value[name], counterpart[name])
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
			shown[i] = h.hide(field, item, facing)
		}
		return shown
	}
	if h.own(field, fmt.Sprint(value)) || (opposite != nil && h.opposite(field, fmt.Sprint(opposite))) {
		return plan.Hidden
	}
	return value
}
