package stablevalues

import (
	"regexp"
	"slices"
	"strings"
)

// shortestPassword is the length from which a random value counts as a password wherever it ends up. Suffixes of names are shorter.
const shortestPassword = 12

var (
	passwordName = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|pwd|secret|token|key|salt|seed|pin|credentials?|auth)s?$`)
	timeName     = regexp.MustCompile(`(?i:time|timestamp|date|dated|changed|created|deployed|generated|expir[a-z]*|[-_.]at)$|[a-z]At$`)
	triggerName  = regexp.MustCompile(`(?i)restart|redeploy|reload|rollme|rollout|bust|checksum`)
	dateText     = regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d`)
)

// holdsPassword reports whether a generated text of that length is a credential where it ends up.
func (d Destination) holdsPassword(length int) bool {
	if d.Kind == "Job" || d.Kind == "Pod" || strings.HasPrefix(d.Key, ".metadata.") || isPodMetadata(d.Key) {
		return false
	}
	return d.Kind == kindSecret || length >= shortestPassword || passwordName.MatchString(d.fieldName())
}

// fieldName is the key or path, which for a variable ends in its name.
func (d Destination) fieldName() string { return strings.TrimSuffix(d.Key, "].value") }

// isTransient reports whether the object is a hook that is gone once it has served. The object may be nil.
func (o *object) isTransient() bool {
	hook := o.leaf(".metadata.annotations.helm.sh/hook")
	policy := o.leaf(".metadata.annotations.helm.sh/hook-delete-policy")
	return hook != nil && (strings.HasPrefix(hook.text, "test") || policy != nil && strings.Contains(policy.text, "hook-succeeded"))
}

// passwordOutput returns where the unit serves as a password, a token or a key, which something may have stored.
func (u *unit) passwordOutput() (outputField, bool) {
	i := slices.IndexFunc(u.outputs, func(l outputField) bool {
		if l.Indirect || l.object.isTransient() {
			return false
		}
		if u.sort == TypeTime {
			return l.holdsPassword(shortestPassword) && l.seedsPassword()
		}
		return (u.sort == TypeRandom || u.sort == TypeKey) && l.holdsPassword(len(u.calls)*len(u.calls[0].value.text))
	})
	if i < 0 || u.volatile() {
		return outputField{}, false
	}
	return u.outputs[i], true
}

func (u *unit) isPassword() bool {
	_, is := u.passwordOutput()
	return is
}

// seedsPassword tells a password that is made from the time from a note of when something happened.
func (l outputField) seedsPassword() bool {
	name := l.fieldName()
	if keys := keyPattern.FindAllString(label(l.fixed, l.offset), -1); len(keys) > 0 && !passwordName.MatchString(name) {
		name = keys[len(keys)-1]
	}
	start, end := lineAround(l.before.text, l.offset)
	dates := timeName.MatchString(name) || dateText.MatchString(l.before.text[start:end])
	return !triggerName.MatchString(name) && (passwordName.MatchString(name) || l.Kind == kindSecret && !dates)
}

// isBare reports whether the value is all that there is in the field.
func (l outputField) isBare() bool {
	return l.occurrence != nil && l.before.view(l.occurrence.level) == l.occurrence.text
}

// passwordPlaces lists where the record is a password, or was one earlier.
func (r record) passwordPlaces() []place {
	if r.Type != TypeRandom && r.Type != TypeKey && (r.Type != TypeTime || len(r.Derived) == 0) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Places), func(p place) bool {
		return p.Indirect || !p.holdsPassword(len(r.Value)+len(strings.Join(r.Pieces, "")))
	})
}

// marks lists the texts by which the record's value may show in a field.
func (t Table) marks(r record) []string {
	marks := append([]string{needle(r.Value)}, r.Derived...)
	for _, p := range t.pins {
		if r.Pinned && p.Kind == pinValue && p.concerns(r) {
			marks = append(marks, p.Text)
		}
	}
	return tidySecrets(marks)
}

// shows reports whether the field has the text, at any level of base64. The field may be nil.
func (l *leaf) shows(text string) bool {
	for level := range levels {
		if l != nil && strings.Contains(l.view(level), text) {
			return true
		}
	}
	return false
}

// shows reports whether any object has the text.
func (r *rendering) shows(text string) bool {
	return len(r.containing(text)) > 0 ||
		slices.ContainsFunc(r.payloadObjects(), func(o *object) bool {
			return slices.ContainsFunc(o.payload(), func(field *leaf) bool { return field.shows(text) })
		})
}

// payloadObjects returns the Secrets and ConfigMaps.
func (r *rendering) payloadObjects() []*object {
	var objects []*object
	for _, kind := range []string{kindSecret, kindConfigMap} {
		for _, found := range r.containing(kind) {
			if found.object.kind == kind {
				objects = append(objects, found.object)
			}
		}
	}
	return objects
}
