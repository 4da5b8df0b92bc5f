package input

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// addData takes a Secret or a ConfigMap. It reads only what values and credentials need.
func (l *loader) addData(o object) {
	id := l.id(o)
	if o.encrypted() {
		l.warn(finding.EncryptedManifest, id, o.place(nil)+": the manifest is encrypted with SOPS and is left out, so the cluster's copy is used",
			"To plan with this copy, decrypt it: sops decrypt FILE | skeg plan -f - ...")
		return
	}
	meta := metav1.ObjectMeta{Name: o.text("metadata", "name"), Namespace: l.namespace(o)}
	if meta.Name == "" {
		return // Nothing can refer to it.
	}
	if first, twice := l.declared[id]; twice {
		l.warn(finding.DeclaredTwice, id, fmt.Sprintf("%s replaces the declaration at %s", o.place(nil), first), "Keep one of the two.")
	}
	l.declared[id] = o.place(nil)
	same := func(other metav1.ObjectMeta) bool {
		return other.Name == meta.Name && other.Namespace == meta.Namespace
	}

	if o.text("kind") == "ConfigMap" {
		l.checkFields(o, "data", "binaryData")
		configMap := corev1.ConfigMap{ObjectMeta: meta, Data: l.textEntries(o, "data"), BinaryData: l.base64Entries(o, "binaryData")}
		l.set.ConfigMaps = append(slices.DeleteFunc(l.set.ConfigMaps, func(c corev1.ConfigMap) bool { return same(c.ObjectMeta) }), configMap)
		return
	}
	l.checkFields(o, "data", "stringData", "type")
	secret := corev1.Secret{ObjectMeta: meta, Type: corev1.SecretType(o.text("type")), Data: l.base64Entries(o, "data")}
	for key, text := range l.textEntries(o, "stringData") {
		secret.Data[key] = []byte(text)
	}
	l.set.Secrets = append(slices.DeleteFunc(l.set.Secrets, func(s corev1.Secret) bool { return same(s.ObjectMeta) }), secret)
}

// checkFields catches a misspelt field, which would make the object look empty.
func (l *loader) checkFields(o object, known ...string) {
	for _, key := range slices.Sorted(maps.Keys(o.fields())) {
		if name, near := yamltext.Nearest(key, known, 2); near && name != key {
			l.reject(o, pathOf(key), "%s: unknown field; did you mean %s?", key, name)
		}
	}
}

func (l *loader) textEntries(o object, field string) map[string]string {
	entries, ok := o.fields()[field].(map[string]any)
	if !ok && o.fields()[field] != nil {
		l.reject(o, pathOf(field), "%s: must be a map", field)
	}
	out := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		text, ok := entries[key].(string)
		if !ok && entries[key] != nil {
			l.reject(o, pathOf(field, key), "%s: must be a string, not %s; quote it, or put | after the key", pathOf(field, key),
				describe(entries[key]))
		}
		out[key] = text
	}
	return out
}

func (l *loader) base64Entries(o object, field string) map[string][]byte {
	entries := l.textEntries(o, field)
	out := map[string][]byte{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		var err error
		if out[key], err = base64.StdEncoding.DecodeString(entries[key]); err != nil {
			l.reject(o, pathOf(field, key), "%s: is not base64; plain text goes under stringData in a Secret and under data in a ConfigMap",
				pathOf(field, key))
		}
	}
	return out
}

// Unread returns a warning for each Secret and ConfigMap of the set for which isRead is false.
func (s *Set) Unread(isRead func(kind, namespace, name string) bool) []plan.Finding {
	var findings []plan.Finding
	check := func(kind, namespace, name string) {
		if !isRead(kind, namespace, name) {
			findings = append(findings, plan.Finding{
				Code: finding.UnreadInput, Severity: plan.SeverityWarning, Object: kind + "/" + namespace + "/" + name,
				Message: "none of the chosen releases reads it, so it has no effect here",
				Remedy:  "Check its name and namespace. Global values are in the namespace that --operator-namespace names.",
			})
		}
	}
	for _, secret := range s.Secrets {
		check("Secret", secret.Namespace, secret.Name)
	}
	for _, configMap := range s.ConfigMaps {
		check("ConfigMap", configMap.Namespace, configMap.Name)
	}
	return findings
}
