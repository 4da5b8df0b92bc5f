package values

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
	"github.com/skeg-dev/skeg/plan"
)

// misspellings warns of keys that the chart never mentions and that are close to one that it has.
// Many maps take any key, so an unknown key alone proves nothing.
func (f *family) misspellings(own stack) []plan.Finding {
	var findings []plan.Finding
	for _, l := range own {
		values := l.values
		if l.target != nil {
			values = skeleton(l.target)
		}
		f.checkKeys(values, nil, func(path, meant yamltext.Path) {
			setting, _ := l.setting(path)
			remedy := "Correct the key, or remove it."
			if len(meant) > len(path) {
				remedy = "A key with dots is one key: nest its parts instead."
			}
			findings = append(findings, plan.Finding{
				Code: finding.MisspeltValue, Severity: plan.SeverityWarning,
				Message: fmt.Sprintf("%s: the chart has no value %s; did you mean %s?", setting.Place(), path, meant),
				Remedy:  remedy,
			})
		})
	}
	return findings
}

// skeleton returns nested maps with the keys of path, up to its first index.
func skeleton(path yamltext.Path) map[string]any {
	if len(path) == 0 || path[0].InList {
		return nil
	}
	return map[string]any{path[0].Key: skeleton(path[1:])}
}

func (f *family) checkKeys(values map[string]any, path yamltext.Path, report func(path, meant yamltext.Path)) {
	known := f.keysAt(path)
	for _, key := range sortedKeys(values) {
		if slices.Contains(known, key) {
			if child, ok := values[key].(map[string]any); ok {
				f.checkKeys(child, path.Key(key), report)
			}
			continue
		}
		// A user who also sets the right name means something else by this one.
		unused := slices.DeleteFunc(slices.Clone(known), func(name string) bool { _, set := values[name]; return set })
		if nested, ok := f.dotted(path, key); ok {
			report(path.Key(key), nested)
		} else if name, ok := resembles(key, unused); ok && !f.mentions(path, key) {
			report(path.Key(key), path.Key(name))
		}
	}
}

// keysAt returns the keys that any chart's defaults have at path.
func (f *family) keysAt(path yamltext.Path) []string {
	var keys []string
	for _, m := range f.members {
		var inChart yamltext.Path
		switch {
		case len(m.root) == len(path)+1 && m.root.HasPrefix(path):
			keys = append(keys, m.root[len(path)].Key)
			continue
		case slices.Equal(path, m.root):
			keys = append(keys, globalKey)
		case path.HasPrefix(m.root):
			inChart = path[len(m.root):]
		default:
			continue
		}
		keys = append(keys, keysOf(inChart, m.Values)...)
	}
	if len(path) > 0 && path[0].Key == globalKey {
		for _, m := range f.members[1:] {
			keys = append(keys, keysOf(path, m.Values)...)
		}
	}
	return keys
}

func keysOf(path yamltext.Path, values map[string]any) []string {
	value, _ := path.Lookup(values)
	fields, _ := value.(map[string]any)
	return sortedKeys(fields)
}

// dotted recognises `image.tag: x`, written as if for --set.
func (f *family) dotted(path yamltext.Path, key string) (yamltext.Path, bool) {
	for part := range strings.SplitSeq(key, ".") {
		if !slices.Contains(f.keysAt(path), part) {
			return nil, false
		}
		path = path.Key(part)
	}
	return path, true
}

func resembles(key string, names []string) (string, bool) {
	// Variable names, file names, labels and numbered entries are data rather than options.
	if key == strings.ToUpper(key) || strings.ContainsAny(key, "./") {
		return "", false
	}
	limit := 0
	switch {
	case len(key) >= 9:
		limit = 2
	case len(key) >= 4:
		limit = 1
	}
	name, ok := yamltext.Nearest(key, names, limit)
	return name, ok && strings.TrimFunc(name, unicode.IsDigit) != strings.TrimFunc(key, unicode.IsDigit)
}

// mentions reports whether a template, a schema, a condition or a comment in values.yaml may refer to the key.
func (f *family) mentions(path yamltext.Path, key string) bool {
	parents := `Values`
	if len(path) > 0 {
		parents = regexp.QuoteMeta(path[len(path)-1].Key)
		if slices.ContainsFunc(f.members, func(m member) bool { return slices.Equal(m.root, path) }) {
			parents += `|Values`
		}
	}
	name := regexp.QuoteMeta(key)
	use := regexp.MustCompile(`(?:\W|\$\w*|` + parents + `)\.` + name + `\b|"` + name + `"`)
	comment := regexp.MustCompile(`#[#\s-]*` + name + `:`)
	found := func(re *regexp.Regexp, text []byte) bool { return bytes.Contains(text, []byte(key)) && re.Match(text) }
	for _, m := range f.members {
		if found(comment, m.rawValues()) || found(use, m.Schema) {
			return true
		}
		for _, template := range m.Templates {
			if found(use, template.Data) {
				return true
			}
		}
		for _, dep := range m.Metadata.Dependencies {
			if found(use, []byte("Values."+dep.Condition)) || slices.Contains(dep.Tags, key) || key == "tags" && len(dep.Tags) > 0 {
				return true
			}
		}
	}
	return false
}
