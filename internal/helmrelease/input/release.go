package input

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// meantAsRelease also accepts near misses, so that a typing mistake in the type cannot hide a release.
func (o object) meantAsRelease() bool {
	kind := o.text("kind")
	group, _, versioned := strings.Cut(o.text("apiVersion"), "/")
	if group == v1.GroupVersion.Group {
		_, near := yamltext.Nearest(kind, []string{v1.Kind}, 4)
		_, hasChart := pathOf("spec", "chart").Lookup(o.fields())
		return near || hasChart || kind == ""
	}
	_, near := yamltext.Nearest(group, []string{v1.GroupVersion.Group}, 3)
	return strings.EqualFold(kind, v1.Kind) && (near || !versioned)
}

func (l *loader) addRelease(o object) {
	if o.encrypted() {
		l.reject(o, nil, "this HelmRelease is encrypted with SOPS; decrypt it first, or move its secrets to an encrypted file in spec.valuesFrom")
		return
	}
	fields := maps.Clone(o.fields())
	delete(fields, "status")
	problems := releaseSchema().check(fields)
	l.rejectAll(o, problems)
	if !l.claim(o) || len(problems) > 0 {
		return
	}
	release := &v1.HelmRelease{}
	if err := convert(fields, release); err != nil {
		l.reject(o, nil, "read HelmRelease: %v", err)
		return
	}
	release.Namespace = l.namespace(o)
	l.set.Releases = append(l.set.Releases, Release{
		Object: release, File: o.file, Line: o.line(nil), Dir: o.dir,
		ValueLines: o.valueLines(), Findings: o.findings(),
	})
}

func (l *loader) rejectAll(o object, problems []problem) {
	slices.SortStableFunc(problems, func(a, b problem) int { return cmp.Compare(o.line(a.path), o.line(b.path)) })
	for _, p := range problems {
		l.reject(o, p.path, "%s", p.Error())
	}
}

// claim reports whether the release is in a permitted namespace and is the first of its name.
func (l *loader) claim(o object) bool {
	if l.opts.EnforceNamespace && l.namespace(o) != l.opts.Namespace {
		l.reject(o, pathOf("metadata", "namespace"), "the namespace %q is not %q, which -n asks for; leave out one of them",
			l.namespace(o), l.opts.Namespace)
		return false
	}
	if first, twice := l.declared[l.id(o)]; twice && o.text("metadata", "name") != "" {
		l.reject(o, nil, "%s is declared twice, first at %s", l.id(o), first)
		return false
	}
	l.declared[l.id(o)] = o.place(nil)
	return true
}

func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

func valuesPath() yamltext.Path { return pathOf("spec", "values") }

func (o object) valueLines() map[string]int {
	prefix := slices.Concat(o.at, valuesPath()).String() + "."
	lines := map[string]int{}
	for path, line := range o.doc.Lines {
		if rest, ok := strings.CutPrefix(path, prefix); ok {
			lines[rest] = line
		}
	}
	return lines
}

func (o object) findings() []plan.Finding {
	var findings []plan.Finding
	for _, s := range o.surprises() {
		// Elsewhere the schema has confirmed that a boolean or a number was meant.
		typed := s.Code == finding.YAMLBoolean || s.Code == finding.YAMLNumber
		if !typed || s.Path.HasPrefix(valuesPath()) {
			findings = append(findings, s.Finding(o.file, false))
		}
	}
	return findings
}
