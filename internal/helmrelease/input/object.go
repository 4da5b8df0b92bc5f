package input

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// object is a document, or an item of a List.
type object struct {
	doc yamltext.Document
	// at is where the object lies in doc.
	at        yamltext.Path
	file, dir string
}

func (o object) fields() map[string]any {
	value, _ := o.at.Lookup(o.doc.Value)
	fields, _ := value.(map[string]any)
	return fields
}

// text returns the string under the given keys, or "".
func (o object) text(keys ...string) string {
	value, _ := pathOf(keys...).Lookup(o.fields())
	s, _ := value.(string)
	return s
}

func pathOf(keys ...string) yamltext.Path {
	var path yamltext.Path
	for _, key := range keys {
		path = path.Key(key)
	}
	return path
}

func (o object) line(path yamltext.Path) int {
	return o.doc.Line(slices.Concat(o.at, path))
}

func (o object) place(path yamltext.Path) string {
	return yamltext.Place(o.file, o.line(path))
}

// surprises returns those inside the object, with paths that start at it.
func (o object) surprises() []yamltext.Surprise {
	var found []yamltext.Surprise
	for _, s := range o.doc.Surprises {
		if s.Path.HasPrefix(o.at) {
			s.Path = s.Path[len(o.at):]
			found = append(found, s)
		}
	}
	return found
}

func (l *loader) reject(o object, path yamltext.Path, format string, args ...any) {
	l.errs = append(l.errs, fmt.Errorf("%s: %s", o.place(path), fmt.Sprintf(format, args...)))
}

func (l *loader) warn(code, id, message, remedy string) {
	l.set.Findings = append(l.set.Findings, plan.Finding{
		Code: code, Severity: plan.SeverityWarning, Object: id, Message: message, Remedy: remedy,
	})
}

func (l *loader) namespace(o object) string {
	return cmp.Or(o.text("metadata", "namespace"), l.opts.Namespace)
}

func (l *loader) id(o object) string {
	return o.text("kind") + "/" + l.namespace(o) + "/" + o.text("metadata", "name")
}

// add takes the kinds that skeg reads and leaves the others alone.
func (l *loader) add(o object, mustBeObject bool) {
	apiVersion := o.text("apiVersion")
	kind := o.text("kind")
	items, hasItems := o.fields()["items"].([]any)
	switch {
	case slices.ContainsFunc(o.surprises(), repeatsKind):
		l.reject(o, pathOf("kind"), "kind is set twice; put a line with --- between two objects")
	case hasItems && strings.HasSuffix(kind, "List"):
		for i := range items {
			l.add(o.item(i), true)
		}
	case l.opts.Raw && apiVersion != "" && kind != "":
		l.set.Objects = append(l.set.Objects, Object{Fields: o.fields(), File: o.file, Line: o.line(nil), Surprises: o.surprises()})
	case o.meantAsBundle() && (apiVersion != "" || l.opts.BundleSource):
		l.addBundle(o)
	case o.meantAsRelease():
		l.addRelease(o)
	case apiVersion == "v1" && (kind == "Secret" || kind == "ConfigMap"):
		l.addData(o)
	case mustBeObject && (apiVersion == "" || kind == ""):
		l.reject(o, nil, "this document lacks apiVersion or kind; name a values file in a HelmRelease's spec.valuesFrom, as fileRef")
	}
}

func repeatsKind(s yamltext.Surprise) bool {
	return s.Code == finding.YAMLDuplicateKey && s.Path.String() == "kind"
}

// item returns an item of a List. The API server leaves the type out of the items of a SecretList and its like.
func (o object) item(i int) object {
	item := o
	item.at = o.at.Key("items").Index(i)
	if fields := item.fields(); fields != nil && fields["kind"] == nil && fields["apiVersion"] == nil {
		fields["apiVersion"] = o.text("apiVersion")
		fields["kind"] = strings.TrimSuffix(o.text("kind"), "List")
	}
	return item
}

// encrypted reports whether SOPS encrypted the object.
func (o object) encrypted() bool {
	if o.text("sops", "mac") != "" {
		return true
	}
	// A kustomize patch or a hand edit may have dropped the sops field.
	for _, field := range []string{"data", "stringData", "binaryData"} {
		entries, _ := o.fields()[field].(map[string]any)
		for _, entry := range entries {
			if s, ok := entry.(string); ok && strings.HasPrefix(s, "ENC[AES256_GCM,") {
				return true
			}
		}
	}
	return false
}
