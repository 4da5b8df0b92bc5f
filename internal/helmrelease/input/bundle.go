package input

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/finding"
	"github.com/skeg-dev/skeg/internal/yamltext"
)

// BundleFormat is the value of "format" in a bundle file.
const BundleFormat = "skeg-bundle"

const bundleKind = "Bundle"

// BundleFile is a bundle file, not yet checked.
type BundleFile struct {
	Name string
	Data []byte
}

// BundleDocument is the document of kind Bundle in a bundle's folder.
type BundleDocument struct {
	Name string
	// Spec is JSON that has the right fields and types.
	Spec []byte
	// Place gives the file and line of a path under spec.
	Place func(yamltext.Path) string
}

// Layer is values that a bundle adds to a release: a map, or the secret Text at TargetPath.
type Layer struct {
	Source           string
	Values           map[string]any
	TargetPath, Text string
}

// Bundled is what a bundle adds to one of its releases.
type Bundled struct {
	// Files holds what fileRef may read.
	Files  map[string][]byte
	Layers []Layer
	// Missing names the secret inputs for which Layers has only a placeholder.
	Missing []string
}

var bundleMark = regexp.MustCompile(`"format"\s*:\s*"` + BundleFormat + `"`)

// IsBundleFile also knows one that is damaged, so that it is refused as such.
func IsBundleFile(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, "\uFEFF \t\r\n"), []byte("{")) && bundleMark.Match(data)
}

// meantAsBundle also accepts near misses, so that a typing mistake cannot drop a bundle's profiles and secret inputs.
func (o object) meantAsBundle() bool {
	_, kindNear := yamltext.Nearest(o.text("kind"), []string{bundleKind}, 2)
	_, groupNear := yamltext.Nearest(o.text("apiVersion"), []string{v1.GroupVersion.String(), v1.GroupVersion.Group, ""}, 3)
	_, hasProfiles := pathOf("spec", "profiles").Lookup(o.fields())
	_, hasSecrets := pathOf("spec", "secretInputs").Lookup(o.fields())
	// Any two signs are enough. A HelmRelease with such a field is told that it is unknown there.
	shaped := (hasProfiles || hasSecrets) && o.text("kind") != v1.Kind
	return (kindNear && groupNear) || (shaped && (kindNear || (groupNear && o.text("apiVersion") != "")))
}

func (l *loader) addBundle(o object) {
	if !l.opts.BundleSource {
		l.reject(o, nil, "this is the source of a bundle; make its file with `skeg bundle -f %s --out FILE`, and give that to -f", o.dir)
		return
	}
	if first := l.set.BundleDocument; first != nil {
		l.reject(o, nil, "a folder has one Bundle, and the first is at %s", first.Place(nil))
		return
	}
	c := checker{root: bundleSchema()}
	c.value(c.root, o.fields(), nil)
	l.rejectAll(o, c.problems)
	spec, err := json.Marshal(o.fields()["spec"])
	if err != nil {
		l.reject(o, nil, "read Bundle: %v", err)
	}
	l.set.BundleDocument = &BundleDocument{
		Name: o.text("metadata", "name"), Spec: spec,
		Place: func(path yamltext.Path) string { return o.place(slices.Concat(pathOf("spec"), path)) },
	}
	for _, s := range o.surprises() {
		// Outside a profile's values, the schema has confirmed that a boolean or a number was meant.
		inValues := len(s.Path) > 5 && s.Path[5].Key == "values"
		if typed := s.Code == finding.YAMLBoolean || s.Code == finding.YAMLNumber; !typed || inValues {
			l.set.Findings = append(l.set.Findings, s.Finding(o.file, false))
		}
	}
}

func bundleSchema() *schema {
	text := &schema{Type: "string"}
	boolean := &schema{Type: "boolean"}
	fields := func(properties map[string]*schema, required ...string) *schema {
		return &schema{Type: "object", Properties: properties, Required: required}
	}
	mapOf := func(item *schema) *schema { return &schema{Type: "object", AdditionalProperties: item} }
	listOf := func(item *schema) *schema { return &schema{Type: "array", Items: item} }

	override := fields(map[string]*schema{"values": {Type: "object", PreserveUnknown: true}, "tags": mapOf(boolean), "omit": boolean})
	profile := fields(map[string]*schema{"description": text, "releases": mapOf(override)})
	// The checker drops a null entry, and with it would go a profile that changes nothing.
	profile.KeepNull = true
	target := fields(map[string]*schema{"release": text, "path": text}, "release", "path")
	secret := fields(map[string]*schema{"name": text, "description": text, "base64": boolean, "placeholder": text, "targets": listOf(target)},
		"name", "targets")
	return fields(map[string]*schema{
		"apiVersion": {Type: "string", Enum: []string{v1.GroupVersion.String()}},
		"kind":       {Type: "string", Enum: []string{bundleKind}},
		"metadata":   fields(map[string]*schema{"name": text}),
		"spec":       fields(map[string]*schema{"profiles": mapOf(profile), "secretInputs": listOf(secret)}),
	}, "apiVersion", "kind", "spec")
}
